"""Path length and diameter, by breadth-first search from many landmarks at once: one bit a landmark and node.

GraphFrames' shortestPaths sends a map of distances along every edge, which costs more than the rest of `evaluate`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.evaluation.estimates import Estimate, systematic_ratio
from kmfc_spark.evaluation.neighbours import own_nodes, shards_of
from kmfc_spark.graph.pack import PackedGraph

# Each node gets one word of 64 landmarks, or more while all nodes' words stay within this many.
WORDS = 1_000_000
MOST_LANDMARKS = 1_024
# A step is a Spark job, and no social graph needs this many.
MOST_STEPS = 100


class Paths(NamedTuple):
    length: Estimate
    diameter: Estimate
    # By node: whether it was seen to be connected to the landmark of the highest degree.
    core: Array


class _Search(NamedTuple):
    reached: Array  # (steps, landmarks): how many nodes each step found
    farthest: Array  # by node: its distance from the farthest landmark that reaches it
    core: Array


def landmark_count(node_count: int) -> int:
    return min(64 * max(WORDS // node_count, 1), MOST_LANDMARKS)


def measure_paths(graph: PackedGraph, random: np.random.Generator) -> Paths:
    linked = random.permutation(np.flatnonzero(graph.degrees))
    if not len(linked):
        return Paths(Estimate(None, None), Estimate(0), np.zeros(graph.node_count, bool))
    # Evenly spaced in order of degree, which explains much of a node's distance from the others.
    count = min(landmark_count(graph.node_count), len(linked))
    places = ((np.arange(count) + random.random()) * len(linked) / count).astype(np.int64)
    search = _search(graph, linked[np.argsort(-graph.degrees[linked], kind="stable")[places]])
    steps = len(search.reached)
    length = systematic_ratio(np.arange(1, steps + 1) @ search.reached, search.reached.sum(axis=0), len(linked))
    if steps == MOST_STEPS:
        return Paths(Estimate(length.value, None), Estimate(steps, None), search.core)
    if count == len(linked):
        return Paths(length, Estimate(steps), search.core)
    # The ends of a longest path are nearly always among the nodes that are farthest from some landmark.
    remote = linked[np.argsort(search.farthest[linked], kind="stable")[-64:]]
    return Paths(length, Estimate(max(steps, len(_search(graph, remote).reached)), None), search.core)


def _search(graph: PackedGraph, landmarks: Array) -> _Search:
    words, bits = np.divmod(np.arange(len(landmarks)), 64)
    seen = np.zeros((graph.node_count, words[-1] + 1), np.uint64)
    seen[landmarks, words] = np.uint64(1) << bits.astype(np.uint64)
    reached: list[Array] = []
    farthest = np.zeros(graph.node_count, np.uint8)
    while len(reached) < MOST_STEPS:
        parts, found = zip(*shards_of(graph).collect(partial(_step, seen)), strict=True)
        if not np.any(found):
            break
        reached.append(np.sum(found, axis=0)[: len(landmarks)])
        before, seen = seen, np.concatenate(parts)
        farthest[(seen != before).any(axis=1)] = len(reached)
    return _Search(np.array(reached), farthest, (seen[:, 0] & np.uint64(1)).astype(bool))


def _step(seen: Array, _: int, rows: Rows) -> tuple[Array, Array]:
    """The landmarks that these nodes see after one more step, and how many of the nodes are new to each."""
    before = seen[own_nodes(rows)]
    after = before | _seen_by_neighbours(rows.offsets, rows.neighbours, seen)
    fresh = (after ^ before)[(after != before).any(axis=1)]
    return after, np.unpackbits(fresh.astype("<u8").view(np.uint8), axis=1, bitorder="little").sum(axis=0, dtype=int)


@kernel
def _seen_by_neighbours(offsets: Array, neighbours: Array, seen: Array) -> Array:
    union = np.zeros((len(offsets) - 1, seen.shape[1]), np.uint64)
    for row in range(len(union)):
        for word in range(seen.shape[1]):
            bits = np.uint64(0)
            for entry in range(offsets[row], offsets[row + 1]):
                bits |= seen[neighbours[entry], word]
            union[row, word] = bits
    return union
