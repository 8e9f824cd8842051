"""Every setting of a run, typed and validated. docs/recipes.md describes the keys."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import BeforeValidator, Field, ValidationError, model_validator

from cllmate.errors import InputError, explain
from cllmate.geo.geometry import Box, CheckedBox
from cllmate.geo.lattice import Lattice
from cllmate.io.dates import Day
from llava_raster.conversation import normalise
from llava_raster.schedule import step_count
from llava_raster.settings import Alignment, Backbones, Runtime, Settings, Stage

Overrides = Mapping[str, Any] | None  # such as {"stage2.epochs": 1}

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
DAYS_BY_REPORTS = 300  # that a network of the encoder is shown, times the cube root of the number of reports
DECAY_BY_REPORTS = 60  # its weight decay, times the square root of that number
MAPS = 16  # of the encoder, which are the last channels of a raster


class Split(Settings):
    train_from: Day | None = None
    test_from: Day | None = None  # by default, the day from which the last 15% of events fall
    test_to: Day | None = None
    seen_to: Day | None = None  # the last day that the model of `init` learned from, which no test may reach
    validation: float = Field(ge=0, le=0.5)  # share of the weeks before the test period
    gap_days: int = Field(ge=0, le=14)  # left out of training on each side of a validation week
    graph: Literal["training", "all"] = "training"  # whose links stage 1 learns; all, as in the paper, leaks the test

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.test_from and self.test_to and self.test_to < self.test_from:
            raise ValueError("test_to is before test_from")
        if self.train_from and self.test_from and self.test_from <= self.train_from:
            raise ValueError("train_from is not before test_from")
        if self.seen_to and self.test_from and self.test_from <= self.seen_to:
            raise ValueError(f"the model of --init learned from days up to {self.seen_to}, so test_from must be later")
        return self


class ResolvedSplit(Split):
    test_from: Day


def _event_names(value: Any) -> Any:
    """A list as `--set` gives it, with commas between names that may hold spaces."""
    names = (value or "").split(",") if value is None or isinstance(value, str) else value
    return (
        [name for own in names if (name := normalise(str(own)).strip("\"'"))] if isinstance(names, Sequence) else names
    )


def _variables(value: Any) -> Any:
    """A list as `--set` gives it."""
    return re.findall(r"[^\s,\"']+", value or "") if value is None or isinstance(value, str) else value


class Examples(Settings):
    history: int = Field(ge=1, le=7)  # days of weather in: H of the paper's equation 2
    leads: int = Field(ge=1, le=7)  # days of events out, from the weather's last day on: its F
    extra: Annotated[tuple[str, ...], BeforeValidator(_variables)]  # variables to read beside the picture's three
    names: Annotated[tuple[str, ...], BeforeValidator(_event_names)] = ()  # of the events to keep; none keeps all
    consequences: bool = False  # whether the harms that a table counts are events; a model without the key had none
    window: float = Field(gt=0, le=90)  # degrees a side
    lattice: float = Field(gt=0, le=90)  # degrees between the centres of cells
    quiet: float = Field(ge=0, le=10)  # quiet examples drawn for each event example, if there is no encoder
    soft: float = Field(ge=0, le=100)  # examples that the encoder labels, for each event example
    min_coverage: float = Field(ge=0, le=1)  # share of valid cells below which `forecast` refuses

    @property
    def reach(self) -> int:
        """Cells from the centre of a window to its edge."""
        return int(self.window / 2 / self.lattice)


class EncoderTraining(Settings):
    networks: int = Field(default=0, ge=0, le=32)  # that are trained apart and averaged; 0 leaves the encoder out
    min_reports: int = Field(default=20, ge=1)  # of a name in training, below which it is left to the LLM
    width: int = Field(default=48, ge=1, le=1024)
    epochs: float | None = Field(default=None, gt=0)  # by default, more the more reports there are
    max_steps: int = Field(default=2100, ge=0)  # of each network
    batch: int = Field(default=8, ge=1)  # days
    lr: float = Field(default=5e-3, gt=0)
    dropout: float = Field(default=0.1, ge=0, lt=1)  # of whole channels
    half_life: float = Field(default=4.0, gt=0)  # years, after which a day is taken half as often
    weight_decay: float | None = Field(default=None, ge=0)  # by default, more the fewer reports there are

    def steps(self, days: int, reports: int) -> int:
        """Of each network. It learns few reports by heart sooner than many."""
        epochs = self.epochs or DAYS_BY_REPORTS * math.cbrt(reports) / days
        return step_count(days, self.batch, epochs, self.max_steps)

    def decay(self, reports: int) -> float:
        return min(2, DECAY_BY_REPORTS / math.sqrt(reports)) if self.weight_decay is None else self.weight_decay


class RasterStyle(Settings):
    size: int = Field(ge=1, le=1024)  # pixels a side
    rain: Literal["linear", "log"]


class Template(Settings):
    prompt: Literal["full", "compact"]  # full: the paper's content in the LLM's chat format; compact: few tokens
    answer: Literal["list", "branches"]  # one sorted JSON list, or each event as its own continuation
    raster: bool = True
    context: bool = True  # statistics of the weather; the date and the place are always given

    @property
    def chat(self) -> bool:
        return self.prompt == "full"


MaybeName = Annotated[str, BeforeValidator(lambda name: name or "")]  # empty for none, which TOML cannot write


class Evaluation(Settings):
    examples: int = Field(0, ge=0)  # with events that the LLM is tested on, at most; 0 takes all
    bertscore: MaybeName  # the encoder behind BERTScore
    bertscore_layer: int = Field(ge=1)
    categories: MaybeName  # a file of rules to use in place of the built-in ones
    vlm: MaybeName  # the untuned vision-language model of `cllmate tables`
    llava: MaybeName  # the stock checkpoint from which its LLaVA-based tuning starts


class Extraction(Settings):
    """How a run gets its events from news."""

    llm: str
    endpoint: MaybeName  # of an OpenAI-compatible server; without one the model runs in this process
    examples: MaybeName  # a file of examples to use in place of the built-in ones
    geocoder: str
    concurrency: int | None = None


class Tracking(Settings):
    wandb: MaybeName = ""  # the project to log to


class Init(Settings):
    """The trained model that a run starts from."""

    model: MaybeName = ""  # a run, a model's folder, an export or a Hub id
    share: float | None = Field(default=None, gt=0, le=1)  # of the usual steps; by default, that of the new reports


class Recipe(Settings):
    seed: int = Field(ge=0, lt=2**32)
    scope: Literal["place", "region"]
    region: CheckedBox | None = None  # by default, the weather's extent
    extraction: Extraction
    split: Split
    examples: Examples
    raster: RasterStyle
    template: Template
    model: Backbones
    init: Init = Init()
    encoder: EncoderTraining = EncoderTraining()
    stage1: Stage
    alignment: Alignment
    stage2: Stage
    evaluation: Evaluation
    runtime: Runtime = Runtime()
    tracking: Tracking = Tracking()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.stage2.epochs:
            raise ValueError("stage2.epochs must be at least 1")
        if self.stage1.tower_lr or self.stage1.projector_lr:
            raise ValueError("stage1 sees no raster, so its tower_lr and projector_lr must be 0")
        if self.examples.soft and self.has_encoder and self.template.answer == "list":
            raise ValueError("one list cannot hold soft labels, so template.answer=list needs examples.soft=0")
        return self

    @property
    def has_encoder(self) -> bool:
        return self.scope == "place" and self.encoder.networks > 0

    @property
    def has_verdict(self) -> bool:
        """Whether the LLM learns from quiet examples to say if there is a report, as no encoder does."""
        return self.examples.quiet > 0 and not self.has_encoder

    @property
    def channels(self) -> int:
        return self.examples.history * (3 + len(self.examples.extra)) + MAPS * self.has_encoder

    @property
    def weather_box(self) -> Box | None:
        """The weather that examples can reach, with room to spare: a window about a cell or an event's box."""
        return self.region and self.region.widened(1.5 * self.examples.window + self.examples.lattice)

    def updated(self, overrides: Overrides) -> Self:
        return self.of(self.model_dump(), overrides, "of the model")

    @classmethod
    def of(cls, table: dict[str, Any], overrides: Overrides, name: object) -> Self:
        for key, value in (overrides or {}).items():
            for part in reversed(key.split(".")):
                value = {part: value}
            table = overlay(table, value)
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise InputError(f"Recipe {name}: {explain(error)}. docs/recipes.md lists the keys.") from None

    def shareable(self) -> Self:
        """Without what tells of the user's machines: a path keeps only its last part, and addresses go."""

        def public(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: public(inner) for key, inner in value.items()}
            local = isinstance(value, str) and value and (Path(value).exists() or not HUB_ID.fullmatch(value))
            return Path(value).name if local else value

        private = {"extraction": {"endpoint": "", "geocoder": self.extraction.geocoder.partition(",")[0]}}
        return self.model_validate(public(overlay(self.model_dump(exclude={"runtime", "tracking"}), private)))

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_none=True))


class ResolvedRecipe(Recipe):
    """With the keys filled in that default to something of the data's."""

    region: CheckedBox
    split: ResolvedSplit

    @property
    def lattice(self) -> Lattice:
        return Lattice.over(self.region, self.examples.lattice)


def overlay(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: overlay(base.get(key), value) for key, value in changes.items()}
    return changes
