"""The steps from the facts to edges: place the nodes in groups, set quotas, wire, trade, and weigh."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Int32s
from kmfc_spark.degrees.targets import lower_targets
from kmfc_spark.drawing.edges.goals import Mixed, coefficient_goals, degree_scores, mixing_goals
from kmfc_spark.drawing.edges.layout import Layout, in_drawing_order, lay_out
from kmfc_spark.drawing.edges.placing import complete_cliques, fit_into_parts, place_nodes
from kmfc_spark.drawing.edges.quotas import Quotas, excess_shares, set_quotas
from kmfc_spark.drawing.edges.shaping import Goals, Nodes, mixed, mixing_accounts, shape
from kmfc_spark.drawing.edges.weights import Edges, weigh
from kmfc_spark.drawing.edges.wiring import Ends, Wired, deal_ends, match_ends
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.links import LinkFacts, WeightFacts, degree_band_of, levels_of
from kmfc_spark.spark.shards import Engine, Shards, join

Value = TypeVar("Value")

# The most sweeps at an effort of 1: what a union of cliques needs, and more where that takes about a second.
_SWEEPS, _SWEEPS_IF_SMALL, _SMALL_EDGES = 14, 40, 20_000
# After so many attempts that left ends without an edge, degrees are lowered by twice as much.
_PATIENCE = 3


class DrawnEdges(NamedTuple):
    edges: Shards[Edges]  # lazy: the search runs each time that they are read, unless they are kept
    degrees: Array  # by cluster
    order: Array  # the nodes, group by group and region by region
    groups: Array  # by node: the group that it was drawn in, as the facts number it


class _Sent(Generic[Value]):
    """A named tuple of arrays, or of more such tuples, whose arrays go to each executor once."""

    def __init__(self, engine: Engine, value: Value) -> None:
        self._make = value._make  # type: ignore[attr-defined]
        self._parts = [_Sent(engine, part) if isinstance(part, tuple) else engine.share(part) for part in value]  # type: ignore[attr-defined]

    @property
    def value(self) -> Value:
        return cast(Value, self._make(part.value for part in self._parts))


class _Plan(NamedTuple):
    """The first four are by place."""

    nodes: Array
    degrees: Array
    scores: Array
    cells: Array  # the last column is the degree band
    widths: Array  # by column: its number of cells
    layout: Layout


class _Report(NamedTuple):
    unmet: Int32s  # the node of each end that got no edge
    mixed: Mixed


def _deal(
    sent: _Sent[_Plan], quotas: _Sent[Quotas], levels: Array, chance: Chance, region: int, _: None
) -> Iterator[tuple[int, Ends]]:
    plan = sent.value
    return deal_ends(plan.layout, quotas.value, plan.degrees, plan.cells[:, -1], levels, chance.given(region), region)


def _match(
    sent: _Sent[_Plan], bundle: float, chance: Chance, region: int, received: list[Ends]
) -> tuple[Wired, _Report]:
    plan = sent.value
    wired, unmet = match_ends(plan.layout, received, bundle, chance.given(region), region)
    accounts = mixing_accounts(wired.edges, plan.cells[wired.places], plan.scores[wired.places], plan.widths)
    return wired, _Report(plan.nodes[unmet], mixed(wired.edges, accounts))


def _finish(
    sent: _Sent[_Plan],
    goals: _Sent[Goals],
    weights: WeightFacts | None,
    sweeps: int,
    chance: Chance,
    region: int,
    wired: Wired,
) -> Edges:
    plan, places, wanted, chance = sent.value, wired.places, goals.value, chance.given(region)
    layout, groups, cells = plan.layout, plan.layout.groups_at(places), plan.cells[places]
    own = layout.regions[groups] == region
    nodes = Nodes(plan.degrees[places], plan.scores[places], cells, groups, layout.communities[groups], own)
    wanted = wanted._replace(coefficients=wanted.coefficients[places])
    edges = shape(wired.edges, nodes, plan.widths, wanted, sweeps, chance)
    ends = plan.nodes[places][edges]
    if weights is None:
        return Edges(ends, np.zeros(0), np.zeros(0), np.zeros(0))
    agree = np.equal(*cells[edges.T, weights.column]) & (weights.column >= 0)
    levels = levels_of(groups[edges[:, 0]], groups[edges[:, 1]], layout.communities)
    return weigh(ends, levels, agree, weights, chance.generator("weights"))


def _wire(
    engine: Engine, sent: _Sent[_Plan], quotas: Quotas, levels: Array, regions: int, chance: Chance
) -> tuple[Shards[Wired], list[_Report]]:
    dealt = engine.spread(regions).exchange(regions, partial(_deal, sent, _Sent(engine, quotas), levels, chance))
    return dealt.keep(partial(_match, sent, quotas.bundle[0], chance))


def draw_edges(
    engine: Engine, clusters: ClusterFacts, links: LinkFacts, cells: Array, chance: Chance, effort: float
) -> DrawnEdges:
    """A simple graph in which all nodes of a cluster have one degree. `cells` (nodes, columns) is as in the facts."""
    sizes, cells = clusters.sizes.astype(np.int64), cells.astype(np.int16, copy=False)
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    widths = np.array([len(table.ends) for table in links.mixing])
    between, numbers, parts = in_drawing_order(links.groups)
    placed = place_nodes(clusters._replace(groups=numbers[clusters.groups]), parts, cells, links.mixing[:-1], chance)
    targets = np.minimum(clusters.degrees, len(owners) - 1).astype(np.int64)
    excess = excess_shares(between, lay_out(placed, targets[owners], between.communities, parts)[0])
    lacking = np.rint(np.bincount(owners, excess[placed]) * targets / sizes).astype(np.int64) * sizes
    # Degrees only fall, so this comes to an end. Nearly always the first attempt succeeds.
    for attempt in itertools.count():
        targets, luck = lower_targets(targets, sizes, lacking), chance.given("attempt", attempt)
        degrees = targets[owners].astype(np.int32)
        groups = complete_cliques(placed, degrees, links._replace(groups=between), parts)
        groups = fit_into_parts(groups, degrees, sizes, parts)
        layout, nodes = lay_out(groups, degrees, between.communities, parts)
        degrees, bands = degrees[nodes], degree_band_of(degrees[nodes], links.degree_bands)
        plan = _Plan(nodes, degrees, degree_scores(degrees), np.column_stack((cells[nodes], bands)), widths, layout)
        sent, quotas = _Sent(engine, plan), set_quotas(between, layout, links.triangles.embedded, luck)
        wired, reports = _wire(engine, sent, quotas, links.levels, layout.region_count, luck)
        unmet = join([report.unmet for report in reports])
        if len(unmet) == 0:
            break
        wired.free()
        # A cluster can go no higher than its worst-off node. A failed edge is charged to both its ends, hence the half.
        worst = np.maximum.reduceat(np.bincount(unmet, minlength=len(owners)), offsets_of(sizes)[:-1])
        lacking = (worst + 1) // 2 * sizes << attempt // _PATIENCE
    goals = Goals(
        coefficient_goals(links.triangles, degrees, bands, np.repeat(layout.communities, layout.sizes)),
        links.triangles.embedded,
        mixing_goals(links, degrees, plan.cells, [report.mixed for report in reports]),
    )
    sweeps = max(1, round(effort * (_SWEEPS_IF_SMALL if layout.volumes.sum() <= 2 * _SMALL_EDGES else _SWEEPS)))
    finish = partial(_finish, sent, _Sent(engine, goals), links.weights, sweeps, luck)
    return DrawnEdges(wired.map(finish), targets.astype(np.int32), nodes, np.argsort(numbers).astype(np.int32)[groups])
