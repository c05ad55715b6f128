"""The facts about mixing and triangles, restated for the nodes at hand."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.typed import Float64s
from kmfc_spark.facts.links import LinkFacts, Mixing, Triangles
from kmfc_spark.facts.noise import SPREAD

# Each round about halves what is amiss.
_FITTING_ROUNDS = 30
# Keeps a fit going where the nodes have a value that the facts know nothing of.
_TRACE = 1e-6
# With less than half of their closure, hubs could not be the third corner of other nodes' triangles.
_MOST_TILT = 0.5


class Mixed(NamedTuple):
    """Some edges' sums, in the order of `MixingAccounts`."""

    sums: Float64s
    leeways: Float64s  # for the accounts before the pairs of cells: how readily these edges change them


class MixingGoals(NamedTuple):
    """For the whole graph."""

    lacks: Array  # by account
    sums: Array
    leeways: Array
    spreads: Array  # like `leeways`: what takes an assortativity from 0 to 1, for each edge


def _filled(mixing: Mixing, margins: Array) -> Array:
    """The whole table. Pooled entries share their total as if the two ends were independent."""
    table, same = np.nan_to_num(mixing.ends), np.eye(len(margins), dtype=bool)
    for pool, total in ((same, mixing.pooled_same), (~same, mixing.pooled_other)):
        weights = np.multiply.outer(margins, margins) * (pool & np.isnan(mixing.ends))
        table = table + total * weights / max(weights.sum(), _TRACE)
    return table


def _alike_by_chance(table: Array) -> float:
    return float(((table.sum(axis=1) / max(table.sum(), _TRACE)) ** 2).sum())


def homophily(mixing: Mixing, margins: Array) -> float:
    """Newman's assortativity. `margins` is about proportional to each cell's ends."""
    table = _filled(mixing, margins * 1.0)
    if table.sum() == 0:
        return 0.0
    return float((np.trace(table) / table.sum() - _alike_by_chance(table)) / max(1 - _alike_by_chance(table), _TRACE))


def _fitted(mixing: Mixing, margins: Array) -> tuple[Array, float]:
    """The table fitted to the nodes' ends by cell; and the ends between equal cells that keep its homophily."""
    table = _filled(mixing, margins) + _TRACE * np.multiply.outer(margins, margins) / max(margins.sum(), 1)
    for _ in range(_FITTING_ROUNDS):
        scales = np.sqrt(margins / np.maximum(table.sum(axis=1), _TRACE**2))
        table = table * np.multiply.outer(scales, scales)
    by_chance = _alike_by_chance(table)
    return table, float(table.sum() * (by_chance + homophily(mixing, margins) * (1 - by_chance)))


class Spread(NamedTuple):
    """Of the degree, over all edge ends."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, people_by_degree: Array) -> "Spread":
        degrees = np.arange(len(people_by_degree), dtype=np.float64)
        ends = people_by_degree * degrees
        mean = (ends * degrees).sum() / max(ends.sum(), 1)
        return cls(mean, np.sqrt(max((ends * (degrees - mean) ** 2).sum() / max(ends.sum(), 1), _TRACE)))

    def scores(self, degrees: Array) -> Array:
        return ((degrees - self.mean) / self.deviation).astype(np.float32)


def add_mixed(regions: list[Mixed]) -> Mixed:
    return Mixed(*(np.sum(part, axis=0) for part in zip(*regions, strict=True)))


def mixing_goals(links: LinkFacts, wired: Mixed) -> MixingGoals:
    alike, tables, spreads, rest = [], [], [], wired.sums[len(links.mixing) + 1 :]
    for facts in links.mixing:
        edges, rest = np.split(rest, [facts.ends.size])
        edges = edges.reshape(facts.ends.shape)
        table, same = _fitted(facts, edges.sum(axis=0) + edges.sum(axis=1))
        alike.append(same / 2)
        tables.append((np.triu(table) - np.diag(np.diag(table)) / 2).ravel())
        spreads.append(1 - _alike_by_chance(table))
    wanted = np.concatenate((alike, [links.assortativity * edges.sum()], *tables))
    return MixingGoals(wanted - wired.sums, *wired, np.append(spreads, 1))


def _tilted(triangles: Triangles, wedges: Array, ends: Array) -> Array:
    """The closure by degree band, bent at the upper end toward the input's transitivity.

    Equal degrees cut hubs down to degrees at which real people close more of their wedges.
    """
    leverage = ((np.cumsum(ends) - ends / 2) / max(ends.sum(), 1)) ** 2
    lacking = ((triangles.transitivity - triangles.by_degree) * wedges).sum()
    tilt = lacking / max((leverage * triangles.by_degree * wedges).sum(), _TRACE)
    return triangles.by_degree * (1 + leverage * np.clip(tilt, -_MOST_TILT, _MOST_TILT))


class Corners(NamedTuple):
    """Nodes as corners of triangles. The matrices are (communities, degree bands)."""

    centres: Array  # nodes with two neighbours or more
    wedges: Array
    nodes: Array  # by community
    ends: Array  # by degree band


@kernel
def count_corners(groups: Array, degrees: Array, communities: Array, bands: Array, shape: tuple[int, int]) -> Corners:
    """`groups` and `degrees` are by node, `communities` by group and `bands` by degree."""
    corners = Corners(np.zeros(shape), np.zeros(shape), np.zeros(shape[0]), np.zeros(shape[1]))
    for node, degree in enumerate(degrees):
        community, band = communities[groups[node]], bands[degree]
        corners.centres[community, band] += degree > 1
        corners.wedges[community, band] += degree * (degree - 1.0)
        corners.nodes[community] += 1
        corners.ends[band] += degree
    return corners


def coefficient_goals(triangles: Triangles, corners: Corners) -> Array:
    """A clustering coefficient by community and degree band: a factor for the one times a factor for the other."""
    centres, wedges, nodes, ends = corners
    by_community, by_degrees_alone = triangles.by_community * nodes, (centres * triangles.by_degree).sum(axis=1)
    # What noise can explain of a community's difference is ignored: too high a goal is missed, and too low a one met.
    by_degrees_alone *= by_community.sum() / max(by_degrees_alone.sum(), _TRACE)
    doubt = 2 * SPREAD * triangles.by_community
    by_community = np.clip(by_degrees_alone, by_community - doubt, by_community + doubt)
    table, by_degree = np.ones(centres.shape), _tilted(triangles, wedges.sum(axis=0), ends)
    for _ in range(_FITTING_ROUNDS):
        table *= by_degree * wedges.sum(axis=0) / np.maximum((table * wedges).sum(axis=0), _TRACE)
        table *= (by_community / np.maximum((table * centres).sum(axis=1), _TRACE))[:, None]
        table = np.minimum(table, 1)
    return table.astype(np.float32)
