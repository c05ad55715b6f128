"""The default mode: links are counted between groups, and edges are drawn from those counts alone."""

from functools import partial

import numpy as np

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Int32s
from kmfc_spark.counting.columns import CountedColumns
from kmfc_spark.counting.links import count_links
from kmfc_spark.degrees.targets import balance_targets, ends_by_rank
from kmfc_spark.drawing.edges import draw_edges
from kmfc_spark.drawing.edges.draw import DrawnEdges
from kmfc_spark.drawing.values import DrawnValues, MixedCells
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.facts import Facts
from kmfc_spark.graph.communities import find_communities, modularity
from kmfc_spark.graph.groups import Groups, continue_groups, find_groups
from kmfc_spark.modes.interface import EdgeFacts, EdgeMode, MadeEdges
from kmfc_spark.series.entries import Entries, OldGroups
from kmfc_spark.series.ledger import NONE
from kmfc_spark.series.membership import Grouping, Membership
from kmfc_spark.series.past import Past
from kmfc_spark.spark.shards import Shards, Shared

# Groups last while their communities have this share of the best modularity. Links move over the years, and edges drawn
# between outdated groups would blur today's communities. Two runs of Louvain differ by less.
_STILL_FITTING = 0.92


def _with_groups(of_person: Shared, successors: Shared, chance: Chance, shard: int, own: Entries) -> Entries:
    groups = np.append(successors.value, NONE)[own.node_groups]
    groups = np.where((groups == NONE) & (own.people != NONE), of_person.value[own.people], groups)
    # A stand-in has no group where the groups are new: it takes anyone's.
    lacking = np.flatnonzero(groups == NONE)
    groups[lacking] = chance.generator("groups of stand-ins", shard).choice(of_person.value, len(lacking))
    return own._replace(node_groups=np.where(own.clusters == NONE, NONE, groups))


def _sorted_groups(_: int, own: Entries) -> Int32s:
    return split_keys(np.sort(pair_keys(own.clusters, own.node_groups)[own.clusters != NONE]))[1]


class DrawnMode(EdgeMode):
    def count(self, past: Past, membership: Membership, columns: CountedColumns) -> EdgeFacts:
        return self._count(past, membership, columns.mixed_cells, columns.mixed_keys)

    def _count(self, past: Past, membership: Membership, cells: Shared, cell_keys: list[Array]) -> EdgeFacts:
        degrees, share = self._degrees(membership), self.graph.engine.share
        groups, successors = self._groups(past.ledger and past.ledger.groups)
        grouping = Grouping(share(groups.of_person), share(groups.communities))
        entries = membership.entries.map(partial(_with_groups, grouping.of_person, share(successors), self.secret))
        k, noise = self.job.privacy.k, self.secret.lasting_noise
        links = count_links(self.graph, groups, grouping.of_person, cells, cell_keys, k, noise)
        clusters = ClusterFacts(membership.sizes, degrees, entries.map(_sorted_groups))
        return EdgeFacts(clusters, links, membership._replace(entries=entries, grouping=grouping))

    def make(self, facts: Facts, values: Shards[DrawnValues], membership: Membership) -> MadeEdges:
        drawn = self._draw(facts, values.part(MixedCells).map(lambda _, own: own.mixed_cells))
        return MadeEdges(drawn.edges, drawn.degrees)

    def _draw(self, facts: Facts, cells: Shards[Array]) -> DrawnEdges:
        assert facts.links is not None
        return draw_edges(facts.clusters, facts.links, cells, self.secret, self.job.search.effort)

    def _degrees(self, membership: Membership) -> Array:
        # Ties between old clusters are broken at random, and never by their members of today.
        sizes, ranks = membership.sizes, np.where(membership.is_old, membership.last_degrees, membership.mean_degrees)
        ends = ends_by_rank(sizes, ranks, self.graph.people_by_degree)
        return balance_targets(np.rint(ends / sizes), sizes, ends, self.secret.generator("degrees")).astype(np.int32)

    def _groups(self, old: OldGroups | None) -> tuple[Groups, Array]:
        """Today's groups, and for each earlier one the group that has taken its place, if any."""
        k, seed = self.job.privacy.k, int(self.secret.generator("communities").integers(2**62))
        if old is None:
            return find_groups(self.graph, k, self.secret), np.zeros(0, np.int32)
        groups, successors = continue_groups(self.graph, old.of_person, old.communities, k, self.secret)
        best = find_communities(self.graph, seed).modularity
        if modularity(self.graph, groups.communities[groups.of_person]) >= _STILL_FITTING * best:
            return groups, successors
        return find_groups(self.graph, k, self.secret), np.full(len(old.communities), NONE, np.int32)
