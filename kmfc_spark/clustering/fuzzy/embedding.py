"""Numbers and categories as short vectors."""

import numpy as np

from kmfc_spark.arrays.chance import scramble
from kmfc_spark.arrays.compiled import Array, hot, kernel

# A direction's signs are the bits of one 32-bit word.
WIDTH = 32
_HADAMARD = np.array(
    [sum(((row & column).bit_count() & 1) << column for column in range(WIDTH)) for row in range(WIDTH)], np.uint32
)


@hot
def _add_direction(vector: Array, feature: int, length: float) -> None:
    """Add a feature's own direction. Those in one run of 32 are exactly orthogonal, and others nearly so."""
    signs = _HADAMARD[feature & (WIDTH - 1)] ^ np.uint32(scramble((feature >> 5) + 1) >> np.uint64(32))
    step = np.float32(length / np.sqrt(WIDTH))
    for axis in range(WIDTH):
        vector[axis] += step if (signs >> np.uint32(axis)) & np.uint32(1) else -step


@kernel
def embed(numbers: Array, codes: Array, lengths: Array, code_count: int) -> Array:
    """Numbers (people, a) beside one-hot codes (people, b) of `lengths`; projected, if that makes over WIDTH axes."""
    first_code = numbers.shape[1]
    is_exact = first_code + code_count <= WIDTH
    vectors = np.zeros((len(numbers), min(first_code + code_count, WIDTH)), np.float32)
    for person in range(len(numbers)):
        for column in range(first_code + codes.shape[1]):
            at = column - first_code
            feature = column if at < 0 else first_code + codes[person, at]
            length = numbers[person, column] if at < 0 else lengths[at]
            if is_exact:
                vectors[person, feature] = length
            else:
                _add_direction(vectors[person], feature, length)
    return vectors
