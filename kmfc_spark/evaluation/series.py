"""The intersection and difference attacks on a series' releases, scored against the latest input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation import linkage
from kmfc_spark.evaluation.alignment import numbered, rows_of_ids, sorted_columns
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.input.snapshot import Column, Snapshot
from kmfc_spark.input.source import quoted
from kmfc_spark.storage.private import LatestRun

MOST_RELEASES = 10
MOST_TARGETS = 200_000


def attack_series(
    graph: PackedGraph,
    snapshot: Snapshot,
    runs: Sequence[LatestRun],
    people: Array,
    l: int,
    random: np.random.Generator,
) -> dict[str, Any]:
    """`runs` are oldest first, and `people` are the input's nodes that the last one publishes."""
    codes = (_code(f"s{place}", column) for place, column in enumerate(snapshot.sensitive))
    chosen = random.choice(people, min(len(people), MOST_TARGETS), replace=False)
    targets, *truths = (cells[chosen] for cells in sorted_columns(graph, snapshot.nodes, "xxhash64(source_id)", *codes))
    intersections = [linkage.Intersection(targets) for _ in truths]
    # Pairs of the chances with the series and with one release, for each guess at a known value.
    subtracted: list[Array] = [np.zeros((2, 0))]
    intersected = subtracted.copy()
    before: list[linkage.Published] = []
    for run in runs[-MOST_RELEASES:]:
        now = _read(graph, snapshot.sensitive, run)
        for intersection, column in zip(intersections, now, strict=True):
            intersection.add(column)
        for truth, column, earlier in zip(truths, now, before, strict=False):
            joined = (column.clusters_of(targets) != linkage.ABSENT) & (earlier.clusters_of(targets) == linkage.ABSENT)
            bags = linkage.difference(targets[joined], column, earlier)
            subtracted.append(_against_one_release(bags, column, targets[joined], truth[joined]))
        before = now
    for truth, intersection, column in zip(truths, intersections, before, strict=True):
        intersected.append(_against_one_release(intersection.bags, column, targets, truth))
    fewest = np.min([intersection.distinct_values() for intersection in intersections], axis=0)
    return {
        "releases_attacked": min(len(runs), MOST_RELEASES),
        "targets": len(targets),
        "below_l": int((fewest < l).sum()),
        "fewest_common_values": int(fewest.min()),
        "intersection": _success(intersected),
        "difference": _success(subtracted),
    }


def _code(name: str, column: Column) -> str:
    # A column of whole numbers in one snapshot may have fractions in the next.
    value = f"double({quoted(name)})" if column.kind == "numeric" else quoted(name)
    return f"if({value} IS NULL, {linkage.MISSING}, pmod(xxhash64({value}), {linkage.CODES}))"


def _read(graph: PackedGraph, columns: Sequence[Column], run: LatestRun) -> list[linkage.Published]:
    codes = (_code(column.name, column) for column in columns)
    ids, clusters, *values = sorted_columns(graph, run.release.nodes, "id", "cluster", *codes)
    people, their_ids = sorted_columns(graph, run.mapping, "xxhash64(source_id)", "id")
    rows, clusters = rows_of_ids(ids, their_ids), numbered(clusters)
    return [linkage.published(people, rows, clusters, column) for column in values]


def _against_one_release(bags: Any, release: linkage.Published, targets: Array, truth: Array) -> Array:
    both = [linkage.chances(guessed, truth) for guessed in (bags, release.bags[release.clusters_of(targets)])]
    return np.array(both)[:, truth != linkage.MISSING]


def _success(parts: Sequence[Array]) -> dict[str, Any]:
    chances = np.hstack(parts)
    series, one_release = chances.mean(axis=1).tolist() if chances.size else (None, None)
    return {"series": series, "one_release": one_release, "guesses": chances.shape[1]}
