"""The steps from the facts to edges: place the nodes in groups, set quotas, wire, trade, and weigh."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Int32Matrix, Int32s
from kmfc_spark.degrees.targets import lower_targets
from kmfc_spark.drawing.edges.accounts import LACK
from kmfc_spark.drawing.edges.goals import coefficient_goals
from kmfc_spark.drawing.edges.layout import Layout, in_drawing_order, lay_out
from kmfc_spark.drawing.edges.placing import fit_into_parts, place_nodes
from kmfc_spark.drawing.edges.quotas import Quotas, excess_shares, set_quotas
from kmfc_spark.drawing.edges.shaping import K, MixingGoals, Nodes, mixing_accounts, mixing_goals, shape
from kmfc_spark.drawing.edges.trading import Pace
from kmfc_spark.drawing.edges.weights import Edges, weigh
from kmfc_spark.drawing.edges.wiring import Ends, Region, deal_ends, match_ends
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.links import LinkFacts, PairCounts, WeightFacts, degree_band_of, levels_of
from kmfc_spark.spark.shards import Engine, Shards, Shared, join

# For a graph of up to 100,000 edges; larger ones get less, down to a floor.
_SWEEPS, _LEAST_SWEEPS = K("SW", 40), K("LSW", 6)
_REACH, _LEAST_REACH = K("REACH", 256), 96


class DrawnEdges(NamedTuple):
    edges: Shards[Edges]  # lazy: the search runs each time that they are used, unless they are kept
    degrees: Array  # by cluster


class _Plan(NamedTuple):
    """What every task needs. The first three are by place."""

    nodes: Shared
    degrees: Shared
    cells: Shared  # the last column is the degree band
    widths: Array  # by column: its number of cells
    layout_arrays: list[Shared]
    chance: Chance

    @property
    def layout(self) -> Layout:
        return Layout(*(array.value for array in self.layout_arrays))


class _Wired(NamedTuple):
    edges: Int32Matrix
    places: Int32s


class _Report(NamedTuple):
    unmet: Int32s  # the place of each end that got no edge
    mixing: Int32s  # edges by account


def _deal(plan: _Plan, shared: list[Shared], levels: Array, region: int, _: None) -> Iterator[tuple[int, Ends]]:
    pairs, counts, district_pairs, district_counts, far_ends = (array.value for array in shared)
    quotas = Quotas(PairCounts(pairs, counts), PairCounts(district_pairs, district_counts), far_ends)
    bands = plan.cells.value[:, -1]
    return deal_ends(plan.layout, quotas, plan.degrees.value, bands, levels, plan.chance.given(region), region)


def _match(plan: _Plan, region: int, received: list[Ends]) -> tuple[_Wired, _Report]:
    (edges, places, _), unmet = match_ends(plan.layout, received, plan.chance.given(region), region)
    accounts = mixing_accounts(edges, plan.cells.value[places], plan.widths)
    return _Wired(edges, places), _Report(unmet, -accounts.table[:, LACK])


def _finish(
    plan: _Plan,
    coefficients: Shared,
    embedded: Array,
    goals: list[Shared],
    weights: WeightFacts | None,
    budget: tuple[Pace, int],
    region: int,
    wired: _Wired,
) -> Edges:
    layout, places, chance = plan.layout, wired.places, plan.chance.given(region)
    groups, cells = layout.groups_at(places), plan.cells.value[places]
    own = layout.regions[groups] == region
    nodes = Nodes(plan.degrees.value[places], cells, layout.communities[groups], coefficients.value[places], embedded[layout.communities[groups]], own)
    wanted = MixingGoals(*(array.value for array in goals))
    edges = shape(Region(wired.edges, places, groups), nodes, plan.widths, wanted, *budget, chance)
    ends = plan.nodes.value[places][edges]
    if weights is None:
        return Edges(ends, np.zeros(0), np.zeros(0), np.zeros(0))
    agree = (cells[edges[:, 0], weights.column] == cells[edges[:, 1], weights.column]) & (weights.column >= 0)
    return weigh(ends, levels_of(*groups[edges].T, layout.communities), agree, weights, chance.generator("weights"))


def _budget(edges: int, effort: float) -> tuple[Pace, int]:
    """The pace of the search, and its most sweeps."""
    thrift = float(np.sqrt(min(1.0, 100_000 / max(edges, 1))))
    reach = max(_LEAST_REACH, round(_REACH * thrift))
    pace = Pace(reach, K("TS", 0.25), K("TAK", 48), K("STR", 6), K("RET", 4), K("HEAT", 0.0))
    return pace, max(1, round(effort * max(_LEAST_SWEEPS, _SWEEPS * thrift)))


def draw_edges(
    engine: Engine, clusters: ClusterFacts, links: LinkFacts, cells: Array, chance: Chance, effort: float
) -> DrawnEdges:
    """A simple graph in which all nodes of a cluster have one degree. `cells` (nodes, columns) is as in the facts."""
    sizes, cells, share = clusters.sizes.astype(np.int64), cells.astype(np.int16), engine.share
    owners, widths = np.repeat(np.arange(len(sizes)), sizes), np.array([len(table.ends) for table in links.mixing])
    between, numbers, parts = in_drawing_order(links.groups)
    placed = place_nodes(numbers[clusters.groups], sizes, cells, links.mixing[:-1], chance)
    targets = np.minimum(clusters.degrees, len(owners) - 1).astype(np.int64)
    excess = excess_shares(between, lay_out(placed, targets[owners], between.communities, parts)[0])
    dropped = np.bincount(owners, excess[placed]) * targets
    lacking, attempt = (dropped // sizes + (dropped % sizes > sizes / 2)).astype(np.int64) * sizes, 0
    # Degrees only fall, so this comes to an end.
    while True:
        targets = lower_targets(targets, sizes, lacking)
        degrees = targets[owners].astype(np.int32)
        layout, nodes = lay_out(fit_into_parts(placed, degrees, sizes, parts), degrees, between.communities, parts)
        degrees, bands = degrees[nodes], degree_band_of(degrees[nodes], links.degree_bands)
        by_place, luck = np.column_stack((cells[nodes], bands)), chance.given("attempt", attempt)
        plan = _Plan(share(nodes), share(degrees), share(by_place), widths, list(map(share, layout)), luck)
        quotas = set_quotas(between, layout, luck)
        shared = list(map(share, (*quotas.between_groups, *quotas.between_districts, quotas.far_ends)))
        dealt = engine.spread(layout.region_count).exchange(
            layout.region_count, partial(_deal, plan, shared, links.levels)
        )
        wired, reports = dealt.keep(partial(_match, plan))
        unmet = nodes[join([report.unmet for report in reports])]
        if K("V", 0):
            print("attempt", attempt, len(unmet), layout.region_count, lacking.sum())
        if len(unmet) == 0:
            break
        wired.free()
        # Failures that go on are met with ever larger steps.
        lacking, attempt = np.bincount(owners[unmet], minlength=len(sizes)) << attempt // 3, attempt + 1
    coefficients = coefficient_goals(links.triangles, degrees, bands, np.repeat(layout.communities, layout.sizes))
    goals = mixing_goals(links.mixing, degrees, by_place, [report.mixing for report in reports])
    budget = _budget(int(layout.volumes.sum()) // 2, effort)
    finish = partial(_finish, plan, share(coefficients), links.triangles.embedded, list(map(share, goals)), links.weights, budget)
    return DrawnEdges(wired.map(finish), targets.astype(np.int32))
