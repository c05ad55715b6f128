"""The noise on every count. It follows from the key and from what is counted, never from the count or the release.

So a series cannot be averaged to remove it, and a count that changes does not give itself away by new noise.
"""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance

# The standard deviation on a count of people: twice what one person can change, and a third of the default k.
SPREAD = 2.0
_ODD = np.uint64(0x9E3779B97F4A7C15)
_INVERSE_OF_ODD = np.uint64(pow(int(_ODD), -1, 2**64))


def mixed(bits: Array, keys: Array) -> Array:
    """A keyed one-to-one scramble of 64-bit numbers."""
    bits = bits.astype(np.uint64)
    for key in keys:
        bits = (bits ^ key) * _ODD
        bits ^= bits >> np.uint64(32)
    return bits.view(np.int64)


def unmixed(bits: Array, keys: Array) -> Array:
    """The reverse of `mixed`."""
    bits = bits.astype(np.uint64)
    for key in keys[::-1]:
        bits = ((bits ^ (bits >> np.uint64(32))) * _INVERSE_OF_ODD) ^ key
    return bits.view(np.int64)


class Noise:
    def __init__(self, chance: Chance) -> None:
        self._chance = chance

    def normal(self, table: str, *cell_keys: Array) -> Array:
        """A number of mean 0 and standard deviation 1 for each cell, which the broadcast `cell_keys` identify."""
        keys, bits = np.frombuffer(self._chance.digest(table), "<u8"), np.zeros(1, np.int64)
        for part in cell_keys:
            bits = mixed(bits ^ np.asarray(part, np.int64), keys)
        # A sum of four uniform numbers is nearly normal, and unlike a logarithm it is the same on every processor.
        quarters = sum((bits >> shift) & 0xFFFF for shift in (0, 16, 32, 48))
        return np.asarray((quarters - 2 * 0xFFFF) / 0x10000 * np.sqrt(3))
