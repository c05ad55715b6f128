"""A figure with its sampling error, and the formulas that need nothing but arrays."""

from typing import Any, NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import pair_keys
from kmfc_spark.arrays.compiled import Array


class Estimate(NamedTuple):
    """`error` is one standard error: 0 if exact, None for a bound. `value` is None where nothing defines it."""

    value: float | None
    error: float | None = 0.0


def side_by_side(*sides: Estimate, method: str) -> dict[str, Any]:
    source, release = sides
    values = {"source": source.value, "release": release.value}
    return values | {"source_error": source.error, "release_error": release.error, "method": method}


def sample_mean(values: Array, population: int) -> Estimate:
    """The mean of a sample that was drawn without replacement."""
    return Estimate(float(values.mean()), float(np.sqrt(values.var() / len(values) * (1 - len(values) / population))))


def systematic_ratio(totals: Array, counts: Array, population: int) -> Estimate:
    """sum(totals) / sum(counts) over an evenly spaced sample, with the error from its successive differences."""
    ratio, size = totals.sum() / counts.sum(), len(totals)
    variance = np.square(np.diff(totals - ratio * counts)).mean() / 2
    return Estimate(float(ratio), float(np.sqrt(variance / size * (1 - size / population)) / counts.mean()))


def area_under_curve(positive: Array, negative: Array) -> Estimate:
    """The chance that a positive outscores a negative, ties counting half, with DeLong's standard error."""
    if not (len(positive) and len(negative)):
        return Estimate(None, None)

    def share_below(scores: Array, others: Array) -> Array:
        others = np.sort(others)
        return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))

    wins, losses = share_below(positive, negative), share_below(negative, positive)
    return Estimate(float(wins.mean()), float(np.sqrt(wins.var() / len(wins) + losses.var() / len(losses))))


def degree_attack(true: Array, own: Array, published: Array) -> float:
    """The mean chance of picking a person's node from those whose published degree is nearest to their true one.

    `true` and `own`, the degree of the person's node, are by person. `published` is by node.
    """
    values, counts = np.unique(published, return_counts=True)
    degrees = np.arange(true.max() + 1)
    above = np.minimum(np.searchsorted(values, degrees), len(values) - 1)
    below = np.maximum(above - 1, 0)
    gap_above, gap_below = abs(values[above] - degrees), abs(values[below] - degrees)
    gap = np.minimum(gap_above, gap_below)
    ties = counts[above] * (gap_above == gap) + counts[below] * ((gap_below == gap) & (below != above))
    found = np.bincount(true[abs(own - true) == gap.astype(true.dtype)[true]], minlength=len(degrees))
    return float((found / ties).sum() / len(true))


def right_guesses(seen: Array, true: Array, missing: int) -> float:
    """How many people's true value is the commonest known one that is seen in their group, ties shared.

    Both arrays have a row for each person: a group and the code of a value.
    """
    keys, votes = np.unique(pair_keys(*seen[seen[:, 1] != missing].T), return_counts=True)
    groups = np.unique(keys >> 32, return_inverse=True)[1]
    most = np.zeros(len(keys), np.int64)
    np.maximum.at(most, groups, votes)
    guesses, groups = keys[votes == most[groups]], groups[votes == most[groups]]
    truths = np.sort(pair_keys(*true.T))
    right = np.searchsorted(truths, guesses, "right") - np.searchsorted(truths, guesses, "left")
    return float((right / np.bincount(groups)[groups]).sum())


def normalized_mutual_information(one: Array, other: Array) -> float:
    """Of two labellings, over the mean of their entropies."""

    def entropy(labels: Array) -> float:
        shares = np.unique(labels, return_counts=True)[1] / len(labels)
        return float(-(shares * np.log(shares)).sum())

    separate = entropy(one) + entropy(other)
    return 2 * (separate - entropy(pair_keys(one, other))) / separate if separate else 1.0


def clustering_error(degrees: Array, clusters: Array) -> float | None:
    """KFCMSA's CE: a degree's mean distance from its cluster's mean, over the mean distance between two such means."""
    centres = np.bincount(clusters, degrees) / np.bincount(clusters)
    count = len(centres)
    # In sorted order, the gap after the i-th centre lies between i x (count - i) pairs.
    between = np.diff(np.sort(centres)) @ (np.arange(1.0, count) * np.arange(count - 1, 0, -1))
    if not between:
        return None
    return float(abs(degrees - centres[clusters]).mean() / (between / (count * (count - 1) / 2)))


def weight_accuracy(weights: Array, low: Array, high: Array) -> Array:
    """KFCMSA's SErr of each edge: 1 up to a range of 20% either side of the weight, 0 if the range misses it."""
    width, allowed = high - low, 2 * 0.2 * abs(weights)
    return (
        np.divide(allowed, width, out=np.ones(len(width)), where=width > allowed) * (low <= weights) * (weights <= high)
    )


def histogram(values: Array) -> dict[str, list[int]]:
    distinct, counts = np.unique(values, return_counts=True)
    return {"values": distinct.tolist(), "counts": counts.tolist()}
