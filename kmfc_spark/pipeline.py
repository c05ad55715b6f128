"""The steps of a run, in order. Locks, recovery and the run's record are in attempt.py."""

from contextlib import ExitStack

from pyspark.sql import DataFrame, SparkSession

from kmfc_spark import audit
from kmfc_spark.assembly.draft import assemble
from kmfc_spark.attempt import open_attempt
from kmfc_spark.clustering.find import Step
from kmfc_spark.counting.columns import count_columns
from kmfc_spark.counting.lists.count import count_list
from kmfc_spark.counting.lists.sorting import sort_lists
from kmfc_spark.drawing.lists.draw import draw_lists
from kmfc_spark.drawing.values import draw_values
from kmfc_spark.facts.facts import Facts
from kmfc_spark.graph.pack import PackedGraph, pack
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.job.settings import Job
from kmfc_spark.modes import edge_mode
from kmfc_spark.release.draft import Draft
from kmfc_spark.result import Result
from kmfc_spark.secret import Secret
from kmfc_spark.series.membership import next_membership
from kmfc_spark.series.migration import Format1State
from kmfc_spark.series.newcomers import cluster_newcomers
from kmfc_spark.series.past import State, recall, tastes_of
from kmfc_spark.series.position import read_state
from kmfc_spark.series.rows import cluster_rows
from kmfc_spark.spark import workers
from kmfc_spark.spark.progress import Progress
from kmfc_spark.storage import files
from kmfc_spark.storage.record import InputRecord

STEPS = ("read", "pack", "partition", "cluster", "count", "draw", "stage", "verify", "publish")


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
        with step("read"), workers.starting(spark, __name__):
            snapshot = held.enter_context(read_snapshot(spark, job, nodes, edges))
        progress.note_dropped(snapshot.dropped_columns)
        earlier = attempt.follow(snapshot)
        with step("pack"):
            graph = held.enter_context(pack(snapshot, job, attempt.run.scratch.uri))
        secret = attempt.identify(graph.fingerprint)
        if result := attempt.earlier_result():
            return result

        draft = draft_release(graph, job, secret, step, read_state(earlier, snapshot) if earlier else None)
        with step("stage"):
            attempt.stage(draft)
        with step("verify"):
            manifest, verdict = attempt.gate(draft, graph.snapshot, secret)
        with step("publish"):
            return attempt.publish(manifest, verdict, draft.figures, _what_was_read(graph))


def draft_release(
    graph: PackedGraph, job: Job, secret: Secret, step: Step, earlier: State | Format1State | None = None
) -> Draft:
    """Cluster the people, count the facts, and draw from the facts alone.

    `earlier` is the state that the series' last release left, if there is one.
    """
    k, noise = job.privacy.k, secret.lasting_noise
    graph, lists = sort_lists(graph, tastes_of(earlier), k, noise)
    mode = edge_mode(graph, job, secret)
    past = recall(earlier, graph, job.privacy, secret)
    found = cluster_newcomers(*mode.for_clustering(past), job, secret, step)
    with step("count"):
        membership = next_membership(graph, past, found, job.privacy, secret)
        rows, row_bounds = cluster_rows(past, found, membership.places, k), membership.places.bounds
        columns = count_columns(graph, past.columns, k, noise)
        clusters, links, membership, arcs = mode.count(past, membership, columns)
        held = [count_list(own, columns, k, noise) for own in lists]
        facts = Facts(clusters, rows, row_bounds, membership.is_old, columns.facts, links, arcs, held)
    with step("draw"):
        values = draw_values(facts, secret, job.search.effort)
        edges = mode.make(facts, values, membership)
        nodes = draw_lists(facts, values, secret, job.search.effort)
        return assemble(graph, job, secret, past, found, membership, lists, facts, nodes, edges)


def verify(spark: SparkSession, path: str, k: int | None, l: int | None, t: float | None) -> audit.Verdict:
    return audit.verify_release(files.folder(spark, path), k=k, l=l, t=t)


def _what_was_read(graph: PackedGraph) -> InputRecord:
    snapshot = graph.snapshot
    return InputRecord(
        nodes=int(graph.node_count),
        edges=graph.link_count,
        counts={name: int(count) for name, count in {**snapshot.counts, **graph.counts}.items()},
        dropped_columns=list(snapshot.dropped_columns),
    )
