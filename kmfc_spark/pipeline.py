"""The steps of a run, in order."""

from contextlib import ExitStack
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from kmfc_spark import audit, report
from kmfc_spark import draft as drafting
from kmfc_spark.errors import JobError, PromiseError
from kmfc_spark.graph.pack import PackedGraph, pack
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.input.snapshot import Draft, Snapshot
from kmfc_spark.job.settings import Job
from kmfc_spark.progress import Progress
from kmfc_spark.release import manifest
from kmfc_spark.result import Result
from kmfc_spark.secret import Secret
from kmfc_spark.series.position import Position, next_position
from kmfc_spark.storage import files
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.private import PrivateFolder, Run, open_private
from kmfc_spark.storage.publishing import Destination, reserve
from kmfc_spark.storage.release import MANIFEST, read_manifest, read_release, read_table, read_tables, write_table

STEPS = ("read", "pack", *drafting.STEPS, "stage", "verify", "publish")
Recorded = tuple[Run, dict[str, Any]]


def anonymize(
    spark: SparkSession,
    job: Job,
    progress: Progress,
    nodes: DataFrame | None = None,
    edges: DataFrame | None = None,
    *,
    trial: bool = False,
    new_series: bool = False,
) -> Result:
    step, output = progress.step, files.folder(spark, job.output.path)
    with ExitStack() as held:
        private = held.enter_context(open_private(files.folder(spark, job.output.private)))
        destination = None if trial else held.enter_context(reserve(output))
        repeated = None if trial or destination else _run_that_published(output, private)

        with step("read"):
            snapshot = held.enter_context(read_snapshot(spark, job, nodes, edges))
        progress.note_dropped(snapshot.dropped_columns)
        promise = manifest.Promise.of(job, snapshot)
        position = _position(private, promise, repeated, new_series)
        with step("pack"):
            graph = held.enter_context(pack(snapshot, job))
        secret = Secret(private.key(), job, graph.fingerprint, position.previous)
        if repeated:
            with step("verify"):
                return _unchanged(output, repeated, secret.run_id)
        if destination and (interrupted := _interrupted_twin(private, job, graph, new_series)):
            with step("publish"):
                return _finish(private, destination, *interrupted)

        run = held.enter_context(private.new_run())
        draft = drafting.draft_release(graph, job, secret, step, position.state)
        with step("stage"):
            _stage(draft, run, trial)
        with step("verify"):
            verdict = _gate(run, snapshot, job, draft, position, secret)
        with step("publish"):
            published = manifest.build(promise, verdict, secret.run_id)
            record = _record(published, verdict, position, snapshot, graph, draft)
            record |= {"trial": trial, "output": None if trial else output.path, "seconds": progress.seconds}
            run.save(record, report.render(record))
            if destination:
                private.confirm_lock()
                destination.publish(run.staged, published)
            else:
                run.staged.write_json(MANIFEST, published)
    return Result(run.destination(record), run.mapping, record, verdict, reused=False)


def verify(spark: SparkSession, path: str, k: int | None, l: int | None, t: float | None) -> audit.Verdict:
    release = read_release(spark, path)
    promise = manifest.Promise.from_manifest(release.manifest).asking(k=k, l=l, t=t)
    return audit.verify_tables(release.nodes, release.edges, promise)


def _position(
    private: PrivateFolder, promise: manifest.Promise, repeated: Recorded | None, new_series: bool
) -> Position:
    if repeated:
        return Position(repeated[1]["series"], repeated[1]["previous"])
    return next_position(private, promise.to_json(), new_series=new_series)


def _stage(draft: Draft, run: Run, trial: bool) -> None:
    write_table(draft.nodes, run.staged / "nodes")
    write_table(draft.mapping, run.mapping)
    if draft.edges is not None:
        write_table(draft.edges, run.staged / "edges")
    if draft.state is not None and not trial:
        write_table(draft.state, run.state)


def _gate(run: Run, snapshot: Snapshot, job: Job, draft: Draft, position: Position, secret: Secret) -> audit.Verdict:
    """Judge the files that will be published, not the plan that made them."""
    series = None
    if position.state is not None and position.verdict is not None:
        counts = draft.figures["counts"]
        series = audit.Series(state=position.state, verdict=position.verdict, tokens=secret.tokens, counts=counts)
    verdict = audit.gate(*read_tables(run.staged), read_table(run.mapping), snapshot, job, draft.weights, series=series)
    _require(verdict, "Nothing was published, as the draft does not keep the promise")
    return verdict


def _record(
    published: dict[str, Any],
    verdict: audit.Verdict,
    position: Position,
    snapshot: Snapshot,
    graph: PackedGraph,
    draft: Draft,
) -> dict[str, Any]:
    return {
        "run_id": published["run_id"],
        "previous": position.previous,
        "series": position.series,
        "manifest": published,
        "verdict": verdict.to_json(),
        "figures": draft.figures,
        "input": {
            "nodes": int(graph.node_count),
            "edges": int(graph.edge_count),
            "counts": {name: int(count) for name, count in {**snapshot.counts, **graph.counts}.items()},
            "dropped_columns": list(snapshot.dropped_columns),
        },
    }


def _run_that_published(output: Folder, private: PrivateFolder) -> Recorded:
    run_id = read_manifest(output).get("run_id")
    for run, record in private.releases():
        if record["run_id"] == run_id:
            return run, record
    raise _occupied(output, "another private folder")


def _unchanged(output: Folder, repeated: Recorded, run_id: str) -> Result:
    """The answer to a job that has run before, once its release is seen to be whole."""
    run, record = repeated
    if record["run_id"] != run_id:
        raise _occupied(output, "other settings, input or key")
    verdict = verify(output.spark, output.path, None, None, None)
    _require(verdict, f"This job's release at {output} has changed since it was published")
    return Result(output, run.mapping, record, verdict, reused=True)


def _interrupted_twin(private: PrivateFolder, job: Job, graph: PackedGraph, new_series: bool) -> Recorded | None:
    """The latest run, if it died while publishing the very release that this one would have made in its place."""
    if interrupted := private.interrupted():
        record = interrupted[1]
        previous = None if new_series else record["previous"]
        if Secret(private.key(), job, graph.fingerprint, previous).run_id == record["run_id"]:
            return interrupted
    return None


def _finish(private: PrivateFolder, destination: Destination, run: Run, record: dict[str, Any]) -> Result:
    promise = manifest.Promise.from_manifest(record["manifest"])
    verdict = audit.verify_tables(*read_tables(run.staged), promise)
    _require(verdict, f"Nothing was published, as the files in {run.staged} have changed since they were verified")
    record["output"] = destination.folder.path
    run.save(record, report.render(record))
    private.confirm_lock()
    destination.publish(run.staged, record["manifest"])
    private.recover()
    return Result(destination.folder, run.mapping, record, verdict, reused=False)


def _occupied(output: Folder, origin: str) -> JobError:
    return JobError(f"{output} holds a release made with {origin}, and is never overwritten. Give a new output.path.")


def _require(verdict: audit.Verdict, otherwise: str) -> None:
    if not verdict.holds:
        raise PromiseError("\n  ".join([f"{otherwise}:", *verdict.failures]))
