"""What an edge between two nearby vertices is worth to the clustering coefficient."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below
from kmfc_spark.arrays.compiled import Array, fused, hot, wide
from kmfc_spark.degrees.editable import EditableGraph, edge_count

# Enough sampled wedges to know the mean coefficient within about 0.001.
_WEDGES, _MOST_WEDGES_OF_ONE = 200_000, 400


class Surroundings(NamedTuple):
    """What lies two steps from one vertex, as far as `reach` entries of each row show."""

    worths: Array  # by vertex: what an edge to it adds to the sum of coefficients; all zero between uses
    found: Array
    reach: int
    shares: Array  # by vertex: what one triangle adds to its clustering coefficient
    lead: Array  # one number: how far the sum of coefficients is above the input's


@hot
def survey(graph: EditableGraph, vertex: int, around: Surroundings) -> int:
    """Fill `worths`, and list the vertices that have any in `found`. Returns their number."""
    count, start, shares = 0, graph.starts[vertex], around.shares
    for between in graph.neighbours[start : start + min(graph.lengths[vertex], around.reach)]:
        row, share = graph.starts[between], shares[vertex] + shares[between]
        for beyond in graph.neighbours[row : row + min(graph.lengths[between], around.reach)]:
            around.found[count] = beyond
            count += around.worths[beyond] == 0
            around.worths[beyond] += share + shares[beyond]
    return count


@hot
def forget(around: Surroundings, count: int) -> None:
    for vertex in around.found[:count]:
        around.worths[vertex] = 0


@fused
def worth_score(worth: float) -> int:
    """From 0 to 255, on a logarithmic scale."""
    return int(min(max(224 + 8 * np.log2(worth + 1e-12), 0.0), 255.0))


@hot
def edge_worth(graph: EditableGraph, around: Surroundings, one: int, other: int) -> float:
    """What the edge adds to the sum of coefficients, from a sample if both rows are long; 0 if that is not steered."""
    if graph.lengths[one] > graph.lengths[other]:
        one, other = other, one
    start, length, worth = graph.starts[one], graph.lengths[one], 0.0
    stride = 1 + length // around.reach
    for slot in range(start, start + length if np.isfinite(around.lead[0]) else start, stride):
        third = wide(graph.neighbours[slot])
        if edge_count(graph, third, other):
            worth += around.shares[one] + around.shares[other] + around.shares[third]
    return worth * stride


@hot
def _head_start(graph: EditableGraph, changing: Array, shares: Array, state: Array) -> float:
    """What the sum of coefficients gains if these vertices get their new degrees and keep their triangles."""
    samples, total = min(1 + _WEDGES // (len(changing) + 1), _MOST_WEDGES_OF_ONE), 0.0
    for vertex in changing:
        start, length, closed = graph.starts[vertex], wide(graph.lengths[vertex]), 0
        for _ in range(samples):
            one = below(state, length)
            other = (one + 1 + below(state, length - 1)) % length
            closed += edge_count(graph, wide(graph.neighbours[start + one]), wide(graph.neighbours[start + other]))
        total += closed / samples * (length * (length - 1) / 2 * shares[vertex] - 1)
    return total


def triangle_shares(degrees: Array) -> Array:
    """What one triangle adds to the clustering coefficient of a node of each degree."""
    return np.where(degrees > 1, 2 / np.maximum(degrees * (degrees - 1.0), 1), 0.0)


def surroundings_of(graph: EditableGraph, reach: int, steered: bool, state: Array) -> Surroundings:
    vertices = len(graph.needs)
    shares = triangle_shares(graph.lengths + graph.needs) if steered else np.ones(vertices)
    changing = np.flatnonzero((graph.needs != 0) & (graph.lengths > 1))
    lead = _head_start(graph, changing, shares, state) if steered else -np.inf
    shares = (shares + 1e-12).astype(np.float32)
    return Surroundings(
        np.zeros(vertices, np.float32), np.zeros(vertices + 1, np.int32), reach, shares, np.array([lead])
    )
