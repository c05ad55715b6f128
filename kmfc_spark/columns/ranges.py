"""A cluster's published range: wide enough to cover k people, with round ends, and open beyond the k-th extreme."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.columns.domains import Domain

# With steps of a sixth of its width, a range's end no longer tells who is in the data, and it grows by about a fifth.
STEPS_IN_A_RANGE = 6
# Doubles hold about 16 digits, so finer grids have no exact points; and from 2^53 on they skip whole numbers.
_FINEST_STEP, _INEXACT = 1e-12, 2.0**53


class Ranges(NamedTuple):
    """NaN is an open end."""

    lows: Array
    highs: Array


def round_ranges(lowest: Array, highest: Array, domain: Domain, k: int) -> Ranges:
    """From the ranks of each cluster's lowest and highest known value. Where it has none, `highest` is -1."""
    numbers, counts, ladder = domain.values.numbers, domain.values.counts[:-1], domain.ladder
    below = offsets_of(counts)
    known = int(below[-1])

    def rank_at(places: Array | int) -> Array:
        return np.searchsorted(below, np.clip(places, 0, known - 1), "right") - 1

    if known < k or rank_at(k - 1) > rank_at(known - k):
        return Ranges(np.full(len(lowest), np.nan), np.full(len(lowest), np.nan))
    # Places in the line of all people. Missing values can leave a cluster with fewer than k known ones.
    first, last = below[np.minimum(lowest, highest)], below[highest + 1] - 1
    last = np.maximum(last, np.minimum(first + k - 1, known - 1))
    first = np.minimum(first, last - k + 1)
    low_ranks, high_ranks = rank_at(first), rank_at(last)
    floor, ceiling = numbers[rank_at(k - 1)], numbers[rank_at(known - k)]
    lows, highs = numbers[low_ranks], numbers[high_ranks]

    # An end that stays open, or that k people share, need not be hidden.
    low_shows, high_shows = (counts[low_ranks] < k) & (lows >= floor), (counts[high_ranks] < k) & (highs <= ceiling)
    shows = low_shows | high_shows
    # The width leaves the extremes out, or one outlier would coarsen the range's other end.
    inner_low = np.where(shows, numbers[rank_at(np.minimum(first, known - 2 * k + 1))], lows).clip(floor, ceiling)
    inner_high = np.where(shows, numbers[rank_at(np.maximum(last, 2 * k - 2))], highs).clip(floor, ceiling)
    size, has_width = np.maximum(np.abs(inner_low), np.abs(inner_high)), inner_low < inner_high
    steps = np.maximum(inner_high / STEPS_IN_A_RANGE - inner_low / STEPS_IN_A_RANGE, size * _FINEST_STEP)
    rungs = np.maximum(ladder.rung_for(steps), shows * min(ladder.grain(numbers, counts) + 1, ladder.top))

    # A rare value that happens to be round is left behind too, or ends would be members' values more often than not.
    is_inexact = ladder.whole & (size >= _INEXACT)
    beyond_low = np.where(low_shows | is_inexact, np.nextafter(lows, -np.inf), lows)
    beyond_high = np.where(high_shows | is_inexact, np.nextafter(highs, np.inf), highs)
    is_exact = ~(has_width | shows | is_inexact)
    lows = np.where(is_exact, lows, ladder.down(beyond_low, rungs))
    highs = np.where(is_exact, highs, ladder.up(beyond_high, rungs))
    says_nothing = (highest < 0) | (shows & ~has_width)
    return Ranges(
        np.where(says_nothing | (lows < floor) | (lows > ceiling), np.nan, lows),
        np.where(says_nothing | (highs > ceiling) | (highs < floor), np.nan, highs),
    )
