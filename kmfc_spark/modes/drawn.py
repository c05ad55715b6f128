"""The default mode: links are counted between groups, and edges are drawn from those counts alone."""

import numpy as np

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.counting.columns import CountedColumns
from kmfc_spark.counting.links import count_links
from kmfc_spark.degrees.targets import balance_targets, ends_by_rank
from kmfc_spark.drawing.edges import draw_edges
from kmfc_spark.drawing.edges.draw import DrawnEdges
from kmfc_spark.drawing.values import Values
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.facts import Facts
from kmfc_spark.graph.communities import find_communities, modularity
from kmfc_spark.graph.groups import Groups, continue_groups, find_groups
from kmfc_spark.modes.interface import EdgeFacts, EdgeMode, MadeEdges
from kmfc_spark.series.ledger import NONE
from kmfc_spark.series.membership import Membership
from kmfc_spark.series.past import Past

# Groups last while their communities have this share of the best modularity. Links move over the years, and edges drawn
# between outdated groups would blur today's communities. Two runs of Louvain differ by less.
_STILL_FITTING = 0.92


class DrawnMode(EdgeMode):
    def count(self, past: Past, membership: Membership, columns: CountedColumns) -> EdgeFacts:
        return self._count(past, membership, columns.mixed_cells, columns.mixed_keys)

    def _count(self, past: Past, membership: Membership, cells: Array, cell_keys: list[Array]) -> EdgeFacts:
        groups, successors = self._groups(past)
        membership = self._with_groups(membership, groups, successors)
        sizes, (ends, _) = membership.sizes, self._member_ends(membership)
        # Ties between old clusters are broken at random, and never by their members of today.
        ends = ends_by_rank(
            sizes, np.where(membership.is_old, membership.last_degrees, ends / sizes), self.graph.degrees
        )
        degrees = balance_targets(np.rint(ends / sizes), sizes, ends, self.secret.generator("degrees"))
        nodes = np.s_[: sizes.sum()]
        _, node_groups = split_keys(
            np.sort(pair_keys(membership.ledger.cluster[nodes], membership.ledger.node_group[nodes]))
        )
        links = count_links(self.graph, groups, cells, cell_keys, self.job.privacy.k, self.secret.lasting_noise)
        return EdgeFacts(ClusterFacts(sizes, degrees, node_groups), links, membership)

    def make(self, facts: Facts, values: Values, membership: Membership) -> MadeEdges:
        drawn = self._draw(facts, values.mixed_cells)
        return MadeEdges(drawn.edges, drawn.degrees)

    def _draw(self, facts: Facts, cells: Array) -> DrawnEdges:
        assert facts.links is not None
        return draw_edges(self.graph.engine, facts.clusters, facts.links, cells, self.secret, self.job.search.effort)

    def _groups(self, past: Past) -> tuple[Groups, Array]:
        """Today's groups, and for each earlier one the group that has taken its place, if any."""
        ledger, k = past.ledger, self.job.privacy.k
        grouped = ledger.group != NONE
        if not grouped.any():
            return find_groups(self.graph, k, self.secret), np.zeros(0, np.int32)
        earlier, stayed = np.full(self.graph.node_count, NONE, np.int32), past.people != NONE
        earlier[past.people[stayed]] = ledger.group[stayed]
        communities = np.full(max(ledger.group.max(), ledger.node_group.max()) + 1, NONE, np.int32)
        communities[ledger.group[grouped]] = ledger.community[grouped]
        groups, successors = continue_groups(self.graph, earlier, communities, k, self.secret)
        best = find_communities(self.graph, int(self.secret.generator("communities").integers(2**62))).modularity
        if modularity(self.graph, groups.communities[groups.of_person]) >= _STILL_FITTING * best:
            return groups, successors
        return find_groups(self.graph, k, self.secret), np.full(len(communities), NONE, np.int32)

    def _with_groups(self, membership: Membership, groups: Groups, successors: Array) -> Membership:
        ledger = membership.ledger
        own = np.where(ledger.present, groups.of_person[membership.people], NONE)
        node_groups = np.append(successors, NONE)[ledger.node_group]
        node_groups = np.where(node_groups == NONE, own, node_groups)
        # A stand-in has no group where the groups are new: it takes anyone's.
        lacking = np.flatnonzero((node_groups == NONE) & (ledger.cluster != NONE))
        node_groups[lacking] = self.secret.generator("groups of stand-ins").choice(groups.of_person, len(lacking))
        ledger = ledger._replace(
            group=own,
            community=np.where(ledger.present, groups.communities[own], NONE),
            node_group=np.where(ledger.cluster == NONE, NONE, node_groups),
        )
        return membership._replace(ledger=ledger)
