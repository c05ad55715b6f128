"""The release in shards as the input is, and which of its nodes is whose."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from kmfc_spark.arrays.adjacency import find_hashes, pair_keys, rows_from_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import run_starts
from kmfc_spark.arrays.typed import Float64Matrix, Float64s, Int32s, Int64s
from kmfc_spark.columns.profile import as_numbers
from kmfc_spark.errors import JobError
from kmfc_spark.evaluation.published import Published, long_columns, selected
from kmfc_spark.evaluation.scales import Scale, cell_hashes, cells_by_rank
from kmfc_spark.evaluation.sides import Links, Side
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import People
from kmfc_spark.release.manifest import Shares
from kmfc_spark.spark.shards import Shards, by_shard, join, take

IN_NO_ROW = -1
MISMATCH = "The release's ids are not those of its mapping: one of the two has changed since the run."


class Aligned(NamedTuple):
    source: Side
    release: Side
    scales: list[Scale]
    shares: Mapping[str, Shares]
    clusters: Array  # by node
    counterparts: Array  # by person: their node, or IN_NO_ROW. A stand-in is nobody's

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.source, self.release

    @property
    def people(self) -> Array:
        """Those who are in a row."""
        return np.flatnonzero(self.counterparts != IN_NO_ROW)

    def by_person(self, values: Array) -> Array:
        """Values of the release's nodes, by person."""
        return np.where(self.counterparts == IN_NO_ROW, IN_NO_ROW, values[self.counterparts])

    def places(self, *roles: str) -> list[int]:
        """Of the scales that have one of these roles."""
        return [place for place, scale in enumerate(self.scales) if scale.role in roles]


class _Labels(NamedTuple):
    ids: Int64s
    clusters: Int32s
    looks: Int64s


class _Nodes(NamedTuple):
    labels: _Labels
    values: Float64Matrix


class _Ends(NamedTuple):
    keys: Int64s
    lows: Float64s
    highs: Float64s


class _Delivery(NamedTuple):
    ends: _Ends
    unknown_ends: int


class _Degrees(NamedTuple):
    degrees: Int32s
    unknown_ends: int


def align(graph: PackedGraph, published: Published, scales: list[Scale]) -> Aligned:
    count, node_count = graph.people.count, published.node_count
    listed = [scale for scale in scales if scale.role != "degree"]
    bounds = np.arange(count + 1) * node_count // count
    released = replace(graph, arcs=None, bounds=bounds, degrees=np.zeros(node_count, np.int32))
    links = None
    if published.edges is not None:
        links, degrees = _release_links(released, published)
        released = replace(released, rows=links.map(lambda _, own: own.rows), degrees=degrees)

    names = ["id", "cluster", *(scale.published_name for scale in listed), *published.row_names]
    nodes = graph.engine.scatter(selected(published.nodes, names), count, partial(_route_nodes, listed, bounds))
    values, labels = nodes.keep(partial(_sort_nodes, len(listed)))
    ids, clusters, looks = join(labels)
    hashes, their_ids = long_columns(graph, published.mapping)
    people = find_hashes(graph.hashes.value, hashes)
    if not np.array_equal(ids, np.arange(node_count)) or (people < 0).any() or not np.isin(their_ids, ids).all():
        raise JobError(MISMATCH)
    counterparts = np.full(graph.node_count, IN_NO_ROW, np.int32)
    counterparts[people] = their_ids
    release = Side(released, links, _with_degrees(released, values), numbered(looks))
    return Aligned(source_side(graph, scales), release, scales, published.shares, clusters, counterparts)


