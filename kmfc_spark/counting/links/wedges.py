"""Triangles by degree and by community, from samples of wedges (pairs of one person's neighbours) and of edges."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, linked_pairs, sample_wedges
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of, sums_by_label
from kmfc_spark.arrays.typed import Int32Matrix, Int32s
from kmfc_spark.facts.links import Triangles, degree_band_of
from kmfc_spark.facts.noise import SPREAD, Noise
from kmfc_spark.graph.groups import Groups
from kmfc_spark.spark.shards import Shards, Shared, join

# Spread over people, these give the mean coefficient with a standard error under 0.001.
_WEDGES = 300_000
# Hubs are few and hold most wedges, so each band of degrees gets so many more: enough for 7% at a closure of 0.02.
_WEDGES_OF_A_BAND = 10_000
_MOST_WEDGES_OF_ONE = 400
# These give the share of edges in a triangle with a standard error of 0.005.
_EDGES = 10_000
# Of an edge's shorter row, so many entries are looked up. Two larger hubs with nobody in common among those are rare.
_LONGEST_SEARCH = 256


class Rates(NamedTuple):
    wedges: Array  # by degree band: for each of its people
    edges: float


class Sample(NamedTuple):
    centres: Int32s
    wedges: Int32Matrix  # the two ends of each
    holders: Int32s  # by sampled edge: its end of lower degree
    lengths: Int32s  # by sampled edge: its number of `closings`
    closings: Int32Matrix  # the other end, and a neighbour of the holder


def sampling_rates(people_by_degree: Array, bands: Array) -> Rates:
    """`bands` is by degree."""
    degrees = np.arange(len(bands))
    centres = np.bincount(bands, people_by_degree * (degrees > 1))
    wedges = _WEDGES / max(centres.sum(), 1) + _WEDGES_OF_A_BAND / np.maximum(centres, 1)
    return Rates(
        np.minimum(wedges, _MOST_WEDGES_OF_ONE), min(2 * _EDGES / max(int((people_by_degree * degrees).sum()), 1), 1.0)
    )


def sample(rows: Rows, degrees: Array, bands: Array, rates: Rates, chance: Chance) -> Sample:
    """`degrees` is by person, and `bands` by row."""
    generator, lengths = chance.generator("samples"), np.diff(rows.offsets)
    expected = np.where(lengths > 1, rates.wedges[bands], 0)
    centres = rows.first + np.repeat(np.arange(len(lengths)), (expected + generator.random(len(lengths))).astype(int))
    entries = np.arange(generator.random() / rates.edges, len(rows.neighbours), 1 / rates.edges).astype(np.int64)
    entries = entries[entries < len(rows.neighbours)]
    holders, others = np.searchsorted(rows.offsets, entries, side="right") - 1, rows.neighbours[entries]
    lower = 2 * degrees[rows.first + holders].astype(np.int64) + (rows.first + holders > others) <= 2 * degrees[
        others
    ].astype(np.int64)
    holders, others = holders[lower], others[lower]
    searched = np.minimum(lengths[holders], _LONGEST_SEARCH)
    looked_up = np.arange(searched.sum()) + np.repeat(rows.offsets[holders] - offsets_of(searched)[:-1], searched)
    closings = np.column_stack((np.repeat(others, searched), rows.neighbours[looked_up]))
    wedges = sample_wedges(rows, centres, chance.state("wedge ends"))
    return Sample(centres.astype(np.int32), wedges, (rows.first + holders).astype(np.int32), searched, closings)


def _linked(pairs: Shared, _: int, rows: Rows) -> Int32s:
    return np.flatnonzero(linked_pairs(rows, pairs.value)).astype(np.int32)


class _Weights(NamedTuple):
    """What each person counts for in a mean by label."""

    keys: Array  # by label, as are the next two: what identifies it in every release
    totals: Array  # over everyone
    people: Array  # who have any weight
    labels: Array  # by person who has a value, as is the next
    own: Array


def _means(values: Array, weights: _Weights, k: int, noise: Noise, table: str) -> Array:
    """Noisy weighted means of people's values. Labels in which under k have any share one mean, or else get 0."""
    totals, holders = (
        np.bincount(weights.labels, part, len(weights.keys)) for part in (values * weights.own, values > 0)
    )
    sums, few = np.array([totals, weights.totals, holders, weights.people]), holders < k
    sums[:, few] = sums[:, few].sum(axis=1, keepdims=True)
    totals, weight, holders, people = sums
    # The noise is what two people of the mean would add.
    factors = 1 + SPREAD * noise.normal(table, np.where(few, -1, weights.keys)) / np.maximum(people, 1)
    return np.where(holders >= k, totals / np.maximum(weight, 1) * factors.clip(0), 0)


