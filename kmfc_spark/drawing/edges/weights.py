"""A band and a made-up weight for each drawn edge, by where it lies."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Float64s, Int32Matrix
from kmfc_spark.facts.links import WeightFacts

# An open band's weights reach this many times as far beyond its mean as that is from its start, like a long tail.
_TAIL = 3


class Edges(NamedTuple):
    """Each edge once, between node numbers. NaN is an open end; the last three are empty in an unweighted graph."""

    ends: Int32Matrix
    weight_lows: Float64s
    weight_highs: Float64s
    weights: Float64s


def _made_up(facts: WeightFacts, bands: Array, generator: np.random.Generator) -> Array:
    """Even on either side of the band's mean, and so often on each that the mean is kept."""
    lows, highs, means = facts.lows, facts.highs, facts.means
    # A weight that equals a band's upper end belongs to the next band.
    below = np.ceil(highs) - 1 if facts.whole else np.nextafter(highs, -np.inf)
    highs = np.where(highs == lows, highs, np.maximum(below, np.nan_to_num(lows, nan=-np.inf)))
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.fmax(np.fmin(means, highs), lows)
        # The lowest band keeps the sign of its mean.
        starts = np.where(np.isnan(lows), means - np.minimum(np.nan_to_num(highs - means), np.abs(means)), lows)
        stops = np.where(np.isnan(highs), means + _TAIL * np.nan_to_num(means - lows), highs)
        starts, stops = np.nan_to_num(starts), np.nan_to_num(stops)
        downward = np.nan_to_num((stops / 2 - means / 2) / (stops / 2 - starts / 2))
    sides, along = generator.random((2, len(bands)))
    weights = means[bands] * (1 - along) + along * np.where(sides < downward[bands], starts[bands], stops[bands])
    if facts.whole:
        weights = np.floor(weights + generator.random(len(bands)))
    return np.fmax(np.fmin(weights, highs[bands]), lows[bands])


def weigh(ends: Array, levels: Array, agree: Array, facts: WeightFacts, generator: np.random.Generator) -> Edges:
    """`levels` says where each edge lies, and `agree` whether its ends share their cell of the facts' column."""
    below = np.cumsum(facts.shares, axis=2).reshape(-1, len(facts.lows))[:, :-1]
    places, lots, bands = 2 * levels + agree, generator.random(len(ends)), np.empty(len(ends), np.int64)
    for place, borders in enumerate(below):
        bands[places == place] = np.searchsorted(borders, lots[places == place], side="right")
    return Edges(ends, facts.lows[bands], facts.highs[bands], _made_up(facts, bands, generator))
