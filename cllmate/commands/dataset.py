"""The examples as LLaVA's conversation JSON and pictures, to look at or to give to another trainer."""

import json
from pathlib import Path

from cllmate.commands.inputs import Sources
from cllmate.data.dataset import Dataset
from cllmate.data.prompts import conversation_of
from cllmate.data.rasters import picture
from cllmate.data.splits import PERIODS
from cllmate.io.dataframes import TableSource
from cllmate.io.files import PathLike
from cllmate.io.outputs import OutputFolder
from cllmate.recipes import Overrides
from cllmate.weather.readers.memory import WeatherSource
from llava_raster.conversation import NO, RASTER, YES, Conversation

MARKER = "raster_scale.json"
PERIOD_FILES = ("{}.json", "{}_examples.json", "images/{}_*_????-??-??.png")
DATASET_FOLDER = OutputFolder(
    "a dataset", MARKER, ["stage1.json", "recipe.toml", *(name.format(p) for p in PERIODS for name in PERIOD_FILES)]
)


def write_dataset(
    recipe: PathLike = "small",
    *,
    out: PathLike,
    events: TableSource | None = None,
    weather: WeatherSource | None = None,
    sample: bool = False,
    overrides: Overrides = None,
) -> Dataset:
    """Write the examples as LLaVA conversations and pictures into the folder `out`."""
    DATASET_FOLDER.check(Path(out), inputs=[recipe, events])
    sources = Sources(events, weather, sample)
    with sources.dataset(sources.settings(recipe, overrides)) as dataset:
        _write(dataset, Path(out))
    return dataset


def _write(dataset: Dataset, folder: Path) -> None:
    """Write `stage1.json`, each period's conversations and list of examples, `images/`, the scale and the recipe."""
    recipe = dataset.recipe
    with DATASET_FOLDER.writing(folder) as draft:
        (draft / "images").mkdir()
        graph = enumerate(dataset.graph.conversations())
        files = {"stage1": [record for i, conversation in graph for record in _records(f"graph_{i}", conversation)]}
        for period, examples in dataset.examples.items():
            files[period], files[f"{period}_examples"] = [], []
            for i, example in enumerate(examples):
                name = f"{period}_{i}_{example.spot.day}"
                picture(dataset.processor(example.history)).save(draft / (image := f"images/{name}.png"))
                files[f"{period}_examples"].append(example.key | {"image": image, "reported": example.events})
                shown = image if recipe.template.raster else None
                files[period] += _records(name, conversation_of(example, recipe), shown)
        for name, records in files.items():
            (draft / f"{name}.json").write_text(json.dumps(records, indent=1, ensure_ascii=False), encoding="utf-8")
        (draft / "recipe.toml").write_text(recipe.to_toml(), encoding="utf-8")
        (draft / MARKER).write_text(dataset.processor.model_dump_json(indent=1), encoding="utf-8")


def _records(name: str, conversation: Conversation, image: str | None = None) -> list[dict[str, object]]:
    """One record for each answer, since the format has no branches, and the task in the human's turn."""
    prompt = "\n".join([conversation.task, *([RASTER] if image else []), conversation.question])
    verdict = "" if conversation.chance is None else YES if conversation.chance else NO
    return [
        {
            "id": f"{name}_{i}",
            **({"image": image} if image else {}),
            "conversations": [{"from": "human", "value": prompt}, {"from": "gpt", "value": (verdict + answer).strip()}],
        }
        for i, answer in enumerate(conversation.answers or [""])
    ]
