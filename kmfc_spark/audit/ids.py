"""The ids of a release's rows: their order, and the number of edges at each.

These look at every edge, which in SQL took a fifth of a whole run. So Spark hands over each file's bytes, and the rest
is in arrays.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from kmfc_spark.audit.batches import map_partitions
from kmfc_spark.audit.files import Table, by_key, map_files
from kmfc_spark.audit.verdict import Faults

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_RUN = "is_edges boolean, first array<bigint>, last array<bigint>, disorder bigint, backward bigint, loops bigint"
# Their ids take 32 MB.
_EDGES_A_TASK = 2_000_000
# Spark deals buckets to tasks by a hash, which is even only if each task gets several.
_BUCKETS_A_TASK = 8


def _map_ids(
    table: Table, names: Sequence[str], function: Callable[..., Iterable[pa.RecordBatch]], schema: str
) -> DataFrame:
    """`function` is given each named column as an array. A null becomes -1, which no id is."""
    return map_files(
        table, names, lambda rows: function(*(np.asarray(ids.fill_null(-1)) for ids in rows.columns)), schema
    )


def check_order(
    nodes: Table, edges: Table | None, faults: Faults, *, has_dense_ids: bool, directed: bool = False
) -> None:
    """Rows in the order of their ids show no trace of the input's order and, without a shuffle, no repeat."""
    runs = _map_ids(nodes, ["id"], _run, _RUN)
    if edges is not None:
        runs = runs.union(_map_ids(edges, ["src", "dst"], _run, _RUN))
    found = sorted(runs.collect(), key=lambda run: run.first)
    node_runs, edge_runs = ([run for run in found if run.is_edges == is_edges] for is_edges in (False, True))
    for what, own in (("nodes whose id repeats or is", node_runs), ("edges that repeat or are", edge_runs)):
        overlaps = sum(one.last >= following.first for one, following in pairwise(own))
        faults.add(f"Format: {what} out of order", overlaps + sum(run.disorder for run in own))
    if directed:
        faults.add("Format: arcs from a node to itself", sum(run.loops for run in edge_runs))
    else:
        faults.add("Format: edges whose src is not below their dst", sum(run.backward for run in edge_runs))
    if not node_runs:
        faults.add("Format: releases without a node")
    elif node_runs[0].first[0] < 0 or (has_dense_ids and node_runs[-1].last[0] != nodes.rows - 1):
        faults.add("Format: ids that are missing, negative or beyond the number of nodes")


def _run(*columns: np.ndarray) -> Iterator[pa.RecordBatch]:
    major, minor = columns[0], columns[-1]
    rises = np.where(major[1:] == major[:-1], minor[1:] > minor[:-1], major[1:] > major[:-1])
    run = {"is_edges": len(columns) > 1, "first": [major[0], minor[0]], "last": [major[-1], minor[-1]]}
    yield pa.RecordBatch.from_pylist(
        [run | {"disorder": (~rises).sum(), "backward": (major >= minor).sum(), "loops": (major == minor).sum()}]
    )


def count_ends(edges: Table, directed: bool) -> DataFrame:
    """For each `id`: the `ends` of edges that it is and, if they are directed, the `tails` among those."""
    tasks = max(math.ceil(edges.rows / _EDGES_A_TASK), 1)
    deal = partial(_deal, tasks * _BUCKETS_A_TASK)
    dealt = _map_ids(edges, ["src", "dst"], deal, "bucket bigint, sources binary, targets binary")
    counted = "id bigint, ends bigint, tails bigint"
    return map_partitions(by_key(dealt, "bucket", tasks), partial(_count, directed), counted)


def _deal(count: int, *sides: np.ndarray) -> Iterator[pa.RecordBatch]:
    def in_buckets(ids: np.ndarray) -> list[bytes]:
        buckets = (ids % count).astype(np.min_scalar_type(count))
        cuts = np.cumsum(np.bincount(buckets, minlength=count))[:-1]
        return [own.tobytes() for own in np.split(ids[np.argsort(buckets, kind="stable")], cuts)]

    yield pa.record_batch([np.arange(count), *map(in_buckets, sides)], ["bucket", "sources", "targets"])


def _count(directed: bool, dealt: pa.Table) -> Iterator[pa.RecordBatch]:
    sources, targets = (np.frombuffer(b"".join(dealt[side].to_pylist()), np.int64) for side in ("sources", "targets"))
    ids, ends = np.unique(np.concatenate((sources, targets)), return_counts=True)
    tails = np.bincount(np.searchsorted(ids, np.sort(sources if directed else sources[:0])), minlength=len(ids))
    yield pa.record_batch([ids, ends, tails], ["id", "ends", "tails"])
