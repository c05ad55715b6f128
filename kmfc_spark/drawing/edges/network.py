"""A region's graph in rows, and its triangles."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below
from kmfc_spark.arrays.compiled import Array, fused, kernel, wide

# Entries of a hub's row that are searched for a common neighbour; the facts are counted with a like limit.
_LONGEST_SEARCH = 4096


class Network(NamedTuple):
    """Nodes are numbered group by group. Unsigned numbers spare each look-up the test for a negative index."""

    offsets: Array  # int64
    neighbours: Array  # uint32, in no order
    groups: Array  # by node
    group_offsets: Array
    communities: Array  # by node


@fused
def degree(network: Network, node: int) -> int:
    return wide(network.offsets[node + 1] - network.offsets[node])


@fused
def entries(network: Network, node: int) -> range:
    return range(np.uint64(network.offsets[node]), np.uint64(network.offsets[node + 1]))


@fused
def set_marks(network: Network, marks: Array, node: int, mark: int) -> None:
    for entry in entries(network, node):
        marks[network.neighbours[entry]] = mark


@kernel
def count_triangles(network: Network) -> Array:
    """The triangles at each node. Each edge's are counted through its shorter row."""
    doubled, marks = np.zeros(len(network.groups), np.int64), np.zeros(len(network.groups), np.uint8)
    for node in range(len(doubled)):
        set_marks(network, marks, node, 1)
        for entry in entries(network, node):
            other = wide(network.neighbours[entry])
            if (degree(network, other), other) < (degree(network, node), node):
                common = 0
                for beyond in entries(network, other):
                    common += marks[network.neighbours[beyond]]
                doubled[node] += common
                doubled[other] += common
        set_marks(network, marks, node, 0)
    return doubled // 2


@kernel
def embedded_share(network: Network, samples: int, state: Array) -> float:
    """The share of edges that are in a triangle, from a sample."""
    seen_by, embedded = np.full(len(network.groups), -1, np.int32), 0
    for sample in range(samples):
        one = wide(network.neighbours[below(state, len(network.neighbours))])
        other = wide(network.neighbours[network.offsets[one] + below(state, degree(network, one))])
        start = network.offsets[one]
        for entry in range(start, start + min(degree(network, one), _LONGEST_SEARCH)):
            seen_by[network.neighbours[entry]] = sample
        start = network.offsets[other]
        for entry in range(start, start + min(degree(network, other), _LONGEST_SEARCH)):
            if seen_by[network.neighbours[entry]] == sample:
                embedded += 1
                break
    return embedded / samples


@kernel
def edges_at_home(network: Network) -> Array:
    """By node: its neighbours in its own community."""
    counts = np.zeros(len(network.groups), np.int32)
    for node in range(len(counts)):
        for entry in entries(network, node):
            counts[node] += network.communities[network.neighbours[entry]] == network.communities[node]
    return counts
