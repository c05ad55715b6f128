"""The input or the release in shards, and ways to bring a small part of either to the driver."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Float64Matrix, Float64s, Int32s
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shards, join, take

# The driver takes this many plain values at a time, which is 128 MB.
_CELLS_AT_ONCE = 16_000_000


class Links(NamedTuple):
    """Rows whose weights are the low ends of ranges. In the input both ends are the weight. Open ends are infinite."""

    rows: Rows
    highs: Float64s


class Side(NamedTuple):
    """A release's nodes are numbered by their ids. Of its `graph`, only the rows, bounds and degrees are its own."""

    graph: PackedGraph
    links: Shards[Links] | None
    values: Shards[Array]  # (nodes, scales): plain values
    # By node: equal where the quasi-identifiers are, as this side writes them.
    looks: Array

    def columns(self, places: Sequence[int]) -> Iterator[Array]:
        """The plain values of all nodes, for one scale after another."""
        batch = max(_CELLS_AT_ONCE // self.graph.node_count, 1)
        for start in range(0, len(places), batch):
            yield from join(self.values.collect(partial(_columns, list(places[start : start + batch])))).T

    def links_of(self, nodes: Array) -> Links:
        """The rows of a sample of nodes. Row i is that of `nodes[i]`, which must differ."""
        assert self.links is not None
        degrees, order = self.graph.degrees, np.argsort(nodes)
        # The rows arrive in ascending order of their nodes.
        entries = np.argsort(np.repeat(order, degrees[nodes[order]]), kind="stable")
        found = take(join(self.links.collect(partial(_entries_of, nodes))), entries)
        return Links(Rows(0, offsets_of(degrees[nodes]), found.neighbours, found.lows), found.highs)


class _Entries(NamedTuple):
    neighbours: Int32s
    lows: Float64s
    highs: Float64s


def shards_of(graph: PackedGraph) -> Shards[Rows]:
    assert graph.rows is not None
    return graph.rows


def own_nodes(rows: Rows) -> slice:
    return slice(rows.first, rows.first + len(rows.offsets) - 1)


def _columns(places: list[int], _: int, values: Array) -> Float64Matrix:
    return values[:, places]


def _entries_of(nodes: Array, _: int, links: Links) -> _Entries:
    rows, own = links.rows, own_nodes(links.rows)
    is_chosen = np.isin(np.arange(own.start, own.stop), nodes)
    entries = np.flatnonzero(np.repeat(is_chosen, np.diff(rows.offsets)))
    return take(_Entries(rows.neighbours, rows.weights, links.highs), entries)
