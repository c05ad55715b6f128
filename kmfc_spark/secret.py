"""Every random choice of a run, derived from the private key."""

import hashlib
import hmac
import json
from dataclasses import asdict, fields

import numpy as np

from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.job.settings import Job, Table


def _settings_text(job: Job) -> str:
    """The job without where and how its tables are stored, which the input's fingerprint stands for."""
    storage = {field.name for field in fields(Table)} | {"hierarchies"}
    tables = [
        table and {name: value for name, value in asdict(table).items() if name not in storage}
        for table in (job.nodes, job.edges)
    ]
    return json.dumps([tables, asdict(job.privacy), asdict(job.search)], sort_keys=True)


class Secret:
    """A keyed hash of the settings and the input. The key itself never reaches an executor."""

    def __init__(self, key: bytes, job: Job, fingerprint: str, previous: str | None = None) -> None:
        """`previous` is the run id of the series' latest release."""
        self._token_keys = np.frombuffer(hmac.digest(key, b"tokens", "sha256"), "<u8")
        self._root = hmac.digest(key, json.dumps([_settings_text(job), fingerprint, previous]).encode(), "sha256")

    def _derive(self, *purpose: object) -> bytes:
        return hmac.digest(self._root, json.dumps(purpose).encode(), "sha256")

    @property
    def run_id(self) -> str:
        return self._derive("run id")[:16].hex()

    def tokens(self, id_hashes: Array) -> Array:
        """What a series remembers of each xxhash64(source_id). It depends on the key alone, and never changes."""
        bits = id_hashes.astype(np.uint64)
        for key in self._token_keys:
            bits = (bits ^ key) * np.uint64(0x9E3779B97F4A7C15)
            bits ^= bits >> np.uint64(32)
        return bits.view(np.int64)

    def generator(self, step: str, *shard: int) -> np.random.Generator:
        """Randomness for a search."""
        return np.random.default_rng(int.from_bytes(self._derive(step, *shard)))

    def state(self, step: str, *shard: int) -> Array:
        """Randomness for a compiled search."""
        return random_state(self.generator(step, *shard))

    def noise(self, count: int, step: str, *shard: int) -> Array:
        """Non-negative longs for ids and shuffles: knowing some tells nothing about the others."""
        stream = hashlib.shake_256(self._derive(step, *shard)).digest(8 * count)
        return np.frombuffer(stream, "<i8") & np.iinfo(np.int64).max

    def shuffled_within(self, labels: Array, step: str, *shard: int) -> Array:
        """The positions in order of their labels, and in secret order within each label."""
        return np.lexsort((self.noise(len(labels), step, *shard), labels))
