"""Made-up numbers and dates: evenly spread within a histogram's bin, and on the column's own grid."""

import numpy as np

from kmfc_spark.arrays.bands import Bands
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.facts.columns import Histogram

# A column without a grid of its own gets one that divides each bin this finely.
_POINTS_IN_A_BIN = 100


def _unit(histogram: Histogram) -> float:
    return float(histogram.ladder.steps[histogram.grain]) if histogram.grain >= 0 else 0.0


def _tops(histogram: Histogram) -> Array:
    """Where each bin's mass ends. A bin that shares its high end with the next does not hold that number."""
    lows, highs = histogram.bins
    return np.where(highs == np.append(lows[1:], np.nan), highs, highs + _unit(histogram))


def mass_below(histogram: Histogram, numbers: Array, inclusive: bool) -> Array:
    """The count below each number, or up to and including it."""
    bins = np.minimum(histogram.bins.of(numbers), len(histogram.counts) - 1)
    lows, tops = histogram.bins.lows[bins] / 2, _tops(histogram)[bins] / 2
    reached = numbers / 2 + inclusive * _unit(histogram) / 2 - lows
    shares = np.where(tops > lows, reached / np.where(tops > lows, tops - lows, 1), inclusive | (reached > 0)).clip(
        0, 1
    )
    return np.asarray(np.cumsum(histogram.counts)[bins] - (1 - shares) * histogram.counts[bins])


def bins_within(histogram: Histogram, bands: Bands, codes: Array, generator: np.random.Generator) -> Array:
    """A bin for each band's code, by the bins' counts; one past the last for a missing value."""
    bounds = np.r_[0, histogram.bins.of(bands.lows[1:]), [len(histogram.counts)] * 2]
    below = np.concatenate(([0], np.cumsum(histogram.counts + 1e-9)))
    starts, ends = below[bounds[codes]], below[bounds[codes + 1]]
    bins = np.searchsorted(below, starts + generator.random(len(codes)) * (ends - starts), "right") - 1
    return bins.clip(bounds[codes], np.maximum(bounds[codes + 1] - 1, bounds[codes]))


def numbers_within(histogram: Histogram, bins: Array, limits: Bands, generator: np.random.Generator) -> Array:
    """A number in each bin that also lies within its limits, where NaN is none. A bin past the last gives NaN."""
    ladder, is_missing = histogram.ladder, bins == len(histogram.counts)
    bins = np.minimum(bins, len(histogram.counts) - 1)
    least, most = np.nan_to_num(limits.lows, nan=-np.inf), np.nan_to_num(limits.highs, nan=np.inf)
    lows, highs = (ends[bins].clip(least, most) for ends in histogram.bins)
    tops = np.minimum(_tops(histogram)[bins], highs + _unit(histogram)).clip(lows)
    rungs = np.full(len(bins), histogram.grain)
    if histogram.grain < 0:
        rungs = ladder.rung_for(tops / _POINTS_IN_A_BIN - lows / _POINTS_IN_A_BIN)
    share = generator.random(len(bins))
    numbers = ladder.down((1 - share) * lows + share * tops, rungs)
    off_grid = np.flatnonzero(numbers < lows)
    numbers[off_grid] = ladder.up(lows[off_grid], rungs[off_grid])
    return np.where(is_missing, np.nan, np.where(lows == highs, lows, numbers.clip(lows, highs)))
