"""No forecaster is tested on days that it learned from, and a report says where they did not all learn alike."""

from collections.abc import Mapping
from datetime import date, timedelta

from cllmate.data.dataset import Dataset
from cllmate.data.examples import MEMORY
from cllmate.errors import InputError
from cllmate.models.manifest import Manifest


def require_unseen(model: Manifest, first: date, name: str) -> None:
    """Refuse a test period that begins on the day `first`, if that is too early for the `model`."""
    if first < (earliest := min(model.recipe.split.test_from, model.seen_to + timedelta(1))):
        raise InputError(
            f"{name} learned from days before {earliest}, so a test from {first} would overlap its training. "
            f"Give --from {earliest}, or a later day."
        )


def fairness_notes(dataset: Dataset, runs: Mapping[str, date]) -> list[str]:
    """`runs` are other models, each with the day before which it learned."""
    trained, start = dataset.trained, dataset.recipe.split.test_from
    before = min(start, trained.split.test_from) if trained else start
    notes = [
        f"{name} learned from days before {own}, and the baselines from days before {before}."
        for name, own in runs.items()
        if own != before
    ]
    if dataset.recipe.init.model and dataset.training_spots:
        notes.append("The model started from another one, whose training days the baselines may not have.")
    if not trained:
        return notes
    if not dataset.training_spots:
        notes.append(
            f"The files do not hold all the days that the model learned from, before {before}, so the baselines that "
            "learn from them are left out. Add those days' events and weather to have them."
            + " The usual chance, the cells and the names are the model's own."
            * bool(trained.cells)
        )
        if trained.cells and (past := (start - dataset.weather.days[0]).days) < MEMORY - 1:
            notes.append(
                f"The encoder reads {MEMORY} days of weather, and on the first {MEMORY - 1 - max(past, 0)} days it has "
                "fewer. Begin the weather a month before the period."
            )
        return notes
    if before < start:
        others = "usual chance and the baselines" if trained.cells else "baselines"
        notes.append(f"Like the model, the {others} learned only from days before {before}.")
    if abs((share := trained.share_in(dataset.training_spots)) - 1) > 0.01:
        side = "favours" if share > 1 else "hampers"
        notes.append(f"The baselines learned from {share:.0%} as many reports as the model did, which {side} them.")
    return notes
