"""Short vectors that stand for categories and for adjacency rows."""

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.chance import scramble
from kmfc_spark.arrays.compiled import Array, hot, kernel

WIDTH = 32
_HADAMARD = np.array(
    [sum(((row & column).bit_count() & 1) << column for column in range(WIDTH)) for row in range(WIDTH)], np.uint32
)


@hot
def add_direction(vector: Array, code: int, length: float) -> None:
    """Add a code's own direction. Codes in one run of 32 are exactly orthogonal, and others nearly so."""
    signs = _HADAMARD[code & (WIDTH - 1)] ^ np.uint32(scramble((code >> 5) + 1) >> np.uint64(32))
    step = np.float32(length / np.sqrt(WIDTH))
    for axis in range(WIDTH):
        vector[axis] += step if (signs >> np.uint32(axis)) & np.uint32(1) else -step


@kernel
def embed(numbers: Array, codes: Array, lengths: Array) -> Array:
    """Project numbers (nodes, a) and one-hot codes (nodes, b), column b's with `lengths[b]`, to (nodes, WIDTH)."""
    vectors = np.zeros((len(numbers), WIDTH), np.float32)
    for node in range(len(numbers)):
        for column in range(numbers.shape[1]):
            add_direction(vectors[node], column, numbers[node, column])
        for column in range(codes.shape[1]):
            add_direction(vectors[node], numbers.shape[1] + codes[node, column], lengths[column])
    return vectors


@kernel
def project_rows(rows: Rows, communities: Array, own_length: float, mean_length: float, row_length: float) -> Array:
    """Where each node's edges lead, as (nodes, WIDTH).

    The sum of its own community's direction, the mean direction of its neighbours' communities, and a random
    projection of its adjacency row, each with the given length. O(entries).
    """
    vectors = np.zeros((len(rows.offsets) - 1, WIDTH), np.float32)
    for row in range(len(vectors)):
        degree = rows.offsets[row + 1] - rows.offsets[row]
        if degree:
            add_direction(vectors[row], communities[rows.first + row], own_length)
        for neighbour in rows.neighbours[rows.offsets[row] : rows.offsets[row + 1]]:
            add_direction(vectors[row], communities[neighbour], mean_length / degree)
            add_direction(vectors[row], (len(communities) + neighbour) * WIDTH, row_length / np.sqrt(degree))
    return vectors
