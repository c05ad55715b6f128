"""Exact degrees, in rounds. In each, a pair of vertices has one task that may edit it, so no edge is made twice.

A vertex is a seat when real edges are edited, and a whole cluster when they are resampled. A region holds the edges,
as (edges, 2), that have an end among its vertices.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, edges_between
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import runs_by_label
from kmfc_spark.degrees.multigraph import CLOSED, OPEN, OWN, build, edges_of
from kmfc_spark.degrees.realize import realize, shed_surpluses
from kmfc_spark.degrees.seating import Layout
from kmfc_spark.degrees.targets import lower_targets
from kmfc_spark.errors import PromiseError
from kmfc_spark.secret import Secret
from kmfc_spark.spark.shards import Shards

MOST_ATTEMPTS, _PATIENCE = 200, 3


class Rewiring(NamedTuple):
    layout: Layout
    whole_clusters: bool
    link_limit: float
    reach: int  # how many entries of a row are searched for common neighbours

    @property
    def bounds(self) -> Array:
        """The regions' first vertices."""
        return (
            self.layout.region_offsets if self.whole_clusters else self.layout.seat_offsets[self.layout.region_offsets]
        )


class _Attempt(NamedTuple):
    number: int
    secret: Secret


def localize(edges: Array, first: int, last: int, total: int, extra: Sequence[int] = ()) -> tuple[Array, Array]:
    """The edges with the vertices in [first, last) numbered from 0 and the others after them, and the old numbers."""
    foreign = np.zeros(total, bool)
    foreign[edges.ravel()] = foreign[list(extra)] = True
    foreign[first:last] = False
    vertices = np.concatenate((np.arange(first, last), np.flatnonzero(foreign))).astype(np.int32)
    numbers = np.empty(total, np.int32)
    numbers[vertices] = np.arange(len(vertices), dtype=np.int32)
    return numbers[edges], vertices


def regions_of(vertices: Array, bounds: Array) -> Array:
    return np.repeat(np.arange(len(bounds) - 1, dtype=np.int16), np.diff(bounds))[vertices]


def rows_by_region(edges: Array, bounds: Array) -> Iterator[tuple[int, Array]]:
    """For each region, the rows of the edges that have an end in it."""
    regions = regions_of(edges, bounds)
    crossing = np.flatnonzero(regions[:, 0] != regions[:, 1])
    rows = np.concatenate((np.arange(len(edges)), crossing))
    for region, run in enumerate(runs_by_label(np.concatenate((regions[:, 0], regions[crossing, 1])), len(bounds) - 1)):
        yield region, rows[run]


def send_to_both_ends(bounds: Array, _: int, edges: Array) -> Iterator[tuple[int, Array]]:
    return ((region, edges[rows]) for region, rows in rows_by_region(edges, bounds))


def _sink(edges: Array, first_region_end: int, generator: np.random.Generator) -> tuple[int, int]:
    """A vertex of the first region, and one end for it to gain or, if it is linked to these edges, to lose."""
    linked = edges[edges < first_region_end]
    if len(linked) and generator.random() < 0.5:
        return int(generator.choice(linked)), -1
    return int(generator.integers(first_region_end)), 1


def _round(rewiring: Rewiring, attempt: _Attempt, downward: bool, region: int, edges: Array) -> tuple[Array, Array]:
    """Edit the region's own pairs, and those with all lower regions (`downward`) or all higher ones.

    Returns those pairs' edges, and (cluster, need) for each vertex that is still off its target.
    """
    layout, bounds, secret = rewiring.layout, rewiring.bounds, attempt.secret
    first, last, state = bounds[region], bounds[region + 1], secret.state("degrees", attempt.number, downward, region)
    # Edits mend two ends at a time, so an odd region passes one to the first region, whose turn comes last.
    sinks = dict(
        [_sink(edges, bounds[1], secret.generator("sink", attempt.number, region))] if downward and region else []
    )
    local, vertices = localize(edges, first, last, bounds[-1], list(sinks))
    clusters = vertices if rewiring.whole_clusters else layout.seat_clusters()[vertices]
    seats = layout.sizes[clusters] if rewiring.whole_clusters else np.ones(len(vertices), np.int64)
    needs = layout.target_degrees[clusters] * seats - np.bincount(local.ravel(), minlength=len(vertices))
    needs[last - first :] = 0
    for sink, sign in sinks.items():
        needs[vertices == sink] = sign * (needs.sum() % 2)
    access = np.where((vertices < first) == downward, OPEN, CLOSED)
    access[: last - first] = OWN
    if needs.any():
        graph = build(local, needs, seats, access, rewiring.link_limit)
        thorough = bool(region) or not downward
        realize(graph, rewiring.reach, not rewiring.whole_clusters, thorough, state)
        shedding = np.flatnonzero((graph.needs < 0) & (access == OWN))
        if thorough and len(shedding):
            shed_surpluses(graph, shedding, state)
            realize(graph, rewiring.reach, False, True, state)
        local, needs = edges_of(graph), graph.needs
    owned = local[access[local[:, 0]] + access[local[:, 1]] <= OPEN]
    return vertices[owned], np.column_stack((clusters, needs))[needs != 0]


def share_with_both_ends(owned: Shards, bounds: Array) -> Shards:
    if owned.count == 1:
        return owned
    return owned.exchange(owned.count, partial(send_to_both_ends, bounds)).map(lambda _, parts: np.concatenate(parts))


def _both_rounds(regions: Shards, rewiring: Rewiring, attempt: _Attempt) -> tuple[Shards, Array]:
    if regions.count > 1:
        owned = regions.map(lambda region, edges: _round(rewiring, attempt, True, region, edges)[0])
        regions = share_with_both_ends(owned, rewiring.bounds)
    owned, unmet = regions.keep(partial(_round, rewiring, attempt, False))
    return owned, np.concatenate(unmet)


def realize_degrees(regions: Shards, rewiring: Rewiring, secret: Secret) -> tuple[Shards, Layout]:
    """Edges that meet the target degrees, each in the region of its lower end; and the layout with those targets.

    Where a cluster misses its target attempt after attempt, it gives up the ends that it lacks.
    """
    earlier, misses = None, np.zeros(len(rewiring.layout.sizes), np.int32)
    patience = 1 if regions.count == 1 else _PATIENCE
    for number in range(MOST_ATTEMPTS):
        owned, unmet = _both_rounds(regions, rewiring, _Attempt(number, secret))
        if earlier is not None:
            earlier.free()
        layout = rewiring.layout
        if len(unmet) == 0:
            return owned, layout
        misses = (misses + 1) * np.isin(np.arange(len(misses)), unmet[:, 0])
        deficits = np.bincount(unmet[:, 0], np.maximum(unmet[:, 1], 0), len(misses)).astype(np.int64)
        targets = lower_targets(layout.target_degrees, layout.sizes, deficits * (misses > patience))
        rewiring = rewiring._replace(layout=layout._replace(target_degrees=targets))
        earlier, regions = owned, share_with_both_ends(owned, rewiring.bounds)
    raise PromiseError(f"no graph with equal degrees in each cluster was found in {MOST_ATTEMPTS} attempts")


def regroup(rows: Shards, vertex_of: Array, bounds: Array) -> Shards:
    """The input's edges between the nodes' vertices, by region."""

    def route(shard: int, shard_rows: Rows) -> Iterator[tuple[int, Array]]:
        return send_to_both_ends(bounds, shard, edges_between(shard_rows, vertex_of)[0])

    return rows.exchange(len(bounds) - 1, route).map(lambda _, parts: np.concatenate(parts))
