"""The promise for weights. The gate checks it with a witness: the weight behind each published edge, and its pool."""

import heapq
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from kmfc_spark.audit.arrays import Clusters, find, pair, unpair
from kmfc_spark.audit.findings import TOLERANCE, Findings
from kmfc_spark.job.settings import Edges
from kmfc_spark.release.manifest import Promise

# Below this many edge ends, compiling the matching takes longer than interpreting it.
_COMPILE_FROM = 100_000


def combine_input(rows: pa.Table, settings: Edges) -> pa.Table:
    """The input's simple edges: `key`, `weight`, and the `scale` of the rounding error in that weight."""
    rows = rows.append_column("size", pa.array(np.abs(np.asarray(rows["weight"]))))
    edges = rows.group_by("key", use_threads=False).aggregate(
        [("weight", settings.combine), ("size", "sum"), ("forward", "any"), ("forward", "all")]
    )
    if settings.direction == "mutual":
        edges = edges.filter(np.asarray(edges["forward_any"]) & ~np.asarray(edges["forward_all"]))
    weight = np.asarray(edges[f"weight_{settings.combine}"])
    scale = edges["size_sum"] if settings.combine in ("sum", "mean") else np.zeros(len(weight))
    return pa.table({"key": edges["key"], "weight": weight, "scale": scale})


def note_input_weights(true: pa.Table, promise: Promise, findings: Findings) -> None:
    """Keep enough of the input's distinct weights to tell whether it has `weight_l` of them."""
    # Sums in another order differ in their last bits, and are the same weight.
    mantissas, exponents = np.frexp(np.asarray(true["weight"]))
    distinct = np.unique(np.ldexp(mantissas.round(9), exponents))
    findings.tallies["input_weights", ""].update(distinct[: promise.weight_l].tolist())


def check_pools(pools: pa.Table, findings: Findings) -> None:
    """`pools` holds whole pools: the `pool` and `weight` of each of their edges."""
    distinct = pools.group_by("pool", use_threads=False).aggregate([("weight", "count_distinct")])
    findings.tallies["pool_sizes", ""].update(distinct["weight_count_distinct"].to_pylist())


def check_witness(
    ends: pa.Table,
    witness: pa.Table,
    true: pa.Table | None,
    nodes: np.ndarray,
    clusters: Clusters,
    cluster_of: np.ndarray,
    promise: Promise,
    findings: Findings,
) -> None:
    """`ends` and `witness` are sorted by `key`, and hold every edge at each of `nodes`, from that node."""
    keys = np.asarray(ends["key"])
    if not np.array_equal(keys, np.asarray(witness["key"])):
        findings.fault("Weights: groups of clusters whose edges are not those of the witness", 1)
        return
    low, high, weight = np.asarray(ends["weight_min"]), np.asarray(ends["weight_max"]), np.asarray(witness["weight"])
    node, neighbour = unpair(keys)
    covered = (low <= weight) & (weight <= high)
    findings.fault("Weights: edges whose range omits their weight", ~covered & (node < neighbour))

    if promise.structure == "resample":
        own, other = cluster_of[node], cluster_of[neighbour]
        pairs = pa.table({"pair": pair(own, other), "pool": witness["pool"]}).filter(own <= other)
        pools = pairs.group_by("pair", use_threads=False).aggregate([("pool", "min"), ("pool", "max")])
        split = np.asarray(pools["pool_min"]) != np.asarray(pools["pool_max"])
        findings.fault("Weights: pairs of clusters whose edges are in several pools", split)
        return

    if true is not None:
        places = find(keys, np.asarray(true["key"]))
        kept = places >= 0
        gaps = np.abs(weight[places[kept]] - np.asarray(true["weight"])[kept])
        wrong = gaps > TOLERANCE * np.asarray(true["scale"])[kept]
        findings.fault("Weights: real edges whose weight is not the input's", wrong)

    begins, finishes = np.searchsorted(node, nodes), np.searchsorted(node, nodes, side="right")
    by_low = np.lexsort((low, node))
    arrays = (weight[np.lexsort((weight, node))], low[by_low], high[by_low], high[np.lexsort((high, node))])
    count = _compiled_count_fits() if len(keys) >= _COMPILE_FROM else count_fits
    fits = count(*arrays, begins, finishes, clusters.first_row, clusters.sizes[clusters.of_row], promise.weight_l)
    findings.fault(
        f"Weights: nodes whose weights fit fewer than {promise.weight_l} nodes of their cluster",
        fits < promise.weight_l,
    )


def count_fits(
    weights: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    sorted_highs: np.ndarray,
    begins: np.ndarray,
    finishes: np.ndarray,
    first_mates: np.ndarray,
    cluster_sizes: np.ndarray,
    enough: int,
) -> np.ndarray:
    """For each node, how many nodes of its cluster (up to `enough`) have ranges that match its weights one to one.

    A node's edges are `begins[node]:finishes[node]`. Within them `weights`, `lows` and `sorted_highs` ascend, and
    `highs` goes with `lows`. Giving each weight in turn the open range that ends first finds a matching if any exists.
    """
    fits = np.zeros(len(begins), np.int64)
    for node in range(len(begins)):
        degree = finishes[node] - begins[node]
        own = weights[begins[node] : finishes[node]]
        for mate in range(first_mates[node], first_mates[node] + cluster_sizes[node]):
            begin, finish = begins[mate], finishes[mate]
            if finish - begin != degree or (own < lows[begin:finish]).any() or (own > sorted_highs[begin:finish]).any():
                continue
            open_highs = [np.inf]
            matched = True
            for weight in own:
                while begin < finish and lows[begin] <= weight:
                    heapq.heappush(open_highs, highs[begin])
                    begin += 1
                if len(open_highs) == 1 or heapq.heappop(open_highs) < weight:
                    matched = False
                    break
            fits[node] += matched
            if fits[node] == enough:
                break
    return fits


@cache
def _compiled_count_fits() -> Callable[..., Any]:
    import numba

    return numba.njit(count_fits)
