"""Path length and diameter, by breadth-first search from many landmarks at once: one bit a landmark and node.

GraphFrames' shortestPaths sends a map of distances along every edge, which costs more than the rest of `evaluate`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.typed import Int64Matrix, Int64s
from kmfc_spark.evaluation.estimates import UNDEFINED, Estimate, systematic_ratio
from kmfc_spark.evaluation.sides import own_nodes, shards_of
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shared, join

# Each node gets one word of 64 landmarks, or more while all nodes' words stay within this many.
WORDS = 1_000_000
MOST_LANDMARKS = 1_024
# A step is a Spark job, and no social graph needs this many.
MOST_STEPS = 100


class Paths(NamedTuple):
    length: Estimate
    diameter: Estimate
    # By node: the first landmark that reached it, or else itself.
    anchors: Array


class _Search(NamedTuple):
    reached: Array  # (steps, landmarks): how many nodes each step found
    farthest: Array  # by node: its distance from the farthest landmark that reaches it
    anchors: Array


class _Step(NamedTuple):
    seen: Int64Matrix  # (nodes, words): a bit for each landmark
    found: Int64s  # by landmark: the nodes that are new to it


def landmark_count(node_count: int) -> int:
    return min(64 * max(WORDS // node_count, 1), MOST_LANDMARKS)


def measure_paths(graph: PackedGraph, random: np.random.Generator) -> Paths:
    linked = random.permutation(np.flatnonzero(graph.degrees))
    if not len(linked):
        return Paths(UNDEFINED, Estimate(0), np.arange(graph.node_count))
    # Evenly spaced in order of degree, which explains much of a node's distance from the others.
    count = min(landmark_count(graph.node_count), len(linked))
    places = ((np.arange(count) + random.random()) * len(linked) / count).astype(np.int64)
    search = _search(graph, linked[np.argsort(-graph.degrees[linked], kind="stable")[places]])
    steps = len(search.reached)
    length = systematic_ratio(np.arange(1, steps + 1) @ search.reached, search.reached.sum(axis=0), len(linked))
    if steps == MOST_STEPS:
        return Paths(Estimate(length.value, None), Estimate(steps, None), search.anchors)
    if count == len(linked):
        return Paths(length, Estimate(steps), search.anchors)
    # The ends of a longest path are nearly always among the nodes that are farthest from some landmark.
    remote = linked[np.argsort(search.farthest[linked], kind="stable")[-64:]]
    return Paths(length, Estimate(max(steps, len(_search(graph, remote).reached)), None), search.anchors)


def _search(graph: PackedGraph, landmarks: Array) -> _Search:
    words, bits = np.divmod(np.arange(len(landmarks)), 64)
    seen = np.zeros((graph.node_count, words[-1] + 1), np.int64)
    seen[landmarks, words] = 1 << bits
    reached: list[Array] = []
    farthest = np.zeros(graph.node_count, np.uint8)
    while len(reached) < MOST_STEPS:
        steps = shards_of(graph).collect(partial(_step, graph.engine.share(seen)))
        found = np.sum([step.found for step in steps], axis=0)[: len(landmarks)]
        if not found.any():
            break
        reached.append(found)
        before, seen = seen, join([step.seen for step in steps])
        farthest[(seen != before).any(axis=1)] = len(reached)
    return _Search(np.array(reached), farthest, _anchors(seen, landmarks))


def _step(seen: Shared, _: int, rows: Rows) -> _Step:
    before = seen.value[own_nodes(rows)]
    after: Array = before | _seen_by_neighbours(rows.offsets, rows.neighbours, seen.value)
    fresh = (after ^ before)[(after != before).any(axis=1)]
    bits = np.unpackbits(fresh.astype("<i8").view(np.uint8), axis=1, bitorder="little")
    return _Step(after, bits.sum(axis=0, dtype=int))


@kernel
def _anchors(seen: Array, landmarks: Array) -> Array:
    anchors = np.arange(len(seen))
    for node in range(len(seen)):
        for landmark in range(len(landmarks)):
            if seen[node, landmark // 64] >> (landmark % 64) & 1:
                anchors[node] = landmarks[landmark]
                break
    return anchors


@kernel
def _seen_by_neighbours(offsets: Array, neighbours: Array, seen: Array) -> Array:
    union = np.zeros((len(offsets) - 1, seen.shape[1]), np.int64)
    for row in range(len(union)):
        for word in range(seen.shape[1]):
            bits = 0
            for entry in range(offsets[row], offsets[row + 1]):
                bits |= seen[neighbours[entry], word]
            union[row, word] = bits
    return union
