"""The intersection and difference attacks on a series' releases, scored against the latest input."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.errors import JobError
from kmfc_spark.evaluation.alignment import MISMATCH, Aligned
from kmfc_spark.evaluation.attacks import linkage
from kmfc_spark.evaluation.published import Published, long_columns, selected
from kmfc_spark.evaluation.scales import Scale, cell_hashes, in_bands
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.report.metrics import Combined, Series

MOST_RELEASES = 10
MOST_TARGETS = 200_000


def attack_series(
    aligned: Aligned, releases: Sequence[Published], l_by_column: Mapping[str, int], random: np.random.Generator
) -> Series:
    """`releases` are oldest first, and the last is the aligned one."""
    graph, places = aligned.source.graph, aligned.places("sensitive")
    scales = [in_bands(aligned.scales[place], aligned.shares) for place in places]
    chosen = random.choice(aligned.people, min(len(aligned.people), MOST_TARGETS), replace=False)
    columns = zip(scales, aligned.source.columns(places), strict=True)
    targets, truths = graph.hashes.value[chosen], [_true_codes(scale, values[chosen]) for scale, values in columns]
    intersections = [linkage.Intersection(targets) for _ in truths]
    # Pairs of the chances with the series and with one release, for each guess at a known value.
    subtracted: list[Array] = [np.zeros((2, 0))]
    intersected = subtracted.copy()
    before: list[linkage.Published] = []
    for release in releases[-MOST_RELEASES:]:
        now = _read(graph, scales, release)
        for intersection, column in zip(intersections, now, strict=True):
            intersection.add(column)
        for truth, column, earlier in zip(truths, now, before, strict=False):
            joined = (column.clusters_of(targets) != linkage.ABSENT) & (earlier.clusters_of(targets) == linkage.ABSENT)
            bags = linkage.difference(targets[joined], column, earlier)
            subtracted.append(_against_one_release(bags, column, targets[joined], truth[joined]))
        before = now
    for truth, intersection, column in zip(truths, intersections, before, strict=True):
        intersected.append(_against_one_release(intersection.bags, column, targets, truth))
    left = np.array([intersection.distinct_values() for intersection in intersections])
    return Series(
        releases_attacked=min(len(releases), MOST_RELEASES),
        targets=len(targets),
        below_l=int(([l_by_column[scale.name] for scale in scales] > left.T).any(axis=1).sum()),
        fewest_common_values=int(left.min()),
        intersection=_success(intersected),
        difference=_success(subtracted),
    )


def _codes(scale: Scale, cells: pa.Array | pa.ChunkedArray) -> Array:
    """A band, or a hash of a category, which an old row may name though nobody has it any longer."""
    codes = scale.classes(scale.values_of(cells)) if scale.ordered else cell_hashes(cells) % np.uint64(linkage.CODES)
    return np.where(np.asarray(cells.is_null()), linkage.MISSING, codes.astype(np.int64))


def _true_codes(scale: Scale, values: Array) -> Array:
    missing = np.isnan(values)
    if scale.ordered:
        return np.where(missing, linkage.MISSING, scale.classes(values))
    return _codes(scale, scale.labels.take(pa.array(scale.classes(values), mask=missing)))


def _node_codes(scales: Sequence[Scale], table: pa.Table) -> list[Array]:
    ids, clusters, *cells = table.columns
    return [ids.to_numpy(), clusters.to_numpy(), *map(_codes, scales, cells)]


def _read(graph: PackedGraph, scales: Sequence[Scale], release: Published) -> list[linkage.Published]:
    nodes = selected(release.nodes, ["id", "cluster", *(scale.name for scale in scales)])
    ids, clusters, *columns = long_columns(graph, nodes, partial(_node_codes, scales))
    people, their_ids = long_columns(graph, release.mapping)
    if not np.array_equal(ids, np.arange(len(ids))) or not np.isin(their_ids, ids).all():
        raise JobError(MISMATCH)
    return [linkage.published(people, their_ids, clusters, codes) for codes in columns]


def _against_one_release(bags: csr_matrix, release: linkage.Published, targets: Array, truth: Array) -> Array:
    both = [linkage.chances(guessed, truth) for guessed in (bags, release.bags[release.clusters_of(targets)])]
    return np.array(both)[:, truth != linkage.MISSING]


def _success(parts: Sequence[Array]) -> Combined:
    chances = np.hstack(parts)
    series, one_release = chances.mean(axis=1).tolist() if chances.size else (None, None)
    return Combined(series=series, one_release=one_release, guesses=chances.shape[1])
