"""Exact degrees, in rounds. In each, a pair of nodes has one task that may edit it, so no edge is made twice.

A region holds the edges, as (edges, 2), that have an end among its nodes.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Int32Matrix, Int32s, Int64s
from kmfc_spark.degrees.editable import CLOSED, OPEN, OWN, build, edges_of
from kmfc_spark.degrees.realize import realize, shed_surpluses
from kmfc_spark.degrees.regions import Regions, localize
from kmfc_spark.degrees.targets import lower_targets
from kmfc_spark.errors import PromiseError
from kmfc_spark.spark.shards import Shards, Shared, join

# Targets only fall, so attempts end long before this; nearly every graph needs one.
MOST_ATTEMPTS = 200
# With several regions, a miss may be the fault of the round's limits, so a target is lowered only after this many.
_PATIENCE = 3


class Mending(NamedTuple):
    regions: Regions
    reach: int  # how many entries of a row are searched for common neighbours
    holds_clustering: bool  # the edits keep the mean clustering coefficient where it is


class Mended(NamedTuple):
    edges: Shards[Array]  # each in the region of its lower end
    degrees: Array  # by cluster


class _Attempt(NamedTuple):
    targets: Shared  # by node
    chance: Chance


class _Unmet(NamedTuple):
    nodes: Int32s
    needs: Int64s


def _sink(edges: Array, first_region_end: int, generator: np.random.Generator) -> tuple[int, int]:
    """A node of the first region, and one end for it to gain or, if it is linked to these edges, to lose."""
    linked = edges[edges < first_region_end]
    if len(linked) and generator.random() < 0.5:
        return int(generator.choice(linked)), -1
    return int(generator.integers(first_region_end)), 1


def _round(
    mending: Mending, attempt: _Attempt, downward: bool, region: int, edges: Array
) -> tuple[Int32Matrix, _Unmet]:
    """Edit the region's own pairs, and those with all lower regions (`downward`) or all higher ones."""
    bounds, chance = mending.regions.node_bounds, attempt.chance
    first, last, state = bounds[region], bounds[region + 1], chance.state("degrees", downward, region)
    # Edits mend two ends at a time, so an odd region passes one to the first region, whose turn comes last.
    sinks = dict([_sink(edges, bounds[1], chance.generator("sink", region))] if downward and region else [])
    local, nodes = localize(edges, first, last, bounds[-1], list(sinks))
    needs = attempt.targets.value[nodes] - np.bincount(local.ravel(), minlength=len(nodes))
    needs[last - first :] = 0
    for sink, sign in sinks.items():
        needs[nodes == sink] = sign * (needs.sum() % 2)
    access = np.where((nodes < first) == downward, OPEN, CLOSED)
    access[: last - first] = OWN
    if needs.any():
        graph = build(local, needs, access)
        thorough = bool(region) or not downward
        realize(graph, mending.reach, mending.holds_clustering, thorough, state)
        shedding = np.flatnonzero((graph.needs < 0) & (access == OWN))
        if thorough and len(shedding):
            shed_surpluses(graph, shedding, state)
            realize(graph, mending.reach, False, True, state)
        local, needs = edges_of(graph), graph.needs
    owned = local[access[local[:, 0]] + access[local[:, 1]] <= OPEN]
    return nodes[owned], _Unmet(nodes[needs != 0], needs[needs != 0])


def _to_both_ends(regions: Regions, _: int, edges: Array) -> Iterator[tuple[int, Int32Matrix]]:
    return regions.to_both_ends(edges, edges)


def share_with_both_ends(edges: Shards[Array], regions: Regions) -> Shards[Array]:
    """From edges that each stand once, in any shard, to regions."""
    if edges.count == regions.region_count == 1:
        return edges
    return edges.exchange(regions.region_count, partial(_to_both_ends, regions)).map(lambda _, parts: join(parts))


def _both_rounds(edges: Shards[Array], mending: Mending, attempt: _Attempt) -> tuple[Shards[Array], _Unmet]:
    edges = share_with_both_ends(edges, mending.regions)
    if edges.count > 1:
        edited = edges.map(lambda region, own: _round(mending, attempt, True, region, own)[0])
        edges = share_with_both_ends(edited, mending.regions)
    edges, unmet = edges.keep(partial(_round, mending, attempt, False))
    return edges, join(unmet)


def realize_degrees(edges: Shards[Array], sizes: Array, degrees: Array, mending: Mending, chance: Chance) -> Mended:
    """Edit a simple graph until each node has its cluster's degree. Each edge comes once, in any shard.

    Where a cluster misses its degree attempt after attempt, it gives up the ends that it lacks.
    """
    misses, clusters = np.zeros(len(sizes), np.int32), np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    patience = 1 if mending.regions.region_count == 1 else _PATIENCE
    for number in range(MOST_ATTEMPTS):
        attempt = _Attempt(edges.engine.share(degrees.astype(np.int32)[clusters]), chance.given("attempt", number))
        earlier, (edges, unmet) = edges, _both_rounds(edges, mending, attempt)
        if number:
            earlier.free()
        if len(unmet.nodes) == 0:
            return Mended(edges, degrees)
        misses = (misses + 1) * np.isin(np.arange(len(misses)), clusters[unmet.nodes])
        deficits = np.bincount(clusters[unmet.nodes], np.maximum(unmet.needs, 0), len(misses)).astype(np.int64)
        degrees = lower_targets(degrees, sizes, deficits * (misses > patience))
    raise PromiseError(f"no graph with equal degrees in each cluster was found in {MOST_ATTEMPTS} attempts")
