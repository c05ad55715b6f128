"""Where a run stands among the releases that share its private folder."""

from __future__ import annotations

import hmac
import json
from typing import TYPE_CHECKING, NamedTuple

from kmfc_spark.errors import JobError
from kmfc_spark.release.manifest import FORMAT_VERSION
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.private import KEY, PrivateFolder
from kmfc_spark.storage.record import Json, Record, SeriesRecord
from kmfc_spark.storage.release import read_table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from kmfc_spark.input.snapshot import Snapshot
    from kmfc_spark.job.settings import Job

_RISK = (
    "A release that does not continue the series can be combined with the earlier ones to learn sensitive values. "
    "If nobody can get both, start again with --new-series; to try settings, add --trial as well."
)


class Earlier(NamedTuple):
    """The latest release of the series, whether it was completed or only exposed."""

    state: Folder
    record: Record

    @property
    def format_version(self) -> int:
        """That of the release, and of its state."""
        return int(self.record["manifest"]["format_version"])


def forms_series(job: Job) -> bool:
    """Whether the job's releases hand anything on to the next."""
    if job.nodes and job.nodes.sensitive:
        return True
    draws_edges = job.edges is not None and job.privacy.structure == "resample"
    return FORMAT_VERSION > 1 and (draws_edges or bool(job.nodes and job.nodes.quasi_identifiers))


def earlier_release(private: PrivateFolder, job: Job, snapshot: Snapshot) -> Earlier | None:
    """The release to continue. A job that cannot continue it is refused."""
    latest = next(private.releases(), None)
    if latest is None or (series := latest.record["series"]) is None:
        return None
    before = _stated_terms(latest.record["manifest"])
    if changed := [name for name, value in _terms(job, snapshot).items() if before.get(name, value) != value]:
        raise JobError(f"This job differs from the series in {private.folder} in: {', '.join(changed)}.\n{_RISK}")
    check_key(private, series, f"\n{_RISK}")
    if not latest.run.state.entries():
        raise JobError(f"The series' state at {latest.run.state} is missing. Restore it from a backup.\n{_RISK}")
    return Earlier(latest.run.state, latest.record)


def check_key(private: PrivateFolder, series: SeriesRecord, advice: str = "") -> None:
    if KEY not in private.folder.entries() or series["key_check"] != _keyed(private, b"key check"):
        raise JobError(f"{private.folder}/{KEY} is not the series' key. Restore it from a backup.{advice}")


def next_in_series(private: PrivateFolder, earlier: Earlier | None, run_id: str) -> SeriesRecord:
    if earlier and (series := earlier.record["series"]):
        return SeriesRecord(id=series["id"], number=series["number"] + 1, key_check=series["key_check"])
    # The count tells a series that starts again on its very first snapshot from the one before.
    origin = json.dumps(["series", run_id, sum(1 for _ in private.releases())]).encode()
    return SeriesRecord(id=_keyed(private, origin), number=1, key_check=_keyed(private, b"key check"))


def read_format_1_state(earlier: Earlier, snapshot: Snapshot) -> DataFrame:
    """The state numbers its sensitive columns, and today's snapshot may list them in another order."""
    stored = [column["name"] for column in earlier.record["manifest"]["columns"]["sensitive"]]
    renamed = {f"s{stored.index(column.name)}": f"s{position}" for position, column in enumerate(snapshot.sensitive)}
    state = read_table(earlier.state)
    bookkeeping = [name for name in state.columns if name not in renamed]
    return state.selectExpr(
        *(f"`{name}`" for name in bookkeeping), *(f"{old} AS {new}" for old, new in renamed.items())
    )


def _keyed(private: PrivateFolder, message: bytes) -> str:
    return hmac.digest(private.key(), message, "sha256")[:8].hex()


def _terms(job: Job, snapshot: Snapshot) -> Json:
    """What all releases of a series have in common. The order of columns and their hierarchies may change."""
    privacy = job.privacy
    terms = {
        "quasi-identifiers": {column.name: column.kind for column in snapshot.quasi_identifiers},
        "sensitive columns": {column.name: column.kind for column in snapshot.sensitive},
        "edges": job.edges is not None,
        "weights": job.edges is not None and job.edges.weight is not None,
        "t": {column.name: privacy.t_for(column.name, column.kind) for column in snapshot.sensitive},
        "weight_l": privacy.weight_group_size,
        **{name: getattr(privacy, name) for name in ("k", "diversity", "c", "structure", "max_edited")},
    }
    # An unset l is the series' own.
    return terms | ({"l": privacy.l} if privacy.l is not None and snapshot.sensitive else {})


def _stated_terms(published: Json) -> Json:
    columns = published["columns"]
    return {
        "quasi-identifiers": {column["name"]: column["kind"] for column in columns["quasi_identifiers"]},
        "sensitive columns": {column["name"]: column["kind"] for column in columns["sensitive"]},
        "edges": columns["edges"],
        "weights": columns["weights"],
        **published["asked"],
    }
