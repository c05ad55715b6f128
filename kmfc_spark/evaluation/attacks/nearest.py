"""The published nodes that are most like a target. No Spark here.

Points are (people, columns) of float32. Two cells are as far apart as their difference, and at most 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.evaluation.scales import Scale

# At least 1 from every share and every rank.
_MISSING = -1


class Nearest(NamedTuple):
    """By target."""

    nodes: Array
    distances: Array
    # Whether one node is the nearest both by the even columns and by the odd ones.
    halves_agree: Array


def as_points(values: Array, scales: Sequence[Scale], population: Array) -> Array:
    """A number becomes the share of `population` below it, and a category stays its rank."""
    points = values.copy()
    for place, scale in enumerate(scales):
        known = np.sort(population[~np.isnan(population[:, place]), place])
        if scale.ordered and len(known):
            below = np.searchsorted(known, values[:, place]) + np.searchsorted(known, values[:, place], "right")
            points[:, place] = below / (2 * len(known))
    return np.where(np.isnan(values), _MISSING, points).astype(np.float32)


def find_nearest(targets: Array, nodes: Array) -> Nearest:
    """Ties go to the first node."""
    return Nearest(*_find_nearest(np.ascontiguousarray(targets), np.ascontiguousarray(nodes.T)))


@kernel
def _find_nearest(targets: Array, columns: Array) -> tuple[Array, Array, Array]:
    nodes, distances = np.empty(len(targets), np.int64), np.empty(len(targets))
    halves_agree = np.empty(len(targets), np.bool_)
    for target in range(len(targets)):
        halves = np.zeros((2, columns.shape[1]), np.float32)
        for column in range(len(columns)):
            half, cells, own = halves[column % 2], columns[column], targets[target, column]
            for node in range(len(cells)):
                half[node] += min(abs(cells[node] - own), np.float32(1))
        best = np.argmin(halves[0] + halves[1])
        nodes[target], distances[target] = best, halves[0, best] + halves[1, best]
        halves_agree[target] = not ((halves[0] < halves[0, best]) | (halves[1] < halves[1, best])).any()
    return nodes, distances, halves_agree
