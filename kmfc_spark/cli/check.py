"""`kmfc check`: what the input holds, how exposed its people are today, and whether the promise can be met."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from kmfc_spark.arrays.adjacency import pair_keys
from kmfc_spark.cli.summary import SERIES_LABELS, of_advice
from kmfc_spark.clustering.find import forecast
from kmfc_spark.counting.lists.sorting import longest_kept
from kmfc_spark.errors import PromiseError
from kmfc_spark.facts.arcs import degrees_of
from kmfc_spark.graph.arcs import Arcs
from kmfc_spark.graph.pack import PackedGraph, pack
from kmfc_spark.input.column_profiles import PLACEHOLDERS
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.input.snapshot import Snapshot
from kmfc_spark.input.things import find_things
from kmfc_spark.job.names import some
from kmfc_spark.job.settings import Job
from kmfc_spark.modes import edge_mode
from kmfc_spark.release.advice import advise
from kmfc_spark.secret import Secret
from kmfc_spark.series import position
from kmfc_spark.series.membership import next_membership
from kmfc_spark.series.newcomers import cluster_newcomers
from kmfc_spark.series.past import Past, recall
from kmfc_spark.storage import files
from kmfc_spark.storage.private import PrivateFolder

_CLEANING = {
    "merged_node_rows": "repeated node rows, merged",
    "nan_as_missing": "NaN cells, read as missing",
    "edges_outside_where": "edges of nodes that `where` leaves out, dropped",
    "dangling": "edges to unknown nodes, dropped",
    "loops": "loops, dropped",
    "merged_repeats": "repeated or reversed edges, merged",
}
# The shares from which rare values, and people who wait, are worth a line.
_MANY_RARE, _MANY_WAITING = 0.05, 0.02


class Exposure(NamedTuple):
    """How many people are alone, and how many are among fewer than k, with what an attacker knows of them."""

    unique: int
    below_k: int


def run(spark: SparkSession, job: Job) -> str:
    """The report. It raises a JobError for bad input, and a PromiseError, with the report, for a hopeless job."""
    with read_snapshot(spark, job) as snapshot, pack(snapshot, job) as graph:
        snapshot = graph.snapshot
        sections = {
            "Input": list(_input(snapshot, graph, job)),
            "Risk today, with only the ids removed": list(_risk(snapshot, graph, job.privacy.k)),
            "Worth a look": [*_doubts(graph, job.privacy.k), *_doubts_of_things(graph, job)],
        }
        report = "".join("\n  ".join([title, *lines]) + "\n\n" for title, lines in sections.items() if lines)
        try:
            return report + "\n".join(_outlook(spark, snapshot, graph, job))
        except PromiseError as error:
            raise PromiseError(f"The promise cannot be met.\n\n{report}{error}") from None


def exposures(snapshot: Snapshot, graph: PackedGraph, k: int) -> dict[str, Exposure]:
    """By "quasi-identifiers", "degree" and "both", as far as the job has them."""
    cells = [f"q{slot}, isnull(q{slot})" for slot in range(len(snapshot.quasi_identifiers))]
    nodes = snapshot.nodes.selectExpr("xxhash64(source_id) as node", f"xxhash64({', '.join(cells) or 0}) as traits")
    known = {"quasi-identifiers": ["traits"]} if cells else {}
    if snapshot.edges is not None:
        degrees = graph.simple_edges().selectExpr("explode(array(src, dst)) as node").groupBy("node").count()
        if graph.arcs is not None:
            degrees = _arc_degrees(graph, graph.arcs)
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


def _arc_degrees(graph: PackedGraph, arcs: Arcs) -> DataFrame:
    """Each person's hash, and their out-degree and in-degree as one number."""
    hashes, degrees = graph.hashes, graph.engine.share(pair_keys(*degrees_of(arcs.ways).T))
    schema = pa.schema([("node", pa.int64()), ("degree", pa.int64())])
    return graph.engine.spread(1).rows(lambda *_: [hashes.value, degrees.value], schema)


def _input(snapshot: Snapshot, graph: PackedGraph, job: Job) -> Iterator[str]:
    yield f"{graph.node_count:,} nodes" + (
        f" and {graph.link_count:,} {'arcs' if graph.arcs else 'edges'}" if job.edges else ""
    )
    counts = {**snapshot.counts, **graph.counts}
    cleaning = {name: count for name, count in counts.items() if count and name != "one_way"}
    labels = _CLEANING | ({"merged_repeats": "repeated arcs, merged"} if graph.arcs else {})
    yield from (f"{labels.get(name, name.replace('_', ' '))}: {count:,}" for name, count in cleaning.items())
    if job.edges and (one_way := counts["one_way"]):
        is_dropped = job.edges.direction == "mutual"
        share = one_way / (graph.edge_count + one_way * is_dropped)
        yield f"links listed one way only, {'dropped' if is_dropped else 'kept'}: {one_way:,} ({share:.1%})"
    for role, columns in (("quasi-identifiers", snapshot.quasi_identifiers), ("sensitive", snapshot.sensitive)):
        yield f"{role}: {some((column.name for column in columns), 20) or 'none'}"
    if snapshot.synthetic:
        yield f"made up only: {some((column.name for column in snapshot.synthetic), 20)}"
    for own in graph.lists:
        holders, longest = own.items.counts[:-1], longest_kept(own.lengths, job.privacy.k)
        named = holders[holders >= job.privacy.k]
        yield (
            f"list `{own.name}`: {holders.sum():,} entries of {len(holders):,} items; {len(named):,} items with "
            f"{named.sum():,} entries have k holders, and lists are cut to {longest:,}"
        )
    yield f"dropped, as the job does not list them: {some(snapshot.dropped_columns, 200) or 'none'}"


