"""The passes over the edges that give `LinkFacts`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Float64s
from kmfc_spark.counting.links import wedges
from kmfc_spark.counting.links.between_groups import (
    Leftovers,
    both_ways,
    group_links,
    standing_pairs,
    tally_leftovers,
)
from kmfc_spark.counting.links.pooling import noisy, pooled
from kmfc_spark.counting.links.tallies import Tally, own_rows, tally
from kmfc_spark.counting.links.weights import WeightScale, WeightTallies, tally_weights, weight_facts, weight_scale
from kmfc_spark.facts.links import LEVELS, LinkFacts, Mixing, degree_band_of, levels_of
from kmfc_spark.facts.noise import SPREAD, Noise
from kmfc_spark.graph.groups import Groups, least_group_size
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shared, join

# Where degree bands may start: 0, 1, 2, 3, 4, 6, 8, 12 and so on, which are the same in every release.
_BAND_STARTS = np.unique([0, *(step << shift for step in (1, 3) for shift in range(30))])


class _Known(NamedTuple):
    """What every task needs."""

    groups: Shared  # by person
    communities: Shared  # by group
    listed_pairs: Shared
    cells: Shared  # (people, columns and the degree band)
    degrees: Shared
    rates: wedges.Rates
    scale: WeightScale | None
    chance: Chance


class _Counted(NamedTuple):
    leftovers: Leftovers
    levels: Tally
    mixing: list[Tally]
    sample: wedges.Sample
    products: Float64s  # one number: the sum over entries of the product of the two ends' degrees
    weights: list[WeightTallies]  # one, if there are weights


def _degree_bands(degrees: Array, least: int) -> Array:
    """Bands that hold as many people as a group, so that none is about one clique or a few hubs."""
    people, starts, held = np.bincount(degree_band_of(degrees, _BAND_STARTS)), [], 0
    for band in range(len(people) - 1, 0, -1):
        held += people[band]
        if held >= least:
            starts.append(_BAND_STARTS[band])
            held = 0
    # The lowest band takes in what is left, and the people without edges, who add to no count.
    return np.array([0, *starts[::-1][1:]], np.int64)


def _count(known: _Known, shard: int, rows: Rows) -> _Counted:
    groups, communities, cells = known.groups.value, known.communities.value, known.cells.value
    own, far, far_cells = own_rows(rows, groups), groups[rows.neighbours], np.take(cells, rows.neighbours, axis=0)
    degrees = known.degrees.value
    levels = levels_of(np.repeat(own, np.diff(rows.offsets)), far, communities)
    return _Counted(
        tally_leftovers(rows, own, far, levels, communities, known.listed_pairs.value),
        tally(rows, own_rows(rows, cells[:, -1]), levels),
        [tally(rows, own_rows(rows, near), other) for near, other in zip(cells.T, far_cells.T, strict=True)],
        wedges.sample(rows, degrees, cells[:, -1], known.rates, known.chance.given(shard)),
        np.array([(np.repeat(own_rows(rows, degrees) * 1.0, np.diff(rows.offsets)) * degrees[rows.neighbours]).sum()]),
        [] if known.scale is None else [tally_weights(rows, known.scale, levels, cells[:, :-1])],
    )


def _mixing(counted: Tally, keys: Array, k: int, noise: Noise, table: str, scale: float) -> Mixing:
    ends, people = counted.table((len(keys), len(keys)))
    stands, same = np.minimum(people, people.T) >= k, np.eye(len(keys), dtype=bool)
    lower, higher = np.minimum.outer(keys, keys), np.maximum.outer(keys, keys)
    # One person may have neighbours in many cells, so only the largest number of each row is sure.
    pools = [
        float(noisy(ends[pool].sum(), noise, f"{table} pools", np.array([at]), scale=scale)[0])
        * float((people * pool).max(axis=1).sum() >= k)
        for at, pool in enumerate((same & ~stands, ~same & ~stands))
    ]
    return Mixing(np.where(stands, noisy(ends, noise, table, lower, higher, scale=scale), np.nan), *pools)


def _levels(counted: Tally, degree_bands: Array, k: int, noise: Noise) -> Array:
    ends, people = counted.table((len(degree_bands), len(LEVELS)))
    keys, even = [degree_bands, np.zeros_like(degree_bands)], np.ones(len(degree_bands))
    return np.column_stack([pooled(ends[:, at], people[:, at], even, keys, k, noise, f"levels {at}") for at in LEVELS])


def _assortativity(products: float, degrees: Array, noise: Noise) -> float:
    """Pearson's correlation of the degrees at an edge's ends, with the noise of two people among all."""
    ends = max(degrees.sum(dtype=np.int64), 1)
    squares = np.square(degrees, dtype=np.float64)
    mean, square = squares.sum() / ends, (squares * degrees).sum() / ends
    exact = (products / ends - mean * mean) / (square - mean * mean) if square > mean * mean * (1 + 1e-9) else 0
    return float(np.clip(exact + SPREAD * noise.normal("assortativity", np.zeros(1))[0] / len(degrees), -1, 1))


def count_links(
    graph: PackedGraph, groups: Groups, cells: Array, cell_keys: Sequence[Array], k: int, noise: Noise
) -> LinkFacts:
    """`cells` (people, columns) holds coarse values, and `cell_keys` a lasting identity for each cell of a column."""
    assert graph.rows is not None
    share, degree_bands = graph.engine.share, _degree_bands(graph.degrees, least_group_size(k))
    bands, shared_groups = degree_band_of(graph.degrees, degree_bands), share(groups.of_person)
    pairs, rates = standing_pairs(graph.rows, shared_groups, k), wedges.sampling_rates(graph.degrees, bands)
    known = _Known(
        groups=shared_groups,
        communities=share(groups.communities),
        listed_pairs=share(both_ways(pairs)),
        cells=share(np.column_stack((cells.astype(np.int16), bands))),
        degrees=share(graph.degrees),
        rates=rates,
        scale=weight_scale(graph.rows, k) if graph.weighted else None,
        chance=Chance(noise.normal("wedges", np.arange(16)).tobytes()),
    )
    shards = graph.rows.collect(partial(_count, known))
    counted = join([shard._replace(weights=[]) for shard in shards])
    community_ids = np.arange(groups.communities.max() + 1)
    labels = wedges.Labels(graph.degrees, bands, groups.communities[groups.of_person], degree_bands, community_ids)
    # One person moves a mixing table by their degree, spread over several cells. Rounded, so that the noise lasts.
    scale = max(round(np.sqrt(2 * graph.edge_count / graph.node_count)), 1)
    # A last cell that nobody is in stands for a missing degree, so that degree bands are a column like any other.
    keys = [*cell_keys, np.append(degree_bands, -1)]
    return LinkFacts(
        groups=group_links(groups, pairs, [shard.leftovers for shard in shards], k, noise),
        degree_bands=degree_bands,
        levels=_levels(counted.levels, degree_bands, k, noise),
        mixing=tuple(
            _mixing(part, keys[at], k, noise, f"mixing {at}", scale) for at, part in enumerate(counted.mixing)
        ),
        assortativity=_assortativity(counted.products.sum(), graph.degrees, noise),
        triangles=wedges.count_triangles(graph.rows, counted.sample, rates, labels, k, noise),
        weights=known.scale and weight_facts(known.scale, [shard.weights[0] for shard in shards], k, noise),
    )
