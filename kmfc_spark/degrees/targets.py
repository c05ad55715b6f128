"""Adjustments of the clusters' target degrees that only the whole graph can decide."""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of


def _make_even(targets: Array, sizes: Array, steps: Array, prices: Array) -> Array:
    """If the ends are odd in number, move the cheapest cluster of odd size by its step."""
    if np.count_nonzero(targets & sizes & 1) % 2:
        cluster = np.argmin(np.where((sizes % 2 == 1) & (targets + steps >= 0), prices, np.inf))
        targets[cluster] += steps[cluster]
    return targets


def balance_targets(targets: Array, sizes: Array, degree_sums: Array, generator: np.random.Generator) -> Array:
    """Round the clusters that are nearest to a tie the other way, until the graph keeps its number of edges."""
    targets, sizes = targets.astype(np.int64), sizes.astype(np.int64)
    errors = degree_sums / sizes - targets
    lacking = int(degree_sums.sum() - targets @ sizes)
    direction = 1 if lacking > 0 else -1
    order = np.lexsort((generator.random(len(sizes)), -direction * errors))
    order = order[direction * errors[order] > 0]
    targets[order[np.cumsum(sizes[order]) - sizes[order] / 2 < abs(lacking)]] += direction
    errors = degree_sums / sizes - targets
    return _make_even(targets, sizes, np.where(errors > 0, 1, -1), sizes * (1 - 2 * np.abs(errors)))


def lower_targets(targets: Array, sizes: Array, deficits: Array) -> Array:
    """Give up the ends that clusters could not get. Targets only fall, so repeating this comes to an end."""
    targets = np.maximum(targets - -(-deficits // sizes), 0).astype(targets.dtype)
    return _make_even(targets, sizes, np.full(len(sizes), -1, np.int8), sizes - (deficits > 0) * sizes.max())


def ends_by_rank(sizes: Array, ranks: Array, people_by_degree: Array) -> Array:
    """Each cluster's sum of degrees, if today's sorted degrees are dealt to the clusters in order of `ranks`.

    The means of the clusters' own members would pull both tails toward the middle. In a series they would also change
    by just one leaver's degree, and might rest on one person.
    """
    order = np.argsort(ranks, kind="stable")
    places = offsets_of(sizes[order]) * people_by_degree.sum() // sizes.sum()
    people_below, ends_below = (
        offsets_of(people_by_degree),
        offsets_of(people_by_degree * np.arange(len(people_by_degree))),
    )
    degrees = np.searchsorted(people_below, places, "right") - 1
    means = np.diff(ends_below[degrees] + (places - people_below[degrees]) * degrees) / np.maximum(np.diff(places), 1)
    ends = np.empty(len(sizes), np.int64)
    ends[order] = np.rint(means * sizes[order])
    return ends
