"""Random numbers for compiled searches, from an explicit state (SplitMix64).

Shuffles that hide people do not use these: they come straight from the keyed hash.
"""

import numpy as np

from kmfc_spark.arrays.compiled import Array, hot, kernel


def random_state(generator: np.random.Generator) -> Array:
    return generator.integers(0, 2**64, 1, dtype=np.uint64)


@hot
def scramble(value: int) -> np.uint64:
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@hot
def _next_bits(state: Array) -> np.uint64:
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    return scramble(state[0])


@hot
def below(state: Array, bound: int) -> int:
    """A whole number in [0, bound), for a bound under 2^32."""
    return int(np.int64(((_next_bits(state) >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32)))


@hot
def uniform(state: Array) -> float:
    """A number in (0, 1]."""
    return float(np.int64(_next_bits(state) >> np.uint64(11)) + 1) / 2.0**53


@hot
def shuffle(state: Array, values: Array) -> None:
    for last in range(len(values) - 1, 0, -1):
        other = below(state, last + 1)
        values[last], values[other] = values[other], values[last]


@kernel
def permutation(state: Array, count: int) -> Array:
    order = np.empty(count, np.int32)
    for position in range(count):
        order[position] = position
    shuffle(state, order)
    return order
