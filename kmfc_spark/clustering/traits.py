"""What the search knows of people, and the tables that turn their ranks into shares of everyone."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.logarithms import logs
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Float32s, Int32Matrix, Int32s
from kmfc_spark.clustering.annealing.cluster_cost import EVERYONE, ONE_VALUE, Block, Hierarchies
from kmfc_spark.columns.domains import POOLED, Domain
from kmfc_spark.columns.hierarchy import build_tree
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


class _Categories(NamedTuple):
    """A categorical column's part of the tables."""

    places: Array  # by rank: a leaf, or a code of its sets
    least_logs: Array  # by place: the logarithm of the least share that a row with this value covers
    positions: Array  # by place: where FCM puts it on the column's own axis


class Scales:
    """The quasi-identifiers that have more than one value, in the order ranges, labels, sets. Others lose nothing."""

    def __init__(self, domains: list[Domain], people: int, k: int, engine: Engine) -> None:
        varied = [
            at for at, d in enumerate(domains) if np.count_nonzero(d.values.counts[: -1 if d.ordered else None]) > 1
        ]
        ranges = [at for at in varied if domains[at].ordered]
        labels = [at for at in varied if domains[at].column.hierarchy is not None and not domains[at].ordered]
        sets = [at for at in varied if domains[at].column.hierarchy is None and not domains[at].ordered]
        self.columns = np.array([*ranges, *labels, *sets], np.int64)
        self.names = [domains[at].name for at in self.columns]
        self.range_count, self.label_count, self.people = len(ranges), len(labels), people

        below = [offsets_of(domains[at].values.counts[:-1]) / people for at in ranges]
        self._missing_ranks = np.array([len(run) - 1 for run in below], np.int32)
        self._below_offsets = offsets_of(self._missing_ranks + 1)[:-1]
        self._below = engine.share(_joined([*below, np.zeros(1)], np.float32))

        self.hierarchies, categories = _hierarchies([domains[at] for at in labels], people, k)
        covers = [_covers(domains[at]) for at in sets]
        categories += [_set_column(domains[at], run, people) for at, run in zip(sets, covers, strict=True)]
        place_offsets = offsets_of(np.array([len(part.positions) for part in categories], np.int64))
        self._rank_offsets = offsets_of(np.array([len(part.places) for part in categories], np.int64))[:-1]
        places = [part.places + start for part, start in zip(categories, place_offsets[:-1], strict=True)]
        self._places = engine.share(_joined(places, np.int32))
        self.covers = _joined([np.zeros(len(self.hierarchies.last_leaves)), *covers], np.int64)
        self.least_logs = _joined([part.least_logs for part in categories], np.float32)
        self.positions = _joined([part.positions for part in categories], np.float32)

        # By column: what turns annealing's loss into the published one, and the loss that no search can avoid.
        self.units, self.floors = np.ones(len(self.columns)), np.zeros(len(self.columns))
        for column, part in enumerate(categories, len(ranges)):
            shares = domains[self.columns[column]].values.counts / people
            entropy = -(shares * logs(shares)).sum()
            self.units[column] = 1 / entropy
            self.floors[column] = max(1 + (shares * part.least_logs[part.places]).sum() / entropy, 0)

    def range_ends(self, codes: Array) -> tuple[Array, Array]:
        """The shares of people below each numeric cell, and up to and including it. NaN where it is missing."""
        ranks = codes[:, self.columns[: self.range_count]]
        places, gaps = ranks + self._below_offsets, np.where(ranks == self._missing_ranks, np.float32(np.nan), 0)
        return self._below.value[places] + gaps, self._below.value[places + 1] + gaps

    def places(self, codes: Array) -> Array:
        """Each categorical cell's place in the tables, labels first. No two columns share a place."""
        return np.asarray(self._places.value[codes[:, self.columns[self.range_count :]] + self._rank_offsets])

    def block(self, traits: Traits, most_clusters: int) -> Block:
        """These people as annealing takes them, with no prices yet."""
        (below, through), places = self.range_ends(traits.codes), self.places(traits.codes)
        leaves, values = places[:, : self.label_count], places[:, self.label_count :]
        ends = np.stack((np.hstack((through, leaves)), -np.hstack((below, leaves))), axis=2)
        used, codes, holders = np.unique(values, return_inverse=True, return_counts=True)
        codes, covers, most_codes = (
            codes.reshape(values.shape),
            self.covers[used],
            _LARGEST_COUNT_TABLE // most_clusters,
        )
        if len(used) > most_codes:
            # To the search, the values that are rarest here are as bad as `*`; it could seldom match them anyway.
            order = np.argsort(-holders, kind="stable")
            codes = np.argsort(order)[codes]
            codes = np.where(codes < most_codes, codes, most_codes + np.arange(values.shape[1]))
            covers = np.append(covers[order[:most_codes]], np.full(values.shape[1], EVERYONE))
        return Block(
            ends=np.ascontiguousarray(np.where(np.isnan(ends), -np.inf, ends), np.float32),
            range_count=self.range_count,
            hierarchies=self.hierarchies,
            values=np.ascontiguousarray(codes, np.uint32),
            covers=covers,
            share_of_one=1 / self.people,
            own_losses=np.ascontiguousarray(np.hstack((np.nan_to_num(through - below), self.least_logs[places]))),
            degrees=traits.degrees.astype(np.float64),
            sensitive=traits.sensitive.T.copy(),
            column_prices=np.zeros(len(self.columns)),
            degree_price=0.0,
        )


def _joined(runs: list[Array], dtype: type) -> Array:
    return np.concatenate([np.zeros(0, dtype), *(run.astype(dtype) for run in runs)])


def _covers(domain: Domain) -> Array:
    covers = domain.counts + ONE_VALUE
    covers[np.flatnonzero(domain.labels.to_numpy(zero_copy_only=False) == POOLED)] = EVERYONE
    return covers


def _set_column(domain: Domain, covers: Array, people: int) -> _Categories:
    # Mixing two values costs more the further apart their shares are, so FCM sees the logarithm of the share.
    log_shares = logs(np.maximum(domain.counts, 1) / people)
    return _Categories(domain.published, np.where(covers == EVERYONE, 0, log_shares), log_shares)


def _hierarchies(domains: list[Domain], people: int, k: int) -> tuple[Hierarchies, list[_Categories]]:
    trees = [build_tree(domain.column, domain.values) for domain in domains]
    shape = (sum(len(tree.leaves) for tree in trees), max((tree.labels.shape[1] for tree in trees), default=1))
    joined, parts, start = Hierarchies(np.zeros(shape, np.int32), np.zeros(shape, np.float32)), [], 0
    for tree in trees:
        # A label with under k holders is never published, so it costs what the next one above it does.
        holders = np.minimum.accumulate(np.where(tree.holders < k, people, tree.holders)[:, ::-1], axis=1)[:, ::-1]
        log_shares = logs(holders.ravel() / people).reshape(holders.shape)
        area = np.s_[start : start + len(tree.leaves), : tree.labels.shape[1]]
        joined.last_leaves[area], joined.log_shares[area] = start + tree.last_leaves, log_shares
        middles = np.cumsum(tree.holders[:, 0]) - tree.holders[:, 0] / 2
        parts.append(_Categories(tree.leaves, log_shares[:, 0], middles / people))
        start += len(tree.leaves)
    return joined, parts
