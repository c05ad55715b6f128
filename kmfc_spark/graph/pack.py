"""The input as shards: nodes numbered by the hash of their id, and a simple graph in sorted rows.

Nothing here depends on the order or the partitioning of the input's rows.
"""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from kmfc_spark.arrays.adjacency import Rows, edges_once, find_hashes, pair_keys, rows_from_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of, run_starts, runs_by_label
from kmfc_spark.columns.profile import Profile, merge_profiles, shard_values
from kmfc_spark.errors import JobError
from kmfc_spark.input.snapshot import Column, Snapshot
from kmfc_spark.job.settings import Edges, Job
from kmfc_spark.spark.shards import Engine, Shards

SHARD_ENDS, SHARD_GROWTH = 2_200_000, 20_000
SHARD_CELLS = 3_000_000
MOST_NODES = 2**31 - 1
_COMBINE = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}


@dataclass(frozen=True, kw_only=True)
class PackedGraph:
    """Shard i holds the nodes from `bounds[i]` to `bounds[i + 1]`."""

    tables: Shards  # Arrow tables: source_id, the quasi-identifiers, the sensitive columns
    rows: Shards | None  # Rows; None without an edge table
    bounds: Array
    hashes: Array  # by node: xxhash64(source_id), ascending
    degrees: Array
    profile: Profile
    weighted: bool
    some_weights: Array  # k distinct weights of each shard, or all that it has
    counts: dict[str, int]
    fingerprint: str

    @property
    def node_count(self) -> int:
        return len(self.degrees)

    @property
    def edge_count(self) -> int:
        return int(self.degrees.sum(dtype=np.int64)) // 2

    def simple_edges(self) -> DataFrame:
        """Each edge once: `src` and `dst` as xxhash64(source_id), and `weight` if there is one."""
        hashes, weighted = self.hashes, self.weighted

        def columns(_: int, rows: Rows) -> list[Array]:
            edges, weights = edges_once(rows)
            return [hashes[edges.min(axis=1)], hashes[edges.max(axis=1)], *([weights] if weighted else [])]

        assert self.rows is not None
        fields = [("src", pa.int64()), ("dst", pa.int64()), *([("weight", pa.float64())] if weighted else [])]
        return self.rows.rows(columns, pa.schema(fields))


class _Ends(NamedTuple):
    """Edge ends on their way to their shard."""

    keys: Array  # (node, neighbour), doubled, plus 1 if the row named the neighbour first
    weights: Array
    counts: Counter[str]


def shard_count(ends: int, cells: int = 0) -> int:
    """Shards grow slowly beyond a few hundred, since every exchange sends count x count packets."""
    count = max(ends / max(SHARD_ENDS, math.sqrt(SHARD_GROWTH * ends)), cells / SHARD_CELLS)
    return 1 if count <= 1 else 2 * math.ceil(count / 2)


def _shard_of(hashes: Array, count: int) -> Array:
    return (((hashes >> 32) + 2**31) * count) >> 32


