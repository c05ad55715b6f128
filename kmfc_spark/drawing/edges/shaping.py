"""One region's search: its share of the goals as accounts, and sweeps of trades until they are met."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of, order_by_label, run_starts
from kmfc_spark.drawing.edges.accounts import LACK, URGENCY, MixingAccounts, TriangleAccounts, book_edges, reprice_all
from kmfc_spark.drawing.edges.goals import Mixed, MixingGoals
from kmfc_spark.drawing.edges.network import Network, count_triangles, edges_at_home, embedded_share
from kmfc_spark.drawing.edges.trading import Market, Pace, visit_all


class _Terms(NamedTuple):
    tolerance: float  # the lack, relative to the goal or on the scale of 0 to 1, at which a price reaches its ceiling
    ceiling: float


# What analysts read off as one number (clustering, homophily) weighs more than the tables behind it, which are noisier.
_BY_COMMUNITY, _BY_DEGREE = _Terms(0.05, 1.0), _Terms(0.1, 0.5)
_ASSORTATIVITY, _PAIR_OF_CELLS = _Terms(0.02, 2.0), _Terms(0.5, 0.5)
_DEGREE_ASSORTATIVITY = _Terms(0.05, 1.0)
# Trades put edges into triangles of their own accord, so this price may go further below zero than above it.
_EMBEDDED, _MOST_FOR_EMBEDDING = _Terms(0.04, 4.0), 1.0
# That share is sampled, here and in the facts: these give a standard error of 0.008, and twice that is ignored.
_SAMPLED_EDGES, _SAMPLING_ERROR = 4000, 0.015
# It is sampled anew so many times in a sweep. With fewer, it swings about its goal.
_STRETCHES = 12
# Goals under these count as these, or a graph with hardly any triangles would pay anything for each.
_FEW_TRIANGLES_AN_END, _LOW_COEFFICIENT, _FEW_EDGES = 0.05, 0.01, 20
# The search ends when prices are down to this share of their ceilings, or two sweeps lower them by less than _STALLED.
_SETTLED, _STALLED = 0.3, 0.06
# The share of its neighbours in its own community that a node may give up. With none, too few triangles close; with
# all, nodes drift to other communities, and modularity comes out a tenth too high.
_LEEWAY = 0.12
# Most graphs need two or three light sweeps. Later ones grow more thorough, up to the second of these.
_FIRST_PACE = Pace(tried_share=0.25, reach=96, givers=2, returns=4, heat=0.0)
_LAST_PACE = Pace(tried_share=0.5, reach=512, givers=6, returns=16, heat=2.0)
_SWEEPS_TO_LAST_PACE = 8
# A graph whose triangles are still far off by this sweep is a union of cliques. It gets more leeway, and trades that
# lose a little, which undo rings that should be cliques.
_HARD_SWEEP, _MORE_LEEWAY = 4, 0.4


class Nodes(NamedTuple):
    """By a region's own numbering."""

    degrees: Array
    scores: Array
    cells: Array  # the last column is the degree band
    groups: Array
    communities: Array
    own: Array  # False for other regions' nodes


class Goals(NamedTuple):
    coefficients: Array  # (communities, degree bands)
    embedded: Array  # by community
    mixing: MixingGoals


class _Strains(NamedTuple):
    """How far a graph is from its goals, in tolerances."""

    triangles: float
    mixing: float
    embedded: float


def mixing_accounts(edges: Array, cells: Array, scores: Array, widths: Array) -> MixingAccounts:
    """With no goals yet, so that each lack is minus what there is."""
    firsts = len(widths) + 1 + offsets_of(widths**2)
    # Unsigned numbers spare each look-up the test for a negative index.
    accounts = MixingAccounts(
        np.zeros((firsts[-1], 4)), cells.view(np.uint16), scores, firsts.astype(np.uint32), widths.astype(np.uint32)
    )
    book_edges(accounts, edges)
    return accounts


def mixed(edges: Array, accounts: MixingAccounts) -> Mixed:
    """A number of edges between equal cells moves as in a logistic model, and a sum of products with its spread."""
    sums = -accounts.table[:, LACK]
    alike = sums[: len(accounts.widths)]
    squares = np.bincount(edges.ravel(), minlength=len(accounts.scores)) * accounts.scores.astype(np.float64) ** 2
    return Mixed(sums, np.append((alike + 1) * (len(edges) - alike + 1) / (len(edges) + 2), squares.sum() + 1))


