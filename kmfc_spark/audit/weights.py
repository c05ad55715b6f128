"""Weights: bands that many people touch and, for real edges, ranges that several nodes of a cluster fit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.functions import expr

from kmfc_spark.audit.batches import map_batches
from kmfc_spark.audit.columns.domains import check_bands
from kmfc_spark.audit.matching import count_fits
from kmfc_spark.audit.verdict import TOLERANCE, Faults
from kmfc_spark.job.settings import Edges
from kmfc_spark.release.manifest import Promise

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Interval = tuple[float, float]
_SAMPLED_ROWS = 50_000
# An open end is infinite, and one that was published as infinite is NaN, which is above every number.
_LOW = "coalesce(weight_min + weight_min * 0, double('-inf')) AS low"
_HIGH = "coalesce(weight_max + weight_max * 0, double('inf')) AS high"


def check_form(edges: DataFrame, promise: Promise, faults: Faults) -> list[Interval]:
    """Gives the distinct ranges, in order."""
    outside = "count_if(isnull(weight) OR isnan(weight * 0) OR weight < low OR weight > high OR isnan(high))"
    tallies = edges.selectExpr(_LOW, _HIGH, "weight").groupBy("low", "high").agg(expr(outside)).collect()
    faults.add("Format: edges whose weight is not within its range", sum(count for _, _, count in tallies))
    ranges = sorted((low, high) for low, high, _ in tallies if low <= high)
    if promise.asked.structure == "resample":
        check_bands("the weights", ranges, faults)
    return ranges


def input_edges(rows: DataFrame, people: DataFrame, settings: Edges) -> DataFrame:
    """The input's edges (`a` < `b`) or arcs between hashed ids, with `weight` and the `scale` of its rounding error."""
    if settings.dangling == "drop":
        for end in ("src", "dst"):
            rows = rows.join(people.selectExpr(f"source_id AS {end}"), end, "left_semi")
    hashed = rows.selectExpr("xxhash64(src) AS src", "xxhash64(dst) AS dst", "weight").where("src != dst")
    one, other = ("src", "dst") if settings.direction == "directed" else ("least(src, dst)", "greatest(src, dst)")
    pairs = hashed.groupBy(expr(f"{one} AS a"), expr(f"{other} AS b")).agg(
        expr(f"{settings.combine}(weight) AS weight"),
        expr("sum(abs(weight)) AS scale"),
        expr("bool_or(src < dst) AND bool_or(src > dst) AS is_mutual"),
    )
    return pairs.where("is_mutual") if settings.direction == "mutual" else pairs


def check_holders(ranges: Sequence[Interval], true: DataFrame, rows: int, k: int, faults: Faults) -> None:
    """Every published end is a band's, so the input's edges between it and the next touch k people.

    People who are found in a sample of the edges are there, so only a band that fails in it takes a look at all.
    """
    stride = rows // _SAMPLED_ROWS
    if stride < 2 or _count_thin_bands(ranges, true.where(f"pmod(a, {stride}) = 0"), k):
        faults.add(
            f"Rare: bands of weights whose edges touch fewer than {k} people", _count_thin_bands(ranges, true, k)
        )


def _count_thin_bands(ranges: Sequence[Interval], true: DataFrame, k: int) -> int:
    ends = sorted({end for interval in ranges for end in interval if math.isfinite(end)})
    if not ends:
        return 0
    people = true.selectExpr(f"{_place('weight', ends, 0)} AS place", "explode(array(a, b)) AS person").distinct()
    # k people are as good as all, and show what several places have together.
    some = people.selectExpr("*", "row_number() OVER (PARTITION BY place ORDER BY person) AS rank").where(
        f"rank <= {k}"
    )
    touched = [(row.place, row.person) for row in some.collect()]

    def place(end: float) -> float:
        return 2 * ends.index(end) + 1 if math.isfinite(end) else end

    lows = sorted({low for low, _ in ranges})
    # A band stops short of the next one's start. Open bands lie beyond the outer ends, published or not.
    spans = [(-math.inf, place(ends[0])), (place(ends[-1]), math.inf)]
    for low, next_low in zip(lows, [*lows[1:], math.inf], strict=True):
        high = min(high for own, high in ranges if own == low)
        spans.append((place(low), min(place(high), place(next_low) - 1)))
    return sum(len({person for at, person in touched if first <= at <= last}) < k for first, last in spans)


def _place(value: str, ends: Sequence[float], first: int) -> str:
    """SQL for a binary search: 2i + 1 at the i-th end, and the even numbers below, between and above the ends."""
    if not ends:
        return str(2 * first)
    middle = len(ends) // 2
    below, above = _place(value, ends[:middle], first), _place(value, ends[middle + 1 :], first + middle + 1)
    end = f"{ends[middle]!r}D"
    return (
        f"CASE WHEN {value} < {end} THEN {below} WHEN {value} > {end} THEN {above} ELSE {2 * (first + middle) + 1} END"
    )


def check_witness(
    edges: DataFrame, witness: DataFrame, true: DataFrame, members: DataFrame, weight_l: int, faults: Faults
) -> None:
    """`witness` has the weight behind each published edge: the input's, or the one that an added edge was given."""
    weighed = edges.selectExpr("src", "dst", _LOW, _HIGH).join(witness, ["src", "dst"], "full")
    people = weighed
    for end in ("src", "dst"):
        people = people.join(members.selectExpr(f"id AS {end}", f"person AS {end}_person"), end, "left")
    pairs = people.selectExpr("*", "least(src_person, dst_person) AS a", "greatest(src_person, dst_person) AS b")
    compared = pairs.join(true.selectExpr("a", "b", "weight AS true_weight", "scale"), ["a", "b"], "left")
    rules = {
        "Weights: edges that the release or the witness lacks": "isnull(low) OR isnull(weight)",
        "Weights: edges whose range omits their weight": "weight < low OR weight > high",
        "Weights: real edges whose weight is not the input's": f"abs(weight - true_weight) > {TOLERANCE} * scale",
    }
    counts = compared.selectExpr(*(f"count_if({broken})" for broken in rules.values())).collect()[0]
    for what, count in zip(rules, counts, strict=True):
        faults.add(what, count)

    ends = weighed.dropna().selectExpr("explode(array(src, dst)) AS id", "struct(weight, low, high) AS edge")
    nodes = ends.groupBy("id").agg(expr("collect_list(edge) AS edges")).join(members.select("id", "cluster"), "id")
    clusters = nodes.groupBy("cluster").agg(expr("collect_list(edges) AS nodes")).select("nodes")
    misfits = map_batches(clusters, partial(_count_misfits, weight_l), "nodes bigint").collect()
    faults.add(
        f"Weights: nodes whose weights fit fewer than {weight_l} nodes of their cluster", sum(n for (n,) in misfits)
    )


def _count_misfits(weight_l: int, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    nodes = batch["nodes"].flatten()
    clusters, degrees = pc.list_parent_indices(batch["nodes"]), pc.list_value_length(nodes)
    weights, lows, highs = map(np.asarray, nodes.flatten().flatten())
    fits = count_fits(np.asarray(clusters), np.asarray(degrees), weights, lows, highs, weight_l)
    yield pa.record_batch([[int((fits < weight_l).sum())]], ["nodes"])
