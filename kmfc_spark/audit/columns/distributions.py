"""The mathematics of L, T and gain, for many clusters at once. A value is a rank from 0, and -1 where it is missing."""

from typing import NamedTuple

import numpy as np


class Histograms(NamedTuple):
    """Each cluster's known values: one entry for a cluster and a rank, in that order."""

    cluster: np.ndarray
    rank: np.ndarray
    times: np.ndarray
    # For each cluster, its members, whether their value is known or not.
    sizes: np.ndarray

    @classmethod
    def of(cls, clusters: np.ndarray, ranks: np.ndarray, cluster_count: int) -> "Histograms":
        keys, times = np.unique(_pair(clusters, ranks)[ranks >= 0], return_counts=True)
        return cls(keys >> 32, keys & 0xFFFFFFFF, times, np.bincount(clusters, minlength=cluster_count))

    def total(self, by_entry: np.ndarray) -> np.ndarray:
        return np.bincount(self.cluster, by_entry, len(self.sizes))

    @property
    def distinct(self) -> np.ndarray:
        return np.bincount(self.cluster, minlength=len(self.sizes))

    @property
    def known(self) -> np.ndarray:
        return self.total(self.times)


def _pair(clusters: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    return clusters.astype(np.int64) << 32 | ranks


def entropy(histograms: Histograms) -> np.ndarray:
    shares = histograms.times / histograms.known[histograms.cluster]
    return histograms.total(-shares * np.log(shares))


def head_and_tail(histograms: Histograms, l: int) -> tuple[np.ndarray, np.ndarray]:
    """r_1 and r_l + ... + r_m, where r_i is the count of a cluster's i-th most frequent value."""
    times = histograms.times[np.lexsort((-histograms.times, histograms.cluster))]
    place = np.arange(len(times)) - np.searchsorted(histograms.cluster, histograms.cluster)
    return histograms.total(times * (place == 0)), histograms.total(times * (place >= l - 1))


def changed_cells(published: Histograms, true: Histograms) -> np.ndarray:
    """The fewest cells of each cluster that must change for its true values to be among the published ones."""
    keys = _pair(published.cluster, published.rank), _pair(true.cluster, true.rank)
    _, here, there = np.intersect1d(*keys, assume_unique=True, return_indices=True)
    kept = np.bincount(true.cluster[there], np.minimum(published.times[here], true.times[there]), len(true.sizes))
    kept_missing = np.minimum(published.sizes - published.known, true.sizes - true.known)
    return (true.sizes - kept - kept_missing).astype(np.int64)


def gain(histograms: Histograms, overall: np.ndarray, row_count: int) -> np.ndarray:
    """The most by which a value's share in each cluster passes its share in a table with `row_count` rows."""
    gains = np.zeros(len(histograms.sizes))
    shares = histograms.times / histograms.sizes[histograms.cluster]
    np.maximum.at(gains, histograms.cluster, shares - overall[histograms.rank] / row_count)
    return gains


def distance(histograms: Histograms, overall: np.ndarray, row_count: int, ordered: bool) -> np.ndarray:
    """Each cluster's t, from the counts by rank of a table with `row_count` rows."""
    missing_gap = np.abs(histograms.known / histograms.sizes.clip(1) - overall.sum() / row_count)
    if ordered:
        return np.maximum(_ordered_distance(histograms, overall), missing_gap)
    expected = overall[histograms.rank] / row_count
    present = np.abs(histograms.times / histograms.sizes[histograms.cluster] - expected)
    absent = overall.sum() / row_count - histograms.total(expected)
    return (histograms.total(present) + absent + missing_gap) / 2


def _ordered_distance(histograms: Histograms, overall: np.ndarray) -> np.ndarray:
    """The mean gap between the cluster's cumulative shares and the table's, over the table's m values, times m/(m-1).

    A cluster's curve is flat between its own values, and the table's only rises, so the area between them on each
    such stretch follows from prefix sums and the place where they cross. The cost is one search an entry, not m.
    """
    held = np.flatnonzero(overall)
    if len(held) < 2 or not len(histograms.rank):
        return np.zeros(len(histograms.sizes))
    cumulative = np.cumsum(overall[held], dtype=np.int64)
    prefix = np.concatenate([[0], np.cumsum(cumulative)])
    total = cumulative[-1]

    cluster = histograms.cluster
    _, firsts, lengths = np.unique(cluster, return_index=True, return_counts=True)
    running = np.cumsum(histograms.times)
    before = np.repeat(running[firsts] - histograms.times[firsts], lengths)
    level = (running - before) / histograms.known[cluster] * total
    # A value that the table lacks takes the rank of the next one above it, or the last.
    begin = np.minimum(np.searchsorted(held, histograms.rank), len(held) - 1)
    end = np.append(begin[1:], 0)
    end[firsts + lengths - 1] = len(held)
    crossing = np.clip(np.searchsorted(cumulative, np.ceil(level).astype(np.int64)), begin, end)
    below = level * (crossing - begin) - (prefix[crossing] - prefix[begin])
    above = (prefix[end] - prefix[crossing]) - level * (end - crossing)
    area = below + above
    area[firsts] += prefix[begin[firsts]]
    return histograms.total(area) / total / (len(held) - 1)
