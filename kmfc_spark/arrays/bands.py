"""Bands: intervals of a numeric column that have round ends and hold many people each."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.rounding import Ladder
from kmfc_spark.arrays.typed import Float64s

# A cut may move by this share of a band's people to reach a rounder number.
_SLACK = 0.2


class Bands(NamedTuple):
    """Band i runs from `lows[i]` to `highs[i]`. The outer ends are NaN, which means open."""

    lows: Float64s
    highs: Float64s

    def of(self, numbers: Array) -> Array:
        """The band of each number: the last that starts at or below it. NaN gets the number of bands."""
        bands = np.searchsorted(self.lows[1:], numbers, "right")
        return np.where(np.isnan(numbers), len(self.lows), bands).astype(np.int32)


def round_cuts(numbers: Array, counts: Array, least: int, most: int, ladder: Ladder) -> Array:
    """Round numbers that cut sorted distinct `numbers` into at most `most` runs, each with a count of `least`.

    A cut starts its run. It is one of `numbers` only if that is round, or has a count of `least` by itself.
    """
    below, total = np.concatenate(([0], np.cumsum(counts))), int(counts.sum())
    size = max(total / most, least)
    if len(numbers) < 2 or total < 2 * least:
        return np.zeros(0)
    ideal = np.arange(1, round(total / size)) * total / max(round(total / size), 1)
    slack = max(_SLACK * size, least / 2)
    first, last = (np.searchsorted(below, ideal + side * slack, "right") - 1 for side in (-1, 1))
    cuts = ladder.roundest(numbers[first.clip(0, len(numbers) - 1)], numbers[last.clip(0, len(numbers) - 1)])
    # A value that fills half a run gets one to itself, and so does each common value where there are few.
    common = np.flatnonzero(
        counts >= (least if (counts >= least).sum() <= most // 2 or len(numbers) <= most else size / 2)
    )
    common = common[counts[common] >= least]
    after = common[common + 1 < len(numbers)]
    gaps = ladder.roundest(np.nextafter(numbers[after], np.inf), numbers[after + 1])
    cuts = np.concatenate((cuts, numbers[common], gaps))
    ranks = np.searchsorted(numbers, cuts).clip(0, len(numbers) - 1)
    cuts = np.where(counts[ranks] >= least, numbers[ranks], cuts)
    grain = ladder.grain(numbers, counts)
    coarser = np.minimum(grain + 1 + np.arange(8), ladder.top)[:, None]
    is_round = (cuts != numbers[ranks]) | (grain < 0) | (ladder.down(cuts, coarser) == cuts).any(axis=0)
    cuts = np.unique(cuts[is_round | (counts[ranks] >= least)])
    return _thinned(cuts, below[np.searchsorted(numbers, cuts)], total, least, most)


def _thinned(cuts: Array, below: Array, total: int, least: int, most: int) -> Array:
    """Join the smallest run to its smaller neighbour, until all are large enough and few enough."""
    bounds, kept = [0, *below.tolist(), total], cuts.tolist()
    while kept:
        sizes = np.diff(bounds)
        if sizes.min() >= least and len(sizes) <= most:
            break
        run = int(np.argmin(sizes))
        cut = run - 1 if run == len(kept) or (run > 0 and sizes[run - 1] <= sizes[run + 1]) else run
        del kept[cut], bounds[cut + 1]
    return np.array(kept, np.float64)


def bands_at(cuts: Array, numbers: Array) -> Bands:
    """The bands between cuts. An inner one that holds only the value at its start ends there."""
    lows, highs = np.concatenate(([np.nan], cuts)), np.concatenate((cuts, [np.nan]))
    starts = np.searchsorted(numbers, cuts)
    is_point = (np.diff(starts) == 1) & (numbers[starts[:-1]] == cuts[:-1])
    highs[1:-1][is_point] = cuts[:-1][is_point]
    return Bands(lows, highs)


def cut_bands(numbers: Array, counts: Array, least: int, most: int, ladder: Ladder) -> Bands:
    """At most `most` bands of about equal counts, each with at least `least`. `numbers` are sorted and distinct."""
    return bands_at(round_cuts(numbers, counts, least, most, ladder), numbers)
