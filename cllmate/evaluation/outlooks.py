"""The outlooks of a model, of other systems and of the baselines, through the weeks of a period."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from cllmate.data.cells import CellReports
from cllmate.data.dataset import Dataset
from cllmate.data.encoder_fields import EncoderFields
from cllmate.data.splits import Period
from cllmate.evaluation.columns import BOOSTED, USUAL
from cllmate.evaluation.outlook_file import OutlookFile
from cllmate.evaluation.outlook_scorer import ScoredOutlooks, Tally, scored_outlooks, weeks
from cllmate.models.baselines import UsualChance
from cllmate.models.boosted_trees import BoostedTrees
from cllmate.models.outlook import OutlookPredictor

log = logging.getLogger(__name__)


class Tallied(NamedTuple):
    by_lead: list[Tally]
    probabilities: dict[int, dict[str, float]]  # example -> name, given a report in its cell


class Outlooks:
    """Counts them wherever the truth is known and a cell has weather."""

    def __init__(self, dataset: Dataset, cells: CellReports, period: Period, fields: EncoderFields | None) -> None:
        """The `fields` are those of the model, if there is one."""
        self.cells, self.days, self.weather = cells, cells.days[period], dataset.cube
        self.fields = fields or EncoderFields.fit(dataset.cube, cells.lattice, cells.days["train"])
        self.leads, self.asked = dataset.recipe.examples.leads, defaultdict(list)
        for i, example in enumerate(dataset.examples[period]):
            self.asked[example.spot.day, example.lead].append((i, cells.lattice.cell_of(*example.spot.centre)))

    def baselines(self) -> dict[str, Tallied]:
        usual = {USUAL: self.tallied(UsualChance(self.cells))}
        if not self.cells.days["train"]:
            return usual
        log.info("Fitting the boosted trees")
        trees = BoostedTrees(self.cells, self.weather, self.fields, self.leads)
        return {BOOSTED: self.tallied(trees)} | usual

    def tallied(self, predictor: OutlookPredictor) -> Tallied:
        """A file stands at lead 0."""
        cells, leads = self.cells, 1 if isinstance(predictor, OutlookFile) else self.leads
        tallies, probabilities = [Tally(cells.events) for _ in range(leads)], {}
        for week in tqdm(weeks(self.days), "scoring an outlook", unit="week", delay=2, mininterval=2):
            reported, usual = cells.on(week), cells.usual.on(week)
            for lead, tally in enumerate(tallies):
                known = np.array([self.fields.has_weather(self.weather, day - timedelta(lead)) for day in week])
                truth = np.where(known[:, None], reported, np.float32("nan"))
                chances = tally.add(predictor.outlook(self.weather, week, lead), truth, usual)
                for day, chance in zip(week, chances, strict=True):
                    for i, (row, column) in self.asked[day, lead]:
                        own = chance[:, row, column]  # where another system may give a name more than any report
                        shares = own[1:] / max(own.max(), 1e-12)
                        probabilities[i] = dict(zip(cells.events[1:], shares.tolist(), strict=True))
        return Tallied(tallies, probabilities)

    def scored(self, by_name: Mapping[str, Tallied]) -> ScoredOutlooks:
        by_lead = [
            {name: own.by_lead[lead] for name, own in by_name.items() if lead < len(own.by_lead)}
            for lead in range(self.leads)
        ]
        return scored_outlooks(by_lead, self.days, UsualChance(self.cells).least)
