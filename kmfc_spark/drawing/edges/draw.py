"""The steps from the facts to edges: place the nodes in groups, set quotas, wire, trade, and weigh."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of, order_by_label
from kmfc_spark.arrays.typed import ByteMatrix, Int32s
from kmfc_spark.degrees.targets import lower_targets
from kmfc_spark.drawing.edges.goals import (
    Corners,
    Mixed,
    Spread,
    add_mixed,
    coefficient_goals,
    count_corners,
    mixing_goals,
)
from kmfc_spark.drawing.edges.layout import Layout, in_drawing_order, lay_out
from kmfc_spark.drawing.edges.placing import complete_cliques, fit_into_parts, place_nodes
from kmfc_spark.drawing.edges.quotas import Quotas, excess_shares, set_quotas
from kmfc_spark.drawing.edges.shaping import Goals, Nodes, mixed, mixing_accounts, shape
from kmfc_spark.drawing.edges.weights import Edges, weigh
from kmfc_spark.drawing.edges.wiring import Ends, Wired, deal_ends, match_ends
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.links import GroupLinks, LinkFacts, WeightFacts, degree_band_of, levels_of
from kmfc_spark.spark.shards import Engine, Shards, Shared, join

Value = TypeVar("Value")

# The most sweeps at an effort of 1: what a union of cliques needs, and more where that takes about a second.
_SWEEPS, _SWEEPS_IF_SMALL, _SMALL_EDGES = 14, 40, 20_000
# After so many attempts that left ends without an edge, degrees are lowered by twice as much.
_PATIENCE = 3


class DrawnEdges(NamedTuple):
    edges: Shards[Edges]  # lazy: the search runs each time that they are read, unless they are kept
    degrees: Array  # by cluster
    order: Shared  # the nodes, group by group and region by region
    groups: Array  # by node: the group that it was drawn in, as the facts number it
    cells: Shared  # (nodes, columns)


class _Sent(Generic[Value]):
    """A named tuple of arrays, or of more such tuples, whose arrays go to each executor once."""

    def __init__(self, engine: Engine, value: Value) -> None:
        self._make = value._make  # type: ignore[attr-defined]
        self._parts = [_Sent(engine, part) if isinstance(part, tuple) else engine.share(part) for part in value]  # type: ignore[attr-defined]

    @property
    def value(self) -> Value:
        return cast(Value, self._make(part.value for part in self._parts))


class _Plan(NamedTuple):
    """What every task needs."""

    nodes: Shared  # by place
    degrees: Shared  # by node
    cells: Shared  # (nodes, columns)
    degree_bands: Array
    spread: Spread
    widths: Array  # by column, the degree band being the last: its number of cells
    layout: _Sent[Layout]

    def describe(self, places: Array, region: int) -> Nodes:
        nodes, layout = self.nodes.value[places], self.layout.value
        degrees, groups = self.degrees.value[nodes], layout.groups_at(places)
        cells = np.column_stack((self.cells.value[nodes], degree_band_of(degrees, self.degree_bands)))
        is_own = layout.regions[groups] == region
        return Nodes(degrees, self.spread.scores(degrees), cells, groups, layout.communities[groups], is_own)


class _Report(NamedTuple):
    unmet: Int32s  # the node of each end that got no edge
    mixed: Mixed


def _deal(
    plan: _Plan, quotas: _Sent[Quotas], levels: Array, chance: Chance, region: int, _: None
) -> Iterator[tuple[int, Ends]]:
    layout = plan.layout.value
    degrees = plan.degrees.value[plan.nodes.value[layout.places_in(region)]]
    bands = degree_band_of(degrees, plan.degree_bands)
    return deal_ends(layout, quotas.value, degrees, bands, levels, chance.given(region), region)


def _match(plan: _Plan, bundle: float, chance: Chance, region: int, received: list[Ends]) -> tuple[Wired, _Report]:
    wired, unmet = match_ends(plan.layout.value, received, bundle, chance.given(region), region)
    nodes = plan.describe(wired.places, region)
    accounts = mixing_accounts(wired.edges, nodes.cells, nodes.scores, plan.widths)
    return wired, _Report(plan.nodes.value[unmet], mixed(wired.edges, accounts))


def _finish(
    plan: _Plan,
    goals: _Sent[Goals],
    weights: WeightFacts | None,
    sweeps: int,
    chance: Chance,
    region: int,
    wired: Wired,
) -> Edges:
    nodes, chance = plan.describe(wired.places, region), chance.given(region)
    edges = shape(wired.edges, nodes, plan.widths, goals.value, sweeps, chance)
    ends = plan.nodes.value[wired.places][edges]
    if weights is None:
        return Edges(ends, np.zeros(0), np.zeros(0), np.zeros(0))
    agree = np.equal(*nodes.cells[edges.T, weights.column]) & (weights.column >= 0)
    levels = levels_of(nodes.groups[edges[:, 0]], nodes.groups[edges[:, 1]], plan.layout.value.communities)
    return weigh(ends, levels, agree, weights, chance.generator("weights"))


def _as_vector(_: int, own: Array) -> Int32s:
    return own


def _as_matrix(_: int, own: Array) -> ByteMatrix:
    return own


def _place(
    clusters: ClusterFacts, cells: Shards[Array], links: LinkFacts, numbers: Array, parts: Array, chance: Chance
) -> tuple[Array, Shared]:
    """Each node's group, by the groups' `numbers`; and the cells, which the driver then need not keep."""
    assert clusters.groups is not None
    by_node = join(cells.collect(_as_matrix))
    groups = numbers[join(clusters.groups.collect(_as_vector))]
    place_nodes(groups, clusters, parts, by_node, links.mixing[:-1], chance)
    return groups, cells.engine.share(by_node)


def _beyond_the_limit(groups: Array, targets: Array, sizes: Array, links: GroupLinks, parts: Array) -> Array:
    """By cluster: the ends that it must give up, so that no pair of groups is too densely linked."""
    excess = excess_shares(links, lay_out(groups, np.repeat(targets, sizes), links.communities, parts))
    shares = np.add.reduceat(excess.astype(np.float32)[groups], offsets_of(sizes)[:-1])
    return np.rint(shares * targets / sizes).astype(np.int64) * sizes


def _settle(
    engine: Engine, groups: Array, targets: Array, sizes: Array, links: LinkFacts, parts: Array
) -> tuple[Layout, Shared, Corners]:
    """Move the nodes whose degrees do not fit their groups. Gives their layout, their degrees and their corners."""
    degrees, communities = np.repeat(targets, sizes), links.groups.communities
    complete_cliques(groups, degrees, links, parts)
    fit_into_parts(groups, degrees, sizes, links.groups, parts)
    bands = degree_band_of(np.arange(targets.max() + 1), links.degree_bands)
    shape = len(links.triangles.by_community), len(links.degree_bands)
    corners = count_corners(groups, degrees, communities, bands, shape)
    return lay_out(groups, degrees, communities, parts), engine.share(degrees), corners


def _worst_lacks(unmet: Array, sizes: Array) -> Array:
    """By cluster: the most ends that one of its nodes lacks."""
    (nodes, counts), worst = np.unique(unmet, return_counts=True), np.zeros(len(sizes), np.int64)
    np.maximum.at(worst, np.searchsorted(offsets_of(sizes), nodes, "right") - 1, counts)
    return worst


def draw_edges(
    clusters: ClusterFacts, links: LinkFacts, cells: Shards[Array], chance: Chance, effort: float
) -> DrawnEdges:
    """A simple graph in which all nodes of a cluster have one degree. `cells` (nodes, columns) is as in the facts."""
    engine, sizes, widths = cells.engine, clusters.sizes, np.array([len(table.ends) for table in links.mixing])
    between, numbers, parts = in_drawing_order(links.groups)
    links = links._replace(groups=between)
    groups, shared_cells = _place(clusters, cells, links, numbers, parts, chance)
    targets = np.minimum(clusters.degrees, len(groups) - 1).astype(np.int32)
    targets = lower_targets(targets, sizes, _beyond_the_limit(groups, targets, sizes, between, parts))
    # Degrees only fall, so this comes to an end. Nearly always the first attempt succeeds.
    for attempt in itertools.count():
        layout, degrees, corners = _settle(engine, groups, targets, sizes, links, parts)
        luck, spread = chance.given("attempt", attempt), Spread.of(np.bincount(targets, sizes))
        quotas = set_quotas(between, layout, links.triangles.embedded, luck)
        nodes = engine.share(order_by_label(groups, len(parts))[0])
        plan = _Plan(nodes, degrees, shared_cells, links.degree_bands, spread, widths, _Sent(engine, layout))
        deal = partial(_deal, plan, _Sent(engine, quotas), links.levels, luck)
        dealt = engine.spread(layout.region_count).exchange(layout.region_count, deal)
        wired, reports = dealt.keep(partial(_match, plan, quotas.bundle[0], luck))
        unmet = join([report.unmet for report in reports])
        if len(unmet) == 0:
            break
        wired.free()
        # A cluster can go no higher than its worst-off node. A failed edge is charged to both its ends, hence the half.
        targets = lower_targets(targets, sizes, (_worst_lacks(unmet, sizes) + 1) // 2 * sizes << attempt // _PATIENCE)
    mixing = mixing_goals(links, add_mixed([report.mixed for report in reports]))
    goals = _Sent(engine, Goals(coefficient_goals(links.triangles, corners), links.triangles.embedded, mixing))
    sweeps = max(1, round(effort * (_SWEEPS_IF_SMALL if layout.volumes.sum() <= 2 * _SMALL_EDGES else _SWEEPS)))
    edges = wired.map(partial(_finish, plan, goals, links.weights, sweeps, luck))
    return DrawnEdges(edges, targets, nodes, np.argsort(numbers).astype(np.int32)[groups], shared_cells)
