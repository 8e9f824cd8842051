"""A head start for the tower and the projector: they learn soft labels through a linear probe, without the LLM.

An example costs a small fraction of what it does through the LLM, so they can see many more than stage 2 has time for.
"""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tqdm.auto import tqdm
from transformers import get_cosine_schedule_with_warmup, set_seed

from llava_raster.model import Network
from llava_raster.processor import Raster
from llava_raster.settings import Alignment
from llava_raster.template import Conversation
from llava_raster.tower import add_stem, fold_stem

log = logging.getLogger(__name__)

Labelled = Sequence[tuple[Callable[[], Raster], Conversation]]


def align(network: Network, settings: Alignment, examples: Labelled, folder: Path, seed: int) -> None:
    """Train the tower and the projector in place. `folder` belongs to these inputs, and keeps the result."""
    model, finished = network.llava.model, folder / "aligned.safetensors"
    vision = torch.nn.ModuleDict({"tower": model.vision_tower, "projector": model.multi_modal_projector}).float()
    if finished.exists():
        log.info("%s: already trained", folder.name)
        vision.load_state_dict(load_file(finished))
        return
    log.info("%s: training the tower and the projector on %d examples", folder.name, len(examples))
    _train(network, vision.requires_grad_(True), settings, examples, seed)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(vision.requires_grad_(False).state_dict(), unfinished := folder / "unfinished.safetensors")
    unfinished.replace(finished)


def _train(network: Network, vision: torch.nn.ModuleDict, settings: Alignment, examples: Labelled, seed: int) -> None:
    set_seed(seed)
    device, tower = "cuda" if torch.cuda.is_available() else "cpu", network.llava.model.vision_tower
    answers = sorted({answer for _, talk in examples for answer in talk.answers})
    labels = torch.tensor([[talk.chance or 0, *(talk.answers.get(a, 0.0) for a in answers)] for _, talk in examples])
    probe = torch.nn.Linear(network.llava.lm_head.in_features, labels.shape[1], device=device)
    probe.bias.data = labels.mean(0).logit(eps=1e-4).to(device)

    pretrained = list(vision.to(device)["tower"].parameters())
    fresh = [*vision["projector"].parameters(), *probe.parameters()]
    fresh += [add_stem(tower)] if tower.config.num_channels > 3 else []
    groups: list[dict[str, object]] = [{"params": pretrained, "lr": settings.tower_lr}, {"params": fresh}]
    optimizer = torch.optim.AdamW(groups, settings.lr, weight_decay=0, fused=True)
    batches = [batch for _ in range(settings.epochs) for batch in torch.randperm(len(examples)).split(settings.batch)]
    schedule = get_cosine_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))
    for batch in tqdm(batches, "alignment", unit="step", mininterval=2):
        pixels = network.pixel_inputs([examples[i][0]() for i in batch.tolist()])["pixel_values"].to(device)
        with torch.autocast(device, torch.bfloat16, enabled=network.llava.lm_head.weight.dtype == torch.bfloat16):
            tokens = torch.stack(network.llava.get_image_features(pixels).pooler_output)
        logits = probe(tokens.float())  # every token has to tell the whole raster's label, whichever the LLM reads
        wanted = labels[batch, None].to(device).expand_as(logits)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted) * labels.shape[1]
        if not math.isfinite(loss.item()):
            raise ValueError(f"The loss of the alignment is {loss.item()}. Lower its learning rates.")
        loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    fold_stem(tower)
