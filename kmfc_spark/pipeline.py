"""The steps of a run, in order. Locks, recovery and the run's record are in attempt.py."""

from contextlib import ExitStack

from pyspark.sql import DataFrame, SparkSession

from kmfc_spark import audit
from kmfc_spark import draft as drafting
from kmfc_spark.attempt import open_attempt, require
from kmfc_spark.graph.pack import PackedGraph, pack
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.input.snapshot import Draft, Snapshot
from kmfc_spark.job.settings import Job
from kmfc_spark.progress import Progress
from kmfc_spark.release import manifest
from kmfc_spark.result import Result
from kmfc_spark.series.position import read_format_1_state
from kmfc_spark.storage.private import Run
from kmfc_spark.storage.record import InputRecord
from kmfc_spark.storage.release import read_release, read_table, read_tables, write_table

STEPS = ("read", "pack", *drafting.STEPS, "stage", "verify", "publish")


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
    step = progress.step
    with open_attempt(spark, job, progress, trial=trial, new_series=new_series) as attempt, ExitStack() as held:
        with step("read"):
            snapshot = held.enter_context(read_snapshot(spark, job, nodes, edges))
        progress.note_dropped(snapshot.dropped_columns)
        earlier = attempt.follow(snapshot)
        with step("pack"):
            graph = held.enter_context(pack(snapshot, job))
        secret = attempt.identify(graph.fingerprint)
        if result := attempt.earlier_result():
            return result

        state = read_format_1_state(earlier, snapshot) if earlier else None
        draft = drafting.draft_release(graph, job, secret, step, state)
        with step("stage"):
            run = attempt.staging()
            _stage(draft, run, trial)
        with step("verify"):
            series = None
            if earlier and state is not None:
                series = audit.Series(state, earlier.record["verdict"], secret.tokens, draft.figures["counts"])
            verdict = _gate(run, snapshot, job, draft, series)
        with step("publish"):
            published = manifest.build(manifest.Promise.of(job, snapshot), verdict, secret.run_id)
            if place := attempt.series:
                published["series"] = published.get("series", {}) | {"id": place["id"], "number": place["number"]}
            return attempt.publish(published, verdict, draft.figures, _what_was_read(snapshot, graph))


def verify(spark: SparkSession, path: str, k: int | None, l: int | None, t: float | None) -> audit.Verdict:
    release = read_release(spark, path)
    promise = manifest.Promise.from_manifest(release.manifest).asking(k=k, l=l, t=t)
    return audit.verify_tables(release.nodes, release.edges, promise)


def _stage(draft: Draft, run: Run, trial: bool) -> None:
    write_table(draft.nodes, run.staged / "nodes")
    write_table(draft.mapping, run.mapping)
    if draft.edges is not None:
        write_table(draft.edges, run.staged / "edges")
    if draft.state is not None and not trial:
        write_table(draft.state, run.state)


def _gate(run: Run, snapshot: Snapshot, job: Job, draft: Draft, series: audit.Series | None) -> audit.Verdict:
    """Judge the files that will be published, not the plan that made them."""
    verdict = audit.gate(*read_tables(run.staged), read_table(run.mapping), snapshot, job, draft.weights, series=series)
    require(verdict, "Nothing was published, as the draft does not keep the promise")
    return verdict


def _what_was_read(snapshot: Snapshot, graph: PackedGraph) -> InputRecord:
    return InputRecord(
        nodes=int(graph.node_count),
        edges=int(graph.edge_count),
        counts={name: int(count) for name, count in {**snapshot.counts, **graph.counts}.items()},
        dropped_columns=list(snapshot.dropped_columns),
    )
