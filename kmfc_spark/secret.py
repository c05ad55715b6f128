"""Every random choice of a run, derived from the private key."""

import hmac
import json
from dataclasses import asdict, fields

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.facts.noise import Noise, mixed, unmixed
from kmfc_spark.job.settings import Job, Table


def _settings_text(job: Job) -> str:
    """The job without where and how its tables are stored, which the input's fingerprint stands for."""
    storage = {field.name for field in fields(Table)} | {"hierarchies"}
    tables = [
        table and {name: value for name, value in asdict(table).items() if name not in storage}
        for table in (job.nodes, job.edges)
    ]
    return json.dumps([tables, asdict(job.privacy), asdict(job.search)], sort_keys=True)


class Tokens:
    """What a series remembers of each xxhash64(source_id). It depends on the key alone, and never changes."""

    def __init__(self, key: bytes) -> None:
        self._keys = np.frombuffer(hmac.digest(key, b"tokens", "sha256"), "<u8")

    def __call__(self, id_hashes: Array) -> Array:
        return mixed(id_hashes, self._keys)

    def id_hashes(self, tokens: Array) -> Array:
        return unmixed(tokens, self._keys)


class Secret(Chance):
    """Chance that follows from the key and the settings. The key itself never reaches an executor.

    It does not depend on the input, so that two inputs with the same facts give the same release.
    """

    def __init__(self, key: bytes, job: Job, fingerprint: str, previous: str | None = None) -> None:
        """`previous` is the run id of the series' latest release."""
        super().__init__(hmac.digest(key, json.dumps([_settings_text(job), previous]).encode(), "sha256"))
        self.tokens = Tokens(key)
        self.lasting_noise = Noise(Chance(hmac.digest(key, b"noise", "sha256")))
        # For matching people to nodes, which must have nothing to do with what is drawn.
        self.matching = self.given("input", fingerprint)
        self.run_id = self.digest("run id", fingerprint)[:16].hex()
