"""One stage of training: LoRA on packed trees, with the loss on replies only (paper, equation 7)."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from transformers import set_seed

from llava_raster.codec import Encoded
from llava_raster.forward import TreeLlava
from llava_raster.kernels import CrossEntropy
from llava_raster.loop import WEIGHTS, Course, Track, optimise
from llava_raster.lora import Adapted
from llava_raster.model import Network
from llava_raster.packing import Pack, pack
from llava_raster.processor import Raster
from llava_raster.settings import Runtime, Stage

log = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Lesson:
    """A training example. Its raster is drawn when needed, since at the paper's size one takes over a megabyte."""

    tokens: Encoded
    draw: Callable[[], Raster] | None = None


def collate(network: Network, lessons: Sequence[Lesson], tail_weight: float = 1.0) -> Pack:
    batch = pack([lesson.tokens for lesson in lessons], network.raster_token, tail_weight)
    if rasters := [lesson.draw() for lesson in lessons if lesson.draw]:
        batch["row"]["pixel_values"] = network.pixel_inputs(rasters)["pixel_values"]
    return batch


class Objective(torch.nn.Module):
    def __init__(self, llava: TreeLlava) -> None:
        super().__init__()
        self.llava = llava

    def forward(self, batch: Pack) -> Tensor:
        """The weighted sum of the targets' negative log-likelihoods."""
        return CrossEntropy.apply(self.llava(batch["row"]), batch["sources"], batch["targets"], batch["weights"])


def course_of(network: Network, adapted: Adapted, stage: Stage, lessons: Sequence[Lesson], seed: int) -> Course:
    def prepare(examples: Sequence[int]) -> tuple[Pack, float]:
        batch = collate(network, [lessons[i] for i in examples], stage.tail_weight)
        return batch, batch["weights"].sum().item()

    orders = (
        torch.randperm(len(lessons), generator=torch.Generator().manual_seed(seed + i)) for i in range(stage.epochs)
    )
    batches = [batch.tolist() for order in orders for batch in order.split(stage.batch)]
    return Course(
        module=Objective(TreeLlava(network, stage.gradient_checkpointing)),
        groups=adapted.groups,
        batches=batches,
        micro_batch=stage.micro_batch,
        prepare=prepare,
        warmup=min(math.ceil(stage.warmup * len(batches)), len(batches) - 1),  # it starts at a rate of zero
        clip=MAX_GRADIENT_NORM,
        bf16=network.llava.lm_head.weight.dtype == torch.bfloat16,
    )


def train_stage(
    network: Network,
    stage: Stage,
    lessons: Sequence[Lesson],
    folder: Path,
    seed: int,
    runtime: Runtime | None = None,
    track: Track | None = None,
) -> bool:
    """Train `network` in place and merge the result into it.

    `folder` belongs to this very stage, start and data. Training resumes from a checkpoint there, and finished weights
    there are loaded instead. It gives False if DeepSpeed has used the network up: call it again with a fresh one.
    """
    set_seed(seed)
    adapted, runtime = Adapted(network.llava, stage), runtime or Runtime()
    course = course_of(network, adapted, stage, lessons, seed)
    if (folder / WEIGHTS).exists():
        log.info("%s: loading its finished weights", folder.name)
        course.load(folder / WEIGHTS)
    else:
        log.info("%s: training %s on %d examples; all else is frozen", folder.name, adapted.summary, len(lessons))
        if stage.gradient_checkpointing:
            network.llava.activation_checkpointing_enable()  # for the tower
        optimise(course, folder, seed, runtime, track)
        if runtime.deepspeed:
            return False
        network.llava.activation_checkpointing_disable()
    adapted.merge()
    return True
