"""The steps from drawn edges to arcs, on the executors. A region is a run of places.

Each task turns the edges that it drew. Each region then turns those among its own nodes again, and drops what they
receive too much of; then what they send too much of. The driver deals out the heads that are lacking, as many to each
region as it lacks tails, and the region pairs them up.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import even_cuts, offsets_of
from kmfc_spark.arrays.typed import Int32Matrix, Int32s
from kmfc_spark.drawing.arcs.mending import fill, shed
from kmfc_spark.drawing.arcs.orienting import Goal, Oriented, Table, first_ways, improved
from kmfc_spark.drawing.arcs.targets import balanced, whole_ways
from kmfc_spark.drawing.edges import Edges
from kmfc_spark.drawing.edges.draw import DrawnEdges
from kmfc_spark.drawing.edges.weights import weigh
from kmfc_spark.facts.arcs import IN, OUT, ArcFacts, degrees_of
from kmfc_spark.facts.links import WeightFacts
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join, take

# Sweeps for up to this many edges, which take half a second. Larger graphs get fewer, down to a floor.
_SWEEPS, _LEAST_SWEEPS, _EDGES_FOR_ALL_SWEEPS = 200, 12, 50_000
# The first attempt that leaves ends without an arc is repeated. After so many more, degrees are lowered twice as fast.
_PATIENCE = 3


class DrawnArcs(NamedTuple):
    arcs: Shards[Edges]  # from the first end to the second
    degrees: Array  # (clusters, 2): out and in


class _Regions(NamedTuple):
    bounds: Array

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def of(self, places: Array) -> Array:
        return np.searchsorted(self.bounds[1:-1], places, "right")


class _Attempt(NamedTuple):
    regions: _Regions
    degrees: Shared  # (places, 2)
    chance: Chance


class _Lacking(NamedTuple):
    heads: Int32s  # a place for each arc that it lacks
    tails: int


def _send_turned(
    goal: Goal, places: Shared, regions: _Regions, chance: Chance, shard: int, edges: Edges
) -> Iterator[tuple[int, Oriented]]:
    own = first_ways(goal, places.value[edges.ends], chance.generator("first ways", shard))
    if regions.size > 1:
        own = improved(goal, own, np.ones(len(own.ways), bool), chance.given("drawn", shard), is_whole=False)
    homes = regions.of(own.ends)
    between = np.flatnonzero(homes[:, 0] != homes[:, 1])
    return by_shard(np.append(homes[:, 0], homes[between, 1]), regions.size, join([own, take(own, between)]))


def _received(goal: Goal, regions: _Regions, chance: Chance, region: int, parts: list[Oriented]) -> Array:
    own = join(parts)
    arcs = improved(
        goal, own, (regions.of(own.ends) == region).all(axis=1), chance.given("region", region), is_whole=True
    ).arcs
    return arcs[regions.of(arcs[:, IN]) == region]


def _send(regions: _Regions, side: int, _: int, arcs: Array) -> Iterator[tuple[int, Int32Matrix]]:
    return by_shard(regions.of(arcs[:, side]), regions.size, arcs)


def _by_end(arcs: Shards[Array], regions: _Regions, side: int) -> Shards[Array]:
    return arcs.exchange(regions.size, partial(_send, regions, side)).map(lambda _, parts: join(parts))


def _is_returned(arcs: Array) -> Array:
    keys = np.append(np.sort(pair_keys(arcs[:, OUT], arcs[:, IN])), np.iinfo(np.int64).max)
    backward = pair_keys(arcs[:, IN], arcs[:, OUT])
    return np.asarray(keys[np.searchsorted(keys, backward)] == backward)


def _marked(_: int, arcs: Array) -> Array:
    return np.column_stack((arcs, _is_returned(arcs))).astype(np.int32)


def _surplus(attempt: _Attempt, arcs: Array) -> Array:
    """Of these arcs alone, so a node of another region may have more."""
    wanted = attempt.degrees.value
    return np.asarray(np.column_stack([np.bincount(ends, minlength=len(wanted)) for ends in arcs.T[:2]]) - wanted)


def _lacking_ends(attempt: _Attempt, region: int, arcs: Array, side: int) -> Array:
    first, last = attempt.regions.bounds[region : region + 2]
    return np.repeat(np.arange(first, last, dtype=np.int32), -_surplus(attempt, arcs)[first:last, side])


def _shed(attempt: _Attempt, side: int, region: int, arcs: Array) -> tuple[Int32Matrix, _Lacking]:
    """`arcs` has all that the region's nodes send, or receive, by `side`, as `Oriented.arcs` gives them."""
    surplus = _surplus(attempt, arcs)
    doubtful = np.flatnonzero((surplus[arcs[:, OUT], OUT] > 0) | (surplus[arcs[:, IN], IN] > 0))
    # An arc that is not returned goes first, which keeps the reciprocity.
    doubtful = doubtful[attempt.chance.shuffled_within(arcs[doubtful, 2], "shed", side, region)]
    dropped = doubtful[~shed(arcs[doubtful], surplus)]
    kept = np.delete(arcs, dropped, axis=0)
    lacking = _lacking_ends(attempt, region, kept, side)
    return kept, _Lacking(lacking, 0) if side == IN else _Lacking(arcs[dropped, IN], len(lacking))


