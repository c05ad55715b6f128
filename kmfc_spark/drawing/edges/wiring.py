"""A first simple graph that meets the quotas: each region deals out its nodes' ends, and they are matched at random.

A quota has two sides, and its edges belong to one region. All edges between two regions belong to the same one, so no
two tasks can make the same edge. Nodes go by their places.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import split_keys, undirected_keys
from kmfc_spark.arrays.chance import shuffle, uniform
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of, order_by_label, run_starts
from kmfc_spark.arrays.typed import Int32Matrix, Int32s
from kmfc_spark.drawing.edges.layout import Layout
from kmfc_spark.drawing.edges.quotas import Quotas, most_edges
from kmfc_spark.drawing.edges.untangling import untangle
from kmfc_spark.facts.links import FAR, LEVELS, LINK_LIMIT, NEAR, levels_of
from kmfc_spark.spark.shards import by_shard, join

# Steps of the scale on which a group's ends are ordered, for each level.
_GRADES = 64


class Ends(NamedTuple):
    sides: Int32s  # twice the quota's number, plus 0 or 1
    places: Int32s


class Wired(NamedTuple):
    """A region's edges on its own numbering: its nodes and the others that these edges reach, in order of place."""

    edges: Int32Matrix
    places: Int32s


@kernel
def _deal(degrees: Array, bands: Array, borders: Array, offsets: Array, cuts: Array, state: Array) -> Array:
    """Each group's ends, as nodes: in runs by level, which start at `cuts`, and in random order within a run.

    A node's ends are spread evenly over [0, 1), where `borders` (bands, levels + 1) says which level they lean to.
    """
    ends, grades = np.empty(cuts[-1], np.int32), np.empty(cuts[-1], np.int32)
    count, levels = 0, borders.shape[1] - 1
    for group in range(len(offsets) - 1):
        first = count
        for node in range(offsets[group], offsets[group + 1]):
            level, border, shift = 0, borders[bands[node]], uniform(state)
            for end in range(degrees[node]):
                position = (end + 1 - shift) / degrees[node]
                while level < levels - 1 and position >= border[level + 1]:
                    level += 1
                within = (position - border[level]) / (border[level + 1] - border[level])
                ends[count], grades[count] = node, _GRADES * level + min(int(_GRADES * within), _GRADES - 1)
                count += 1
        dealt = ends[first:count].copy()
        for position, end in enumerate(order_by_label(grades[first:count], _GRADES * levels)[0]):
            ends[first + position] = dealt[end]
    for run in range(len(cuts) - 1):
        shuffle(state, ends[cuts[run] : cuts[run + 1]])
    return ends


def _owners(regions: Array) -> Array:
    """Of each pair of regions the one that draws its edges: by turns the lower and the higher."""
    ones, others = regions[:, 0], regions[:, 1]
    return np.where((ones < others) == ((ones ^ others) & 1).astype(bool), ones, others)


def _in_bundles(count: int, size: float, generator: np.random.Generator) -> Array:
    """A random order in which runs of about this size stay together."""
    bundles = (np.arange(count) / size).astype(np.int32)
    return order_by_label(generator.permutation(count).astype(np.int32)[bundles], count)[0]


