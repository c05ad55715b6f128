"""Loops and repeated edges, swapped away with other edges that lie as near as possible."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below, scramble
from kmfc_spark.arrays.compiled import Array, fused, kernel, wide
from kmfc_spark.arrays.runs import order_by_label

# A pass may try so many partners for each edge of the graph, and a small graph as many as one of _SMALL edges.
_TRIES_AN_EDGE, _SMALL = 4, 250_000
_LEAST_TRIES = 24
_STRIDE = 2**31 - 1  # a prime above any number of slots, so that steps of it meet each slot once


class _Tangle(NamedTuple):
    ends: Array  # slots 2e and 2e + 1 hold the nodes of edge e
    tangled: Array  # by edge
    keys: Array  # an open-addressing set of the other edges; a key that left it is negated


@fused
def _key(one: int, other: int) -> int:
    return (wide(min(one, other)) << 32) | max(one, other)


@fused
def _bucket(keys: Array, key: int) -> int:
    bucket = wide(scramble(key) >> np.uint64(1)) & (len(keys) - 1)
    while keys[bucket] != 0 and abs(keys[bucket]) != key:
        bucket = (bucket + 1) & (len(keys) - 1)
    return bucket


@fused
def _is_free(keys: Array, one: int, other: int) -> bool:
    return one != other and keys[_bucket(keys, _key(one, other))] <= 0


@fused
def _enter(tangle: _Tangle, edge: int, sign: int) -> None:
    key = _key(tangle.ends[2 * edge], tangle.ends[2 * edge + 1])
    tangle.keys[_bucket(tangle.keys, key)] = sign * key
    tangle.tangled[edge] = sign < 0


@fused
def _swap(tangle: _Tangle, slot: int, partner: int) -> bool:
    """Swap the nodes in a slot of a tangled edge and in another, if that makes two new edges."""
    ends = tangle.ends
    moved, kept, taken, other = ends[slot], ends[slot ^ 1], ends[partner], ends[partner ^ 1]
    if not (_is_free(tangle.keys, kept, taken) and _is_free(tangle.keys, other, moved)):
        return False
    if _key(kept, taken) == _key(other, moved):
        return False
    if not tangle.tangled[partner >> 1]:
        _enter(tangle, partner >> 1, -1)
    ends[slot], ends[partner] = taken, moved
    _enter(tangle, slot >> 1, 1)
    _enter(tangle, partner >> 1, 1)
    return True


@kernel
def untangle(ends: Array, circles: Array, state: Array) -> Array:
    """Swap in `ends` (2 * edges) until the graph is simple. Returns which edges are still loops or repeats.

    `circles` (passes, nodes) labels ever wider sets of nodes. In each pass, two ends are swapped only within a set.
    """
    edges, buckets = len(ends) // 2, 4
    while buckets <= 3 * edges:  # each edge is entered once, and each swap enters two for one that never was
        buckets *= 2
    tangle = _Tangle(ends, np.ones(edges, np.bool_), np.zeros(buckets, np.int64))
    for edge in range(edges):
        if _is_free(tangle.keys, ends[2 * edge], ends[2 * edge + 1]):
            _enter(tangle, edge, 1)
    for labels in circles:
        waiting = np.flatnonzero(tangle.tangled)
        if len(waiting) == 0:
            break
        slot_labels = np.empty(len(ends), np.int32)
        for slot in range(len(ends)):
            slot_labels[slot] = labels[ends[slot]]
        slots, offsets = order_by_label(slot_labels, len(labels))
        tries = max(_LEAST_TRIES, _TRIES_AN_EDGE * max(edges, _SMALL) // len(waiting))
        for number in waiting:
            edge = wide(number)
            if tangle.tangled[edge] and _is_free(tangle.keys, ends[2 * edge], ends[2 * edge + 1]):
                _enter(tangle, edge, 1)  # the edge that it repeated has moved
            side = below(state, 2)
            for slot in (2 * edge + side, 2 * edge + 1 - side):
                first = offsets[slot_labels[slot]]
                span = offsets[slot_labels[slot] + 1] - first
                position, stride = below(state, span), _STRIDE % span
                for _ in range(min(span, tries) if tangle.tangled[edge] else 0):
                    position += stride if position + stride < span else stride - span
                    if _swap(tangle, slot, wide(slots[first + position])):
                        break
    return tangle.tangled