def numbered(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def _row_hashes(count: int, columns: Iterable[Array]) -> Array:
    hashes = np.zeros(count, np.uint64)
    for column in columns:
        hashes = pd.util.hash_array(hashes + column.astype(np.uint64))
    return hashes.view(np.int64)


def _matrix(count: int, columns: Sequence[Array]) -> Array:
    return np.array(columns, np.float64).reshape(len(columns), count).T


def source_side(graph: PackedGraph, scales: list[Scale]) -> Side:
    scales = [scale for scale in scales if scale.role != "degree"]
    by_rank = [scale.values_of(cells_by_rank(graph.profile.listed[scale.position])) for scale in scales]
    positions, quasi_identifiers = [scale.position for scale in scales], len(graph.profile.quasi_identifiers)

    def plain(_: int, people: People) -> tuple[Float64Matrix, Int64s]:
        codes = people.codes
        columns = [values[codes[:, position]] for values, position in zip(by_rank, positions, strict=True)]
        return _matrix(len(codes), columns), _row_hashes(len(codes), codes.T[:quasi_identifiers])

    values, looks = graph.people.keep(plain)
    links = None if graph.rows is None else graph.rows.map(lambda _, rows: Links(rows, rows.weights))
    return Side(graph, links, _with_degrees(graph, values), numbered(join(looks)))


def _with_degrees(graph: PackedGraph, values: Shards[Float64Matrix]) -> Shards[Array]:
    if graph.rows is None:
        return values
    degrees, bounds = graph.shared_degrees, graph.bounds
    return values.map(lambda shard, own: np.column_stack((own, degrees.value[bounds[shard] : bounds[shard + 1]])))


def _shard_of(bounds: Array, nodes: Array) -> Array:
    return np.searchsorted(bounds[1:-1], nodes, "right")


def _route_nodes(scales: list[Scale], bounds: Array, table: pa.Table) -> Iterator[tuple[int, _Nodes]]:
    ids, clusters, *cells = table.columns
    values = _matrix(len(table), [scale.values_of(column) for scale, column in zip(scales, cells, strict=False)])
    labels = _Labels(
        ids.to_numpy(), clusters.to_numpy(), _row_hashes(len(table), map(cell_hashes, cells[len(scales) :]))
    )
    return by_shard(_shard_of(bounds, labels.ids), len(bounds) - 1, _Nodes(labels, values))


def _sort_nodes(width: int, _: int, parts: list[_Nodes]) -> tuple[Float64Matrix, _Labels]:
    nothing = np.zeros(0, np.int64)
    own = join(parts or [_Nodes(_Labels(nothing, nothing.astype(np.int32), nothing), np.zeros((0, width)))])
    own = take(own, np.argsort(own.labels.ids))
    return own.values, own.labels


def _release_links(graph: PackedGraph, published: Published) -> tuple[Shards[Links], Array]:
    edges = selected(published.edges, ["src", "dst", *(["weight_min", "weight_max"] if graph.weighted else [])])
    ends = graph.engine.scatter(edges, len(graph.bounds) - 1, partial(_route_ends, graph.bounds))
    links, summaries = ends.keep(partial(_build_links, graph.bounds))
    if any(summary.unknown_ends for summary in summaries):
        raise JobError(MISMATCH)
    return links, join([summary.degrees for summary in summaries])


def _route_ends(bounds: Array, table: pa.Table) -> Iterator[tuple[int, _Delivery]]:
    named = np.stack([column.to_numpy() for column in table.columns[:2]])
    known = named.clip(0, bounds[-1] - 1)
    near, far, lows, highs = known.ravel(), known[::-1].ravel(), np.zeros(0), np.zeros(0)
    if table.num_columns > 2:
        lows, highs = (np.tile(as_numbers(column), 2) for column in table.columns[2:])
        lows, highs = np.where(np.isnan(lows), -np.inf, lows), np.where(np.isnan(highs), np.inf, highs)
    unknown_ends = int((named != known).sum())
    for shard, ends in by_shard(_shard_of(bounds, near), len(bounds) - 1, _Ends(pair_keys(near, far), lows, highs)):
        yield shard, _Delivery(ends, unknown_ends)


def _build_links(bounds: Array, shard: int, parts: list[_Delivery]) -> tuple[Links, _Degrees]:
    ends = join([part.ends for part in parts] or [_Ends(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))])
    ends = take(ends, np.argsort(ends.keys)) if len(ends.lows) else ends._replace(keys=np.sort(ends.keys))
    # Two arcs that return each other are one edge.
    ends = take(ends, run_starts(ends.keys))
    rows = rows_from_keys(int(bounds[shard]), int(bounds[shard + 1]), ends.keys, ends.lows)
    degrees = np.diff(rows.offsets).astype(np.int32)
    return Links(rows, ends.highs), _Degrees(degrees, sum(part.unknown_ends for part in parts))
