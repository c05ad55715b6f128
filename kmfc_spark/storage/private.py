"""The private folder: the key, and each run's mapping and record.

    format.json               the layout's version
    key
    mapping/, report.html     copies for the latest release and the latest run
    evaluations/RUN_ID/       metrics.json and report.html of each run that was evaluated
    status/                   how each command ended that was submitted in cluster deploy mode
    rewriting                 files of mappings or states are being replaced
    scratch/                  Spark's shuffle and cache files
    runs/NUMBER-TOKEN/
        mapping/
        state/                what the next release of the series needs; only its latest release keeps it
        scratch/              tables that the run needs only while it works
        release/              the staged files; only a trial or an interrupted run keeps them
        run.json              written once the gate has passed. Until then the run's folder is scratch
        interrupted           written before a table goes to the output, and removed once the manifest is there.
                              While it stays, someone may have fetched the tables
        complete              written last

Each state that a kill can leave is told apart by which of these exist, and `PrivateFolder.recover` settles it.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from kmfc_spark.errors import JobError
from kmfc_spark.job.locations import is_local
from kmfc_spark.job.settings import Job
from kmfc_spark.spark.failures import writing_to
from kmfc_spark.storage import files
from kmfc_spark.storage.files import PARTIAL, Folder
from kmfc_spark.storage.lock import LOCK, Confirm, locked
from kmfc_spark.storage.paths import refuse_unfit
from kmfc_spark.storage.publishing import Destination, has_tables, is_unfinished
from kmfc_spark.storage.record import Record
from kmfc_spark.storage.release import MANIFEST, Release, copy_table, read_manifest, read_release, read_table
from kmfc_spark.storage.spill import remove_abandoned

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from kmfc_spark.report.metrics import Metrics

FORMAT_VERSION = 2
READABLE_VERSIONS = (1, 2)
FORMAT, KEY, RECORD, COMPLETE = "format.json", "key", "run.json", "complete"
INTERRUPTED, REWRITING, EVALUATIONS, STATUS = "interrupted", "rewriting", "evaluations", "status"
REPORT, METRICS, SCRATCH = "report.html", "metrics.json", "scratch"
KEY_BYTES = 32


class LatestRun(NamedTuple):
    release: Release
    mapping: DataFrame
    record: Record


@dataclass(frozen=True)
class Run:
    folder: Folder

    @property
    def staged(self) -> Folder:
        return self.folder / "release"

    @property
    def mapping(self) -> Folder:
        return self.folder / "mapping"

    @property
    def state(self) -> Folder:
        return self.folder / "state"

    @property
    def scratch(self) -> Folder:
        """Removed when the run ends, or by the next one's recovery."""
        return self.folder / SCRATCH

    def record(self) -> Record | None:
        return self.folder.read_json(RECORD) if RECORD in self.folder.entries() else None

    def save(self, record: Record, report: str) -> None:
        self.folder.write(REPORT, report.encode())
        self.folder.write_json(RECORD, record)

    def destination(self, record: Record) -> Folder:
        return self.staged if record["output"] is None else files.folder(self.folder.spark, record["output"])

    def stands(self, record: Record) -> bool:
        """Whether this run's release is where the run put it."""
        place = self.destination(record)
        return MANIFEST in place.entries() and read_manifest(place).get("run_id") == record["run_id"]


class Recorded(NamedTuple):
    run: Run
    record: Record


