"""One stage of training on transformers' Trainer, with the loss on replies only (paper, equation 7)."""

import json
import logging
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments, set_seed

from llava_raster.codec import Encoded
from llava_raster.lora import Adapted
from llava_raster.model import Network
from llava_raster.packing import Pack, pack
from llava_raster.processor import Raster
from llava_raster.settings import Stage

log = logging.getLogger(__name__)

# Nearly every row has a length of its own, so the CPU's caches of bf16 kernels, one a shape, would grow by gigabytes.
for cache in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
    os.environ.setdefault(cache, "64")

WEIGHTS = "trained.safetensors"
CHECKPOINT_SECONDS = 120.0


@dataclass(frozen=True)
class Lesson:
    """A training example. Its raster is drawn when needed, since at the paper's size one takes over a megabyte."""

    tokens: Encoded
    draw: Callable[[], Raster] | None = None


def collate(network: Network, lessons: Sequence[Lesson], tail_weight: float = 1.0) -> Pack:
    batch = pack([lesson.tokens for lesson in lessons], network.raster_token, tail_weight)
    batch["row"] |= network.pixel_inputs([lesson.draw() for lesson in lessons if lesson.draw])
    return batch


def summed_loss(llava: torch.nn.Module, batch: Pack) -> Tensor:
    """The weighted sum of the targets' negative log-likelihoods."""
    log_probabilities = llava(**batch["row"], use_cache=False).logits[0].log_softmax(-1, dtype=torch.float32)
    return -(log_probabilities[batch["sources"], batch["targets"]] * batch["weights"]).sum()


class Objective(torch.nn.Module):
    """What Trainer wraps for mixed precision, so that the network leaves each stage as it entered."""

    def __init__(self, llava: torch.nn.Module) -> None:
        super().__init__()
        self.llava = llava

    def forward(self, batch: Pack) -> Tensor:
        return summed_loss(self.llava, batch)


class TreeTrainer(Trainer):
    """A Trainer for packed trees, whose checkpoints hold all that is trained and nothing that is frozen."""

    loss_is_scaled_for_ga = True

    def __init__(self, network: Network, stage: Stage, lessons: Sequence[Lesson], folder: Path, seed: int) -> None:
        set_seed(seed)
        self.adapted = Adapted(network.llava, stage)
        if stage.gradient_checkpointing:
            network.llava.activation_checkpointing_enable()
        steps = stage.epochs * math.ceil(len(lessons) / stage.batch)
        arguments = TrainingArguments(
            output_dir=str(folder),
            num_train_epochs=stage.epochs,
            per_device_train_batch_size=stage.batch // stage.accumulation,
            gradient_accumulation_steps=stage.accumulation,
            lr_scheduler_type="cosine",
            warmup_steps=min(math.ceil(stage.warmup * steps), steps - 1),  # warm-up starts at a rate of zero
            bf16=network.llava.lm_head.weight.dtype == torch.bfloat16,
            use_cpu=not torch.cuda.is_available(),
            seed=seed,
            logging_steps=10,
            logging_nan_inf_filter=False,
            save_strategy="no",  # `Progress` saves by the clock
            report_to="none",
            disable_tqdm=True,
            remove_unused_columns=False,
        )
        arguments._n_gpu = min(arguments.n_gpu, 1)  # DataParallel would cut a tree apart
        super().__init__(
            model=Objective(network.llava),
            args=arguments,
            train_dataset=lessons,
            data_collator=lambda batch: collate(network, batch, stage.tail_weight),
            optimizer_cls_and_kwargs=(
                torch.optim.AdamW,
                {"params": self.adapted.groups, "weight_decay": 0, "fused": True},
            ),
            callbacks=[Progress(folder.name)],
        )
        self.remove_callback(PrinterCallback)

    def get_batch_samples(self, batches: Iterator[Pack], count: int, device: torch.device) -> tuple[list[Pack], Tensor]:
        """The packs of one optimizer step, and their summed weight where Trainer would count label tokens."""
        packs, _ = super().get_batch_samples(batches, count, device)
        return packs, torch.tensor(sum(batch["weights"].sum().item() for batch in packs), device=device)

    def compute_loss(self, model: torch.nn.Module, inputs: Pack, num_items_in_batch: Tensor) -> Tensor:
        return model(inputs) / num_items_in_batch

    def _save(self, output_dir: str, state_dict: None = None) -> None:
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        self.adapted.save(Path(output_dir, WEIGHTS))

    def _load_from_checkpoint(self, checkpoint: str, model: None = None) -> None:
        self.adapted.load(Path(checkpoint, WEIGHTS))


class Progress(TrainerCallback):
    """Shows a bar on stderr, stops a diverged run, and keeps the newest whole checkpoint."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.saved_at = time.monotonic()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar = tqdm(desc=self.name, total=state.max_steps, initial=state.global_step, unit="step", mininterval=2)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()
        control.should_log |= state.global_step == state.max_steps
        control.should_save = time.monotonic() - self.saved_at > CHECKPOINT_SECONDS

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            if not math.isfinite(logs["loss"]):
                raise ValueError(f"The loss of {self.name} is {logs['loss']}. Lower its learning rates.")
            self.bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # The rename marks the checkpoint as whole, and only then do older ones go.
        folder = Path(args.output_dir)
        older = whole_checkpoints(folder)
        (folder / f"checkpoint-{state.global_step}").rename(folder / f"whole-{state.global_step:09d}")
        for checkpoint in older:
            shutil.rmtree(checkpoint)
        self.saved_at = time.monotonic()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()


def whole_checkpoints(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob("whole-*"))


def train_stage(network: Network, stage: Stage, lessons: Sequence[Lesson], folder: Path, seed: int) -> None:
    """Train `network` in place and merge the result into it.

    `folder` belongs to this very stage, start and data. Training resumes from a checkpoint there, and finished weights
    there are loaded instead.
    """
    trainer = TreeTrainer(network, stage, lessons, folder, seed)
    adapted, finished = trainer.adapted, folder / WEIGHTS
    if finished.exists():
        log.info("%s: already trained", folder.name)
        adapted.load(finished)
    else:
        parts = ", ".join(f"{g['name']} ({sum(p.numel() for p in g['params']):,})" for g in adapted.groups)
        log.info("%s: training %s on %d examples; all else is frozen", folder.name, parts, len(lessons))
        resume_from = max(whole_checkpoints(folder), default=None)
        if resume_from:
            log.info("%s: resuming from %s", folder.name, resume_from)
        trainer.train(resume_from_checkpoint=resume_from and str(resume_from))
        (folder / "log.json").write_text(json.dumps(trainer.state.log_history, indent=1))
        adapted.save(unfinished := folder / "unfinished.safetensors")
        unfinished.replace(finished)
        for checkpoint in [*whole_checkpoints(folder), *folder.glob("checkpoint-*")]:
            shutil.rmtree(checkpoint)
    network.llava.activation_checkpointing_disable()
    adapted.merge()
