"""The facts about mixing and triangles, restated for the nodes at hand."""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.facts.links import Mixing, Triangles

# Each round about halves what is amiss.
_FITTING_ROUNDS = 30
# Keeps a fit going where the nodes have a value that the facts know nothing of.
_TRACE = 1e-6


def _filled(mixing: Mixing, margins: Array) -> Array:
    """The whole table. Pooled entries share their total as if the two ends were independent."""
    table, same = np.nan_to_num(mixing.ends), np.eye(len(margins), dtype=bool)
    for pool, total in ((same, mixing.pooled_same), (~same, mixing.pooled_other)):
        weights = np.multiply.outer(margins, margins) * (pool & np.isnan(mixing.ends))
        table = table + total * weights / max(weights.sum(), _TRACE)
    return table


def _alike_by_chance(known: Array) -> float:
    return float(((known.sum(axis=1) / max(known.sum(), _TRACE)) ** 2).sum())


def homophily(mixing: Mixing, margins: Array) -> float:
    """Newman's assortativity among the known values. `margins` is about proportional to each cell's ends."""
    known = _filled(mixing, margins * 1.0)[:-1, :-1]
    if known.sum() == 0:
        return 0.0
    by_chance = _alike_by_chance(known)
    return float((np.trace(known) / known.sum() - by_chance) / max(1 - by_chance, _TRACE))


def mixing_goal(mixing: Mixing, margins: Array) -> tuple[Array, float]:
    """The table fitted to the nodes' ends by cell; and the ends between equal cells that keep its homophily."""
    table = _filled(mixing, margins) + _TRACE * np.multiply.outer(margins, margins) / max(margins.sum(), 1)
    for _ in range(_FITTING_ROUNDS):
        scales = np.sqrt(margins / np.maximum(table.sum(axis=1), _TRACE**2))
        table = table * np.multiply.outer(scales, scales)
    known = table[:-1, :-1]
    by_chance = _alike_by_chance(known)
    return table, float(known.sum() * (by_chance + homophily(mixing, margins) * (1 - by_chance)))


def coefficient_goals(triangles: Triangles, degrees: Array, bands: Array, communities: Array) -> Array:
    """A clustering coefficient for each node: a factor for its degree band times one for its community."""
    shape = (len(triangles.by_community), len(triangles.by_degree))
    cells = communities.astype(np.int64) * shape[1] + bands
    centres, wedges = (
        np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        for weights in (degrees > 1, degrees * (degrees - 1.0))
    )
    by_community = triangles.by_community * np.bincount(communities, minlength=shape[0])
    table = np.ones(shape)
    for _ in range(_FITTING_ROUNDS):
        table *= triangles.by_degree * wedges.sum(axis=0) / np.maximum((table * wedges).sum(axis=0), _TRACE)
        table *= (by_community / np.maximum((table * centres).sum(axis=1), _TRACE))[:, None]
        table = np.minimum(table, 1)
    return (table.ravel()[cells] * (degrees > 1)).astype(np.float32)