def _risk(snapshot: Snapshot, graph: PackedGraph, k: int) -> Iterator[str]:
    for name, (unique, below_k) in exposures(snapshot, graph, k).items():
        yield (
            f"by {name}: {unique / graph.node_count:.1%} of people are unique, "
            f"and {below_k / graph.node_count:.1%} are among fewer than {k}"
        )


def _doubts(graph: PackedGraph, k: int) -> Iterator[str]:
    """What is legal, but may not be what the user means."""
    if empty := [column.name for column, _, values in graph.profile.listed if len(values.counts) == 1]:
        yield f"no value at all in {some(empty)}"
    for column, _, values in graph.profile.listed:
        rare = values.counts[:-1][values.counts[:-1] < k].sum() / graph.node_count
        if column.kind == "categorical" and rare >= _MANY_RARE:
            yield f"{rare:.0%} of people have a value of `{column.name}` with under {k} holders, which is never named"
    for column, _, values in graph.profile.sensitive:
        lowered = pc.utf8_lower(values.texts)
        if twins := len(lowered) - len(lowered.unique()):
            yield f"{twins:,} of the values of `{column.name}` differ from another only in case, and count toward l"
        if pc.any(pc.is_in(lowered, pa.array(PLACEHOLDERS))).as_py():
            yield f"`{column.name}` has a value like n/a, which counts toward l unless `missing` lists it"


def _doubts_of_things(graph: PackedGraph, job: Job) -> Iterator[str]:
    """Things that are taken for people, and people who are taken for things."""
    snapshot = graph.snapshot
    if job.edges and snapshot.edges is not None:
        names = [job.edges.source, job.edges.target]
        if things := find_things(snapshot.edges, names):
            yield things.advice(names)
    for own, (_, entries, _) in zip(graph.lists, snapshot.lists, strict=True):
        if not (own.items.counts[:-1] >= job.privacy.k).any():
            yield f"no item of `{own.name}` has k holders, so every list will be empty"
        elif entries.selectExpr("item AS source_id").join(snapshot.nodes, "source_id", "left_anti").isEmpty():
            yield f"every item of `{own.name}` is also a person's id. Items are named: if they are people, use [edges]"


def _outlook(spark: SparkSession, snapshot: Snapshot, graph: PackedGraph, job: Job) -> Iterator[str]:
    """What anonymize would do. The private folder is only read, so it is not locked."""
    private = PrivateFolder(files.folder(spark, job.output.private), lambda: None) if job.output.private else None
    earlier = position.earlier_release(private, job, snapshot) if private else None
    if private is None or earlier is None:
        secret = Secret(b"", job, graph.fingerprint)
        return _first_release(graph, recall(None, graph, job.privacy, secret), job, secret)
    secret = Secret(private.key(), job, graph.fingerprint, earlier.record["run_id"])
    past = recall(position.read_state(earlier, snapshot), graph, job.privacy, secret)
    return _later_release(graph, past, job, secret)


def _first_release(graph: PackedGraph, past: Past, job: Job, secret: Secret) -> Iterator[str]:
    people, seen = edge_mode(graph, job, secret).for_clustering(past)
    k, rules, expected = job.privacy.k, past.rules, forecast(people, seen.columns, past.rules, job, secret)
    sizes = f"with clusters of about {expected.typical_cluster:,}, and the largest about {expected.largest_cluster:,}."
    if past.columns.sensitive:
        l, t = (" or ".join(f"{limit:g}" for limit in sorted(set(limits))) for limits in (rules.l, rules.t))
        why = " It is l, t and max_gain that make them larger than k." if expected.typical_cluster > k else ""
        yield f"k = {k}, l = {l}, t = {t} and max_gain = {rules.gain:.3g} can be met, {sizes}{why}"
    else:
        yield f"k = {k} can be met, {sizes} Nothing is sensitive: no l or t."
    losses = {domain.name: expected.loss["columns"][domain.name] for domain in past.columns.quasi_identifiers}
    degree = expected.loss["degree"] if job.edges else None
    if advice := of_advice(advise(k, expected.largest_cluster, losses, degree, job.privacy.structure)):
        yield f"\n{advice}"


def _later_release(graph: PackedGraph, past: Past, job: Job, secret: Secret) -> Iterator[str]:
    found = cluster_newcomers(*edge_mode(graph, job, secret).for_clustering(past), job, secret, lambda _: nullcontext())
    counts = next_membership(graph, past, found, job.privacy, secret).counts
    yield f"This snapshot can continue the series in {job.output.private}:"
    yield from (f"  {label}: {counts[name]:,}" for name, label in SERIES_LABELS.items() if name in counts)
    if counts["held_back"] > _MANY_WAITING * graph.node_count + job.privacy.k:
        yield (
            "\nMany newcomers would wait, as their sensitive values are unlike those of the first release, to which "
            "t and max_gain refer. Only --new-series takes today's values as the measure."
        )
