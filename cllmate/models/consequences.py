"""The probability of a consequence by the causal graph: from that of each cause, and how often that led to it."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from cllmate.data.examples import View


class GraphRates(NamedTuple):
    links: dict[str, dict[str, float]]  # consequence -> cause -> links for each training example that names the cause
    shares: dict[str, float]  # of those examples that name each cause

    @classmethod
    def of(
        cls,
        consequences: Collection[str],
        graph: Mapping[str, Mapping[str, int]],
        named: Mapping[str, int],
        reports: int,
    ) -> GraphRates:
        """`named` counts the examples with each name, of as many as `reports`."""
        links: dict[str, dict[str, float]] = {}
        for cause in graph.keys() & named.keys():
            for name in graph[cause].keys() & consequences:
                links.setdefault(name, {})[cause] = graph[cause][name] / named[cause]
        return cls(links, {cause: named[cause] / reports for causes in links.values() for cause in causes})

    def added_to(self, view: View) -> View:
        """With the consequences that the encoder does not know. A cause that it does not know has its usual share."""
        if not (names := sorted(self.links.keys() - view.names)) or not (known := view.probabilities()):
            return view
        causes = self.shares | known
        expected = [math.fsum(causes[cause] * rate for cause, rate in self.links[name].items()) for name in names]
        given_report = np.append(view.given_report, -np.expm1(-np.array(expected, np.float32)))
        return view._replace(names=[*view.names, *names], given_report=given_report)
