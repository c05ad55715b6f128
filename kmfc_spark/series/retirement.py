"""How the number of nodes follows a snapshot although no row changes: whole clusters retire."""

import numpy as np

from kmfc_spark.arrays.compiled import Array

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
