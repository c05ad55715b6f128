"""What the search knows of people, and the tables that turn their ranks into shares of everyone."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.logarithms import logs
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Float32s, Int32Matrix, Int32s
from kmfc_spark.clustering.annealing.cluster_cost import EVERYONE, ONE_VALUE, Block, Hierarchies
from kmfc_spark.columns.domains import Domain
from kmfc_spark.columns.hierarchy import Tree, build_tree
from kmfc_spark.spark.shards import Engine

# Annealing counts each value in each cluster. This many counts take 64 MB.
_LARGEST_COUNT_TABLE = 1 << 24


class Traits(NamedTuple):
    """A row for each person."""

    people: Int32s
    codes: Int32Matrix  # ranks in the quasi-identifiers
    sensitive: Int32Matrix  # published codes
    degrees: Int32s
    weight_levels: Float32s  # the mean signed logarithm of a person's edge weights; empty where it plays no part


def _joined(runs: list[Array], dtype: type) -> Array:
    return np.concatenate([np.zeros(0, dtype), *(run.astype(dtype) for run in runs)])


def _starts(runs: list[Array]) -> Array:
    return offsets_of(np.array([len(run) for run in runs], np.int64))[:-1].astype(np.int32)


def _is_varied(domain: Domain) -> bool:
    return int(np.count_nonzero(domain.counts[:-1] if domain.ordered else domain.counts)) > 1


def _entropy(counts: Array) -> float:
    shares = counts / counts.sum()
    return float(-(shares * logs(shares)).sum())


def _hierarchies(trees: list[Tree], people: int) -> Hierarchies:
    shape = (sum(len(tree.leaves) for tree in trees), max((tree.labels.shape[1] for tree in trees), default=1))
    joined = Hierarchies(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
    for tree, start in zip(trees, _starts([tree.leaves for tree in trees]), strict=True):
        area = np.s_[start : start + len(tree.leaves), : tree.labels.shape[1]]
        joined.last_leaves[area] = start + tree.last_leaves
        joined.log_shares[area] = logs(tree.holders.ravel() / people).reshape(tree.holders.shape)
    return joined


class Scales:
    """The quasi-identifiers that can lose anything, in the order ranges, labels, sets.

    A categorical value has a place in tables that all columns share: first the hierarchies' leaves, then the sets'
    published codes. The tables by rank may be as long as the input, so the engine shares them.
    """

    def __init__(self, domains: list[Domain], people: int, engine: Engine) -> None:
        ranges = [domain for domain in domains if domain.ordered and _is_varied(domain)]
        labels = [domain for domain in domains if not domain.ordered and domain.column.hierarchy]
        sets = [domain for domain in domains if not (domain.ordered or domain.column.hierarchy) and _is_varied(domain)]
        positions = {domain.name: position for position, domain in enumerate(domains)}
        self.names = [domain.name for domain in (*ranges, *labels, *sets)]
        self.columns = np.array([positions[name] for name in self.names], np.int64)
        self.range_count, self.label_count, self.people = len(ranges), len(labels), people

        below = [offsets_of(domain.counts[:-1]) / domain.counts[:-1].sum() for domain in ranges]
        self._missing_ranks, self._below_starts = np.array([len(run) - 1 for run in below]), _starts(below)
        self._below = engine.share(_joined([*below, np.zeros(1)], np.float32))

        trees = [build_tree(domain.column, domain.values) for domain in labels]
        self.hierarchies = _hierarchies(trees, people)
        by_rank = [*(tree.leaves for tree in trees), *(domain.published for domain in sets)]
        by_place = [*(tree.holders[:, 0] for tree in trees), *(domain.counts for domain in sets)]
        self._rank_starts = _starts(by_rank)
        places = [run + start for run, start in zip(by_rank, _starts(by_place), strict=True)]
        self._places = engine.share(_joined(places, np.int32))
        self.holders = _joined(by_place, np.int64)
        self.log_shares = logs(np.maximum(self.holders, 1) / people).astype(np.float32)
        # For FCM: the share of people before each leaf's middle.
        self.leaf_middles = _joined([(np.cumsum(run) - run / 2) / people for run in by_place[: len(trees)]], np.float32)

        # By column: what turns the sum of annealing's losses into the sum of the published ones.
        known_units = [people / domain.counts[:-1].sum() for domain in ranges]
        entropies = [_entropy(run) for run in by_place]
        self.units = np.array([*known_units, *(1 / entropy if entropy else 0 for entropy in entropies)], np.float64)

    def range_ends(self, codes: Array) -> tuple[Array, Array]:
        """The shares of known values below each numeric cell, and up to and including it. NaN where it is missing."""
        ranks = codes[:, self.columns[: self.range_count]]
        places, gaps = ranks + self._below_starts, np.where(ranks == self._missing_ranks, np.float32(np.nan), 0)
        return self._below.value[places] + gaps, self._below.value[places + 1] + gaps

    def places(self, codes: Array) -> Array:
        """Each categorical cell's place."""
        return np.asarray(self._places.value[codes[:, self.columns[self.range_count :]] + self._rank_starts])

    def block(self, traits: Traits, most_clusters: int) -> Block:
        """These people as annealing takes them, with no prices yet."""
        (below, through), places = self.range_ends(traits.codes), self.places(traits.codes)
        leaves, values = places[:, : self.label_count], places[:, self.label_count :]
        ends = np.stack((np.hstack((through, leaves)), -np.hstack((below, leaves))), axis=2)
        holders_here = np.bincount(values.ravel())
        used, most_codes = np.flatnonzero(holders_here), _LARGEST_COUNT_TABLE // most_clusters
        kept = used[np.argsort(-holders_here[used], kind="stable")[:most_codes]]
        code_of = np.full(len(holders_here), -1)
        code_of[kept] = np.arange(len(kept))
        codes, covers = code_of[values], self.holders[kept] + ONE_VALUE
        if len(kept) < len(used):  # the search gives up on the values that are rarest here: it could seldom match them
            codes = np.where(codes < 0, len(kept) + np.arange(values.shape[1]), codes)
            covers = np.append(covers, np.full(values.shape[1], EVERYONE))
        return Block(
            ends=np.ascontiguousarray(np.where(np.isnan(ends), -np.inf, ends), np.float32),
            range_count=self.range_count,
            hierarchies=self.hierarchies,
            values=np.ascontiguousarray(codes, np.uint32),
            covers=covers,
            share_of_one=1 / self.people,
            own_losses=np.ascontiguousarray(np.hstack((np.nan_to_num(through - below), self.log_shares[places]))),
            degrees=traits.degrees.astype(np.float64),
            sensitive=traits.sensitive.T.copy(),
            column_prices=np.zeros(len(self.columns)),
            degree_price=0.0,
        )
