"""How well Adamic-Adar finds hidden edges among pairs that are no edge."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, linked_pairs, row_nodes
from kmfc_spark.arrays.chance import scramble
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Int32Matrix, Int32s
from kmfc_spark.evaluation.estimates import Estimate, area_under_curve
from kmfc_spark.evaluation.sides import Side, own_nodes, shards_of
from kmfc_spark.spark.shards import join

HIDDEN_SHARE = 0.1
PAIRS = 5_000


class _Hidden(NamedTuple):
    sampled: Int32Matrix
    visible_degrees: Int32s


def link_auc(side: Side, random: np.random.Generator) -> Estimate:
    graph = side.graph
    sampled_share = min(HIDDEN_SHARE, PAIRS / max(graph.edge_count, 1))

    def hide(_: int, rows: Rows) -> _Hidden:
        nodes, own = row_nodes(rows), own_nodes(rows)
        lots = _lots(nodes, rows.neighbours)
        sampled = (lots < sampled_share) & (nodes < rows.neighbours)
        degrees = np.bincount(nodes[lots >= HIDDEN_SHARE] - own.start, minlength=own.stop - own.start)
        return _Hidden(np.column_stack((nodes[sampled], rows.neighbours[sampled])), degrees.astype(np.int32))

    hidden, visible_degrees = join(shards_of(graph).collect(hide))
    strangers = random.integers(graph.node_count, size=(PAIRS, 2))
    pairs = np.concatenate((hidden, strangers[strangers[:, 0] != strangers[:, 1]]))
    nodes = np.unique(pairs)
    rows, places = side.links_of(nodes).rows, np.searchsorted(nodes, pairs)
    is_edge = linked_pairs(rows, np.column_stack((places[:, 0], pairs[:, 1])).astype(np.int32))
    is_visible = _lots(nodes[row_nodes(rows)].astype(np.int32), rows.neighbours) >= HIDDEN_SHARE
    scores = _adamic_adar(offsets_of(visible_degrees[nodes]), rows.neighbours[is_visible], visible_degrees, places)
    return area_under_curve(scores[: len(hidden)], scores[~is_edge])


@kernel
def _lots(nodes: Array, neighbours: Array) -> Array:
    """A number in [0, 1) for each edge, the same from both its ends."""
    lots = np.empty(len(nodes))
    for entry in range(len(nodes)):
        low, high = min(nodes[entry], neighbours[entry]), max(nodes[entry], neighbours[entry])
        lots[entry] = (scramble(np.int64(low) << 32 | high) >> np.uint64(11)) / 2.0**53
    return lots


@kernel
def _adamic_adar(offsets: Array, neighbours: Array, degrees: Array, pairs: Array) -> Array:
    scores = np.zeros(len(pairs))
    for pair in range(len(pairs)):
        short = neighbours[offsets[pairs[pair, 0]] : offsets[pairs[pair, 0] + 1]]
        long = neighbours[offsets[pairs[pair, 1]] : offsets[pairs[pair, 1] + 1]]
        if len(short) > len(long):
            short, long = long, short
        for friend in short:
            place = np.searchsorted(long, friend)
            if place < len(long) and long[place] == friend:
                scores[pair] += 1 / np.log(degrees[friend])
    return scores
