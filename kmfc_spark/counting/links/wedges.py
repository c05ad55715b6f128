"""Clustering by degree and by community, from a sample of wedges: pairs of one person's neighbours."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, linked_pairs, sample_wedges
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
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


class Wedges(NamedTuple):
    centres: Int32s
    ends: Int32Matrix


def sampling_rates(degrees: Array, bands: Array) -> Array:
    """By degree band: the wedges to sample for each of its people."""
    centres = np.bincount(bands, degrees > 1)
    rates = _WEDGES / max(centres.sum(), 1) + _WEDGES_OF_A_BAND / np.maximum(centres, 1)
    return np.minimum(rates, _MOST_WEDGES_OF_ONE)


def sample(rows: Rows, bands: Array, rates: Array, chance: Chance) -> Wedges:
    expected = np.where(np.diff(rows.offsets) > 1, rates[own_rows(rows, bands)], 0)
    counts = (expected + chance.generator("wedges").random(len(expected))).astype(np.int64)
    centres = np.repeat(rows.first + np.arange(len(counts)), counts)
    return Wedges(centres, sample_wedges(rows, centres, chance.state("wedge ends")))


def _closed(ends: Shared, _: int, rows: Rows) -> Int32s:
    return np.flatnonzero(linked_pairs(rows, ends.value)).astype(np.int32)


def closed_centres(rows: Shards[Rows], wedges: Wedges) -> Array:
    """The centre of each wedge whose ends are linked."""
    return wedges.centres[join(rows.collect(partial(_closed, rows.engine.share(wedges.ends))))]


def _means(labels: Array, keys: Array, values: Array, weights: Array, k: int, noise: Noise, table: str) -> Array:
    """Noisy weighted means by label. Labels in which under k people have any value share one mean, or else get 0."""
    counted = (values * weights, weights, values > 0, np.ones(len(values)))
    sums = np.array([np.bincount(labels, part, len(keys)) for part in counted])
    few = sums[2] < k
    sums[:, few] = sums[:, few].sum(axis=1, keepdims=True)
    totals, weight, holders, people = sums
    # The noise is what two people of the mean would add.
    factors = 1 + SPREAD * noise.normal(table, np.where(few, -1, keys)) / np.maximum(people, 1)
    return np.where(holders >= k, (totals / np.maximum(weight, 1) * factors).clip(0, 1), 0)


def triangle_facts(
    coefficients: Array, degrees: Array, bands: Array, band_keys: Array, communities: Array, k: int, noise: Noise
) -> Triangles:
    """`coefficients` estimates each person's clustering coefficient; `bands` and `communities` are by person too."""
    # No hub's wedges count for more than those of the k-th, or the top band would be about that one hub.
    degrees = np.minimum(degrees, np.partition(degrees, -min(k, len(degrees)))[-min(k, len(degrees))])
    wedges, ones = degrees * (degrees - 1.0), np.ones(len(degrees))
    return Triangles(
        _means(bands, band_keys, coefficients, wedges, k, noise, "closure by degree"),
        _means(communities, np.arange(communities.max() + 1), coefficients, ones, k, noise, "clustering by community"),
    )
