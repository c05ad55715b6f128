"""A figure with its sampling error."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.report.metrics import Compared

EXACT = "Exact."


class Estimate(NamedTuple):
    """`error` is one standard error: 0 if exact, None for a bound. `value` is None where nothing defines it."""

    value: float | None
    error: float | None = 0.0


UNDEFINED = Estimate(None, None)


def side_by_side(source: Estimate, release: Estimate, method: str) -> Compared:
    return Compared(
        source=source.value,
        release=release.value,
        source_error=source.error,
        release_error=release.error,
        method=method,
    )


def sample_mean(values: Array, population: float = np.inf) -> Estimate:
    """The mean of a sample that was drawn without replacement."""
    return Estimate(float(values.mean()), float(np.sqrt(values.var() / len(values) * (1 - len(values) / population))))


def mean_of_repeats(values: Array) -> Estimate:
    """The mean of a few independent estimates. A single one is taken to be exact."""
    return Estimate(float(values.mean()), float(values.std() / np.sqrt(max(len(values) - 1, 1))))


def systematic_ratio(totals: Array, counts: Array, population: int) -> Estimate:
    """sum(totals) / sum(counts) over an evenly spaced sample, with the error from its successive differences."""
    ratio, size = totals.sum() / counts.sum(), len(totals)
    variance = np.square(np.diff(totals - ratio * counts)).mean() / 2
    return Estimate(float(ratio), float(np.sqrt(variance / size * (1 - size / population)) / counts.mean()))


def area_under_curve(positive: Array, negative: Array) -> Estimate:
    """The chance that a positive outscores a negative, ties counting half, with DeLong's standard error."""
    if not (len(positive) and len(negative)):
        return UNDEFINED

    def share_below(scores: Array, others: Array) -> Array:
        others = np.sort(others)
        return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))

    wins, losses = share_below(positive, negative), share_below(negative, positive)
    return Estimate(float(wins.mean()), float(np.sqrt(wins.var() / len(wins) + losses.var() / len(losses))))
