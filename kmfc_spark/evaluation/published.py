"""A release's tables as evaluation reads them: DataFrames of a stored run, or Arrow tables of a draft in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Int64Matrix, Texts
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import SourceIds
from kmfc_spark.input.source import quoted
from kmfc_spark.release.draft import Draft
from kmfc_spark.release.manifest import Manifest, Role, Shares
from kmfc_spark.spark.shards import join

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from kmfc_spark.storage.private import LatestRun


class Published(NamedTuple):
    nodes: DataFrame | pa.Table
    edges: DataFrame | pa.Table | None
    mapping: DataFrame | pa.Table  # the hash of a person's id, and their node's id
    node_count: int
    row_names: list[str]  # the columns of the quasi-identifiers' ranges, sets and labels
    shares: Mapping[str, Shares]


def of_run(run: LatestRun) -> Published:
    manifest = Manifest.parse(run.record["manifest"])
    mapping = run.mapping.selectExpr("xxhash64(source_id) AS person", "id")
    names = [name for role in manifest.columns.quasi_identifiers for name in role.row_names]
    return Published(run.release.nodes, run.release.edges, mapping, manifest.counts["nodes"], names, manifest.shares)


def of_draft(graph: PackedGraph, draft: Draft) -> Published:
    """For a draft that the in-memory engine made from `graph`."""
    nodes: pa.Table = draft.nodes
    people = pc.index_in(draft.mapping["source_id"], join(graph.attributes.part(SourceIds).collect(_source_ids)))
    mapping = pa.table({"person": graph.hashes.value[np.asarray(people)], "id": draft.mapping["id"]})
    columns = (listed.column for listed in graph.profile.quasi_identifiers)
    roles = (Role(name=column.name, kind=column.kind, hierarchy=bool(column.hierarchy)) for column in columns)
    names = [name for role in roles for name in role.row_names]
    return Published(nodes, draft.edges, mapping, len(nodes), names, draft.terms.shares)


def selected(table: DataFrame | pa.Table, names: Sequence[str]) -> DataFrame:
    """Some columns, to be read by their position, since mapInArrow trips on dotted names."""
    if isinstance(table, pa.Table):
        return table.select(names)
    return table.selectExpr(*(f"{quoted(name)} AS c{position}" for position, name in enumerate(names)))


def _as_longs(table: pa.Table) -> list[Array]:
    return [column.to_numpy() for column in table.columns]


def long_columns(
    graph: PackedGraph, table: DataFrame | pa.Table, convert: Callable[[pa.Table], list[Array]] = _as_longs
) -> list[Array]:
    """A few longs of each row, on the driver, in the order of the first."""
    count = graph.people.count

    def route(piece: pa.Table) -> Iterator[tuple[int, Int64Matrix]]:
        return enumerate(np.array_split(np.column_stack(convert(piece)), count))

    rows = join([part for parts in graph.engine.scatter(table, count, route).collect(_received) for part in parts])
    return list(np.ascontiguousarray(rows[np.argsort(rows[:, 0])].T))


def _received(_: int, parts: list[Int64Matrix]) -> list[Int64Matrix]:
    return parts


def _source_ids(_: int, people: SourceIds) -> Texts:
    return people.source_ids
