"""The input's edge rows as a simple graph, in sorted rows by person."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import Rows, find_hashes, pair_keys, rows_from_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import digest_of
from kmfc_spark.arrays.runs import run_starts
from kmfc_spark.arrays.typed import Float64s, Int32s, Int64s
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


def _simplify(edges: Edges, bounds: Array, shard: int, parts: list[_Delivery]) -> tuple[Rows, _Summary]:
    ends = join([part.ends for part in parts] or [_Ends(np.zeros(0, np.int64), np.zeros(0))])
    keys, weights = ends.keys.view(np.uint64), ends.weights
    if len(weights):
        # Repeats are summed in order of weight, so that both ends of an edge get the very same float.
        order = np.lexsort((weights, keys >> 1))
        keys, weights = keys[order], weights[order]
    else:
        keys.sort()
    pairs, backward = (keys >> 1).view(np.int64), (keys & 1).astype(np.int32)
    starts = run_starts(pairs)
    repeats = np.diff(starts, append=len(pairs))
    backward = np.add.reduceat(backward, starts)
    mutual = (backward > 0) & (backward < repeats)
    if len(weights):
        weights = _COMBINE[edges.combine].reduceat(weights, starts) / (repeats if edges.combine == "mean" else 1) + 0.0
    pairs = pairs[starts]
    once = np.less(*split_keys(pairs))
    if edges.direction == "mutual":
        pairs, weights = pairs[mutual], weights[mutual] if len(weights) else weights
    cleaning = Cleaning(
        merged_repeats=int((repeats[once] - 1).sum()),
        one_way=int((once & ~mutual).sum()),
        overflowing_weights=int((~np.isfinite(weights)).sum()),
    )
    rows = rows_from_keys(int(bounds[shard]), int(bounds[shard + 1]), pairs, weights)
    cleaning = _total([cleaning, *(part.cleaning for part in parts)])
    return rows, _Summary(np.diff(rows.offsets).astype(np.int32), cleaning, digest_of(pairs, weights))


def pack_edges(people: PackedPeople, edges: "DataFrame", settings: Edges) -> SimpleGraph:
    """`edges` has the hashes of the two ends' ids, and perhaps a weight."""
    engine, count = people.attributes.engine, people.attributes.count
    ends = engine.scatter(edges, count, partial(_route, engine.share(people.hashes), count))
    rows, summaries = ends.keep(partial(_simplify, settings, people.bounds))
    return SimpleGraph(
        rows,
        np.concatenate([summary.degrees for summary in summaries]),
        _total([summary.cleaning for summary in summaries]),
        [summary.digest for summary in summaries],
    )
