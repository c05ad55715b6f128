"""Triangles by degree and by community, from samples of wedges (pairs of one person's neighbours) and of edges."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, linked_pairs, sample_wedges
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Int32Matrix, Int32s
from kmfc_spark.counting.links.tallies import own_rows
from kmfc_spark.facts.links import Triangles
from kmfc_spark.facts.noise import SPREAD, Noise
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


def sampling_rates(degrees: Array, bands: Array) -> Rates:
    centres = np.bincount(bands, degrees > 1)
    wedges = _WEDGES / max(centres.sum(), 1) + _WEDGES_OF_A_BAND / np.maximum(centres, 1)
    return Rates(np.minimum(wedges, _MOST_WEDGES_OF_ONE), min(2 * _EDGES / max(degrees.sum(dtype=np.int64), 1), 1.0))


def sample(rows: Rows, degrees: Array, bands: Array, rates: Rates, chance: Chance) -> Sample:
    generator, lengths = chance.generator("samples"), np.diff(rows.offsets)
    expected = np.where(lengths > 1, rates.wedges[own_rows(rows, bands)], 0)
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


def _means(labels: Array, keys: Array, values: Array, weights: Array, k: int, noise: Noise, table: str) -> Array:
    """Noisy weighted means of people's values. Labels in which under k have any share one mean, or else get 0."""
    counted = (values * weights, weights, values > 0, weights > 0)
    sums = np.array([np.bincount(labels, part, len(keys)) for part in counted])
    few = sums[2] < k
    sums[:, few] = sums[:, few].sum(axis=1, keepdims=True)
    totals, weight, holders, people = sums
    # The noise is what two people of the mean would add.
    factors = 1 + SPREAD * noise.normal(table, np.where(few, -1, keys)) / np.maximum(people, 1)
    return np.where(holders >= k, totals / np.maximum(weight, 1) * factors.clip(0), 0)


class Labels(NamedTuple):
    degrees: Array  # by person, as are the next two
    bands: Array
    communities: Array
    band_keys: Array
    community_keys: Array


def _levelled(degrees: Array, k: int) -> Array:
    """The k highest degrees at their mean, or the top band's closure could be about one hub."""
    top = np.partition(degrees, -min(k, len(degrees)))[-k:]
    return np.where(degrees >= top.min(), np.rint(degrees[degrees >= top.min()].mean()).astype(np.int32), degrees)


def count_triangles(rows: Shards[Rows], drawn: Sample, rates: Rates, labels: Labels, k: int, noise: Noise) -> Triangles:
    (degrees, bands, communities, band_keys, ids), count = labels, len(labels.degrees)
    pairs = np.concatenate((drawn.wedges, drawn.closings))
    linked = join(rows.collect(partial(_linked, rows.engine.share(pairs)))) - len(drawn.wedges)
    coefficients = np.bincount(drawn.centres[linked[linked < 0]], minlength=count) / rates.wedges[bands]
    closed = np.unique(np.searchsorted(offsets_of(drawn.lengths), linked[linked >= 0], side="right") - 1)
    held = np.bincount(drawn.holders, minlength=count)
    embedded = np.bincount(drawn.holders[closed], minlength=count) / np.maximum(held, 1)
    levelled = _levelled(degrees, k)
    wedges, nobody = degrees * (degrees - 1.0), np.zeros(count, np.int8)
    return Triangles(
        float(_means(nobody, np.zeros(1), coefficients, wedges, k, noise, "transitivity")[0]),
        _means(bands, band_keys, coefficients, levelled * (levelled - 1.0), k, noise, "closure by degree"),
        _means(communities, ids, coefficients, np.ones(count), k, noise, "clustering by community"),
        _means(communities, ids, embedded, held, k, noise, "embedded by community"),
    )