def _route_nodes(count: int, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    for shard, run in enumerate(runs_by_label(_shard_of(table[0].to_numpy(), count), count)):
        yield shard, table.take(run)


def _digest(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _sort_nodes(quasi_identifiers: tuple[Column, ...], _: int, parts: list[pa.Table]) -> tuple[pa.Table, Any]:
    table = pa.concat_tables(parts)
    table = table.take(np.argsort(table[0].to_numpy())).combine_chunks()
    hashes, content, table = table[0].to_numpy(), table[1].to_numpy(), table.select(range(2, table.num_columns))
    return table, (hashes, shard_values(table, quasi_identifiers), _digest(hashes, content))


def _route_ends(hashes: Array, count: int, table: pa.Table) -> Iterator[tuple[int, _Ends]]:
    named = [table[side].to_numpy() for side in range(2)]
    sources, targets = (find_hashes(hashes, side) for side in named)
    known = (sources >= 0) & (targets >= 0)
    proper = known & (sources != targets)
    counts = Counter(dangling=int((~known).sum()), loops=int(known.sum() - proper.sum()))
    keys = np.concatenate((2 * pair_keys(sources, targets)[proper], 2 * pair_keys(targets, sources)[proper] + 1))
    weights = np.tile(table[2].to_numpy()[proper], 2) if table.num_columns > 2 else None
    for shard, run in enumerate(
        runs_by_label(_shard_of(np.concatenate([side[proper] for side in named]), count), count)
    ):
        yield shard, _Ends(keys[run], np.zeros(0) if weights is None else weights[run], Counter() if shard else counts)


def _simplify(edges: Edges, k: int, bounds: Array, shard: int, parts: list[_Ends]) -> tuple[Rows, Any]:
    keys = np.concatenate([np.zeros(0, np.int64), *(part.keys for part in parts)]).view(np.uint64)
    weights = np.concatenate([np.zeros(0), *(part.weights for part in parts)])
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
    counts = sum((part.counts for part in parts), Counter[str]())
    counts.update(merged_repeats=int((repeats[once] - 1).sum()), one_way=int((once & ~mutual).sum()))
    if edges.direction == "mutual":
        pairs, weights = pairs[mutual], weights[mutual] if len(weights) else weights
    if not np.isfinite(weights).all():
        counts.update(overflowing_weights=1)
    rows = rows_from_keys(int(bounds[shard]), int(bounds[shard + 1]), pairs, weights)
    return rows, (np.diff(rows.offsets).astype(np.int32), np.unique(weights)[:k], counts, _digest(pairs, weights))


def pack_hashed(
    engine: Engine, nodes: Any, edges: Any, empty_nodes: pa.Table, snapshot: Snapshot, job: Job
) -> PackedGraph:
    """Pack `nodes` (the id's hash, the row's hash, the snapshot's columns) and `edges` (two hashes, and a weight)."""
    listed = len(snapshot.quasi_identifiers) + len(snapshot.sensitive)
    count = shard_count(2 * snapshot.edge_rows, snapshot.node_count * (listed + 8))
    scattered = engine.scatter(nodes, count, partial(_route_nodes, count)).map(lambda _, parts: parts or [empty_nodes])
    tables, summaries = scattered.keep(partial(_sort_nodes, snapshot.quasi_identifiers))
    hash_runs, values, digests = zip(*summaries, strict=True)
    hashes, bounds = np.concatenate(hash_runs), offsets_of(np.array([len(run) for run in hash_runs]))
    if (hashes[1:] == hashes[:-1]).any():
        raise JobError("two node ids have the same 64-bit hash; add any prefix to all ids and run again")
    rows, degrees, some_weights = None, np.zeros(len(hashes), np.int32), np.zeros(0)
    counts = Counter(dict.fromkeys(("loops", "merged_repeats", "one_way", "dangling"), 0))
    if job.edges is not None:
        ends = engine.scatter(edges, count, partial(_route_ends, hashes, count))
        rows, summaries = ends.keep(partial(_simplify, job.edges, job.privacy.k, bounds))
        degree_runs, weight_runs, shard_counts, edge_digests = zip(*summaries, strict=True)
        degrees, some_weights = np.concatenate(degree_runs), np.unique(np.concatenate(weight_runs))
        digests += edge_digests
        for found in shard_counts:
            counts.update(found)
        _refuse_bad_edges(counts, snapshot, job.edges)
    columns = [
        [c.name, c.kind, c.hierarchy and dict(c.hierarchy)] for c in snapshot.quasi_identifiers + snapshot.sensitive
    ]
    return PackedGraph(
        tables=tables,
        rows=rows,
        bounds=bounds,
        hashes=hashes,
        degrees=degrees,
        profile=merge_profiles(values, snapshot.quasi_identifiers, snapshot.sensitive),
        weighted=job.edges is not None and job.edges.weight is not None,
        some_weights=some_weights,
        counts=dict(counts) if job.edges else {},
        fingerprint=hashlib.sha256(json.dumps([columns, digests], sort_keys=True).encode()).hexdigest(),
    )


def _refuse_bad_edges(counts: Counter[str], snapshot: Snapshot, edges: Edges) -> None:
    if counts["dangling"] and edges.dangling == "error":
        raise JobError(
            f"{counts['dangling']:,} edges lead to unknown nodes ({snapshot.locate_dangling()}); "
            'set dangling = "drop" under [edges] to leave them out'
        )
    if counts["overflowing_weights"]:
        raise JobError(f"repeated edges' values of {edges.weight!r} add up to more than a double holds")


@contextmanager
def pack(snapshot: Snapshot, job: Job) -> Iterator[PackedGraph]:
    """The packed input. On leaving, all that it and the later steps cached is freed."""
    if snapshot.node_count > MOST_NODES:
        raise JobError(f"the input has {snapshot.node_count:,} nodes, and the limit is {MOST_NODES:,}")
    # xxhash64 skips nulls, so each cell is followed by whether it is one.
    cells = ", ".join(f"{name}, isnull({name})" for name in snapshot.nodes.columns)
    nodes = snapshot.nodes.selectExpr("xxhash64(source_id) AS id_hash", f"xxhash64({cells}) AS row_hash", "*")
    edges = snapshot.edges
    if edges is not None:
        edges = edges.selectExpr("xxhash64(src) AS src", "xxhash64(dst) AS dst", *edges.columns[2:])
    engine = Engine()
    try:
        yield pack_hashed(engine, nodes, edges, to_arrow_schema(nodes.schema).empty_table(), snapshot, job)
    finally:
        engine.close()
