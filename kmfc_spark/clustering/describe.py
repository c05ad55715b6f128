"""From the packed graph to the traits of the people who are to be clustered."""

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, row_nodes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.logarithms import logs
from kmfc_spark.arrays.typed import Float32s
from kmfc_spark.clustering.traits import Traits
from kmfc_spark.columns.domains import Columns
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import People
from kmfc_spark.spark.shards import Shards, take


def _weight_levels(_: int, rows: Rows) -> Float32s:
    degrees, logarithms = np.diff(rows.offsets), np.sign(rows.weights) * logs(1 + np.abs(rows.weights))
    sums = np.bincount(row_nodes(rows) - rows.first, logarithms, len(degrees))
    return (sums / np.maximum(degrees, 1)).astype(np.float32)


def describe(graph: PackedGraph, columns: Columns, among: Array | None, by_weight: bool) -> Shards[Traits]:
    """Laid out as the graph's shards. `by_weight` adds each person's level of edge weights."""
    share, quasi_identifiers = graph.engine.share, len(columns.quasi_identifiers)
    levels = np.concatenate(graph.rows.collect(_weight_levels)) if by_weight and graph.rows else np.zeros(0, np.float32)
    degrees, weight_levels, wanted = graph.shared_degrees, share(levels), None if among is None else share(among)
    code_tables = [share(domain.published) for domain in columns.sensitive]

    def traits_of(_: int, own: People) -> Traits:
        first, end = own.first, own.first + len(own.codes)
        sensitive = np.empty((len(own.codes), len(code_tables)), np.int32)
        for column, table in enumerate(code_tables):
            sensitive[:, column] = table.value[own.codes[:, quasi_identifiers + column]]
        traits = Traits(
            people=np.arange(first, end, dtype=np.int32),
            codes=own.codes[:, :quasi_identifiers],
            sensitive=sensitive,
            degrees=degrees.value[first:end].astype(np.int32),
            weight_levels=weight_levels.value[first:end],
        )
        if wanted is None:
            return traits
        return take(traits, wanted.value[slice(*np.searchsorted(wanted.value, [first, end]))] - first)

    return graph.people.map(traits_of)
