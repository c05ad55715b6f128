"""Where a run stands among the releases that share its private folder."""

from __future__ import annotations

import hmac
import json
from typing import TYPE_CHECKING, NamedTuple

from kmfc_spark.errors import JobError
from kmfc_spark.series.migration import Format1State
from kmfc_spark.series.past import State
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.private import KEY, PrivateFolder, Run
from kmfc_spark.storage.record import Json, Record, SeriesRecord
from kmfc_spark.storage.release import copy_table, read_table, write_table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from kmfc_spark.input.snapshot import Snapshot
    from kmfc_spark.job.settings import Job
    from kmfc_spark.release.draft import Draft

NODES, PEOPLE, MEMORY = "nodes", "people", "series.json"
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
    draws_edges = job.edges is not None and job.privacy.structure == "resample"
    return draws_edges or job.has_lists or bool(job.nodes and (job.nodes.quasi_identifiers or job.nodes.sensitive))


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


def read_state(earlier: Earlier, snapshot: Snapshot) -> State | Format1State:
    if earlier.format_version == 1:
        return Format1State(_read_seats(earlier, snapshot))
    nodes = read_table(earlier.state / NODES)
    # Made-up values are drawn afresh, and mapInArrow trips on dotted names.
    drawn = {
        f"{column['name']}_synthetic"
        for role in ("quasi_identifiers", "synthetic")
        for column in earlier.record["manifest"]["columns"][role]
    }
    drawn |= {f"{name}_synthetic" for name in earlier.record["manifest"]["columns"].get("lists", ())}
    names = [name for name in nodes.columns if name not in drawn]
    rows = nodes.toDF(*(f"c{at}" for at in range(len(nodes.columns))))
    rows = rows.select(*(f"c{at}" for at, name in enumerate(nodes.columns) if name not in drawn))
    return State(rows, names, read_table(earlier.state / PEOPLE), earlier.state.read_json(MEMORY))


def write_state(draft: Draft, run: Run) -> None:
    """After the release's nodes have been staged."""
    assert draft.people is not None and draft.memory is not None
    write_table(draft.people, run.state / PEOPLE)
    copy_table(run.staged / NODES, run.state / NODES)
    run.state.write_json(MEMORY, draft.memory)


def _read_seats(earlier: Earlier, snapshot: Snapshot) -> DataFrame:
    """A state of format 1 numbers its sensitive columns, and today's snapshot may list them in another order."""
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
    """What all releases of a series have in common. The order of columns, and what hierarchies hold, may change."""
    privacy = job.privacy
    terms = {
        "quasi-identifiers": {column.name: column.kind for column in snapshot.quasi_identifiers},
        "sensitive columns": {column.name: column.kind for column in snapshot.sensitive},
        "edges": job.edges is not None,
        "direction": job.is_directed,
        "weights": job.edges is not None and job.edges.weight is not None,
        **{name: getattr(privacy, name) for name in ("k", "diversity", "c", "structure", "max_edited")},
        "t": {column.name: privacy.t_for(column.name, column.kind) for column in snapshot.sensitive},
        "weight_l": privacy.weight_group_size,
        "max_gain": privacy.gain_limit,
        "columns with a hierarchy": sorted(column.name for column in snapshot.quasi_identifiers if column.hierarchy),
    }
    # An unset l is the series' own.
    return terms | ({"l": privacy.l} if privacy.l is not None and snapshot.sensitive else {})


def _stated_terms(published: Json) -> Json:
    columns = published["columns"]
    # Format 1 wrote its sets and labels anew in each release.
    labelled = sorted(column["name"] for column in columns["quasi_identifiers"] if column["hierarchy"])
    return ({"columns with a hierarchy": labelled} if published["format_version"] > 1 else {}) | {
        "quasi-identifiers": {column["name"]: column["kind"] for column in columns["quasi_identifiers"]},
        "sensitive columns": {column["name"]: column["kind"] for column in columns["sensitive"]},
        "edges": columns["edges"],
        "direction": published["directed"],
        "weights": columns["weights"],
        **published["asked"],
    }
