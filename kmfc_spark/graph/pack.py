"""The input as shards. Nothing here depends on the order or the partitioning of the input's rows."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import Rows, edges_once
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import sums_by_label
from kmfc_spark.columns.profile import Profile
from kmfc_spark.errors import JobError
from kmfc_spark.facts.arcs import BOTH
from kmfc_spark.graph.arcs import Arcs
from kmfc_spark.graph.entries import PackedList, pack_list
from kmfc_spark.graph.people import Attributes, People, pack_people
from kmfc_spark.graph.simple import Cleaning, pack_edges
from kmfc_spark.input.snapshot import Snapshot
from kmfc_spark.job.settings import Edges, Job
from kmfc_spark.spark.shards import Engine, Shards, Shared
from kmfc_spark.spark.sizing import shard_count

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MOST_NODES = 2**31 - 1
# A person's id, hashes and degree take about as much room as this many cells.
_CELLS_OF_A_PERSON = 8


class _SharedHashes(Exception):
    """Different ids have one 64-bit hash, as in about 3 of a million snapshots of 10M people."""


@dataclass(frozen=True, kw_only=True)
class PackedGraph:
    """Shard i holds the people from `bounds[i]` to `bounds[i + 1]`."""

    attributes: Shards[Attributes]
    people: Shards[People]  # the same, as codes
    rows: Shards[Rows] | None  # None without an edge table
    arcs: Arcs | None  # in a directed graph, whose `rows` and `degrees` are those of its unweighted simple graph
    lists: list[PackedList]
    bounds: Array
    hashes: Shared  # by person: xxhash64(source_id), ascending
    degrees: Array  # the one array by person that the driver holds all through a run
    profile: Profile
    weighted: bool
    counts: dict[str, int]
    fingerprint: str
    snapshot: Snapshot  # what was packed

    @property
    def engine(self) -> Engine:
        return self.people.engine

    @property
    def node_count(self) -> int:
        return len(self.degrees)

    @cached_property
    def shared_degrees(self) -> Shared:
        return self.engine.share(self.degrees)

    @cached_property
    def people_by_degree(self) -> Array:
        return sums_by_label(self.degrees, int(self.degrees.max()) + 1)

    @cached_property
    def edge_count(self) -> int:
        return int(self.degrees.sum(dtype=np.int64)) // 2

    @property
    def link_count(self) -> int:
        """The rows of a release's table of edges: arcs, in a directed graph."""
        return self.edge_count + (int(self.arcs.ways[:, BOTH].sum(dtype=np.int64)) // 2 if self.arcs else 0)

    @property
    def entry_count(self) -> int:
        return sum(int(own.lengths.sum(dtype=np.int64)) for own in self.lists)

    def simple_edges(self) -> DataFrame:
        """Each edge once: `src` and `dst` as xxhash64(source_id), and `weight` if there is one."""
        hashes, weighted = self.hashes, self.weighted

        def columns(_: int, rows: Rows) -> list[Array]:
            edges, weights = edges_once(rows)
            return [hashes.value[edges.min(axis=1)], hashes.value[edges.max(axis=1)], *([weights] if weighted else [])]

        assert self.rows is not None
        fields = [("src", pa.int64()), ("dst", pa.int64()), *([("weight", pa.float64())] if weighted else [])]
        return self.rows.rows(columns, pa.schema(fields))


def pack_hashed(
    engine: Engine,
    nodes: DataFrame,
    schema: pa.Schema,
    edges: DataFrame | None,
    snapshot: Snapshot,
    job: Job,
    entries: Sequence[DataFrame] = (),
) -> PackedGraph:
    """Pack tables whose ids are hashed, as `pack_people`, `pack_edges` and `pack_list` take them.

    `schema` is that of `nodes`, and `entries` has a table for each of the snapshot's lists.
    """
    listed = [*snapshot.quasi_identifiers, *snapshot.sensitive, *snapshot.synthetic]
    cells = snapshot.node_count * (len(listed) + _CELLS_OF_A_PERSON) + sum(own.rows for own in snapshot.lists)
    count = shard_count(2 * snapshot.edge_rows, cells)
    people = pack_people(engine, nodes, schema, snapshot, count)
    if people.has_shared_hashes:
        raise _SharedHashes
    graph, counts = None, {}
    if job.edges is not None and edges is not None:
        graph = pack_edges(people, edges, job.edges)
        _refuse_bad_edges(graph.cleaning, snapshot, job.edges)
        counts = {name: getattr(graph.cleaning, name) for name in ("loops", "merged_repeats", "one_way", "dangling")}
    lists = [pack_list(people, own.name, table) for own, table in zip(snapshot.lists, entries, strict=True)]
    _refuse_unknown_people(lists)
    columns = [[column.name, column.kind, column.hierarchy and dict(column.hierarchy)] for column in listed]
    content = json.dumps(
        [columns, people.digests, graph and graph.digests, {own.name: own.digests for own in lists}], sort_keys=True
    )
    return PackedGraph(
        attributes=people.attributes,
        people=people.people,
        rows=graph.rows if graph else None,
        arcs=graph.arcs if graph else None,
        lists=lists,
        bounds=people.bounds,
        hashes=people.hashes,
        degrees=graph.degrees if graph else np.zeros(people.bounds[-1], np.int32),
        profile=people.profile,
        weighted=job.edges is not None and job.edges.weight is not None and not job.is_directed,
        counts=counts,
        snapshot=snapshot,
        fingerprint=hashlib.sha256(content.encode()).hexdigest(),
    )


def _refuse_bad_edges(cleaning: Cleaning, snapshot: Snapshot, edges: Edges) -> None:
    if cleaning.dangling and edges.dangling == "error":
        raise JobError(
            f"{cleaning.dangling:,} edges lead to unknown nodes ({snapshot.locate_dangling()}); "
            'set dangling = "drop" under [edges] to leave them out'
        )
    if cleaning.overflowing_weights:
        raise JobError(f"repeated edges' values of {edges.weight!r} add up to more than a double holds")


def _refuse_unknown_people(lists: Sequence[PackedList]) -> None:
    for own in lists:
        if own.dangling:
            raise JobError(
                f"{own.dangling:,} rows of [lists.{own.name}] are of people who are not in [nodes]. See that `person` "
                'and `id` name the right columns, or set dangling = "drop" there to leave these rows out.'
            )


def _value_hash(snapshot: Snapshot) -> str:
    """SQL for a hash of a person's quasi-identifiers and sensitive values, whatever the order of the columns."""
    listed = zip(snapshot.quasi_identifiers + snapshot.sensitive, snapshot.nodes.columns[1:], strict=False)
    # A column of whole numbers may come to hold fractions.
    in_rows = sorted((own.name, f"double({alias})" if own.kind == "numeric" else alias) for own, alias in listed)
    # xxhash64 skips nulls, so each cell is followed by whether it is one.
    return f"xxhash64(0{''.join(f', {alias}, isnull({alias})' for _, alias in in_rows)})"


def _without_shared_hashes(snapshot: Snapshot) -> Snapshot:
    """A series knows people by their hash, so it could take one of these for the other. They are in no release."""
    from pyspark.sql.functions import expr

    # A join, since a hash written into a filter would show in Spark's event log.
    shared = snapshot.nodes.selectExpr("xxhash64(source_id) AS shared_hash").groupBy("shared_hash").count()
    shared = shared.where("count > 1").select("shared_hash")

    def without(table: DataFrame, column: str) -> DataFrame:
        return table.join(shared, expr(f"xxhash64({column}) = shared_hash"), "left_anti")

    nodes, edges = without(snapshot.nodes, "source_id"), snapshot.edges
    if edges is not None:
        edges = without(without(edges, "src"), "dst")
    lists = tuple(own._replace(entries=without(own.entries, "source_id")) for own in snapshot.lists)
    count = nodes.count()
    counts = {**snapshot.counts, "people_left_out_as_their_ids_share_a_hash": snapshot.node_count - count}
    return replace(snapshot, nodes=nodes, node_count=count, edges=edges, lists=lists, counts=counts)


def _pack(engine: Engine, snapshot: Snapshot, job: Job) -> PackedGraph:
    from pyspark.sql.pandas.types import to_arrow_schema

    nodes = snapshot.nodes.selectExpr("xxhash64(source_id) AS id_hash", f"{_value_hash(snapshot)} AS value_hash", "*")
    edges = snapshot.edges
    if edges is not None:
        edges = edges.selectExpr("xxhash64(src) AS src", "xxhash64(dst) AS dst", *edges.columns[2:])
    entries = [own.entries.selectExpr("xxhash64(source_id) AS person", "item") for own in snapshot.lists]
    try:
        return pack_hashed(engine, nodes, to_arrow_schema(nodes.schema), edges, snapshot, job, entries)
    except _SharedHashes:
        return _pack(engine, _without_shared_hashes(snapshot), job)


@contextmanager
def pack(snapshot: Snapshot, job: Job, scratch: str | None = None) -> Iterator[PackedGraph]:
    """The packed input. Leaving frees all that it and the later steps cached. `SparkEngine` describes `scratch`."""
    from kmfc_spark.spark.engine import SparkEngine

    if snapshot.node_count > MOST_NODES:
        raise JobError(f"the input has {snapshot.node_count:,} nodes, and the limit is {MOST_NODES:,}")
    with closing(SparkEngine(snapshot.nodes.sparkSession, scratch)) as engine:
        yield _pack(engine, snapshot, job)
