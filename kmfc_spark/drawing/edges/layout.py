"""Groups in the order in which they are drawn, cut into regions that each fit a task.

A part is a set of communities that the facts connect, and a district is what a community has in one region.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import even_cuts, offsets_of, run_starts, sums_by_label
from kmfc_spark.facts.links import GroupLinks
from kmfc_spark.spark.sizing import shard_count


class Layout(NamedTuple):
    """All by group."""

    offsets: Array  # a node's place is its position in the order of groups
    volumes: Array  # edge ends
    communities: Array
    districts: Array
    parts: Array
    regions: Array

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @property
    def district_starts(self) -> Array:
        return run_starts(self.districts)

    @property
    def region_count(self) -> int:
        return int(self.regions[-1]) + 1

    def groups_in(self, region: int) -> slice:
        return slice(*np.searchsorted(self.regions, [region, region + 1]).tolist())

    def places_in(self, region: int) -> slice:
        own = self.groups_in(region)
        return slice(self.offsets[own.start], self.offsets[own.stop])

    def groups_at(self, places: Array) -> Array:
        return (np.searchsorted(self.offsets, places, side="right") - 1).astype(np.int32)


def components(pairs: Array, count: int) -> Array:
    graph = coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def in_drawing_order(links: GroupLinks) -> tuple[GroupLinks, Array, Array]:
    """The same facts with groups numbered by part and community; each old group's number; and each new one's part."""
    communities, pooled = links.communities, np.flatnonzero(links.pools >= 0)
    ties = [
        communities[links.between_groups.pairs],
        links.between_communities.pairs,
        np.column_stack((pooled, len(links.pools) + links.pools[pooled])),
    ]
    parts = components(np.concatenate(ties), len(links.pools) + len(links.pool_counts))[communities]
    order = np.lexsort((communities, parts))
    numbers = np.argsort(order).astype(np.int32)
    between = links.between_groups._replace(pairs=numbers[links.between_groups.pairs])
    ordered = links._replace(communities=communities[order], ends=links.ends[order], between_groups=between)
    return ordered, numbers, parts[order]


def lay_out(groups: Array, degrees: Array, communities: Array, parts: Array) -> Layout:
    """Of nodes with these groups and degrees."""
    offsets = offsets_of(sums_by_label(groups, len(communities)))
    volumes = sums_by_label(groups, len(communities), degrees)
    # Nodes count too, or all who have no edge would land in one region.
    work = volumes + np.diff(offsets)
    cuts = even_cuts(work, communities, shard_count(int(work.sum())))
    regions = np.repeat(np.arange(len(cuts) - 1, dtype=np.int32), np.diff(cuts))
    districts = np.append(0, np.cumsum((np.diff(communities) != 0) | (np.diff(regions) != 0))).astype(np.int32)
    return Layout(offsets, volumes, communities, districts, parts, regions)