@dataclass(frozen=True)
class PrivateFolder:
    """A private folder whose lock is held."""

    folder: Folder
    confirm_lock: Confirm

    def key(self) -> bytes:
        if KEY not in self.folder.entries():
            self.folder.write(KEY, secrets.token_hex(KEY_BYTES).encode() + b"\n")
        key = self.folder.read(KEY).strip()
        if len(key) < KEY_BYTES:
            raise JobError(f"{self.folder}/{KEY} has fewer than {KEY_BYTES} bytes. Restore it from a backup.")
        return key

    def upgrade(self) -> None:
        """Shut out the versions that would misread the state that is about to be written."""
        if self.folder.read_json(FORMAT) != {"format_version": FORMAT_VERSION}:
            self.folder.write_json(FORMAT, {"format_version": FORMAT_VERSION})

    @contextmanager
    def new_run(self) -> Iterator[Run]:
        number = 1 + max((int(name.partition("-")[0]) for name in _run_names(self.folder)), default=0)
        # The token keeps a dead run's executors, which may still be writing, out of this run's folder.
        run = Run(self.folder / "runs" / f"{number:06}-{secrets.token_hex(4)}")
        try:
            run.folder.create()
            yield run
        except BaseException:
            # The first error is the one to report, and the next run recovers too.
            with suppress(Exception):
                self.recover()
            raise
        self.recover()

    def publish(self, run: Run, record: Record, destination: Destination) -> None:
        self.confirm_lock()
        # Whatever happens from here on, the series keeps to these tables.
        run.folder.write(INTERRUPTED, b"")
        destination.publish(run.staged, record["manifest"])

    def releases(self) -> Iterator[Recorded]:
        """The runs that published or were interrupted, newest first, whether or not their releases still stand."""
        for run in _runs(self.folder):
            if (record := run.record()) and not record["trial"]:
                yield Recorded(run, record)

    def interrupted(self) -> Recorded | None:
        """The latest run, if it is still to be finished."""
        latest = next(self.releases(), None)
        return latest if latest and COMPLETE not in latest.run.folder.entries() else None

    def mappings(self) -> list[Folder]:
        return [self.folder / "mapping", *(run.mapping for run in _runs(self.folder))]

    def people_tables(self) -> list[Folder]:
        """Where the states name people. One of format 1 is that table alone."""
        states = [run.state for run in _runs(self.folder)]
        return [state / "people" if "people" in state.entries() else state for state in states]

    @contextmanager
    def rewriting(self) -> Iterator[None]:
        """Has recovery look into those tables, should the replacement of one of their files be cut short."""
        self.folder.write(REWRITING, b"")
        yield
        self.folder.remove(REWRITING)

    def save_evaluation(self, metrics: Metrics, report: str) -> None:
        """It is kept by run id, so that a trial's holds for the release that it becomes."""
        self.confirm_lock()
        for place in (self.folder / EVALUATIONS / metrics["run_id"], self.folder):
            place.create()
            place.write(REPORT, report.encode())
            place.write_json(METRICS, metrics)

    def evaluation(self, run_id: str) -> Metrics | None:
        place = self.folder / EVALUATIONS / run_id
        return place.read_json(METRICS) if METRICS in place.entries() else None

    def recover(self) -> None:
        """Complete each run whose release stands, and remove each that surely published nothing."""
        self.confirm_lock()
        self.folder.settle()
        if REWRITING in self.folder.entries():
            for table in (*self.mappings(), *self.people_tables()):
                table.settle()
            self.folder.remove(REWRITING)
        for run in reversed(_runs(self.folder)):
            if COMPLETE not in run.folder.entries():
                self._settle(run)

    def _settle(self, run: Run) -> None:
        run.folder.remove(SCRATCH)
        record = run.record()
        if record and run.stands(record):
            self._complete(run, record)
        elif not record or record["trial"]:
            self._discard(run)
        elif INTERRUPTED in run.folder.entries():
            return
        elif not is_unfinished(output := run.destination(record)):
            # A release that is simply gone may have been published and moved, so it counts as published.
            self._complete(run, record)
        elif has_tables(output):
            # Format 1 left this mark to recovery.
            run.folder.write(INTERRUPTED, b"")
        else:
            self._discard(run)

    def _complete(self, run: Run, record: Record) -> None:
        if not record["trial"]:
            run.folder.remove(INTERRUPTED)
            self.folder.remove("mapping")
            copy_table(run.mapping, self.folder / "mapping")
            run.folder.remove("release")
        metrics = self.evaluation(record["run_id"])
        if metrics is None:
            self.folder.remove(METRICS)
        # The page is megabytes of chart code, so only the latest is kept.
        if REPORT in run.folder.entries():
            if metrics is None:
                self.folder.write(REPORT, run.folder.read(REPORT))
            else:
                self.save_evaluation(metrics, run.folder.read(REPORT).decode())
            run.folder.remove(REPORT)
        for older in _runs(self.folder):
            if older.folder.path < run.folder.path and older.folder.entries().keys() & {"release", "state"}:
                self._supersede(older, record)
        run.folder.write(COMPLETE, b"")

    def _supersede(self, older: Run, newer: Record) -> None:
        record = older.record()
        if record and record["trial"]:
            self._discard(older)
        elif record and not newer["trial"]:
            for name in (REPORT, "release", *["state"] * _in_one_series(record, newer)):
                older.folder.remove(name)

    def _discard(self, run: Run) -> None:
        # In this order, a folder that is half removed is scratch.
        for name in (COMPLETE, RECORD):
            run.folder.remove(name)
        (self.folder / "runs").remove(run.folder.name)


