"""What the search lowers, and the prices that steer it there.

A term is one of `Scales.columns` or, last, the degree. The goal is the weighted root mean square of the terms' losses.
Annealing can only lower a sum, so each term gets a price; the best prices depend on the input.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypedDict

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.job.settings import Job

# The degree counts as one column, but in a wide table as an eighth of all, or it would be given up.
_LEAST_DEGREE_SHARE = 1 / 8


class Goal(NamedTuple):
    """By term: what its loss is multiplied by, and how many columns it counts for."""

    weights: Array
    counts: Array

    def score(self, losses: Array) -> float:
        return float(np.sqrt((self.counts * np.square(self.weights * losses)).sum() / max(self.counts.sum(), 1)))


class Prices(NamedTuple):
    """Factors by term: on the fixed price of its loss, and further on its part of FCM's squared distance."""

    losses: Array
    distances: Array


class TermPrices(TypedDict):
    loss: float
    distance: float


class StoredPrices(TypedDict):
    """Prices as JSON, for the report and for a series' later releases."""

    columns: Mapping[str, TermPrices]
    degree: TermPrices


def goal_for(names: list[str], job: Job, has_edges: bool) -> Goal:
    search = job.search
    weights = [search.attribute_weight * search.column_weights.get(name, 1.0) for name in names]
    # With real edges, a change of degree falsifies one, and the graph counts as much as the table (Eq. 7).
    degree_count = max(1, len(names) * (1 if job.privacy.structure == "edit" else _LEAST_DEGREE_SHARE))
    counts = [1.0] * len(names) + [degree_count * has_edges]
    return Goal(np.array([*weights, search.graph_weight], np.float64), np.array(counts, np.float64))


def fixed_prices(goal: Goal) -> Prices:
    return Prices(np.ones(len(goal.counts)), np.ones(len(goal.counts)))


def term_prices(goal: Goal, prices: Prices) -> Array:
    """What a loss of 1 costs in each term. They add up to 1, unless all are 0."""
    scaled = goal.counts * goal.weights * prices.losses
    return np.asarray(scaled / (scaled.sum() or 1))


def stored(prices: Prices, names: list[str]) -> StoredPrices:
    pairs = zip(prices.losses.tolist(), prices.distances.tolist(), strict=True)
    *columns, degree = (TermPrices(loss=loss, distance=distance) for loss, distance in pairs)
    return StoredPrices(columns=dict(zip(names, columns, strict=True)), degree=degree)


def restored(prices: StoredPrices, names: list[str]) -> Prices:
    """A column that the earlier search did not price gets the fixed price."""
    terms = [*(prices["columns"].get(name, TermPrices(loss=1, distance=1)) for name in names), prices["degree"]]
    return Prices(np.array([term["loss"] for term in terms], float), np.array([t["distance"] for t in terms], float))
