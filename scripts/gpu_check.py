"""Check CLLMate on this machine's GPU, with random weights and no downloads.

    python scripts/gpu_check.py [--steps 3]

In bf16, each attention back end must give stock Llava's loss. Then both stages of the `paper` recipe take some steps at
full shape, within 80 GB.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from tokenizers import Tokenizer, models
from transformers import CLIPVisionConfig, LlamaConfig, PreTrainedTokenizerFast

from cllmate.recipes import Recipe, load_recipe
from llava_raster.attention import TREE_ATTENTION, VARLEN_ATTENTION, flash_kernel
from llava_raster.codec import Encoded
from llava_raster.engines import device
from llava_raster.model import Network, assemble
from llava_raster.training import Lesson, collate, summed_loss, train_stage

LLAMA_3_8B: dict[str, Any] = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}
CLIP_L_336: dict[str, Any] = {
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "image_size": 336,
    "patch_size": 14,
}
TASK, CONTEXT, ANSWER = 110, 90, 160  # tokens; the answer is that of a day with dozens of events
MAX_GB, TOLERANCE = 80, 0.005


def paper_shapes(folder: Path, **changes: int) -> Recipe:
    """The `paper` recipe on configurations of its backbones' shapes, with any `changes` to the LLM's."""
    llm = LlamaConfig(**LLAMA_3_8B | changes)
    llm.save_pretrained(folder / "llm")
    words = Tokenizer(models.WordLevel({str(i): i for i in range(llm.vocab_size)}, unk_token="0"))
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="1").save_pretrained(folder / "llm")
    CLIPVisionConfig(**CLIP_L_336).save_pretrained(folder / "tower")
    (folder / "tower" / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.3] * 3})
    )
    return load_recipe(
        "paper", {"model": {"llm": str(folder / "llm"), "tower": str(folder / "tower"), "precision": "bf16"}}
    )


def random_network(recipe: Recipe) -> Network:
    torch.manual_seed(0)
    with device():
        network = assemble(recipe.model, recipe.raster.size, pretrained=False)
    network.llava.to(device())
    return network


def random_lessons(network: Network, count: int, with_raster: bool = True) -> list[Lesson]:
    random, config = np.random.default_rng(0), network.llava.config

    def tokens(length: int) -> tuple[int, ...]:
        return tuple(random.integers(2, 1000, length).tolist())

    task, raster = tokens(TASK), (network.raster_token,) * config.image_seq_length * with_raster
    picture = random.random((3, *[config.vision_config.image_size] * 2), np.float32)
    return [
        Lesson(
            Encoded(task + raster + tokens(CONTEXT), answers={tokens(ANSWER): 1}), picture.copy if with_raster else None
        )
        for _ in range(count)
    ]


@torch.no_grad()
def losses(network: Network) -> dict[str, float]:
    """The mean loss of stock Llava on single examples, and of each back end on the same ones packed."""
    llava, lessons = network.llava, random_lessons(network, 3)
    batch = send_to_device(collate(network, lessons), device())
    with torch.autocast(device().type, torch.bfloat16):
        llava.model.language_model.set_attn_implementation("sdpa")
        ids = torch.tensor(
            [lesson.tokens.prompt + next(iter(lesson.tokens.answers)) for lesson in lessons], device=device()
        )
        labels = ids.masked_fill(torch.arange(ids.shape[1], device=device()) < ids.shape[1] - ANSWER, -100)
        found = {"stock": llava(ids, batch["row"]["pixel_values"], labels=labels).loss.item()}
        for attention in [TREE_ATTENTION, *([VARLEN_ATTENTION] if flash_kernel() else [])]:
            llava.model.language_model.set_attn_implementation(attention)
            found[attention] = (summed_loss(llava, batch) / batch["weights"].sum()).item()
    return found


def timed_steps(network: Network, recipe: Recipe, steps: int, work: Path) -> dict[str, float]:
    """Examples a second in each stage, with its start and its final save counted."""
    rates = {}
    for name, stage in {"stage1": recipe.stage1, "stage2": recipe.stage2}.items():
        lessons, start = random_lessons(network, steps * stage.batch, name == "stage2"), time.perf_counter()
        train_stage(network, stage.model_copy(update={"epochs": 1}), lessons, work / name, seed=0)
        rates[name] = round(len(lessons) / (time.perf_counter() - start), 2)
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3)
    steps = parser.parse_args().steps
    if not torch.cuda.is_available():
        sys.exit("This needs a CUDA GPU.")
    with TemporaryDirectory() as scratch:
        network = random_network(recipe := paper_shapes(Path(scratch)))
        found = losses(network)
        rates = timed_steps(network, recipe, steps, Path(scratch))
    peak = torch.cuda.max_memory_reserved() / 1e9
    print(json.dumps({"gpu": torch.cuda.get_device_name(), "losses": found, "rates": rates, "peak_gb": round(peak, 1)}))
    if any(abs(loss / found["stock"] - 1) > TOLERANCE for loss in found.values()) or peak > MAX_GB:
        sys.exit("FAILED: a loss differs from stock Llava's, or the steps took over 80 GB.")


if __name__ == "__main__":
    main()
