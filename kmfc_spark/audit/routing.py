"""The second pass: each row goes to the bucket of its cluster, and each edge to the buckets of both its ends."""

import pickle
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.audit.arrays import find, numbers, pair
from kmfc_spark.audit.blocks import Block, split
from kmfc_spark.audit.census import Sources
from kmfc_spark.audit.findings import Findings
from kmfc_spark.release.manifest import Promise


class Buckets(NamedTuple):
    cluster_of: np.ndarray
    number: int

    def send(self, part: str, table: pa.Table, nodes: np.ndarray) -> Iterator[Block]:
        return split(part, table, self.cluster_of[nodes] % self.number)

    def send_both_ways(self, part: str, table: pa.Table, first: np.ndarray, second: np.ndarray) -> Iterator[Block]:
        """Give the rows a `key` of (node, neighbour), once from each end."""
        for node, neighbour in ((first, second), (second, first)):
            columns = {name: table[name] for name in table.column_names}
            yield from self.send(part, pa.table({"key": pair(node, neighbour), **columns}), node)


def published_nodes(ids: np.ndarray, buckets: Buckets, chunk: pa.Table) -> Iterator[Block]:
    nodes = find(ids, np.asarray(chunk["id"]))
    yield from buckets.send("nodes", chunk.set_column(chunk.column_names.index("id"), "id", pa.array(nodes)), nodes)


def true_nodes(sources: Sources, buckets: Buckets, chunk: pa.Table) -> Iterator[Block]:
    nodes = sources.nodes_of(chunk["source"])
    known = nodes >= 0
    yield from buckets.send("true nodes", chunk.append_column("id", pa.array(nodes)).filter(known), nodes[known])


def published_edges(ids: np.ndarray, buckets: Buckets, promise: Promise, chunk: pa.Table) -> Iterator[Block]:
    findings = Findings()
    findings.totals["edges", ""] += len(chunk)
    first, second = _ends(ids, chunk)
    known = (first >= 0) & (second >= 0)
    findings.fault("Format: edges with an end that is no node", ~known)
    findings.fault("Format: edges whose src is not below their dst", known & (first >= second))
    if promise.weights:
        (low, has_low), (high, has_high) = numbers(chunk["weight_min"]), numbers(chunk["weight_max"])
        findings.fault("Format: edges whose weight is not a range", ~(has_low & has_high & (low <= high)))
        if promise.structure == "resample":
            findings.fault("Weights: resampled edges with a range of weights", low < high)
    yield Block(0, "findings", pa.table({"pickled": [pickle.dumps(findings)]}))
    kept = known & (first != second)
    weights = chunk.filter(kept).drop_columns(["src", "dst"])
    yield from buckets.send_both_ways("ends", weights, first[kept], second[kept])


def witness(ids: np.ndarray, buckets: Buckets, promise: Promise, chunk: pa.Table) -> Iterator[Block]:
    first, second = _ends(ids, chunk)
    kept = (first >= 0) & (second >= 0)
    if promise.structure == "edit":
        table = chunk.select(["weight"]).filter(kept)
    else:
        pools, has_pool = numbers(chunk["pool"])
        kept &= has_pool
        table = chunk.select(["weight", "pool"]).filter(kept)
        yield from split("pools", table, pools[kept] % buckets.number)
    yield from buckets.send_both_ways("witness", table, first[kept], second[kept])


def true_edges(sources: Sources, buckets: Buckets, chunk: pa.Table) -> Iterator[Block]:
    first, second = sources.nodes_of(chunk["src"]), sources.nodes_of(chunk["dst"])
    lower, upper = np.minimum(first, second), np.maximum(first, second)
    kept = (lower >= 0) & (lower != upper)
    table = pa.table({"key": pair(lower, upper), "weight": chunk["weight"], "forward": first < second})
    yield from buckets.send("true edges", table.filter(kept), lower[kept])


def _ends(ids: np.ndarray, chunk: pa.Table) -> list[np.ndarray]:
    return [np.where(known, find(ids, values), -1) for values, known in (numbers(chunk["src"]), numbers(chunk["dst"]))]
