"""The passes over the edges that give `LinkFacts`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Float64s
from kmfc_spark.counting.links import between_groups, wedges
from kmfc_spark.counting.links.between_groups import Leftovers, LeftoverSums
from kmfc_spark.counting.links.pooling import noisy, pooled
from kmfc_spark.counting.links.tallies import Tally, added, own_rows, tally
from kmfc_spark.counting.links.weights import WeightScale, WeightTallies, tally_weights, weight_facts, weight_scale
from kmfc_spark.facts.links import LEVELS, LinkFacts, Mixing, degree_band_of, levels_of
from kmfc_spark.facts.noise import SPREAD, Noise
from kmfc_spark.graph.groups import Groups, least_group_size
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shared, combined, join

# Where degree bands may start: 0, 1, 2, 3, 4, 6, 8, 12 and so on, which are the same in every release.
_BAND_STARTS = np.unique([0, *(step << shift for step in (1, 3) for shift in range(30))])


class _Known(NamedTuple):
    """What every task needs."""

    groups: Shared  # by person
    communities: Shared  # by group
    listed_pairs: Shared
    cells: Shared  # (people, columns)
    degrees: Shared
    bands: Shared  # by degree
    rates: wedges.Rates
    scale: WeightScale | None
    chance: Chance


class _Counted(NamedTuple):
    """What some shards add to the tables that are about everyone."""

    levels: Tally
    mixing: list[Tally]
    sample: wedges.Sample
    products: Float64s  # one number: the sum over entries of the product of the two ends' degrees
    weights: list[WeightTallies]  # one for each shard, if there are weights


class _Mail(NamedTuple):
    leftovers: Leftovers
    counted: list[_Counted]  # only in what a shard sends to itself


class _Sums(NamedTuple):
    leftovers: LeftoverSums
    counted: _Counted


def _degree_bands(people_by_degree: Array, least: int) -> Array:
    """Bands that hold as many people as a group, so that none is about one clique or a few hubs."""
    people = np.bincount(degree_band_of(np.arange(len(people_by_degree)), _BAND_STARTS), people_by_degree)
    starts, held = [], 0
    for band in range(len(people) - 1, 0, -1):
        held += people[band]
        if held >= least:
            starts.append(_BAND_STARTS[band])
            held = 0
    # The lowest band takes in what is left, and the people without edges, who add to no count.
    return np.array([0, *starts[::-1][1:]], np.int64)


def _count(known: _Known, count: int, shard: int, rows: Rows) -> Iterator[tuple[int, _Mail]]:
    groups, communities, cells = known.groups.value, known.communities.value, known.cells.value
    degrees, far_degrees = np.diff(rows.offsets), known.degrees.value[rows.neighbours]
    own, far, bands = own_rows(rows, groups), groups[rows.neighbours], known.bands.value[degrees]
    near_cells = [*own_rows(rows, cells).T, bands]
    far_cells = [*np.take(cells, rows.neighbours, axis=0).T, known.bands.value[far_degrees]]
    levels = levels_of(np.repeat(own, degrees), far, communities)
    counted = _Counted(
        tally(rows, bands, levels),
        [tally(rows, near, other) for near, other in zip(near_cells, far_cells, strict=True)],
        wedges.sample(rows, known.degrees.value, bands, known.rates, known.chance.given(shard)),
        np.array([(np.repeat(degrees * 1.0, degrees) * far_degrees).sum()]),
        [] if known.scale is None else [tally_weights(rows, known.scale, levels, cells)],
    )
    leftovers = between_groups.tally_leftovers(rows, own, far, levels, communities, known.listed_pairs.value)
    for target, part in between_groups.route_leftovers(leftovers, count):
        yield target, _Mail(part, [counted] * (target == shard))


def _sum_mail(community_count: int, k: int, _: int, mail: list[_Mail]) -> _Sums:
    (counted,) = (own for letter in mail for own in letter.counted)
    return _Sums(between_groups.sum_leftovers([letter.leftovers for letter in mail], community_count, k), counted)


def _join_sums(sums: list[_Sums]) -> _Sums:
    counted = join([own.counted._replace(weights=[]) for own in sums])
    weights = [tallies for own in sums for tallies in own.counted.weights]
    counted = counted._replace(mixing=[added([table]) for table in counted.mixing], weights=weights)
    return _Sums(between_groups.join_sums([own.leftovers for own in sums]), counted)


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


def _assortativity(products: float, people_by_degree: Array, noise: Noise) -> float:
    """Pearson's correlation of the degrees at an edge's ends, with the noise of two people among all."""
    degrees = np.arange(len(people_by_degree), dtype=np.float64)
    held = people_by_degree * degrees
    ends, people = max(held.sum(), 1), people_by_degree.sum()
    mean, square = (held * degrees).sum() / ends, (held * degrees * degrees).sum() / ends
    exact = (products / ends - mean * mean) / (square - mean * mean) if square > mean * mean * (1 + 1e-9) else 0
    return float(np.clip(exact + SPREAD * noise.normal("assortativity", np.zeros(1))[0] / people, -1, 1))


def count_links(
    graph: PackedGraph,
    groups: Groups,
    shared_groups: Shared,
    cells: Shared,
    cell_keys: Sequence[Array],
    k: int,
    noise: Noise,
) -> LinkFacts:
    """`shared_groups` is `groups.of_person`. `cells` (people, columns) holds coarse values, and `cell_keys` a lasting
    identity for each cell of a column."""
    assert graph.rows is not None
    share, people_by_degree = graph.engine.share, graph.people_by_degree
    degree_bands = _degree_bands(people_by_degree, least_group_size(k))
    bands = degree_band_of(np.arange(len(people_by_degree)), degree_bands)
    pairs = between_groups.standing_pairs(graph.rows, shared_groups, k)
    rates = wedges.sampling_rates(people_by_degree, bands)
    known = _Known(
        groups=shared_groups,
        communities=share(groups.communities),
        listed_pairs=share(between_groups.both_ways(pairs)),
        cells=cells,
        degrees=graph.shared_degrees,
        bands=share(bands),
        rates=rates,
        scale=weight_scale(graph.rows, k) if graph.weighted else None,
        chance=Chance(noise.normal("wedges", np.arange(16)).tobytes()),
    )
    count, community_count = graph.rows.count, int(groups.communities.max()) + 1
    mail = graph.rows.exchange(count, partial(_count, known, count))
    leftovers, counted = combined(mail, partial(_sum_mail, community_count, k), _join_sums)
    everyone = wedges.Everyone(graph.degrees, people_by_degree, degree_bands, groups)
    # One person moves a mixing table by their degree, spread over several cells. Rounded, so that the noise lasts.
    scale = max(round(np.sqrt(2 * graph.edge_count / graph.node_count)), 1)
    # A last cell that nobody is in stands for a missing degree, so that degree bands are a column like any other.
    keys = [*cell_keys, np.append(degree_bands, -1)]
    return LinkFacts(
        groups=between_groups.group_links(groups, pairs, leftovers, k, noise),
        degree_bands=degree_bands,
        levels=_levels(counted.levels, degree_bands, k, noise),
        mixing=tuple(
            _mixing(part, keys[at], k, noise, f"mixing {at}", scale) for at, part in enumerate(counted.mixing)
        ),
        assortativity=_assortativity(counted.products.sum(), people_by_degree, noise),
        triangles=wedges.count_triangles(graph.rows, counted.sample, rates, everyone, k, noise),
        weights=known.scale and weight_facts(known.scale, counted.weights, k, noise),
    )
