"""How the nodes follow a snapshot although no row changes: whole clusters retire, and degrees are dealt by rank."""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of

# Clusters retire only once the nodes exceed the people by this share, and then many go at once. So no retirement can
# be put down to one leaver.
_SURPLUS = 0.01
_LEAST_LEAVERS = 2


def retiring(sizes: Array, present: Array, people: int, order: Array) -> Array:
    """The emptiest clusters, as many as bring the nodes down to the number of people. `order` breaks ties."""
    surplus, leavers = int(sizes.sum()) - people, sizes - present
    if surplus <= _SURPLUS * people:
        return np.zeros(0, np.int64)
    order = order[np.argsort((present / sizes)[order], kind="stable")]
    order = order[leavers[order] >= _LEAST_LEAVERS]
    return order[np.cumsum(sizes[order]) - sizes[order] / 2 < surplus][: len(sizes) - 1]


def ends_by_rank(sizes: Array, last_degrees: Array, degrees: Array) -> Array:
    """Each cluster's sum of degrees, if today's sorted `degrees` are dealt to the clusters in order of their last.

    The mean of a cluster's own members would change by just one leaver's degree, and might rest on one person.
    """
    order = np.argsort(last_degrees, kind="stable")
    places = offsets_of(sizes[order]) * len(degrees) // sizes.sum()
    means = np.diff(offsets_of(np.sort(degrees))[places]) / np.maximum(np.diff(places), 1)
    return np.asarray(np.rint(means * sizes[order]).astype(np.int64)[np.argsort(order)])
