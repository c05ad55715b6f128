"""One attempt at a release: its locks, what earlier attempts left, its record, and publishing.

The same job may have published before, or have died while it published. Then nothing is drafted again.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kmfc_spark import audit, report
from kmfc_spark.errors import JobError, PromiseError
from kmfc_spark.release import readme
from kmfc_spark.release.draft import Draft
from kmfc_spark.release.manifest import FORMAT_VERSION, Manifest
from kmfc_spark.report.versions import versions
from kmfc_spark.result import Result
from kmfc_spark.secret import Secret
from kmfc_spark.series import position
from kmfc_spark.series.forks import refuse_fork
from kmfc_spark.spark.progress import Progress
from kmfc_spark.storage import files
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.paths import confirm_reach
from kmfc_spark.storage.private import PrivateFolder, Recorded, Run, open_private
from kmfc_spark.storage.publishing import Destination, reserve
from kmfc_spark.storage.record import InputRecord, Json, Record, SeriesRecord
from kmfc_spark.storage.release import MANIFEST, read_manifest, write_table

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from kmfc_spark.input.snapshot import Snapshot
    from kmfc_spark.job.settings import Job


@dataclass
class Attempt:
    """Call `follow`, `identify` and `earlier_result`; if there is none, `stage`, `gate` and `publish`."""

    job: Job
    progress: Progress
    private: PrivateFolder
    run: Run
    output: Folder
    # None for a trial, and where a release stands.
    destination: Destination | None
    # The run whose release stands at the output.
    repeated: Recorded | None
    trial: bool
    new_series: bool
    earlier: position.Earlier | None = None
    series: SeriesRecord | None = None
    fingerprint: str = ""
    snapshot: Snapshot | None = None

    def follow(self, snapshot: Snapshot) -> position.Earlier | None:
        """The release that this one must continue, if there is one."""
        self.snapshot = snapshot
        if not (self.repeated or self.new_series):
            self.earlier = position.earlier_release(self.private, self.job, snapshot)
        if self.earlier and not snapshot.has_ids:
            raise JobError(
                f"{self.private.folder} holds an earlier release, and without an id nobody can be followed from it. "
                "For other people, give another output.private, or pass --new-series."
            )
        return self.earlier

    def identify(self, fingerprint: str) -> Secret:
        """Settle which release this is, given the input's fingerprint, and give its randomness."""
        self.fingerprint = fingerprint
        secret = self._secret(self._previous)
        if not self.repeated and position.forms_series(self.job):
            self.series = position.next_in_series(self.private, self.earlier, secret.run_id)
        return secret

    def earlier_result(self) -> Result | None:
        """The release that the same job has published already, or had begun to."""
        if self.repeated:
            with self.progress.step("verify"):
                return self._unchanged(self.repeated)
        if self.destination and (twin := self._interrupted_twin()):
            with self.progress.step("publish"):
                return self._finish(twin)
        if self.destination and self.series:
            last_output = self.earlier.record["output"] if self.earlier else None
            refuse_fork(self.output, last_output, self.series, self._secret(self._previous).run_id)
        return None

    def stage(self, draft: Draft) -> None:
        """Write the release, its mapping and the series' state into the run's private folder."""
        write_table(draft.nodes, self.run.staged / "nodes")
        write_table(draft.mapping, self.run.mapping)
        if draft.edges is not None:
            write_table(draft.edges, self.run.staged / "edges")
        if not self.trial:
            self.private.upgrade()
            if self.series:
                position.write_state(draft, self.run)

    def gate(self, draft: Draft, snapshot: Snapshot, secret: Secret) -> tuple[Manifest, audit.Verdict]:
        """Judge the files that will be published, not the plan that made them."""
        promise, series = draft.promise(self.job, snapshot), None
        if self.series:
            promise = draft.promise(self.job, snapshot, self.series["id"], self.series["number"])
            series = audit.SeriesFiles(tokens=secret.tokens, state=None if self.trial else self.run.state)
        if series and self.earlier:
            series = series._replace(
                earlier=self.earlier.state, earlier_manifest=Manifest.parse(self.earlier.record["manifest"])
            )
        verdict = audit.gate(self.run.staged, self.run.mapping, promise, snapshot, self.job, draft, series)
        require(verdict, "Nothing was published, as the draft does not keep the promise")
        return promise.published(secret.run_id, verdict.reached, verdict.counts), verdict

    def publish(
        self, manifest: Manifest, verdict: audit.Verdict, figures: Mapping[str, Any], read: InputRecord
    ) -> Result:
        """Record a run that has passed the gate, and put its release in place."""
        if self.snapshot:
            self.snapshot.confirm_unchanged()
        self.run.staged.write(readme.README, readme.render(manifest).encode())
        record = Record(
            run_id=manifest.run_id,
            previous=self._previous,
            series=self.series,
            manifest=manifest.to_json(),
            verdict=verdict.to_json(),
            figures=dict(figures),
            input=read,
            trial=self.trial,
            output=None if self.trial else self.output.path,
            seconds=self.progress.seconds,
            versions=versions(),
        )
        return self._put_in_place(self.run, record, verdict)

    @property
    def _previous(self) -> str | None:
        if self.repeated:
            return self.repeated.record["previous"]
        return self.earlier.record["run_id"] if self.earlier else None

    def _secret(self, previous: str | None) -> Secret:
        return Secret(self.private.key(), self.job, self.fingerprint, previous)

    def _made(self, record: Record, previous: str | None) -> bool:
        """Whether this attempt would make the very release of that record, if it followed `previous`."""
        return _has_todays_format(record) and self._secret(previous).run_id == record["run_id"]

    def _unchanged(self, repeated: Recorded) -> Result:
        run, record = repeated
        if not self._made(record, record["previous"]):
            origin = "other settings, input or key" if _has_todays_format(record) else "an earlier version of kmfc"
            raise _occupied(self.output, origin)
        verdict = verify_files(self.output, read_manifest(self.output))
        require(verdict, f"This job's release at {self.output} has changed since it was published")
        metrics = self.private.evaluation(record["run_id"])
        return Result(self.output, run.mapping, record, verdict, reused=True, evaluated=bool(metrics))

    def _interrupted_twin(self) -> Recorded | None:
        """The latest run, if it stopped while it published the release that this one would have made in its place."""
        latest = self.private.interrupted()
        if latest and self._made(latest.record, None if self.new_series else latest.record["previous"]):
            return latest
        return None

    def _finish(self, twin: Recorded) -> Result:
        run, record = twin
        verdict = verify_files(run.staged, record["manifest"])
        require(verdict, f"Nothing was published, as the files in {run.staged} have changed since they were verified")
        record["output"] = self.output.path
        return self._put_in_place(run, record, verdict)

    def _put_in_place(self, run: Run, record: Record, verdict: audit.Verdict) -> Result:
        metrics = self.private.evaluation(record["run_id"])
        run.save(record, report.render(record, metrics))
        if self.destination:
            self.private.publish(run, record, self.destination)
        else:
            run.staged.write_json(MANIFEST, record["manifest"])
        return Result(run.destination(record), run.mapping, record, verdict, reused=False, evaluated=bool(metrics))


