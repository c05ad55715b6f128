"""The default mode's edges. Its input is cluster-level facts alone: no function here sees a real edge or a person."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import permutation
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import runs_by_label
from kmfc_spark.degrees.rounds import Rewiring, localize, realize_degrees, regions_of, share_with_both_ends
from kmfc_spark.degrees.seating import Layout
from kmfc_spark.drawing.cluster_pairs import count_pairs, first_seats, limit_pairs, link_seats
from kmfc_spark.drawing.triangles import Seating, close_triangles
from kmfc_spark.secret import Secret
from kmfc_spark.spark.shards import Shards


class _Pairs(NamedTuple):
    pairs: Array
    counts: Array
    firsts: Array


def _within_limit(rewiring: Rewiring, _: int, edges: Array) -> Array:
    """Sorting also drops the order in which the edges came."""
    pairs, counts = count_pairs(edges)
    return np.repeat(pairs, limit_pairs(pairs, counts, rewiring.layout.sizes, rewiring.link_limit), axis=0)


def _deal_ends(layout: Layout, secret: Secret, region: int, edges: Array) -> Iterator[tuple[int, _Pairs | Array]]:
    """Keep the region's pairs, and tell other regions where the ends of shared pairs begin on this side."""
    pairs, counts = count_pairs(edges)
    firsts = first_seats(pairs, counts, layout.sizes, permutation(secret.state("ends", region), len(pairs)))
    yield region, _Pairs(pairs, counts, firsts)
    regions = regions_of(pairs, layout.region_offsets)
    own_firsts = np.where(regions[:, 0] == region, firsts[:, 0], firsts[:, 1])
    for other, run in enumerate(runs_by_label(regions[:, 0] + regions[:, 1] - region, layout.region_count)):
        if other != region:
            yield other, own_firsts[run]


def _link(layout: Layout, secret: Secret, region: int, inbox: list[_Pairs | Array]) -> Array:
    """The region's edges between seats. Both regions of a shared pair work out the same ones."""
    pairs, counts, firsts = inbox[region]
    regions, firsts = regions_of(pairs, layout.region_offsets), firsts.copy()
    for other, run in enumerate(runs_by_label(regions[:, 0] + regions[:, 1] - region, layout.region_count)):
        if other != region:
            firsts[run, int(other > region)] = inbox[other]
    return link_seats(pairs, counts, firsts, layout.seat_offsets, secret.state("inside", region))


def _close(layout: Layout, coefficients: Array, sweeps: int, secret: Secret, region: int, edges: Array) -> Array:
    """The edges whose lower end is in the region, after closing triangles."""
    clusters = slice(*layout.region_offsets[region : region + 2])
    first, last = layout.seat_offsets[clusters.start], layout.seat_offsets[clusters.stop]
    local, seats = localize(edges, first, last, layout.seat_offsets[-1])
    seat_clusters = layout.seat_clusters()[seats]
    communities, groups = np.unique(layout.communities[seat_clusters[: last - first]], return_inverse=True)
    degrees = layout.target_degrees[seat_clusters].astype(np.int32)
    # Other regions' seats form a last group, with no target here.
    targets = np.append(np.bincount(groups, degrees[: last - first] > 1) * coefficients[communities], 0.0)
    groups = np.append(groups, np.full(len(seats) - len(groups), len(communities))).astype(np.int32)
    offsets = layout.seat_offsets[clusters.start : clusters.stop + 1] - first
    close_triangles(
        Seating(local.ravel(), offsets, degrees, groups), targets, sweeps, secret.state("triangles", region)
    )
    edges = seats[local]
    return edges[np.minimum(edges[:, 0], edges[:, 1]) >= first]


def resample(
    cluster_edges: Shards, rewiring: Rewiring, coefficient_sums: Array, sweeps: int, secret: Secret
) -> tuple[Shards, Layout]:
    """New edges between seats, each in the region of its lower end; and the layout with the degrees reached.

    `cluster_edges` names the two clusters of each edge, by region. `coefficient_sums` is by community.
    """
    owned, layout = realize_degrees(cluster_edges.map(partial(_within_limit, rewiring)), rewiring, secret)
    closers = np.bincount(layout.communities, layout.sizes * (layout.target_degrees > 1), len(coefficient_sums))
    dealt = share_with_both_ends(owned, layout.region_offsets).exchange(
        owned.count, partial(_deal_ends, layout, secret)
    )
    linked = dealt.map(partial(_link, layout, secret))
    return linked.map(partial(_close, layout, coefficient_sums / np.maximum(closers, 1), sweeps, secret)), layout
