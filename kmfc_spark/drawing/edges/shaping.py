"""One region's search: its share of the goals as accounts, and sweeps of trades until they are met."""

import os
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of, order_by_label, run_starts
from kmfc_spark.drawing.edges.accounts import LACK, URGENCY, MixingAccounts, TriangleAccounts, book_edges, reprice_all
from kmfc_spark.drawing.edges.goals import mixing_goal
from kmfc_spark.drawing.edges.network import Network, count_triangles, edges_at_home, embedded_share
from kmfc_spark.drawing.edges.trading import Market, Pace, visit_all
from kmfc_spark.drawing.edges.wiring import Region
from kmfc_spark.facts.links import Mixing


def K(name, default):
    return type(default)(os.environ.get(name, default))


class _Terms(NamedTuple):
    tolerance: float  # the relative lack at which a price reaches its ceiling
    ceiling: float


_BY_DEGREE = _Terms(K("BT", 0.1), K("BC", 0.5))
_BY_COMMUNITY = _Terms(K("CT", 0.05), K("CC", 1.0))
_EMBEDDED = _Terms(K('MT', 0.04), K('MC', 4.0))
_EQUAL_CELLS = _Terms(K("ET", 0.02), K("EC", 2.0))
_PAIR_OF_CELLS = _Terms(K("PT", 0.5), K("PC", 0.5))
# Goals under these count as these, or a graph with hardly any triangles would pay anything for each.
_FEW_TRIANGLES_AN_END, _LOW_COEFFICIENT, _FEW_EDGES = 0.05, 0.01, 20
# The search ends when prices are down to this share of their ceilings, or a sweep lowers them by less than _STALLED.
_SETTLED, _STALLED = K("SET", 0.2), K("STALL", 0.005)


class MixingGoals(NamedTuple):
    """By account, over all regions."""

    wanted: Array
    wired: Array
    leeways: Array  # by column: the sum over regions of `_leeway`
    spreads: Array  # by column: the edges that would raise its homophily from 0 to 1, for each edge


class Nodes(NamedTuple):
    """By a region's own numbering."""

    degrees: Array
    cells: Array  # the last column is the degree band
    communities: Array
    coefficients: Array  # the goal
    embedded: Array  # the goal for the share of its edges that are in a triangle
    own: Array  # False for other regions' nodes


def mixing_accounts(edges: Array, cells: Array, widths: Array) -> MixingAccounts:
    """With no goals yet, so that each lack is minus the edges that there are."""
    firsts = len(widths) + offsets_of(widths**2)
    accounts = MixingAccounts(np.zeros((firsts[-1], 4)), cells, firsts, widths)
    book_edges(accounts, edges)
    return accounts


def _leeway(alike: Array, edges: float) -> Array:
    """How readily a region's number of edges between equal cells moves, as in a logistic model."""
    return (alike + 1) * (edges - alike + 1) / (edges + 2)


def mixing_goals(mixing: tuple[Mixing, ...], degrees: Array, cells: Array, regions: list[Array]) -> MixingGoals:
    """`regions` holds the edges that each has wired, by account."""
    alike, tables, spreads, columns = [], [], [], len(mixing)
    for column, facts in enumerate(mixing):
        table, same = mixing_goal(facts, np.bincount(cells[:, column], degrees, len(facts.ends)))
        known = table[:-1, :-1].sum(axis=1)
        alike.append(same / 2)
        tables.append((np.triu(table) - np.diag(np.diag(table)) / 2).ravel())
        spreads.append((known.sum() - (known**2).sum() / max(known.sum(), 1)) / max(table.sum(), 1))
    leeways = sum(_leeway(wired[:columns], wired[columns:].sum() / columns) for wired in regions)
    return MixingGoals(
        np.concatenate((alike, *tables)), np.sum(regions, axis=0), np.asarray(leeways), np.array(spreads)
    )


def _table(lacks: Array, scales: Array, ceilings: Array | float) -> Array:
    table = np.column_stack(np.broadcast_arrays(lacks, 1 / scales, ceilings, 0.0))
    reprice_all(table)
    return table


def _open_mixing(edges: Array, cells: Array, widths: Array, goals: MixingGoals) -> MixingAccounts:
    """Each region makes up its share of what the whole graph lacks."""
    accounts, columns = mixing_accounts(edges, cells, widths), len(widths)
    wired, weight = -accounts.table[:, LACK], len(edges) * columns / goals.wired[columns:].sum()
    shares = (wired + weight) / (goals.wired + 1)
    shares[:columns] = _leeway(wired[:columns], len(edges)) / goals.leeways
    lacks = (goals.wanted - goals.wired) * shares
    alike = _table(
        lacks[:columns], _EQUAL_CELLS.tolerance * (goals.spreads * len(edges) + _FEW_EDGES), _EQUAL_CELLS.ceiling
    )
    scales = _PAIR_OF_CELLS.tolerance * (np.maximum(wired + lacks, 0) + _FEW_EDGES)
    return accounts._replace(table=np.vstack((alike, _table(lacks, scales, _PAIR_OF_CELLS.ceiling)[columns:])))


