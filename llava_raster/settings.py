"""The typed settings of a network and of a training stage."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt


class Settings(BaseModel):
    """Immutable, validated values. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Backbones(Settings):
    """The pretrained parts, each a Hub id or a local folder."""

    llm: str
    tower: str
    llava: str | None = None  # a stock Llava checkpoint, which stands for the LLM, the tower and the projector
    tower_layer: int = Field(lt=0)  # which layer's output feeds the projector, counted from the end
    precision: Literal["auto", "bf16", "fp32"]  # auto is bf16 where the hardware has it

    @property
    def sources(self) -> list[str]:
        return [self.llava] if self.llava else [self.llm, self.tower]


class Alignment(Settings):
    """Training of the tower and the projector alone, before stage 2."""

    examples: int = Field(ge=0, le=1_000_000)  # soft-labelled ones to draw; 0 skips it
    epochs: PositiveInt
    batch: PositiveInt
    lr: PositiveFloat  # of the projector and the stem
    tower_lr: NonNegativeFloat


class Stage(Settings):
    """One stage of training: LoRA on the LLM and, at a rate above zero, the tower and the projector."""

    epochs: NonNegativeInt
    batch: PositiveInt  # examples an optimizer step
    micro_batch: PositiveInt  # examples a forward pass, at most
    lora_rank: PositiveInt
    lora_alpha: PositiveInt
    lora_dropout: float = Field(ge=0, lt=1)
    lr: PositiveFloat
    tower_lr: NonNegativeFloat = 0.0
    projector_lr: NonNegativeFloat = 0.0
    # Of an answer's tokens after the first. Those mostly spell a name out, while the first has to read the weather.
    tail_weight: float = Field(1.0, gt=0, le=1)
    warmup: float = Field(ge=0, lt=1)  # share of the steps
    gradient_checkpointing: bool

    @property
    def accumulation(self) -> int:
        """The fewest equal forward passes that make up a batch."""
        return next(n for n in range(1, self.batch + 1) if self.batch % n == 0 and self.batch <= n * self.micro_batch)