class Everyone(NamedTuple):
    degrees: Array  # by person
    people_by_degree: Array
    degree_bands: Array
    groups: Groups

    def by_degree(self, people: Array, starts: Array, counted_as: Array) -> _Weights:
        """In bands of degrees, by the wedges of the degree that each is `counted_as`."""
        bands, wedges = degree_band_of(np.arange(len(counted_as)), starts), counted_as * (counted_as - 1.0)
        totals, holders = (
            np.bincount(bands, self.people_by_degree * part, len(starts)) for part in (wedges, wedges > 0)
        )
        return _Weights(starts, totals, holders, bands[self.degrees[people]], wedges[self.degrees[people]])

    def by_community(self, people: Array, weights: Array | None = None) -> _Weights:
        """By default everyone counts alike. With `weights`, only these people count."""
        of_person, communities = self.groups
        ids, labels = np.arange(communities.max() + 1), communities[of_person[people]]
        if weights is not None:
            return _Weights(
                ids, np.bincount(labels, weights, len(ids)), np.bincount(labels, minlength=len(ids)), labels, weights
            )
        sizes = np.bincount(communities, sums_by_label(of_person, len(communities)))
        return _Weights(ids, sizes, sizes, labels, np.ones(len(people)))


def _levelled(people_by_degree: Array, k: int) -> Array:
    """By degree. The k highest degrees are at their mean, or the top band's closure could be about one hub."""
    degrees = np.arange(len(people_by_degree))
    is_top = np.cumsum(people_by_degree[::-1])[::-1] - people_by_degree < k
    return np.where(is_top, np.rint(np.average(degrees[is_top], weights=people_by_degree[is_top])), degrees)


def count_triangles(
    rows: Shards[Rows], drawn: Sample, rates: Rates, everyone: Everyone, k: int, noise: Noise
) -> Triangles:
    with rows.engine.lend(np.concatenate((drawn.wedges, drawn.closings))) as pairs:
        linked = join(rows.collect(partial(_linked, pairs))) - len(drawn.wedges)
    centres, closed_wedges = np.unique(drawn.centres[linked[linked < 0]], return_counts=True)
    coefficients = closed_wedges / rates.wedges[degree_band_of(everyone.degrees[centres], everyone.degree_bands)]
    closed = np.unique(np.searchsorted(offsets_of(drawn.lengths), linked[linked >= 0], side="right") - 1)
    holders, places, held = np.unique(drawn.holders, return_inverse=True, return_counts=True)
    embedded = np.bincount(places[closed], minlength=len(holders)) / held
    overall = everyone.by_degree(centres, np.zeros(1, np.int64), np.arange(len(everyone.people_by_degree)))
    by_degree = everyone.by_degree(centres, everyone.degree_bands, _levelled(everyone.people_by_degree, k))
    return Triangles(
        float(_means(coefficients, overall, k, noise, "transitivity")[0]),
        _means(coefficients, by_degree, k, noise, "closure by degree"),
        _means(coefficients, everyone.by_community(centres), k, noise, "clustering by community"),
        _means(embedded, everyone.by_community(holders, held), k, noise, "embedded by community"),
    )
