"""A graph in which an edge is added, removed or looked up in O(1)."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import scramble
from kmfc_spark.arrays.compiled import Array, fused, hot, kernel, wide
from kmfc_spark.arrays.runs import offsets_of

OWN, OPEN, CLOSED = 0, 1, 2
# Columns of `EditableGraph.pairs`. The higher vertex is stored plus one, so that an empty bucket is all zeros.
_LOWER, _HIGHER, _COUNT = range(3)


class EditableGraph(NamedTuple):
    """Each end of an edge has a slot in its vertex's row."""

    starts: Array
    lengths: Array
    neighbours: Array  # by slot
    twins: Array  # by slot: the slot of the edge's other end
    pairs: Array  # an open-addressing table of vertex pairs, with their numbers of edges
    needs: Array  # by vertex: the ends that it lacks, or minus those that it has too many
    access: Array  # OWN: this task's. OPEN or CLOSED: another's, whose edges to ours we may or may not edit


@fused
def _bucket(graph: EditableGraph, one: int, other: int) -> int:
    lower, higher, pairs = wide(min(one, other)), wide(max(one, other)) + 1, graph.pairs
    mask = len(pairs) - 1
    bucket = wide(scramble((lower << 32) | higher) >> np.uint64(1)) & mask
    while pairs[bucket, _HIGHER] and (pairs[bucket, _HIGHER] != higher or pairs[bucket, _LOWER] != lower):
        bucket = (bucket + 1) & mask
    return int(bucket)


@fused
def editable(graph: EditableGraph, one: int, other: int) -> bool:
    return bool(graph.access[one] + graph.access[other] <= OPEN)


@fused
def edge_count(graph: EditableGraph, one: int, other: int) -> int:
    return int(graph.pairs[_bucket(graph, one, other), _COUNT])


@fused
def has_room(graph: EditableGraph, one: int, other: int) -> bool:
    return bool(one != other and editable(graph, one, other) and edge_count(graph, one, other) == 0)


@fused
def _append(graph: EditableGraph, vertex: int, neighbour: int) -> int:
    slot = graph.starts[vertex] + graph.lengths[vertex]
    graph.neighbours[slot] = neighbour
    graph.lengths[vertex] += 1
    graph.needs[vertex] -= 1
    return int(slot)


@fused
def _add_ends(graph: EditableGraph, one: int, other: int) -> None:
    near, far = _append(graph, one, other), _append(graph, other, one)
    graph.twins[near], graph.twins[far] = far, near


@fused
def _count_pair(graph: EditableGraph, one: int, other: int) -> None:
    bucket = _bucket(graph, one, other)
    graph.pairs[bucket, _LOWER], graph.pairs[bucket, _HIGHER] = min(one, other), max(one, other) + 1
    graph.pairs[bucket, _COUNT] += 1


@hot
def add_edge(graph: EditableGraph, one: int, other: int) -> None:
    _add_ends(graph, one, other)
    _count_pair(graph, one, other)


@fused
def _vacate(graph: EditableGraph, vertex: int, slot: int) -> None:
    graph.lengths[vertex] -= 1
    graph.needs[vertex] += 1
    last = graph.starts[vertex] + graph.lengths[vertex]
    if slot != last:
        graph.neighbours[slot], graph.twins[slot] = graph.neighbours[last], graph.twins[last]
        graph.twins[graph.twins[slot]] = slot


@hot
def remove_edge(graph: EditableGraph, slot: int) -> None:
    """Remove the edge with an end in this slot. The last slot of each row takes the freed place."""
    twin = graph.twins[slot]
    one, other = wide(graph.neighbours[twin]), wide(graph.neighbours[slot])
    graph.pairs[_bucket(graph, one, other), _COUNT] -= 1
    # The later slot first, so that a loop's other end has not moved.
    _vacate(graph, one if slot > twin else other, max(slot, twin))
    _vacate(graph, other if slot > twin else one, min(slot, twin))


@hot
def _add_all(graph: EditableGraph, edges: Array) -> None:
    for edge in range(len(edges)):
        _add_ends(graph, wide(edges[edge, 0]), wide(edges[edge, 1]))
    for edge in range(len(edges)):  # a loop of its own, so that its cache misses overlap
        _count_pair(graph, wide(edges[edge, 0]), wide(edges[edge, 1]))


def build(edges: Array, needs: Array, access: Array) -> EditableGraph:
    """A graph with these edges (edges, 2), and room for every vertex to get what it needs."""
    degrees = np.bincount(edges.ravel(), minlength=len(needs))
    starts = offsets_of(degrees + np.maximum(needs, 0))
    buckets = 1 << int(1.4 * (len(edges) + np.abs(needs).sum()) + 2).bit_length()
    graph = EditableGraph(
        starts,
        np.zeros(len(needs), np.int32),
        np.zeros(starts[-1], np.int32),
        np.zeros(starts[-1], np.int32),
        np.zeros((buckets, 3), np.int32),
        (needs + degrees).astype(np.int32),
        access.astype(np.int8),
    )
    _add_all(graph, edges)
    return graph


@kernel
def edges_of(graph: EditableGraph) -> Array:
    edges = np.empty((graph.lengths.sum() // 2, 2), np.int32)
    count = 0
    for vertex in range(len(graph.lengths)):
        for slot in range(graph.starts[vertex], graph.starts[vertex] + graph.lengths[vertex]):
            if slot < graph.twins[slot]:
                edges[count, 0], edges[count, 1] = vertex, graph.neighbours[slot]
                count += 1
    return edges
