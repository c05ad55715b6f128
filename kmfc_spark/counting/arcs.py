"""The facts of directions: ordered counts between groups and between cells, and the arcs' weights."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.counting.links.pooling import noisy
from kmfc_spark.counting.links.tallies import Tally, added, own_rows, tally
from kmfc_spark.counting.links.weights import WeightScale, WeightTallies, tally_weights, weight_facts, weight_scale
from kmfc_spark.facts.arcs import BOTH, IN, REVERSED, WAYS, ArcFacts, Ways, balances_of
from kmfc_spark.facts.links import LinkFacts, degree_band_of
from kmfc_spark.facts.noise import Noise
from kmfc_spark.graph.arcs import Arcs, Pointed, leaving
from kmfc_spark.spark.shards import Shared, take

# Each one costs a table look-up for every turn of an edge that the drawing tries.
_MOST_ORDERED_COLUMNS = 6


class Labels(NamedTuple):
    """No fact."""

    groups: Shared  # by person
    cells: Shared  # (people, mixed columns)
    cell_keys: Sequence[Array]


class _Counted(NamedTuple):
    ways: list[Tally]  # by group, and then by column. The far label is the far end's and the way
    weights: list[WeightTallies]  # one, if there are weights


def shares_by_rank(sizes: Array, degrees: Array, balances: Array, ways: Array, degree_bands: Array) -> Array:
    """By cluster: the shares of a run of people of about its degree, dealt in order of balance.

    As with degrees, the clusters' own means would blur those who only send or only receive. In a series they might
    also rest on one person.
    """
    order, people = np.argsort(degrees, kind="stable"), np.argsort(ways.sum(axis=1), kind="stable")
    places, ways = offsets_of(sizes[order]) * len(ways) // sizes.sum(), ways[people]
    bands, runs = degree_band_of(ways[places[:-1]].sum(axis=1), degree_bands), np.diff(places)
    ways = ways[
        np.lexsort((ways[:, BOTH] / np.maximum(ways.sum(axis=1), 1), balances_of(ways), np.repeat(bands, runs)))
    ]
    turns = np.lexsort((balances[order], bands))
    sums = np.column_stack([np.diff(offsets_of(column)[offsets_of(runs[turns])]) for column in ways.T]) + 1e-9
    return np.asarray((sums / sums.sum(axis=1)[:, None])[np.argsort(order[turns])])


def _count(groups: Shared, listed: Shared, cells: Shared, scale: WeightScale | None, _: int, own: Pointed) -> _Counted:
    labels = [groups.value, *cells.value.T[:_MOST_ORDERED_COLUMNS]]
    far = (label[own.rows.neighbours].astype(np.int32) * len(WAYS) + own.ways for label in labels)
    ways = [tally(own.rows, own_rows(own.rows, label), entries) for label, entries in zip(labels, far, strict=True)]
    one, other = split_keys(ways[0].keys)
    other //= len(WAYS)
    ways[0] = take(
        ways[0], np.flatnonzero(np.isin(pair_keys(np.minimum(one, other), np.maximum(one, other)), listed.value))
    )
    if scale is None:
        return _Counted(ways, [])
    is_returned = (own.ways[own.ways != IN] == BOTH).astype(np.int32)
    return _Counted(ways, [tally_weights(leaving(own), scale, is_returned, cells.value)])


def _ways(counted: Tally, lasting: Array, k: int, noise: Noise, table: str, scale: float) -> Ways:
    """A count stands if it rests on k people at either end. Any other gets its way's usual share, up to k / 2.

    Within one label, half of the edges that are not mutual count as pointing each way.
    """
    near, far = split_keys(counted.keys)
    far, ways = np.divmod(far, len(WAYS))
    # Each entry has its mirror image, as each edge has two ends.
    mirrors = np.searchsorted(counted.keys, pair_keys(far, near * len(WAYS) + REVERSED[ways]))
    stands = (np.minimum(counted.people, counted.people[mirrors]) >= k) & (near <= far)
    near, far, ways, ends = near[stands], far[stands], ways[stands], counted.ends[stands]
    # By lasting keys, as the order of cells may change within a series.
    one, other = lasting[near], lasting[far]
    cell_keys = (
        np.minimum(one, other),
        np.maximum(one, other),
        np.select([one < other, one > other], [ways, REVERSED[ways]], ways // BOTH * BOTH),
    )
    keys, pairs = np.unique(pair_keys(near, far), return_inverse=True)
    counts = np.full((len(keys), len(WAYS)), np.nan)
    counts[pairs, ways] = np.maximum(noisy(ends / (1 + (near == far)), noise, table, *cell_keys, scale=scale), 1)
    usual = np.nansum(counts, axis=0) / max(np.nansum(counts), 1) * np.nansum(counts, axis=1)[:, None]
    return Ways(keys, np.where(np.isnan(counts), np.minimum(usual, k / 2), counts))


def count_arcs(arcs: Arcs, shares: Array, labels: Labels, links: LinkFacts, k: int, noise: Noise) -> ArcFacts:
    share, pairs = arcs.rows.engine.share, links.groups.between_groups.pairs
    scale = weight_scale(arcs.rows.map(lambda _, own: leaving(own)), k) if arcs.weighted else None
    listed = share(pair_keys(pairs[:, 0], pairs[:, 1]))
    shards = arcs.rows.collect(partial(_count, labels.groups, listed, labels.cells, scale))
    by_group, *by_column = map(added, zip(*(shard.ways for shard in shards), strict=True))
    # As for the mixing tables: one person moves these by their degree. Rounded, so that the noise lasts.
    spread = max(round(np.sqrt(arcs.ways.sum() / len(arcs.ways))), 1)
    return ArcFacts(
        shares=shares,
        by_group=_ways(by_group, np.arange(len(links.groups.communities)), k, noise, "ways of groups", 1),
        by_column=[
            _ways(own, labels.cell_keys[at], k, noise, f"ways {at}", spread) for at, own in enumerate(by_column)
        ],
        weights=scale and weight_facts(scale, [shard.weights[0] for shard in shards], k, noise),
    )
