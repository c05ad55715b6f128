"""What a directed release keeps of directions. All other measures see its simple graph."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kmfc_spark.arrays.adjacency import row_nodes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Int32Matrix
from kmfc_spark.evaluation.alignment import Aligned
from kmfc_spark.evaluation.answers.verdicts import answer
from kmfc_spark.evaluation.estimates import UNDEFINED, Estimate
from kmfc_spark.evaluation.published import Published, long_columns, selected
from kmfc_spark.graph.arcs import Pointed, leaving
from kmfc_spark.report.metrics import Answers
from kmfc_spark.spark.shards import join

POINTS = 0.02
# Strong components are found on the driver, which takes about a gigabyte at this size.
MOST_ARCS_FOR_COMPONENTS = 20_000_000


def compare_arcs(aligned: Aligned, published: Published) -> Answers:
    source, release = (side.graph for side in aligned.sides)
    assert source.arcs is not None and published.edges is not None
    counts = source.link_count, published.edges.count()
    # An edge of the simple graph stands for one arc, or for two that return each other.
    returned = (
        Estimate(2 * (arcs - graph.edge_count) / arcs) if arcs else UNDEFINED
        for arcs, graph in zip(counts, (source, release), strict=True)
    )
    answers = Answers(arcs=answer(*map(Estimate, counts), share=POINTS), reciprocity=answer(*returned, least=POINTS))
    if max(counts) <= MOST_ARCS_FOR_COMPONENTS:
        drawn = (
            np.column_stack(long_columns(source, selected(published.edges, ["src", "dst"])))
            if counts[1]
            else np.zeros((0, 2), int)
        )
        sides = (join(source.arcs.rows.collect(_arcs)), source.node_count), (drawn, release.node_count)
        answers["strong_component"] = answer(*(_strong_share(*side) for side in sides), least=2.5 * POINTS)
    return answers


def _arcs(_: int, own: Pointed) -> Int32Matrix:
    rows = leaving(own)
    return np.column_stack((row_nodes(rows), rows.neighbours))


def _strong_share(arcs: Array, nodes: int) -> Estimate:
    graph = coo_array((np.ones(len(arcs), np.int8), (arcs[:, 0], arcs[:, 1])), (nodes, nodes))
    return Estimate(float(np.bincount(connected_components(graph, connection="strong")[1]).max() / nodes))
