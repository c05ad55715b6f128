"""Each cluster's whole numbers of edges by way, and out-degrees and in-degrees that add up to the same."""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.facts.arcs import BOTH, IN, OUT

# The odds of sending are scaled until the sums agree, but not so far that those who never send begin to.
_TILTING_STEPS, _MOST_TILT = 30, 10


def _rounded(wanted: Array, sizes: Array, total: float, generator: np.random.Generator) -> Array:
    """Down, and then up where the most is cut off, until the nodes have `total` in all."""
    whole = np.floor(wanted + 1e-6).astype(np.int64)
    order = np.lexsort((generator.random(len(sizes)), whole - wanted))
    order = order[(wanted - whole)[order] > 1e-6]
    whole[order[np.cumsum(sizes[order]) - sizes[order] / 2 < total - (whole * sizes).sum()]] += 1
    return whole


def whole_ways(shares: Array, degrees: Array, sizes: Array, generator: np.random.Generator) -> Array:
    """(clusters, WAYS), whose rows add up to `degrees`, with about as many arcs sent as received."""
    mutual = shares[:, BOTH] * degrees
    mutual = _rounded(mutual, sizes, (mutual * sizes).sum(), generator)
    single, tilt = degrees - mutual, 1.0
    half = (single * sizes).sum() / 2
    for _ in range(_TILTING_STEPS):
        sent = single * tilt * shares[:, OUT] / (tilt * shares[:, OUT] + shares[:, IN])
        total = (sent * sizes).sum()
        tilt = float(np.clip(tilt * (2 * half - total + 1) / (total + 1), 1 / _MOST_TILT, _MOST_TILT))
    sent = _rounded(sent, sizes, half, generator)
    return np.column_stack((sent, single - sent, mutual))


def _shortest_sum(excess: int, steps: list[int]) -> list[int]:
    """The fewest steps that add up to `excess`; if none do, one that leads toward it."""
    bound, paths, waiting = abs(excess) + max(map(abs, steps)), {0: 0}, [0]
    for reached in waiting:
        for step in steps:
            if abs(reached + step) <= bound and reached + step not in paths:
                paths[reached + step] = step
                waiting.append(reached + step)
        if excess in paths:
            path = []
            while excess:
                path.append(paths[excess])
                excess -= paths[excess]
            return path
    return [min((step for step in steps if step * excess > 0), key=abs)]


def balanced(degrees: Array, sizes: Array) -> Array:
    """Lower some of (clusters, 2), the highest first, until as many arcs are sent as received.

    A cluster's degree moves the sum by its size, so the last few steps are a search. Degrees only fall, so it ends.
    """
    degrees = degrees.copy()
    while excess := int(((degrees[:, OUT] - degrees[:, IN]) * sizes).sum()):
        side = OUT if excess > 0 else IN
        order = np.argsort(-degrees[:, side], kind="stable")[: np.count_nonzero(degrees[:, side])]
        if len(lowered := order[np.cumsum(sizes[order]) <= abs(excess)]):
            degrees[lowered, side] -= 1
            continue
        steps = [sign * int(size) for at, sign in ((OUT, 1), (IN, -1)) for size in np.unique(sizes[degrees[:, at] > 0])]
        for step in _shortest_sum(excess, steps):
            column = degrees[:, OUT if step > 0 else IN]
            cluster = np.argmax(np.where(sizes == abs(step), column, -1))
            column[cluster] = max(column[cluster] - 1, 0)
    return degrees