@contextmanager
def open_private(folder: Folder) -> Iterator[PrivateFolder]:
    with ExitStack() as stack:
        prepare(folder)
        with writing_to(folder):
            private = PrivateFolder(folder, stack.enter_context(locked(folder)))
        private.recover()
        if is_local(folder.path):
            remove_abandoned(folder / SCRATCH)
        yield private


def prepare(folder: Folder) -> None:
    """Make a private folder, or check the one that is there. A folder in other use is never taken over."""
    refuse_unfit(folder)
    with writing_to(folder):
        names = folder.entries()
        if FORMAT in names:
            _check_format(folder)
        elif any(
            name not in (KEY, STATUS, "lost+found") and not name.startswith((LOCK, PARTIAL, ".")) for name in names
        ):
            raise JobError(f"{folder} holds other files. Give output.private a new or empty folder of its own.")
        folder.create(owner_only=True)
        _close_to_others(folder)
        if FORMAT not in names:
            folder.write_json(FORMAT, {"format_version": FORMAT_VERSION})


def require_private(folder: Folder) -> None:
    with writing_to(folder):
        if FORMAT not in folder.entries():
            raise JobError(f"{folder} is no private folder: it has no {FORMAT}.")


def _close_to_others(folder: Folder) -> None:
    """Whom an ACL or another owner has let in stays in, unless that is everyone."""
    if (access := folder.access()) is None:
        return
    if access.is_mine:
        closed = access.mode & ~(0o007 if access.has_acl else 0o077)
        if closed != access.mode:
            folder.set_mode(closed)
    elif access.mode & 0o007:
        raise JobError(f"{folder} is open to every user, and is another's. Have its owner close it: chmod o-rwx.")


def latest_run(spark: SparkSession, job: Job) -> LatestRun:
    """The newest trial or release of the job's private folder."""
    folder = files.folder(spark, job.output.private)
    if FORMAT in folder.entries():
        _check_format(folder)
    for run in _runs(folder):
        record = run.record()
        if record and run.stands(record):
            return _opened(run, record)
        if record and COMPLETE in run.folder.entries():
            raise JobError(f"The latest release of {folder} is no longer at {run.destination(record)}.")
    raise JobError(f"{folder} holds no trial or release yet. Run anonymize first.")


def series_runs(spark: SparkSession, job: Job) -> list[LatestRun]:
    """The latest run, after those earlier releases of its series that still stand and have their mapping."""
    found = [latest := latest_run(spark, job)]
    for run in _runs(files.folder(spark, job.output.private)):
        record = run.record()
        if not record or record["trial"] or not _in_one_series(record, latest.record):
            continue
        if _number(record) < _number(latest.record) and run.stands(record) and run.mapping.entries():
            found.append(_opened(run, record))
    return found[::-1]


def _opened(run: Run, record: Record) -> LatestRun:
    return LatestRun(read_release(run.folder.spark, run.destination(record).path), read_table(run.mapping), record)


def _in_one_series(record: Record, other: Record) -> bool:
    return bool(record["series"] and other["series"] and record["series"]["id"] == other["series"]["id"])


def _number(record: Record) -> int:
    return record["series"]["number"] if record["series"] else 0


def _check_format(folder: Folder) -> None:
    if folder.read_json(FORMAT) not in [{"format_version": version} for version in READABLE_VERSIONS]:
        raise JobError(f"{folder} is not a private folder of format 1 or 2. Use the kmfc that wrote it.")


def _run_names(folder: Folder) -> list[str]:
    return [name for name in (folder / "runs").entries() if name.partition("-")[0].isdecimal()]


def _runs(folder: Folder) -> list[Run]:
    """Newest first."""
    return [Run(folder / "runs" / name) for name in sorted(_run_names(folder), reverse=True)]
