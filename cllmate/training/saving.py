"""From a trained network to a model's folder."""

from collections import Counter
from dataclasses import replace
from datetime import date
from itertools import chain
from pathlib import Path

from safetensors import SafetensorError

from cllmate.data.dataset import Dataset
from cllmate.data.examples import amounts_reported
from cllmate.data.prompts import answers
from cllmate.models.archive import Archive
from cllmate.models.baselines import climatology
from cllmate.models.calibration import Calibration
from cllmate.models.encoder import Encoder
from cllmate.models.folder import MODEL_FOLDER
from cllmate.models.forecaster import Forecaster
from cllmate.models.manifest import MANIFEST, Manifest, places_of
from cllmate.models.predictor import mean_f1
from cllmate.recipes.schema import Tracking
from cllmate.weather.climate import Climate
from llava_raster.checkpoint import load_network, save_network
from llava_raster.conversation import Conversation
from llava_raster.loop import Track
from llava_raster.machine import release_memory
from llava_raster.model import Network
from llava_raster.settings import Runtime

SHOWN = 20  # validation forecasts in the log


def write_model(
    network: Network, encoder: Encoder | None, dataset: Dataset, climate: Climate, folder: Path, track: Track
) -> Forecaster:
    """Save a trained network, and calibrate it on validation with the weights as they were saved."""
    recipe, training, validation = dataset.recipe, dataset.with_events("train"), dataset.examples["validation"]
    codec = network.codec(recipe.template.raster, recipe.template.chat)
    said = {
        text: 1.0 for names in set(dataset.training_spots.values()) for text in answers(names, recipe.template.answer)
    }
    manifest = Manifest(
        recipe=recipe.model_copy(update={"runtime": Runtime(), "tracking": Tracking()}),
        simulated=dataset.simulated,
        source="news" if any(hasattr(event, "article") for event in dataset.training_events) else "catalogue",
        last_day=max(_last_day(dataset), recipe.split.seen_to or date.min),
        processor=dataset.processor,
        climate=climate,
        answer_tokens=max(map(len, codec.encode(Conversation("", "", answers=said)).answers)),
        calibration=Calibration.fit([], [], dataset.examples["train"]),
        validation_f1={},
        vocabulary=dict(Counter(chain.from_iterable(dataset.training_spots.values())).most_common()),
        reports=len(dataset.training_spots),
        graph=dataset.graph.effects,
        places=places_of(dataset.training_events),
    )
    with MODEL_FOLDER.writing(folder) as draft:
        try:
            save_network(network, draft)
            Archive.of(training, compact=True, amounts=amounts_reported(dataset.training_events, recipe)).save(draft)
            if encoder:
                encoder.save(draft)
        except SafetensorError as error:
            raise OSError(f"{folder} cannot be saved ({error}). Make room, and the same command resumes.") from None
        network.llava.to("meta")  # frees the memory that the saved copy now needs
        release_memory()
        saved, encoder = load_network(draft), encoder and Encoder.load(draft)

        if dataset.with_events("validation"):
            forecaster = Forecaster(manifest, saved, encoder, draft)
            replies = forecaster.replies_to_score(viewed := forecaster.viewing(validation))
            common = encoder.facts.events if encoder else ()
            calibration = Calibration.fit(replies, validation, dataset.examples["train"], common)
            manifest = manifest.model_copy(update={"calibration": calibration})
            ours = replace(forecaster, manifest=manifest).calibrated(replies, viewed)
            rivals = {"model": ours, "climatology": climatology(dataset).predict(validation)}
            f1 = {name: mean_f1(predictions, validation) for name, predictions in rivals.items()}
            manifest = manifest.model_copy(update={"validation_f1": f1})
            shown = [
                {"date": str(e.spot.day), "place": e.spot.centre.label(), "reported": e.events, "forecast": said.events}
                for e, said in zip(validation[:SHOWN], rivals["model"], strict=False)
            ]
            track({"stage": "validation", "f1": f1["model"], "climatology_f1": f1["climatology"], "examples": shown})
        (draft / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        (draft / "recipe.toml").write_text(recipe.to_toml(), encoding="utf-8")
    return Forecaster(manifest, saved, encoder, folder)


def _last_day(dataset: Dataset) -> date:
    """Of training and validation, or of the graph if that takes in the test period."""
    days = [e.spot.day for period in ("train", "validation") for e in dataset.examples[period]]
    days += dataset.cells.days["train"] + dataset.cells.days["validation"] if dataset.cells else []
    return max(*days, *(event.date for event in dataset.graph_events))
