"""The input's edge rows as a simple graph, in sorted rows by person."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import Rows, find_hashes, pair_keys, rows_from_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import digest_of
from kmfc_spark.arrays.runs import ranks_in_runs, run_starts
from kmfc_spark.arrays.typed import Float64s, Int32Matrix, Int32s, Int64s
from kmfc_spark.facts.arcs import BOTH, IN, OUT
from kmfc_spark.graph.arcs import Arcs, Pointed, count_ways
from kmfc_spark.graph.people import PackedPeople, shard_of
from kmfc_spark.job.settings import Edges
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_COMBINE = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}


class Cleaning(NamedTuple):
    """The rows of the input that are no edge of their own."""

    dangling: int = 0
    loops: int = 0
    merged_repeats: int = 0
    one_way: int = 0
    overflowing_weights: int = 0


class SimpleGraph(NamedTuple):
    rows: Shards[Rows]
    arcs: Arcs | None
    degrees: Array
    cleaning: Cleaning
    digests: list[str]


class _Ends(NamedTuple):
    keys: Int64s  # (person, neighbour), doubled, plus 1 if the row named the neighbour first
    weights: Float64s


class _Delivery(NamedTuple):
    ends: _Ends
    cleaning: Cleaning


class _Summary(NamedTuple):
    degrees: Int32s
    ways: Int32Matrix  # empty in an undirected graph
    cleaning: Cleaning
    digest: str


def _total(parts: list[Cleaning]) -> Cleaning:
    return Cleaning(*map(sum, zip(*parts, strict=True)))


def _route(hashes: Shared, count: int, table: pa.Table) -> Iterator[tuple[int, _Delivery]]:
    named = [table[side].to_numpy() for side in range(2)]
    sources, targets = (find_hashes(hashes.value, side) for side in named)
    known = (sources >= 0) & (targets >= 0)
    proper = known & (sources != targets)
    cleaning = Cleaning(dangling=int((~known).sum()), loops=int(known.sum() - proper.sum()))
    keys = np.concatenate((2 * pair_keys(sources, targets)[proper], 2 * pair_keys(targets, sources)[proper] + 1))
    weights = np.tile(table[2].to_numpy()[proper], 2) if table.num_columns > 2 else np.zeros(0)
    shards = shard_of(np.concatenate([side[proper] for side in named]), count)
    for shard, ends in by_shard(shards, count, _Ends(keys, weights)):
        yield shard, _Delivery(ends, Cleaning() if shard else cleaning)


def _in_order(pairs: Array, weights: Array) -> Array:
    """By pair. Three repeats or more go by weight too, so that both ends of an edge sum to the very same float."""
    order = np.argsort(pairs)
    often = np.flatnonzero(ranks_in_runs(pairs[order])[1] > 2)
    rows = order[often]
    order[often] = rows[np.lexsort((weights[rows], pairs[rows]))]
    return order


def _combined(weights: Array, starts: Array, edges: Edges) -> Array:
    repeats = np.diff(starts, append=len(weights)) if edges.combine == "mean" else 1
    return np.asarray(_COMBINE[edges.combine].reduceat(weights, starts) / repeats + 0.0) if len(weights) else weights


def _simplify(edges: Edges, bounds: Array, shard: int, parts: list[_Delivery]) -> tuple[Pointed, _Summary]:
    ends = join([part.ends for part in parts] or [_Ends(np.zeros(0, np.int64), np.zeros(0))])
    keys, weights = ends.keys.view(np.uint64), ends.weights
    if len(weights):
        order = _in_order(keys >> 1, weights)
        keys, weights = keys[order], weights[order]
    else:
        keys.sort()
    pairs, backward = (keys >> 1).view(np.int64), (keys & 1).astype(np.int32)
    is_directed, arc_weights = edges.direction == "directed", weights[:0]
    if is_directed and len(weights):
        arc_weights, weights = _combined(weights[backward == 0], run_starts(pairs[backward == 0]), edges), weights[:0]
    starts = run_starts(pairs)
    repeats = np.diff(starts, append=len(pairs))
    backward = np.add.reduceat(backward, starts)
    mutual = (backward > 0) & (backward < repeats)
    pairs, weights = pairs[starts], _combined(weights, starts, edges)
    once = np.less(*split_keys(pairs))
    if edges.direction == "mutual":
        pairs, weights = pairs[mutual], weights[mutual] if len(weights) else weights
    cleaning = Cleaning(
        merged_repeats=int((repeats - 1 - is_directed * mutual)[once].sum()),
        one_way=int((once & ~mutual).sum()),
        overflowing_weights=sum(int((~np.isfinite(own)).sum()) for own in (weights, arc_weights)),
    )
    rows = rows_from_keys(int(bounds[shard]), int(bounds[shard + 1]), pairs, weights)
    cleaning = _total([cleaning, *(part.cleaning for part in parts)])
    own, by_way = Pointed(rows, np.zeros(0, np.int8), arc_weights), np.zeros((0, 0), np.int32)
    if is_directed:
        own = own._replace(ways=np.select([mutual, backward > 0], [BOTH, IN], OUT).astype(np.int8))
        by_way = count_ways(own)
    digest = digest_of(pairs, weights, own.ways, arc_weights)
    return own, _Summary(np.diff(rows.offsets).astype(np.int32), by_way, cleaning, digest)


def pack_edges(people: PackedPeople, edges: "DataFrame", settings: Edges) -> SimpleGraph:
    """`edges` has the hashes of the two ends' ids, and perhaps a weight."""
    engine, count = people.attributes.engine, people.attributes.count
    ends = engine.scatter(edges, count, partial(_route, people.hashes, count))
    kept, summaries = ends.keep(partial(_simplify, settings, people.bounds))
    arcs = Arcs(kept, np.concatenate([summary.ways for summary in summaries]), settings.weight is not None)
    return SimpleGraph(
        kept.map(lambda _, own: own.rows),
        arcs if settings.direction == "directed" else None,
        np.concatenate([summary.degrees for summary in summaries]),
        _total([summary.cleaning for summary in summaries]),
        [summary.digest for summary in summaries],
    )
