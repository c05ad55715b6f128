"""Merges parts of the people until each is mixed enough to meet the rules on its own, which refer to everyone."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.runs import offsets_of, renumber
from kmfc_spark.arrays.typed import Float64Matrix, Int64Matrix, Int64s
from kmfc_spark.rules.cluster_size import diverse_cluster_count
from kmfc_spark.rules.diversity import Rules, column_counts

# Rarer categories share bins with these, so that a census stays small.
_MOST_BINS = 1024
# A part may use up this share of t and of the gain, and must allow this share of the l-diverse clusters that an
# average one does. The rest is left for its clusters, which cannot all be as mixed as it is.
_SLACK = 0.6


class Mixture(NamedTuple):
    """What a part must offer. Sensitive values are in bins, each column's last bin holding the missing ones."""

    rules: Rules
    bins: Array  # by code, as in `rules`: its bin among those of all columns
    bin_offsets: Array
    least_size: int
    cluster_size: int


class Census(NamedTuple):
    """By part: its size, the sum of its points, and its count in each bin."""

    sizes: Int64s
    sums: Float64Matrix
    histograms: Int64Matrix


def mixture_for(rules: Rules, least_size: int, cluster_size: int) -> Mixture:
    runs = []
    for counts, ordered in zip(column_counts(rules), rules.ordered, strict=True):
        bins = np.arange(len(counts) - 1) if ordered else np.argsort(np.argsort(-counts[:-1], kind="stable"))
        runs.append(np.append(bins % _MOST_BINS, min(len(bins), _MOST_BINS)))
    offsets = offsets_of(np.array([run[-1] + 1 for run in runs], np.int64))
    bins = np.concatenate([np.zeros(0, np.int64), *(run + start for run, start in zip(runs, offsets, strict=False))])
    return Mixture(rules, bins, offsets, least_size, cluster_size)


@kernel
def _sum_by_label(labels: Array, count: int, points: Array) -> Array:
    sums = np.zeros((count, points.shape[1]))
    for point in range(len(points)):
        for axis in range(points.shape[1]):
            sums[labels[point], axis] += points[point, axis]
    return sums


def take_census(labels: Array, count: int, points: Array, sensitive: Array, mixture: Mixture) -> Census:
    """`sensitive` is (people, columns) of published codes."""
    width = int(mixture.bin_offsets[-1])
    cells = labels[:, None].astype(np.int64) * width + mixture.bins[sensitive + mixture.rules.offsets[:-1]]
    histograms = np.bincount(cells.ravel(), minlength=count * width).reshape(count, width)
    return Census(np.bincount(labels, minlength=count), _sum_by_label(labels, count, points), histograms)


def whole_census(parts: list[Census]) -> Census:
    return Census(*(np.sum(field, axis=0) for field in zip(*parts, strict=True)))


def _lopsidedness(sizes: Array, histograms: Array, mixture: Mixture) -> Array:
    """How far each part is beyond what it may be; 0 if it is fine."""
    rules, excess, sizes = mixture.rules, np.zeros(len(sizes)), np.maximum(sizes, 1)
    whole = np.bincount(mixture.bins, rules.counts).astype(np.int64)
    for column, (start, end) in enumerate(zip(mixture.bin_offsets[:-1], mixture.bin_offsets[1:], strict=True)):
        counts, total = histograms[:, start:end], whole[start:end]
        differences = counts / sizes[:, None] - total / total.sum()
        if rules.ordered[column] and end - start > 2:
            known = counts[:, :-1] / np.maximum(counts[:, :-1].sum(axis=1, keepdims=True), 1)
            area = np.abs(np.cumsum(known - total[:-1] / total[:-1].sum(), axis=1)).sum(axis=1) / (end - start - 2)
            distances = np.maximum(area, np.abs(differences[:, -1]))
        else:
            distances = np.abs(differences).sum(axis=1) / 2
        excess += np.maximum(distances - _SLACK * rules.t[column], 0)
        if rules.gain < 1:
            excess += np.maximum(differences[:, :-1].max(axis=1, initial=0) - _SLACK * rules.gain, 0)
        l = int(rules.l[column])
        usual = min(1 / mixture.cluster_size, diverse_cluster_count(total[:-1], l) / total.sum())
        if usual > 0:
            excess += np.maximum(_SLACK - diverse_cluster_count(counts[:, :-1], l) / sizes / usual, 0)
    return excess


def merge_lopsided(census: Census, mixture: Mixture) -> Array:
    """A new label for each part: one that is too small or lopsided joins the nearest of those that mend it best."""
    sizes, sums, histograms = (part.copy() for part in census)
    labels, alive = np.arange(len(sizes), dtype=np.int32), sizes > 0
    labels[~alive] = np.argmax(alive)
    excess = _lopsidedness(sizes, histograms, mixture)
    while alive.sum() > 1 and (trouble := alive * (excess + (sizes < mixture.least_size))).any():
        part = int(np.argmax(trouble))
        alive[part] = False
        others = np.flatnonzero(alive)
        merged = _lopsidedness(sizes[others] + sizes[part], histograms[others] + histograms[part], mixture)
        apart = np.square(sums[others] / sizes[others, None] - sums[part] / sizes[part]).sum(axis=1)
        best = np.lexsort((apart, merged))[0]
        partner = others[best]
        for field in (sizes, sums, histograms):
            field[partner] += field[part]
        excess[partner], labels[labels == part] = merged[best], partner
    return renumber(labels)
