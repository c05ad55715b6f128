"""A shard's rows of the adjacency matrix, and what is computed straight from them."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below
from kmfc_spark.arrays.compiled import Array, hot, kernel
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Float64s, Int32s, Int64s


class Rows(NamedTuple):
    """The sorted neighbours of the nodes from `first` on. `weights` is empty in an unweighted graph."""

    first: int
    offsets: Int64s
    neighbours: Int32s
    weights: Float64s


def pair_keys(left: Array, right: Array) -> Array:
    """One int64 for each pair of int32, which sorts as the pair does."""
    return (left.astype(np.int64) << 32) | right


def undirected_keys(edges: Array) -> Array:
    """The pair key of each edge (edges, 2), lower end first."""
    return pair_keys(np.minimum(edges[:, 0], edges[:, 1]), np.maximum(edges[:, 0], edges[:, 1]))


def split_keys(keys: Array) -> tuple[Array, Array]:
    return (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)


def rows_from_keys(first: int, last: int, keys: Array, weights: Array) -> Rows:
    """Rows for the nodes in [first, last), from sorted (node, neighbour) keys."""
    nodes, neighbours = split_keys(keys)
    return Rows(first, offsets_of(np.bincount(nodes - first, minlength=last - first)), neighbours, weights)


def row_nodes(rows: Rows) -> Array:
    """The node at the near end of each entry."""
    nodes = np.arange(rows.first, rows.first + len(rows.offsets) - 1, dtype=np.int32)
    return np.repeat(nodes, np.diff(rows.offsets))


def edges_once(rows: Rows) -> tuple[Array, Array]:
    """The edges (edges, 2) of these rows and their weights, such that over all shards each stands once.

    Which end lists an edge alternates, so that shards get even shares.
    """
    nodes = row_nodes(rows)
    listed = (nodes < rows.neighbours) == ((nodes ^ rows.neighbours) & 1).astype(bool)
    weights = rows.weights[listed] if len(rows.weights) else rows.weights
    return np.column_stack((nodes[listed], rows.neighbours[listed])), weights


def edges_between(rows: Rows, vertex_of: Array) -> tuple[Array, Array]:
    """`edges_once` between the nodes' vertices, less the edges of nodes whose vertex is negative."""
    edges, weights = edges_once(rows)
    edges = vertex_of[edges]
    if edges.min(initial=0) >= 0:
        return edges, weights
    kept = edges.min(axis=1) >= 0
    return edges[kept], weights[kept] if len(weights) else weights


@hot
def _first_at_least(ordered: Array, start: int, end: int, value: int) -> int:
    while start < end:
        middle = (start + end) >> 1
        if ordered[middle] < value:
            start = middle + 1
        else:
            end = middle
    return start


@kernel
def find_hashes(known: Array, wanted: Array) -> Array:
    """The position of each wanted hash among the sorted known ones, or -1.

    Hashes are uniform, so an index on their top bits leaves about four candidates.
    """
    bits = 1
    while (4 << bits) < len(known):
        bits += 1
    shift, half = 64 - bits, 1 << (bits - 1)
    starts = np.zeros((1 << bits) + 1, np.int32)
    for value in known:
        starts[(value >> shift) + half + 1] += 1
    for bucket in range(1 << bits):
        starts[bucket + 1] += starts[bucket]
    positions = np.full(len(wanted), -1, np.int32)
    for row in range(len(wanted)):
        bucket = (wanted[row] >> shift) + half
        for position in range(starts[bucket], starts[bucket + 1]):
            if known[position] == wanted[row]:
                positions[row] = position
    return positions


@kernel
def sample_wedges(rows: Rows, centres: Array, state: Array) -> Array:
    """Two different neighbours of each centre, which must have a degree of at least 2. Shape (centres, 2)."""
    ends = np.empty((len(centres), 2), np.int32)
    for wedge in range(len(centres)):
        start = rows.offsets[centres[wedge] - rows.first]
        degree = rows.offsets[centres[wedge] - rows.first + 1] - start
        one = below(state, degree)
        ends[wedge, 0] = rows.neighbours[start + one]
        ends[wedge, 1] = rows.neighbours[start + (one + 1 + below(state, degree - 1)) % degree]
    return ends


@kernel
def linked_pairs(rows: Rows, pairs: Array) -> Array:
    """Which pairs are edges whose first end is in these rows."""
    linked = np.zeros(len(pairs), np.bool_)
    for pair in range(len(pairs)):
        row = pairs[pair, 0] - rows.first
        if 0 <= row < len(rows.offsets) - 1:
            end = rows.offsets[row + 1]
            position = _first_at_least(rows.neighbours, rows.offsets[row], end, pairs[pair, 1])
            linked[pair] = position < end and rows.neighbours[position] == pairs[pair, 1]
    return linked
