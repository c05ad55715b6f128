"""Groups of similar nodes that are small enough for one task, and mixed enough to meet L and T on their own."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import renumber, runs_by_label
from kmfc_spark.clustering.fcm import fuzzy_c_means, nearest_centres, spread_centres

FAN_OUT = 64
SAMPLE_PER_CENTRE = 48
_SAMPLE_ITERATIONS = 8
_ORDERED_BINS = 64
_CATEGORY_BINS = 1024
# A group may use up this share of t, and must allow this share of the l-diverse clusters that an average one does.
_T_SHARE, _L_SHARE = 0.6, 0.6


class Demand(NamedTuple):
    """What a group must offer. Sensitive values are in bins, each column's last bin holding the missing ones."""

    bin_offsets: Array
    ordered: Array
    t: Array
    l: int
    least_size: int
    cluster_size: int


def fan_out(size: int, limit: int) -> int:
    """Children of about two thirds of the limit, so that most need no further split."""
    return min(FAN_OUT, -(-3 * size // (2 * limit)))


def first_centres(sample: Array, count: int, fuzziness: float, generator: np.random.Generator) -> Array:
    return fuzzy_c_means(sample, spread_centres(sample, count, generator), fuzziness, _SAMPLE_ITERATIONS)[0]


def cut_if_stuck(labels: Array, count: int) -> Array:
    """Where FCM leaves nearly all in one child, as it does with identical rows, cut that child into equal parts."""
    largest = labels == np.argmax(np.bincount(labels))
    if largest.mean() > 0.9:
        labels = np.where(largest, count + np.arange(len(labels)) % count, labels)
    return renumber(labels)


def split_locally(points: Array, limit: int, fuzziness: float, generator: np.random.Generator) -> Array:
    """Labels of groups of at most `limit` points, by recursive FCM."""
    labels = np.zeros(len(points), np.int32)
    pending, done = [np.arange(len(points))], 0
    while pending:
        members = pending.pop()
        if len(members) <= limit:
            labels[members], done = done, done + 1
            continue
        count, own = fan_out(len(members), limit), points[members]
        sample = own[generator.integers(0, len(own), 4 * SAMPLE_PER_CENTRE * count)]
        centres, _ = fuzzy_c_means(own, first_centres(sample, count, fuzziness, generator), fuzziness, 2)
        children = cut_if_stuck(nearest_centres(own, centres, 1).centres[:, 0], count)
        pending.extend(members[run] for run in runs_by_label(children, children.max() + 1))
    return labels


def value_bins(counts: Array, ordered: bool) -> Array:
    """A bin for each code: quantiles of the ranks if ordered, and else one each for the most common values."""
    values = len(counts) - 1
    if ordered:
        bins = np.arange(values) * min(values, _ORDERED_BINS) // max(values, 1)
    else:
        bins = np.argsort(np.argsort(-counts[:-1], kind="stable")) % _CATEGORY_BINS
    return np.append(bins, bins.max(initial=-1) + 1).astype(np.int32)


class Census(NamedTuple):
    """By group: its size, the sum of its points, and its count in each bin."""

    sizes: Array
    sums: Array
    histograms: Array


def sum_by_label(labels: Array, count: int, points: Array) -> Array:
    membership = scipy.sparse.csc_array(
        (np.ones(len(labels), points.dtype), labels, np.arange(len(labels) + 1)), (count, len(labels))
    )
    return np.asarray(membership @ points)


def take_census(labels: Array, count: int, points: Array, bins: Array, demand: Demand) -> Census:
    """`bins` is (columns, nodes)."""
    width = int(demand.bin_offsets[-1])
    cells = labels.astype(np.int64) * width + bins + demand.bin_offsets[:-1, None]
    return Census(
        np.bincount(labels, minlength=count),
        sum_by_label(labels, count, points).astype(np.float64),
        np.bincount(cells.ravel(), minlength=count * width).reshape(count, width),
    )


def diverse_cluster_count(known_counts: Array, l: int) -> Array:
    """The most clusters with l distinct values that each row of counts by value allows."""
    largest = -np.sort(-known_counts, axis=-1)[..., : l - 1]
    taken = np.concatenate((np.zeros((*largest.shape[:-1], 1), np.int64), np.cumsum(largest, axis=-1)), axis=-1)
    rest = known_counts.sum(axis=-1, keepdims=True) - taken
    return np.asarray((rest // (l - np.arange(rest.shape[-1]))).min(axis=-1))


def _lopsidedness(sizes: Array, histograms: Array, whole: Array, demand: Demand) -> Array:
    """How far each group is beyond what it may be; 0 if it is fine."""
    excess = np.zeros(len(sizes))
    for column, (start, end) in enumerate(zip(demand.bin_offsets[:-1], demand.bin_offsets[1:], strict=True)):
        counts, total = histograms[:, start:end], whole[start:end]
        differences = counts / sizes[:, None] - total / total.sum()
        if demand.ordered[column] and end - start > 2:
            known = counts[:, :-1] / np.maximum(counts[:, :-1].sum(axis=1, keepdims=True), 1)
            area = np.abs(np.cumsum(known - total[:-1] / total[:-1].sum(), axis=1)).sum(axis=1) / (end - start - 2)
            distances = np.maximum(area, np.abs(differences[:, -1]))
        else:
            distances = np.abs(differences).sum(axis=1) / 2
        excess += np.maximum(distances - _T_SHARE * demand.t[column], 0)
        l = min(demand.l, max(1, (end - start - 1) // 4)) if end - start > _ORDERED_BINS else demand.l
        usual = min(1 / demand.cluster_size, diverse_cluster_count(total[:-1], l) / total.sum())
        if usual > 0:
            excess += np.maximum(_L_SHARE - diverse_cluster_count(counts[:, :-1], l) / sizes / usual, 0)
    return excess


def merge_lopsided(census: Census, whole: Array, demand: Demand) -> Array:
    """A new label for each group: one that is too small or lopsided joins the group that mends it best.

    Among those that mend it, that is the nearest. `whole` is the histogram of all nodes.
    """
    sizes, sums, histograms = (part.copy() for part in census)
    labels = np.arange(len(sizes), dtype=np.int32)
    excess = _lopsidedness(sizes, histograms, whole, demand)
    alive = np.ones(len(sizes), bool)
    while alive.sum() > 1 and (trouble := alive * (excess + (sizes < demand.least_size))).any():
        group = int(np.argmax(trouble))
        alive[group] = False
        others = np.flatnonzero(alive)
        merged = _lopsidedness(sizes[others] + sizes[group], histograms[others] + histograms[group], whole, demand)
        apart = np.linalg.norm(sums[others] / sizes[others, None] - sums[group] / sizes[group], axis=1)
        best = np.lexsort((apart, merged))[0]
        partner = others[best]
        for part in (sizes, sums, histograms):
            part[partner] += part[group]
        excess[partner], labels[labels == group] = merged[best], partner
    return renumber(labels)


def deal_evenly(labels: Array, limit: int, order: Array) -> Array:
    """Cut each group of more than `limit` nodes into equal parts, by dealing its nodes out in the given order."""
    dealt, done = np.empty_like(labels), 0
    for run in runs_by_label(labels[order], labels.max() + 1):
        parts = -(-len(run) // limit)
        dealt[order[run]] = done + np.arange(len(run)) % parts
        done += parts
    return dealt