def _to_districts(layout: Layout, quotas: Quotas, own: slice, districts: Array, far: Array, chance: Chance) -> Array:
    """The side of a quota between districts for each pooled end, or -1. `far` ends go first to other communities."""
    pairs, counts = quotas.between_districts
    first, last = layout.districts[own.start], layout.districts[own.stop - 1]
    sides = np.flatnonzero((pairs.ravel() >= first) & (pairs.ravel() <= last))
    communities = layout.communities[layout.district_starts][pairs[sides // 2]]
    is_near, owners = communities[:, 0] == communities[:, 1], pairs.ravel()[sides] - first
    # A district with an odd end that it could not pass on has one left over.
    left = np.bincount(districts - first, minlength=last + 1 - first) - np.bincount(owners, counts[sides // 2])
    runs = np.append(2 * owners + is_near, 2 * np.arange(len(left)) + 1)
    amounts, numbers = np.append(counts[sides // 2], left).astype(np.int64), np.append(sides, np.full(len(left), -1))
    order = np.argsort(runs, kind="stable")
    ends = _in_bundles(len(districts), quotas.bundle[0], chance.generator("pooled ends"))
    ends = ends[order_by_label((2 * (districts - first) + ~far)[ends].astype(np.int32), 2 * len(left))[0]]
    dealt = np.empty(len(ends), np.int32)
    dealt[ends] = np.repeat(numbers[order], amounts[order])
    return np.where(dealt < 0, -1, dealt + 2 * len(quotas.between_groups.counts))


def deal_ends(
    layout: Layout, quotas: Quotas, degrees: Array, bands: Array, levels: Array, chance: Chance, region: int
) -> Iterator[tuple[int, Ends]]:
    """Send each end of the region's nodes to the owner of a quota.

    `degrees` and `bands` are those of these nodes, and `levels` is the ends by degree band and level.
    """
    own, (pairs, counts) = layout.groups_in(region), quotas.between_groups
    first, count = layout.offsets[own.start], own.stop - own.start
    sides = np.flatnonzero((pairs.ravel() >= own.start) & (pairs.ravel() < own.stop))
    groups = pairs.ravel()[sides] - own.start
    pooled = layout.volumes[own] - np.bincount(groups, counts[sides // 2], count).astype(np.int64)
    far, firsts = np.minimum(quotas.far_ends[own], pooled), len(LEVELS) * np.arange(count)
    runs = firsts[groups] + levels_of(pairs[sides // 2, 0], pairs[sides // 2, 1], layout.communities)
    runs, amounts = (
        np.concatenate((runs, firsts + NEAR, firsts + FAR)),
        np.concatenate((counts[sides // 2], pooled - far, far)),
    )
    # For the present, a pooled end's side says only its group, and whether it leans far.
    numbers, order = (
        np.concatenate((sides, -2 * np.arange(count) - 1, -2 * np.arange(count) - 2)),
        np.argsort(runs, kind="stable"),
    )
    dealt = np.repeat(numbers[order].astype(np.int32), amounts[order])
    borders = np.column_stack((np.zeros(len(levels)), np.cumsum(levels + 1, axis=1)))
    places = first + _deal(
        degrees,
        bands.astype(np.int32),
        borders / borders[:, -1:],
        layout.offsets[own.start : own.stop + 1] - first,
        offsets_of(np.bincount(runs, amounts, len(LEVELS) * count).astype(np.int64)),
        chance.state("dealing"),
    )
    codes = -1 - dealt[dealt < 0]
    dealt[dealt < 0] = _to_districts(layout, quotas, own, layout.districts[own][codes // 2], codes % 2 == 1, chance)
    regions = (layout.regions[pairs], layout.regions[layout.district_starts][quotas.between_districts.pairs])
    owners = np.append(_owners(np.concatenate(regions)), region)
    return by_shard(owners[dealt >> 1], layout.region_count, Ends(dealt, places))


def _localize(edges: Array, layout: Layout, region: int) -> Wired:
    own = layout.groups_in(region)
    first, last = layout.offsets[own.start], layout.offsets[own.stop]
    foreign = (edges < first) | (edges >= last)
    guests, numbers = np.unique(edges[foreign], return_inverse=True)
    before = np.searchsorted(guests, first)
    local = (edges - (first - before)).astype(np.int32)
    local[foreign] = numbers + (numbers >= before) * (last - first)
    places = np.concatenate((guests[:before], np.arange(first, last), guests[before:])).astype(np.int32)
    return Wired(local, places)


def _beyond_limit(edges: Array, groups: Array, sizes: Array) -> Array:
    """The edges that a pair of groups has too many."""
    keys = undirected_keys(groups[edges])
    ordered = np.sort(keys)
    starts = run_starts(ordered)
    most = most_edges(np.column_stack(split_keys(ordered[starts])), sizes, LINK_LIMIT).astype(np.int64)
    counts = np.diff(starts, append=len(keys))
    if (counts <= most).all():
        return np.zeros(0, np.int64)
    return np.argsort(keys, kind="stable")[np.arange(len(keys)) >= np.repeat(starts + most, counts)]


def match_ends(layout: Layout, received: list[Ends], bundle: float, chance: Chance, region: int) -> tuple[Wired, Array]:
    """The region's edges, and the place of each end that could not be given one."""
    sides, places = join(received)
    # Ends arrive group by group. Left so, pooled ones would be matched with their own group or the next.
    second = np.flatnonzero((sides >= 0) & (sides & 1 == 1))
    halves = (np.flatnonzero(sides & 1 == 0), second[_in_bundles(len(second), bundle, chance.generator("matching"))])
    count = int(sides.max(initial=0)) + 1
    matched = np.column_stack([places[half[order_by_label(sides[half], count)[0]]] for half in halves])
    edges, nodes = _localize(matched, layout, region)
    groups = layout.groups_at(nodes)
    # Both nodes of a swap lie in one region, so that its edges stay with their owner.
    widest = np.cumsum((np.diff(layout.parts, prepend=0) != 0) | (np.diff(layout.regions, prepend=0) != 0))
    circles = [groups, groups, layout.districts[groups], layout.districts[groups], *[widest[groups]] * 4]
    labels = np.array([np.cumsum(np.diff(circle, prepend=circle[:1]) != 0) for circle in circles], np.int32)
    tangled = untangle(edges.ravel(), labels, chance.state("untangling"))
    edges, failed = edges[~tangled], edges[tangled]
    failed = np.concatenate((failed, edges[_beyond_limit(edges, groups, layout.sizes)]))
    return Wired(edges, nodes), np.concatenate((places[sides < 0], nodes[failed.ravel()]))