def _open_triangles(nodes: Nodes, triangles: Array) -> tuple[TriangleAccounts, Array]:
    """The accounts, and the ends that each stands for.

    Triangles at other regions' nodes are booked here, as theirs at this region's nodes cannot be.
    """
    wedges, ends = nodes.degrees * (nodes.degrees - 1.0) / 2, nodes.degrees * nodes.own
    shares, goals = (wedges > 0) / np.maximum(wedges, 1), nodes.coefficients * nodes.own
    bands, communities = nodes.cells[:, -1].astype(np.int32), np.unique(nodes.communities, return_inverse=True)[1]
    tables, weights = [], []
    for labels, wanted, reached, least, terms in (
        (bands, goals * wedges, triangles, _FEW_TRIANGLES_AN_END * ends, _BY_DEGREE),
        (communities, goals, triangles * shares, _LOW_COEFFICIENT * nodes.own, _BY_COMMUNITY),
    ):
        wanted, reached, least, volume = (np.bincount(labels, part) for part in (wanted, reached, least, ends))
        scales = np.maximum(np.maximum(wanted, least), 1e-9)
        tables.append(_table(wanted - reached, terms.tolerance * scales, terms.ceiling * volume / scales))
        weights.append(volume)
    numbers = (len(tables[0]) + communities).astype(np.int32)
    return TriangleAccounts(np.vstack(tables), bands, numbers, shares.astype(np.float32)), np.concatenate(weights)


def _strain(table: Array) -> Array:
    return np.abs(table[:, LACK] * table[:, URGENCY])


def shape(
    region: Region, nodes: Nodes, widths: Array, goals: MixingGoals, pace: Pace, most_sweeps: int, chance: Chance
) -> Array:
    """The region's edges after trading."""
    if len(region.edges) == 0:
        return region.edges
    slots, offsets = order_by_label(region.edges.ravel(), len(region.places))
    group_offsets = np.append(run_starts(region.groups), len(region.groups))
    groups = np.repeat(np.arange(len(group_offsets) - 1, dtype=np.int32), np.diff(group_offsets))
    network = Network(offsets, region.edges.ravel()[slots ^ 1].view(np.uint32), groups, group_offsets, nodes.communities)
    triangles, ends = _open_triangles(nodes, count_triangles(network))
    mixing = _open_mixing(region.edges, nodes.cells, widths, goals)
    visitors = np.flatnonzero(nodes.own).astype(np.int32)
    generator, state, strains = chance.generator("visits"), chance.state("trades"), [np.inf, np.inf]
    leeways = (K("RHO", 0.2) * edges_at_home(network) + generator.random(len(groups))).astype(np.int32)
    lacking = triangles.table[triangles.communities.min():, LACK]
    at_first, first_lack = embedded_share(network, 8000, state), lacking.sum()
    wanted = float((nodes.embedded * np.diff(offsets)).sum() / offsets[-1])
    gap = wanted - at_first
    for number in range(most_sweeps):
        parts = (_strain(triangles.table) * ends).sum() / max(ends.sum(), 1), _strain(mixing.table[: len(widths)]).max(), abs(gap) / 0.1
        if K("V", 0):
            nb = nodes.cells[:, -1].max() + 1
            print(number, np.round(parts, 2), round(gap, 3), np.round(triangles.table[:nb, 0] * triangles.table[:nb, 1] * _BY_DEGREE[0], 2), np.round(mixing.table[: len(widths), 0] * mixing.table[: len(widths), 1] * _EQUAL_CELLS[0], 3))
        strains.append(sum(parts))
        if number > 0 and (max(parts) < _SETTLED or strains[-1] > (1 - _STALLED) * strains[-3]):
            break
        # Group by group, which keeps the rows in the cache; the groups in random order, which keeps the prices fair.
        turns = generator.permutation(len(group_offsets) - 1).astype(np.int32)[groups[visitors]]
        order = visitors[order_by_label(turns, len(group_offsets))[0]]
        warm = pace._replace(heat=pace.heat * min(parts[0], 1) * (1 - (number + 1) / most_sweeps))
        for stretch in np.array_split(order, int(np.clip(len(region.edges) // 20000, 2, 16))):
            left = np.clip(lacking.sum() / first_lack, 0, 1) * K("PROG", 1.0) if first_lack else 0
            price = _EMBEDDED.ceiling * np.clip((gap - left * (wanted - at_first)) / _EMBEDDED.tolerance, -1, 1)
            visit_all(Market(network, triangles, mixing, float(price), leeways), warm, stretch, state)
            gap = wanted - embedded_share(network, 4000, state)
    ones = np.repeat(np.arange(len(groups), dtype=np.int32), np.diff(offsets))
    lower = ones < network.neighbours
    return np.column_stack((ones[lower], network.neighbours[lower].view(np.int32)))