@contextmanager
def open_attempt(
    spark: SparkSession, job: Job, progress: Progress, *, trial: bool, new_series: bool
) -> Iterator[Attempt]:
    """Lock both folders and settle what dead runs left. On exit, the run is completed or taken back."""
    output = files.folder(spark, job.output.path)
    with (
        open_private(files.folder(spark, job.output.private)) as private,
        nullcontext() if trial else reserve(output) as destination,
    ):
        repeated = None if trial or destination else _run_that_published(output, private)
        with private.new_run() as run:
            confirm_reach(run.scratch)
            yield Attempt(job, progress, private, run, output, destination, repeated, trial, new_series)


def verify_files(folder: Folder, published: Json) -> audit.Verdict:
    return audit.verify_release(folder, manifest=Manifest.parse(published))


def require(verdict: audit.Verdict, otherwise: str) -> None:
    if not verdict.holds:
        raise PromiseError("\n  ".join([f"{otherwise}:", *verdict.failures]))


def _has_todays_format(record: Record) -> bool:
    return bool(record["manifest"]["format_version"] == FORMAT_VERSION)


def _run_that_published(output: Folder, private: PrivateFolder) -> Recorded:
    run_id = read_manifest(output).get("run_id")
    for recorded in private.releases():
        if recorded.record["run_id"] == run_id:
            return recorded
    raise _occupied(output, "another private folder, or after the backup that this one was restored from")


def _occupied(output: Folder, origin: str) -> JobError:
    return JobError(f"{output} holds a release made with {origin}, and is never overwritten. Give a new output.path.")
