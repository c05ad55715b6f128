"""`kmfc check`: what the input holds, how exposed its people are today, and whether the promise can be met."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

from kmfc_spark.errors import PromiseError
from kmfc_spark.graph.pack import PackedGraph, pack
from kmfc_spark.input.column_profiles import PLACEHOLDERS
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.input.snapshot import Snapshot
from kmfc_spark.job.names import some
from kmfc_spark.job.settings import Job
from kmfc_spark.rules.feasibility import needed_cluster_size

_CLEANING = {
    "merged_node_rows": "repeated node rows, merged",
    "nan_as_missing": "NaN cells, read as missing",
    "edges_outside_where": "edges of nodes that `where` leaves out, dropped",
    "dangling": "edges to unknown nodes, dropped",
    "loops": "loops, dropped",
    "merged_repeats": "repeated or reversed edges, merged",
}


class Exposure(NamedTuple):
    """How many people are alone, and how many are among fewer than k, with what an attacker knows of them."""

    unique: int
    below_k: int


def run(spark: SparkSession, job: Job) -> str:
    """The report. It raises a JobError for bad input, and a PromiseError, with the report, for a hopeless job."""
    with read_snapshot(spark, job) as snapshot, pack(snapshot, job) as graph:
        sections = {
            "Input": list(_input(snapshot, graph, job)),
            "Risk today, with only the ids removed": list(_risk(snapshot, graph, job.privacy.k)),
            "Worth a look": list(_doubts(graph)),
        }
        report = "".join("\n  ".join([title, *lines]) + "\n\n" for title, lines in sections.items() if lines)
        try:
            size = needed_cluster_size(graph, job.privacy)
        except PromiseError as error:
            raise PromiseError(f"The promise cannot be met.\n\n{report}{error}") from None
    return report + _outlook(snapshot, job, size)


def exposures(snapshot: Snapshot, graph: PackedGraph, k: int) -> dict[str, Exposure]:
    """By "quasi-identifiers", "degree" and "both", as far as the job has them."""
    cells = [f"q{slot}, isnull(q{slot})" for slot in range(len(snapshot.quasi_identifiers))]
    nodes = snapshot.nodes.selectExpr("xxhash64(source_id) as node", f"xxhash64({', '.join(cells) or 0}) as traits")
    known = {"quasi-identifiers": ["traits"]} if cells else {}
    if snapshot.edges is not None:
        degrees = graph.simple_edges().selectExpr("explode(array(src, dst)) as node").groupBy("node").count()
        nodes = nodes.join(degrees.toDF("node", "degree"), "node", "left")
        known |= {"degree": ["degree"]} | ({"both": ["traits", "degree"]} if cells else {})
    if not known:
        return {}
    people = F.col("count")
    groups = nodes.groupBy(*nodes.columns[1:]).count()
    crowds = groups.select(people, *(F.sum(people).over(Window.partitionBy(*by)).alias(n) for n, by in known.items()))
    totals = crowds.select(*(F.sum(F.when(F.col(n) < bound, people).otherwise(0)) for n in known for bound in (2, k)))
    counts = totals.collect()[0]
    return {name: Exposure(*counts[2 * index : 2 * index + 2]) for index, name in enumerate(known)}


def _input(snapshot: Snapshot, graph: PackedGraph, job: Job) -> Iterator[str]:
    yield f"{graph.node_count:,} nodes" + (f" and {graph.edge_count:,} edges" if job.edges else "")
    counts = {**snapshot.counts, **graph.counts}
    yield from (f"{what}: {counts[name]:,}" for name, what in _CLEANING.items() if counts.get(name))
    if job.edges and (one_way := counts["one_way"]):
        is_dropped = job.edges.direction == "mutual"
        share = one_way / (graph.edge_count + one_way * is_dropped)
        yield f"links listed one way only, {'dropped' if is_dropped else 'kept'}: {one_way:,} ({share:.1%})"
    for role, columns in (("quasi-identifiers", snapshot.quasi_identifiers), ("sensitive", snapshot.sensitive)):
        yield f"{role}: {some((column.name for column in columns), 20) or 'none'}"
    yield f"dropped, as the job does not list them: {some(snapshot.dropped_columns, 200) or 'none'}"


def _risk(snapshot: Snapshot, graph: PackedGraph, k: int) -> Iterator[str]:
    for name, (unique, below_k) in exposures(snapshot, graph, k).items():
        yield (
            f"by {name}: {unique / graph.node_count:.1%} of people are unique, "
            f"and {below_k / graph.node_count:.1%} are among fewer than {k}"
        )


def _doubts(graph: PackedGraph) -> Iterator[str]:
    """What is legal, but may not be what the user means."""
    columns = [*graph.profile.quasi_identifiers, *graph.profile.sensitive]
    if empty := [column.name for column, values in columns if not len(values.known)]:
        yield f"no value at all in {some(empty)}"
    for column, values in graph.profile.sensitive:
        if column.kind == "categorical":
            lowered = pc.utf8_lower(values.known)
            if twins := len(lowered) - len(lowered.unique()):
                yield f"{twins:,} of the values of `{column.name}` differ from another only in case, and count toward l"
            if pc.any(pc.is_in(lowered, pa.array(PLACEHOLDERS))).as_py():
                yield f"`{column.name}` has a value like n/a, which counts toward l unless `missing` lists it"


def _outlook(snapshot: Snapshot, job: Job, size: int) -> str:
    privacy = job.privacy
    if not snapshot.sensitive:
        return f"k = {privacy.k} can be met, with clusters of about {size:,}. Nothing is sensitive: no l or t."
    limits = sorted({privacy.t_for(column.name, column.kind) for column in snapshot.sensitive})
    asked = f"k = {privacy.k}, l = {privacy.l} and t = {' or '.join(map(str, limits))}"
    why = " It is l and t that make them larger than k." if size > privacy.k else ""
    return f"{asked} can be met, with clusters of about {size:,}.{why}"