def _fill(attempt: _Attempt, heads: Shared, cuts: Array, region: int, arcs: Array) -> tuple[Int32Matrix, Int32Matrix]:
    arcs = np.column_stack(split_keys(np.sort(pair_keys(arcs[:, OUT], arcs[:, IN]))))
    tails, own = _lacking_ends(attempt, region, arcs, OUT), heads.value[cuts[region] : cuts[region + 1]].copy()
    return fill(arcs, tails, own, len(attempt.degrees.value), attempt.chance.state("fill", region))


def _mend(by_head: Shards[Array], attempt: _Attempt) -> tuple[Shards[Array], Array]:
    """The arcs by their tails' regions, and the pairs of ends that got none."""
    received, first = by_head.keep(partial(_shed, attempt, IN))
    sent, second = _by_end(received, attempt.regions, OUT).keep(partial(_shed, attempt, OUT))
    heads = sent.engine.share(np.sort(np.concatenate([lacking.heads for lacking in (*first, *second)])))
    arcs, unmet = sent.keep(partial(_fill, attempt, heads, offsets_of(np.array([own.tails for own in second]))))
    received.free()
    sent.free()
    return arcs, np.concatenate(unmet)


def _send_pairs(count: int, _: int, arcs: Array) -> Iterator[tuple[int, Int32Matrix]]:
    return by_shard((arcs[:, OUT] ^ arcs[:, IN]) % count, count, arcs)


def _weighed(facts: WeightFacts, cells: Shared, chance: Chance, shard: int, parts: list[Array]) -> Edges:
    arcs = join(parts)
    agree = np.equal(*cells.value[arcs.T, facts.column]) if facts.column >= 0 else np.zeros(len(arcs), bool)
    return weigh(arcs, _is_returned(arcs).astype(np.int32), agree, facts, chance.generator("weights", shard))


def _goal(drawn: DrawnEdges, ways: Array, facts: ArcFacts, effort: float) -> Goal:
    share, labelled = (
        drawn.edges.engine.share,
        zip([drawn.groups, *drawn.cells.value.T], [facts.by_group, *facts.by_column], strict=False),
    )
    tables = [
        Table(share(labels[drawn.order.value].astype(np.int32)), *map(share, known))
        for labels, known in labelled
        if len(known.keys)
    ]
    sweeps = max(_LEAST_SWEEPS, _SWEEPS * np.sqrt(min(1.0, _EDGES_FOR_ALL_SWEEPS / max(ways.sum() / 2, 1))))
    return Goal(share(ways), ways.sum(axis=0) / max(ways.sum(), 1), tables, max(round(sweeps * effort), 1))


def draw_arcs(drawn: DrawnEdges, sizes: Array, facts: ArcFacts, chance: Chance, effort: float) -> DrawnArcs:
    """No loops or repeats, and one out-degree and one in-degree in each cluster."""
    share, sizes, order = drawn.edges.engine.share, sizes.astype(np.int64), drawn.order.value
    owners = np.repeat(np.arange(len(sizes)), sizes)[order]
    ways = whole_ways(facts.shares, drawn.degrees, sizes, chance.generator("ways"))
    goal, degrees = _goal(drawn, ways[owners].astype(np.int32), facts, effort), degrees_of(ways)
    regions = _Regions(even_cuts(drawn.degrees[owners] + 1, drawn.groups[order], drawn.edges.count))
    turned = partial(_send_turned, goal, share(np.argsort(order).astype(np.int32)), regions, chance)
    by_head = drawn.edges.exchange(regions.size, turned).map(partial(_received, goal, regions, chance))
    # Degrees only fall, so this comes to an end. Nearly always the first attempt succeeds.
    for number in itertools.count():
        degrees = balanced(degrees, sizes)
        arcs, unmet = _mend(
            by_head, _Attempt(regions, share(degrees[owners].astype(np.int32)), chance.given("arcs", number))
        )
        if len(unmet) == 0:
            break
        lacking = np.column_stack([np.bincount(owners[ends], minlength=len(sizes)) for ends in unmet.T])
        if number:
            degrees = np.maximum(degrees - -(-(lacking << number // _PATIENCE) // sizes[:, None]), 0)
        by_head = _by_end(arcs.map(_marked), regions, IN)
    nodes = drawn.order
    arcs = arcs.map(lambda _, own: nodes.value[own])
    if facts.weights is None:
        return DrawnArcs(arcs.map(lambda _, own: Edges(own, np.zeros(0), np.zeros(0), np.zeros(0))), degrees)
    pairs = arcs.exchange(arcs.count, partial(_send_pairs, arcs.count))
    return DrawnArcs(pairs.map(partial(_weighed, facts.weights, drawn.cells, chance)), degrees)
