"""Drops the arcs that nodes have too many of, and adds those that they lack, to nodes that are near."""

import numpy as np

from kmfc_spark.arrays.chance import below, scramble
from kmfc_spark.arrays.compiled import Array, inlined, kernel, wide
from kmfc_spark.arrays.runs import order_by_label

# How many friends of friends, then nodes that are next in place, then arcs to switch with, are tried for one new arc.
_REACH, _NEXT_IN_PLACE, _SWITCHES = 2000, 16, 50_000


@kernel
def shed(arcs: Array, surplus: Array) -> Array:
    """Which arcs stay, so that no `surplus` (nodes, 2) does. The first go first, and before all those that mend two."""
    stays = np.ones(len(arcs), np.bool_)
    for least in (2, 1):
        for arc in range(len(arcs)):
            tail, head = arcs[arc, 0], arcs[arc, 1]
            if stays[arc] and int(surplus[tail, 0] > 0) + int(surplus[head, 1] > 0) >= least:
                stays[arc] = False
                surplus[tail, 0] -= 1
                surplus[head, 1] -= 1
    return stays


@inlined
def _key(tail: int, head: int) -> np.uint64:
    return scramble((wide(tail) << 32) | wide(head))


@inlined
def _is_free(known: set[np.uint64], tail: int, head: int, is_choosy: bool) -> bool:
    """A choosy search also leaves reciprocity as it is."""
    return tail != head and _key(tail, head) not in known and not (is_choosy and _key(head, tail) in known)


@kernel
def _friend_of_friend(
    tail: int, offsets: Array, neighbours: Array, needs: Array, known: set[np.uint64], state: Array
) -> int:
    degree, reach = offsets[tail + 1] - offsets[tail], _REACH
    start = below(state, degree)
    for step in range(degree):
        friend = neighbours[offsets[tail] + (start + step) % degree]
        for head in neighbours[offsets[friend] : min(offsets[friend + 1], offsets[friend] + reach)]:
            if needs[head] > 0 and _is_free(known, tail, head, True):
                return int(head)
        reach -= offsets[friend + 1] - offsets[friend]
        if reach <= 0:
            break
    return -1


@kernel
def _switch(arcs: Array, start: int, tail: int, head: int, known: set[np.uint64]) -> int:
    """Turn some arc to `head`, and return its old head, which `tail` may have instead; or -1."""
    for is_choosy in (True, False):
        for step in range(min(len(arcs), _SWITCHES)):
            arc = (start + step) % len(arcs)
            other, freed = arcs[arc, 0], arcs[arc, 1]
            is_spare = not (is_choosy and _key(freed, other) in known)
            if is_spare and _is_free(known, other, head, is_choosy) and _is_free(known, tail, freed, is_choosy):
                known.remove(_key(other, freed))
                known.add(_key(other, head))
                arcs[arc, 1] = head
                return int(freed)
    return -1


@kernel
def fill(kept: Array, tails: Array, heads: Array, node_count: int, state: Array) -> tuple[Array, Array]:
    """Add an arc for each of `tails` and of as many `heads`. Returns all arcs, and the pairs of ends that got none.

    Nodes are numbered by place. `kept` has every arc of these tails, and all three are sorted.
    """
    known = set([_key(kept[arc, 0], kept[arc, 1]) for arc in range(len(kept))])  # noqa: C403 (Numba)
    order, offsets = order_by_label(kept.ravel(), node_count)
    neighbours, needs = kept.ravel()[order ^ 1], np.bincount(heads, minlength=node_count)
    arcs, count, waits = np.concatenate((kept, np.empty((len(tails), 2), np.int32))), len(kept), tails >= 0
    for at, tail in enumerate(tails):
        head = _friend_of_friend(tail, offsets, neighbours, needs, known, state)
        if head >= 0:
            known.add(_key(tail, head))
            arcs[count, 0], arcs[count, 1], waits[at] = tail, head, False
            needs[head] -= 1
            count += 1
    tails, heads = tails[waits], np.repeat(np.arange(node_count), needs).astype(np.int32)
    unmet = np.zeros(len(tails), np.bool_)
    for at, tail in enumerate(tails):
        for later in range(at, min(at + _NEXT_IN_PLACE, len(heads))):
            if _is_free(known, tail, heads[later], True):
                heads[at], heads[later] = heads[later], heads[at]
                break
        head = int(heads[at])
        if not _is_free(known, tail, head, True):
            freed = _switch(arcs[:count], np.searchsorted(kept[:, 0], tail), tail, head, known)
            head = head if freed < 0 and _is_free(known, tail, head, False) else freed
        unmet[at] = head < 0
        if head >= 0:
            known.add(_key(tail, head))
            arcs[count, 0], arcs[count, 1] = tail, head
            count += 1
    return arcs[:count], np.column_stack((tails[unmet], heads[unmet]))
