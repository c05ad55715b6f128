"""Bands of weights, and how they are spread over the places where an edge can lie."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, pair_keys, row_nodes, split_keys
from kmfc_spark.arrays.bands import Bands, bands_at, round_cuts
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.rounding import Ladder
from kmfc_spark.arrays.runs import run_starts
from kmfc_spark.arrays.typed import Float64s, Int64s
from kmfc_spark.counting.links.pooling import pooled
from kmfc_spark.counting.links.tallies import Tally, own_rows, tally
from kmfc_spark.facts.links import LEVELS, WeightFacts
from kmfc_spark.facts.noise import SPREAD, Noise
from kmfc_spark.spark.shards import Shards, join

# Weights have long tails, and edges are many, so they get more bands than a sensitive column.
_MOST_BANDS = 16
# A shard with more distinct weights than this reports evenly spaced ones.
_MOST_REPORTED = 20_000
# Weights count as whole numbers if this share is, so that one odd weight does not show.
_WHOLE_SHARE = 0.9
_PLACES = 2 * len(LEVELS)


class _Held(NamedTuple):
    numbers: Float64s
    counts: Int64s  # the people who have an edge of that weight; 1 where the numbers are only a sample
    least: Float64s  # the k lowest of the people's lowest weights
    greatest: Float64s


class WeightScale(NamedTuple):
    bands: Bands
    least: float  # the k-th most extreme person's weight: private, and only for clipping
    greatest: float
    whole: bool
    is_least_shared: bool = False  # k people have an edge of the very lowest weight


class WeightTallies(NamedTuple):
    by_column: list[Tally]  # (0, band and place); the first is by level alone
    sums: Float64s  # by band, in units of its span


def _held(k: int, _: int, rows: Rows) -> _Held:
    numbers, ranks = np.unique(rows.weights, return_inverse=True)
    keys = np.sort(pair_keys(row_nodes(rows), ranks))
    people, ranks = split_keys(keys[run_starts(keys)])
    weights, starts, counts = numbers[ranks], run_starts(people), np.bincount(ranks, minlength=len(numbers))
    if len(numbers) > _MOST_REPORTED:
        below, step = np.cumsum(counts), counts.sum() / _MOST_REPORTED
        picks, repeats = np.unique(np.searchsorted(below, np.arange(0.5, _MOST_REPORTED) * step), return_counts=True)
        numbers, counts = numbers[picks], np.minimum(repeats, counts[picks])
    lasts = np.append(starts, len(weights))[1:] - 1
    return _Held(numbers, counts, np.sort(weights[starts])[:k], np.sort(weights[lasts])[-k:])


def _touched(bands: Bands, _: int, rows: Rows) -> Tally:
    return tally(rows, np.zeros(len(rows.offsets) - 1, np.int32), bands.of(rows.weights))


def weight_scale(rows: Shards[Rows], k: int, most: int = _MOST_BANDS) -> WeightScale:
    """Bands whose edges each touch at least k people, or one band that is open at both ends."""
    held = join(rows.collect(partial(_held, k)))
    numbers, places = np.unique(held.numbers, return_inverse=True)
    if len(held.least) < k:
        return WeightScale(bands_at(np.zeros(0), numbers), 1.0, 1.0, True)
    counts = np.bincount(places, held.counts).astype(np.int64)
    whole = bool(counts[numbers == np.floor(numbers)].sum() >= _WHOLE_SHARE * counts.sum())
    cuts = round_cuts(numbers, counts, k, most, Ladder(dates=False, whole=whole))
    while True:
        bands = bands_at(cuts, numbers)
        people = join(rows.collect(partial(_touched, bands))).table((1, len(cuts) + 1))[1][0]
        thin = np.flatnonzero(people < k)
        if len(thin) == 0:
            least, greatest = sorted((np.sort(held.least)[k - 1], np.sort(held.greatest)[-k]))
            is_shared = bool(held.least.min() == least == np.sort(held.least)[k - 1])
            return WeightScale(bands, float(least), float(greatest), whole, is_shared)
        cuts = np.delete(cuts, np.maximum(thin - 1, 0))


def _spans(scale: WeightScale) -> tuple[Array, Array]:
    """Each band's ends, the open ones closed at the k-th most extreme weight."""
    lows, highs = scale.bands
    return np.fmin(np.nan_to_num(lows, nan=scale.least), highs), np.fmax(np.nan_to_num(highs, nan=scale.greatest), lows)


def tally_weights(rows: Rows, scale: WeightScale, levels: Array, cells: Array) -> WeightTallies:
    bands, nobody, (lows, highs) = scale.bands.of(rows.weights), np.zeros(len(rows.offsets) - 1), _spans(scale)
    places, lengths = bands * _PLACES + 2 * levels, np.diff(rows.offsets)
    agreements = (np.repeat(own_rows(rows, column), lengths) == column[rows.neighbours] for column in cells.T)
    halves = rows.weights.clip(lows[bands], highs[bands]) / 2 - lows[bands] / 2
    return WeightTallies(
        [tally(rows, nobody, places), *(tally(rows, nobody, places + agree) for agree in agreements)],
        np.bincount(bands, halves / np.where(highs > lows, highs / 2 - lows / 2, 1)[bands], len(lows)).astype(float),
    )


def _dependence(table: Array) -> float:
    """Chi-square over the total, less what chance alone would give."""
    expected = table.sum(axis=0) * table.sum(axis=1)[:, None] / max(table.sum(), 1)
    return float(((table - expected) ** 2 / np.maximum(expected, 1)).sum() - 2 * np.count_nonzero(table))


def weight_facts(scale: WeightScale, shards: list[WeightTallies], k: int, noise: Noise) -> WeightFacts:
    count, (lows, highs), tables = len(scale.bands.lows), _spans(scale), []
    band_keys = np.repeat(np.nan_to_num(scale.bands.lows, nan=-np.inf).view(np.int64), _PLACES)
    for column, parts in enumerate(zip(*(shard.by_column for shard in shards), strict=True)):
        ends, people = (table[0] for table in join(parts).table((1, count * _PLACES)))
        keys = band_keys ^ np.tile(np.arange(_PLACES), count)
        edges = pooled(ends / 2, people, np.ones(len(ends)), [keys], k, noise, f"weights {column}")
        tables.append(edges.reshape(count, _PLACES))
    best = int(np.argmax([_dependence(table) for table in tables]))
    ends = ends.reshape(count, _PLACES).sum(axis=1)
    by_band = np.maximum(ends / 2 + SPREAD * noise.normal("weight bands", band_keys[::_PLACES]), 1)
    # Where a band rests on too few people it gets its usual share, but no more edges than could have gone uncounted.
    alone = tables[best].reshape(count, len(LEVELS), 2)
    usual = alone.sum(axis=1, keepdims=True) + (by_band / by_band.sum())[:, None, None]
    usual = usual / usual.sum(axis=0) * (alone.sum(axis=0) + 1)
    table = np.where(alone > 0, alone, np.minimum(usual, k / 4)).reshape(count, _PLACES)
    sums = sum(shard.sums for shard in shards) + SPREAD * noise.normal("weight means", band_keys[::_PLACES])
    fractions = (sums / np.maximum(ends, 1)).clip(0, 1)
    means = lows * (1 - fractions) + highs * fractions
    shares = (table / table.sum(axis=0).clip(1e-9)).T.reshape(len(LEVELS), 2, count)
    return WeightFacts(*scale.bands, means, scale.whole, best - 1, shares)
