"""A directed graph: its simple graph is counted and drawn as in the default mode, and the edges then get their ways."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.columns.domains import ranked
from kmfc_spark.columns.profile import Listed, count_values
from kmfc_spark.counting.arcs import Labels, count_arcs, shares_by_rank
from kmfc_spark.counting.columns import CountedColumns
from kmfc_spark.drawing.arcs.draw import draw_arcs
from kmfc_spark.drawing.values import DrawnValues
from kmfc_spark.facts.arcs import ROLE_KEYS, balances_of, roles_of
from kmfc_spark.facts.facts import Facts
from kmfc_spark.graph.arcs import Arcs
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import People
from kmfc_spark.input.snapshot import Column
from kmfc_spark.modes.drawn import DrawnMode
from kmfc_spark.modes.interface import EdgeFacts, MadeEdges
from kmfc_spark.series.membership import Membership
from kmfc_spark.series.past import Past
from kmfc_spark.spark.shards import Shards

# Its name among the search's prices. No column of a job has one that starts with a space.
BALANCE = " balance of arcs"
# The search tells this many balances apart on either side of 0.
_BALANCE_STEPS = 10


class DirectedMode(DrawnMode):
    @property
    def _arcs(self) -> Arcs:
        assert self.graph.arcs is not None
        return self.graph.arcs

    def for_clustering(self, past: Past) -> tuple[PackedGraph, Past]:
        """With the balance as a last quasi-identifier, cluster mates are alike in what they send and receive."""
        balances, columns = np.rint(_BALANCE_STEPS * balances_of(self._arcs.ways)) + 0.0, past.columns
        domain = ranked(Listed(Column(BALANCE, "numeric"), pa.int64(), count_values(balances)))
        ranks, place = self.graph.engine.share(domain.values.ranks(balances)), len(columns.quasi_identifiers)

        def with_balance(_: int, own: People) -> People:
            cells = ranks.value[own.first : own.first + len(own.codes)]
            return own._replace(codes=np.insert(own.codes, place, cells, axis=1))

        columns = columns._replace(quasi_identifiers=[*columns.quasi_identifiers, domain])
        return replace(self.graph, people=self.graph.people.map(with_balance)), past._replace(columns=columns)

    def count(self, past: Past, membership: Membership, columns: CountedColumns) -> EdgeFacts:
        ways, keys = self._arcs.ways, columns.mixed_keys
        cells = self.graph.engine.share(np.column_stack((columns.mixed_cells.value, roles_of(ways))))
        clusters, links, membership, _ = self._count(past, membership, cells, [*keys, ROLE_KEYS])
        assert links is not None and membership.grouping is not None
        shares = shares_by_rank(clusters.sizes, clusters.degrees, self._balances(membership), ways, links.degree_bands)
        labels = Labels(membership.grouping.of_person, columns.mixed_cells, keys)
        arcs = count_arcs(self._arcs, shares, labels, links, self.job.privacy.k, self.secret.lasting_noise)
        return EdgeFacts(clusters, links, membership, arcs)

    def make(self, facts: Facts, values: Shards[DrawnValues], membership: Membership) -> MadeEdges:
        assert facts.arcs is not None
        roles = values.engine.share(roles_of(facts.arcs.shares))

        def with_roles(_: int, own: DrawnValues) -> Array:
            return np.column_stack((own.mixed_cells, np.repeat(roles.value[own.rows.clusters], own.rows.sizes)))

        edges = self._draw(facts, values.map(with_roles))
        drawn = draw_arcs(edges, facts.clusters.sizes, facts.arcs, self.secret, self.job.search.effort)
        return MadeEdges(drawn.arcs, edges.degrees, arc_degrees=drawn.degrees)

    def _balances(self, membership: Membership) -> Array:
        """By cluster: its members'. An old cluster's is the one that it was last published with."""
        firsts, ways = offsets_of(membership.sizes)[:-1], self._arcs.ways[membership.collect_people()]
        of_members = balances_of(np.add.reduceat(ways, firsts, dtype=np.int64))
        published = membership.last_surpluses / np.maximum(membership.last_degrees, 1)
        return np.where(membership.is_old, published, of_members)
