"""Attacks that combine releases of the same people, whose clusters the attacker knows. No Spark here.

A bag is a row of a sparse matrix: how often each value of one sensitive column occurs.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, vstack

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.compiled import Array

MISSING = ABSENT = -1
CODES = 2**31 - 1


class Published(NamedTuple):
    people: Array  # ascending
    clusters: Array  # by person
    bags: csr_matrix  # by cluster, and an empty last one for ABSENT

    def clusters_of(self, people: Array) -> Array:
        places = np.minimum(np.searchsorted(self.people, people), len(self.people) - 1)
        return np.where(self.people[places] == people, self.clusters[places], ABSENT)


def published(people: Array, rows: Array, clusters: Array, codes: Array) -> Published:
    """`clusters` (numbered from 0) and `codes` (below CODES, or MISSING) are by published row; `rows` by person."""
    known, order = codes != MISSING, np.argsort(people)
    cells = np.ones(known.sum(), np.int32), (clusters[known], codes[known])
    return Published(people[order], clusters[rows[order]], csr_matrix(cells, (int(clusters.max()) + 2, CODES)))


class Intersection:
    """What all of each target's clusters have in common, over the releases that were added."""

    def __init__(self, targets: Array) -> None:
        self.targets = targets
        self.bags = csr_matrix((len(targets), CODES), dtype=np.int32)
        self._seen = np.zeros(len(targets), bool)

    def add(self, release: Published) -> None:
        clusters = release.clusters_of(self.targets)
        own = release.bags[clusters]
        self.bags = _either(clusters == ABSENT, self.bags, _either(self._seen, self.bags.minimum(own), own))
        self._seen |= clusters != ABSENT

    def distinct_values(self) -> Array:
        return self.bags.getnnz(axis=1)


def difference(targets: Array, release: Published, other: Published) -> csr_matrix:
    """What each target's cluster in `release` holds and its counterpart in `other` does not, or else all it holds.

    The counterpart is the target's own cluster there, or without one the cluster that most of its mates are in.
    """
    clusters, theirs = release.clusters_of(targets), other.clusters_of(release.people)
    pairs, shared = np.unique(pair_keys(release.clusters, theirs)[theirs != ABSENT], return_counts=True)
    here, there = split_keys(pairs[np.lexsort((-shared, pairs >> 32))])
    matched, firsts = np.unique(here, return_index=True)
    by_mates = np.full(release.bags.shape[0], ABSENT)
    by_mates[matched] = there[firsts]
    counterparts = other.clusters_of(targets)
    own = release.bags[clusters]
    extra = own - own.minimum(other.bags[np.where(counterparts == ABSENT, by_mates[clusters], counterparts)])
    return _either(extra.getnnz(axis=1) > 0, extra, own)


def chances(bags: csr_matrix, true_codes: Array) -> Array:
    """Each target's chance of being guessed right by the commonest value of its bag, ties shared."""
    rows, most = np.repeat(np.arange(len(true_codes)), np.diff(bags.indptr)), np.zeros(len(true_codes), np.int32)
    np.maximum.at(most, rows, bags.data)
    guessed = bags.data == most[rows]
    right = np.bincount(rows[guessed & (bags.indices == true_codes[rows])], minlength=len(most))
    return right / np.maximum(np.bincount(rows[guessed], minlength=len(most)), 1)


def _either(first_wanted: Array, first: csr_matrix, second: csr_matrix) -> csr_matrix:
    return vstack([first, second], format="csr")[np.arange(len(first_wanted)) + len(first_wanted) * ~first_wanted]
