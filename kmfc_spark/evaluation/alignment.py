"""The release packed as the input is, and which of its nodes is whose."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from kmfc_spark.arrays.adjacency import Rows, find_hashes, pair_keys, rows_from_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import runs_by_label
from kmfc_spark.errors import JobError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.input.snapshot import Snapshot
from kmfc_spark.input.source import quoted
from kmfc_spark.storage.release import Release

HELD_BACK = -1
_MISMATCH = "The release's ids are not those of its mapping: one of the two has changed since the run."


class Side(NamedTuple):
    """The input or the release.

    A release's nodes are numbered in the order of their ids, which stand in `graph.hashes`. Its weights have two
    columns, the ends of a range, and its `graph.tables` is not its own.
    """

    graph: PackedGraph
    # By node: equal where the quasi-identifiers are, as they are written on this side.
    looks: Array


class Aligned(NamedTuple):
    source: Side
    release: Side
    clusters: Array  # by node of the release, numbered from 0
    # By node of the input: its node in the release, or HELD_BACK. A stand-in is nobody's.
    counterparts: Array

    @property
    def people(self) -> Array:
        """The input's nodes that are published."""
        return np.flatnonzero(self.counterparts != HELD_BACK)

    def by_person(self, values: Array) -> Array:
        """Values of the release's nodes, by node of the input."""
        return np.where(self.counterparts == HELD_BACK, HELD_BACK, values[self.counterparts])


def align(graph: PackedGraph, snapshot: Snapshot, release: Release, mapping: DataFrame) -> Aligned:
    true_columns = [f"q{number}" for number in range(len(snapshot.quasi_identifiers))]
    not_generalized = {"id", "cluster", *(column.name for column in snapshot.sensitive)}
    published_columns = [name for name in release.nodes.columns if name not in not_generalized]
    _, true_looks = sorted_columns(graph, snapshot.nodes, "xxhash64(source_id)", _row_hash(true_columns))
    ids, clusters, looks = sorted_columns(graph, release.nodes, "id", "cluster", _row_hash(published_columns))
    people, their_ids = sorted_columns(graph, mapping, "xxhash64(source_id)", "id")
    counterparts = np.full(graph.node_count, HELD_BACK, np.int32)
    counterparts[rows_of_ids(graph.hashes, people)] = rows_of_ids(ids, their_ids)

    bounds = np.arange(graph.tables.count + 1) * len(ids) // graph.tables.count
    released = replace(graph, hashes=ids, bounds=bounds, degrees=np.zeros(len(ids), np.int32))
    if release.edges is not None:
        released = _with_edges(released, release.edges)
    return Aligned(Side(graph, numbered(true_looks)), Side(released, numbered(looks)), numbered(clusters), counterparts)


def numbered(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def rows_of_ids(ids: Array, wanted: Array) -> Array:
    rows = find_hashes(ids, wanted)
    if (rows < 0).any():
        raise JobError(_MISMATCH)
    return rows


def sorted_columns(graph: PackedGraph, frame: DataFrame, *expressions: str) -> list[Array]:
    """A few longs of each node, on the driver, in the order of the first."""
    count = graph.tables.count

    def route(table: pa.Table) -> Iterator[tuple[int, Array]]:
        return enumerate(np.array_split(np.column_stack([column.to_numpy() for column in table.columns]), count))

    named = frame.selectExpr(*(f"{expression} AS c{place}" for place, expression in enumerate(expressions)))
    shards = graph.tables.engine.scatter(named, count, route).collect(lambda _, parts: parts)
    values = np.concatenate([part for parts in shards for part in parts])
    order = np.argsort(values[:, 0])
    return [column[order] for column in values.T]


def _row_hash(columns: Sequence[str]) -> str:
    # Through JSON, because xxhash64 skips nulls, in arrays too.
    return f"xxhash64(to_json(struct({', '.join(map(quoted, columns))})))" if columns else "0L"


def _with_edges(graph: PackedGraph, edges: DataFrame) -> PackedGraph:
    columns = ["src", "dst", *(["weight_min", "weight_max"] if graph.weighted else [])]
    route = partial(_route_ends, graph.hashes, graph.bounds)
    ends = graph.tables.engine.scatter(edges.select(*columns), graph.tables.count, route)
    rows, summaries = ends.keep(partial(_build_rows, graph.bounds, len(columns) - 2))
    degrees, unknown_ends = zip(*summaries, strict=True)
    if any(unknown_ends):
        raise JobError(_MISMATCH)
    return replace(graph, rows=rows, degrees=np.concatenate(degrees))


def _route_ends(ids: Array, bounds: Array, table: pa.Table) -> Iterator[tuple[int, tuple]]:
    found = np.stack([find_hashes(ids, table[side].to_numpy()) for side in range(2)])
    has_unknown_end, found = bool((found < 0).any()), np.maximum(found, 0)
    near, far = found.ravel(), found[::-1].ravel()
    ranges = np.array([column.to_numpy() for column in table.columns[2:]]).reshape(-1, len(table)).T
    keys = pair_keys(near, far)
    for shard, run in enumerate(runs_by_label(np.searchsorted(bounds[1:], near, "right"), len(bounds) - 1)):
        yield shard, (keys[run], ranges[run % len(table)], has_unknown_end)


def _build_rows(bounds: Array, weight_columns: int, shard: int, parts: list[tuple]) -> tuple[Rows, tuple[Array, bool]]:
    keys = np.concatenate([np.zeros(0, np.int64), *(part[0] for part in parts)])
    ranges = np.zeros(0)
    if weight_columns:
        ranges = np.concatenate([np.zeros((0, weight_columns)), *(part[1] for part in parts)])[np.argsort(keys)]
    rows = rows_from_keys(int(bounds[shard]), int(bounds[shard + 1]), np.sort(keys), ranges)
    return rows, (np.diff(rows.offsets).astype(np.int32), any(part[2] for part in parts))
