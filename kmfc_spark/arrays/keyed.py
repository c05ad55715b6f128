"""Random numbers that follow from a secret root and a purpose, so that a retried task draws the same ones."""

import hashlib
import hmac
import json

import numpy as np

from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array


class Chance:
    def __init__(self, root: bytes) -> None:
        self._root = root

    def digest(self, *purpose: object) -> bytes:
        return hmac.digest(self._root, json.dumps(purpose, default=int).encode(), "sha256")

    def given(self, *what: object) -> "Chance":
        """Other numbers, which also depend on `what`."""
        return Chance(self.digest("given", *what))

    def generator(self, step: str, *shard: int) -> np.random.Generator:
        """Randomness for a search."""
        return np.random.default_rng(int.from_bytes(self.digest(step, *shard)))

    def state(self, step: str, *shard: int) -> Array:
        """Randomness for a compiled search."""
        return random_state(self.generator(step, *shard))

    def noise(self, count: int, step: str, *shard: int) -> Array:
        """Non-negative longs for ids and shuffles: knowing some tells nothing about the others."""
        stream = hashlib.shake_256(self.digest(step, *shard)).digest(8 * count)
        return np.frombuffer(stream, "<i8") & np.iinfo(np.int64).max

    def permutation(self, count: int, step: str, *shard: int) -> Array:
        # Two of these numbers are all but never equal, so any sort gives the same order.
        return np.argsort(self.noise(count, step, *shard)).astype(np.int32)

    def shuffled_within(self, labels: Array, step: str, *shard: int) -> Array:
        """The positions in order of their labels, and in secret order within each label."""
        order = self.permutation(len(labels), step, *shard)
        return order[np.argsort(labels[order], kind="stable")]


def digest_of(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).ravel().data)
    return digest.hexdigest()