def _table(lacks: Array, scales: Array, terms: _Terms, worth: Array | float = 1.0) -> Array:
    table = np.column_stack(np.broadcast_arrays(lacks, 1 / (terms.tolerance * scales), terms.ceiling * worth, 0.0))
    reprice_all(table)
    return table


def _open_mixing(edges: Array, nodes: Nodes, widths: Array, goals: MixingGoals) -> MixingAccounts:
    """Each region makes up its share of what the whole graph lacks."""
    accounts, first = mixing_accounts(edges, nodes.cells, nodes.scores, widths), len(widths) + 1
    sums, leeways = mixed(edges, accounts)
    overall, scales = goals.lacks[:first] * leeways / goals.leeways, goals.spreads * len(edges) + _FEW_EDGES
    sums, everywhere = sums[first:], goals.sums[first:]
    lacks = goals.lacks[first:] * (sums + sums.sum() / everywhere.sum()) / (everywhere + 1)
    tables = (
        _table(overall[:-1], scales[:-1], _ASSORTATIVITY),
        _table(overall[-1:], scales[-1:], _DEGREE_ASSORTATIVITY),
        _table(lacks, np.maximum(sums + lacks, 0) + _FEW_EDGES, _PAIR_OF_CELLS),
    )
    return accounts._replace(table=np.vstack(tables))


def _open_triangles(nodes: Nodes, coefficients: Array, triangles: Array) -> tuple[TriangleAccounts, Array]:
    """The accounts, and the ends that each stands for.

    Triangles at other regions' nodes are booked here, in place of those that other regions close at this one's.
    """
    wedges, ends = nodes.degrees * (nodes.degrees - 1.0) / 2, nodes.degrees * nodes.own
    shares = (wedges > 0) / np.maximum(wedges, 1)
    goals = coefficients[nodes.communities, nodes.cells[:, -1]] * (nodes.own & (wedges > 0))
    bands, communities = nodes.cells[:, -1].astype(np.int32), np.unique(nodes.communities, return_inverse=True)[1]
    tables, volumes = [], []
    for labels, terms, by_node in (
        (bands, _BY_DEGREE, (goals * wedges, triangles, _FEW_TRIANGLES_AN_END * ends, ends)),
        (communities, _BY_COMMUNITY, (goals, triangles * shares, _LOW_COEFFICIENT * nodes.own, ends)),
    ):
        wanted, reached, least, volume = (np.bincount(labels, part) for part in by_node)
        scales = np.maximum(np.maximum(wanted, least), 1e-9)
        tables.append(_table((wanted - reached) * (volume > 0), scales, terms, volume / scales))
        volumes.append(volume)
    numbers = (len(tables[0]) + communities).astype(np.int32)
    return TriangleAccounts(
        np.vstack(tables), bands.view(np.uint32), numbers.view(np.uint32), shares.astype(np.float32)
    ), np.concatenate(volumes)


def _strains(table: Array) -> Array:
    return np.abs(table[:, LACK] * table[:, URGENCY])


def _network(edges: Array, nodes: Nodes) -> Network:
    slots, offsets = order_by_label(edges.ravel(), len(nodes.groups))
    group_offsets = np.append(run_starts(nodes.groups), len(nodes.groups))
    groups = np.repeat(np.arange(len(group_offsets) - 1, dtype=np.int32), np.diff(group_offsets))
    return Network(offsets, edges.ravel()[slots ^ 1].view(np.uint32), groups, group_offsets, nodes.communities)


