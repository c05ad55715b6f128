"""Rows are in the order of their ids. That shows no trace of the input's order and, without a shuffle, no repeat."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from kmfc_spark.audit.batches import map_batches
from kmfc_spark.audit.files import Table
from kmfc_spark.audit.verdict import Faults

_RUN = "is_edges boolean, first array<bigint>, last array<bigint>, disorder bigint, backward bigint, loops bigint"
# One task may read several files, in any order.
_PIECE = "xxhash64(_metadata.file_name, _metadata.file_block_start) AS piece"


def check_order(
    nodes: Table, edges: Table | None, faults: Faults, *, has_dense_ids: bool, directed: bool = False
) -> None:
    # A null becomes -1, which no id is.
    ids = nodes.frame.selectExpr(_PIECE, "coalesce(id, -1) AS major", "0L AS minor")
    runs = map_batches(ids, partial(_runs, False), _RUN)
    if edges is not None:
        ends = edges.frame.selectExpr(_PIECE, "coalesce(src, -1) AS major", "coalesce(dst, -1) AS minor")
        runs = runs.union(map_batches(ends, partial(_runs, True), _RUN))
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


def _runs(is_edges: bool, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """One row for each stretch of a file. SQL could compare a row with the one before it only after a shuffle."""
    pieces, majors, minors = map(np.asarray, batch.columns)
    cuts = np.flatnonzero(pieces[1:] != pieces[:-1]) + 1
    for major, minor in zip(np.split(majors, cuts), np.split(minors, cuts), strict=True):
        rises = np.where(major[1:] == major[:-1], minor[1:] > minor[:-1], major[1:] > major[:-1])
        run = {"is_edges": is_edges, "first": [major[0], minor[0]], "last": [major[-1], minor[-1]]}
        yield pa.RecordBatch.from_pylist(
            [run | {"disorder": (~rises).sum(), "backward": (major >= minor).sum(), "loops": (major == minor).sum()}]
        )
