"""Who is linked with whom: Newman's assortativity, by category and by degree."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, row_nodes
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.typed import Int64s
from kmfc_spark.evaluation.estimates import UNDEFINED, Estimate
from kmfc_spark.evaluation.scales import Scale
from kmfc_spark.evaluation.sides import Side, shards_of
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shared

# Categories that are shared with the executors at a time, which is 128 MB.
_CELLS_AT_ONCE = 32_000_000
# Below this, rounding is all that is left of a variance.
_NO_VARIANCE = 1e-12


def homophily(side: Side, scales: Sequence[Scale]) -> list[Estimate]:
    """For the side's first scales. A missing value is a category of its own."""
    graph, found = side.graph, []
    if not graph.edge_count:
        return [UNDEFINED] * len(scales)
    columns = map(Scale.categories, scales, side.columns(range(len(scales))))
    while batch := list(islice(columns, max(_CELLS_AT_ONCE // graph.node_count, 1))):
        shared = graph.engine.share(np.column_stack(batch).astype(np.int32))
        alike = np.sum(shards_of(graph).collect(partial(_alike, shared)), axis=0) / (2 * graph.edge_count)
        for categories, share in zip(batch, alike, strict=True):
            by_chance = np.square(np.bincount(categories, graph.degrees) / (2 * graph.edge_count)).sum()
            found.append(_ratio(share - by_chance, 1 - by_chance))
    return found


def degree_assortativity(graph: PackedGraph) -> Estimate:
    """Pearson's correlation of the degrees at an edge's two ends."""
    if not graph.edge_count:
        return UNDEFINED
    centred = graph.degrees - np.average(graph.degrees, weights=graph.degrees)
    shared = graph.engine.share(centred)

    def products(_: int, rows: Rows) -> float:
        return float((shared.value[row_nodes(rows)] * shared.value[rows.neighbours]).sum())

    return _ratio(sum(shards_of(graph).collect(products)), (graph.degrees * centred**2).sum())


def _ratio(part: float, whole: float) -> Estimate:
    return Estimate(float(part / whole)) if whole > _NO_VARIANCE else UNDEFINED


def _alike(categories: Shared, _: int, rows: Rows) -> Int64s:
    return _count_alike(rows, categories.value)


@kernel
def _count_alike(rows: Rows, categories: Array) -> Array:
    alike = np.zeros(categories.shape[1], np.int64)
    for row in range(len(rows.offsets) - 1):
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            for column in range(len(alike)):
                alike[column] += categories[rows.first + row, column] == categories[rows.neighbours[entry], column]
    return alike