class _Search:
    def __init__(self, edges: Array, nodes: Nodes, widths: Array, goals: Goals, chance: Chance) -> None:
        self.generator, self.state = chance.generator("visits"), chance.state("trades")
        network, self.visitors = _network(edges, nodes), np.flatnonzero(nodes.own).astype(np.int32)
        triangles, self.volumes = _open_triangles(nodes, goals.coefficients, count_triangles(network))
        leeways = np.zeros(len(nodes.own), np.int32)
        self.market = Market(network, triangles, _open_mixing(edges, nodes, widths, goals.mixing), 0.0, leeways)
        self.wanted = np.average(goals.embedded[nodes.communities], weights=np.diff(network.offsets))
        self.embedded = self.first_embedded = embedded_share(network, _SAMPLED_EDGES, self.state)
        self.first_lack = self._coefficient_lack()

    def allow(self, leeway: float) -> None:
        allowed = leeway * edges_at_home(self.market.network)
        self.market.leeways[:] += (allowed + self.generator.random(len(allowed))).astype(np.int32)

    def _coefficient_lack(self) -> float:
        triangles = self.market.triangles
        return float(triangles.table[triangles.communities.min() :, LACK].sum())

    def _embedding_strain(self) -> float:
        """Against the share that is due by now: it should reach its goal at the pace at which clustering does."""
        ahead = np.clip(self._coefficient_lack() / self.first_lack, 0, 1) if self.first_lack else 0
        lack = self.wanted - ahead * (self.wanted - self.first_embedded) - self.embedded
        return float(lack - np.clip(lack, -_SAMPLING_ERROR, _SAMPLING_ERROR)) / _EMBEDDED.tolerance

    def strains(self) -> _Strains:
        triangles, mixing = self.market.triangles, self.market.mixing
        return _Strains(
            (_strains(triangles.table) * self.volumes).sum() / max(self.volumes.sum(), 1),
            _strains(mixing.table[: mixing.firsts[0]]).max(),
            abs(self._embedding_strain()),
        )

    def sweep(self, pace: Pace, is_first: bool) -> None:
        """Any sweep but the first, which gives each node its turn, ends as soon as the goals are met."""
        # Group by group, which keeps the rows in the cache; the groups in random order, which keeps the prices fair.
        network = self.market.network
        turns = self.generator.permutation(len(network.group_offsets)).astype(np.int32)[network.groups[self.visitors]]
        order = self.visitors[order_by_label(turns, len(network.group_offsets))[0]]
        for stretch in np.array_split(order, _STRETCHES):
            price = min(_EMBEDDED.ceiling * max(self._embedding_strain(), -1), _MOST_FOR_EMBEDDING)
            visit_all(self.market._replace(embedding=float(price)), pace, stretch, self.state)
            self.embedded = embedded_share(network, _SAMPLED_EDGES, self.state)
            if not is_first and max(self.strains()) < _SETTLED:
                break

    def edges(self) -> Array:
        network = self.market.network
        ones = np.repeat(np.arange(len(network.groups), dtype=np.int32), np.diff(network.offsets))
        others = network.neighbours.view(np.int32)
        return np.column_stack((ones[ones < others], others[ones < others]))


def _pace(step: int, warmth: float) -> Pace:
    along = min(step / _SWEEPS_TO_LAST_PACE, 1)
    share, reach, givers, returns, _ = (1 - along) * np.array(_FIRST_PACE) + along * np.array(_LAST_PACE)
    return Pace(float(share), round(reach), round(givers), round(returns), float(warmth * _LAST_PACE.heat))


def shape(edges: Array, nodes: Nodes, widths: Array, goals: Goals, sweeps: int, chance: Chance) -> Array:
    """The region's edges after at most so many sweeps of trades."""
    if len(edges) == 0:
        return edges
    search, totals = _Search(edges, nodes, widths, goals, chance), [np.inf, np.inf]
    search.allow(_LEEWAY)
    effortful = 0  # the sweeps that left many triangles lacking: only those call for a more thorough one
    for sweep in range(sweeps):
        strains = search.strains()
        totals.append(sum(strains))
        if sweep > 0 and (max(strains) < _SETTLED or totals[-1] > (1 - _STALLED) * totals[-3]):
            break
        if sweep == _HARD_SWEEP and strains.triangles > 1:
            search.allow(_MORE_LEEWAY)
        effortful += sweep > 0 and strains.triangles > 2 * _SETTLED
        warmth = (sweep >= _HARD_SWEEP) * min(strains.triangles, 1) * (1 - (sweep + 1) / sweeps)
        search.sweep(_pace(effortful, warmth), sweep == 0)
    return search.edges()
