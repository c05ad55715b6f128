"""The input's clustering coefficient by community, from sampled wedges."""

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, linked_pairs, sample_wedges
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.secret import Secret

# Gives the mean coefficient with a standard error under 0.001.
WEDGES = 300_000


def coefficient_sums(graph: PackedGraph, groups: Array, secret: Secret) -> Array:
    """For each group of nodes, the sum of its members' local clustering coefficients. Group -1 is left out."""
    assert graph.rows is not None
    wedges_per_node = min(WEDGES / max(int((graph.degrees > 1).sum()), 1), 400)

    def sample(shard: int, rows: Rows) -> tuple[Array, Array]:
        centres = rows.first + np.flatnonzero(np.diff(rows.offsets) > 1)
        offset = secret.generator("wedges", shard).random()
        picks = (np.arange(offset, len(centres) * wedges_per_node) / wedges_per_node).astype(np.int64)
        centres = centres[picks[picks < len(centres)]]
        return centres.astype(np.int32), sample_wedges(rows, centres, secret.state("wedge ends", shard))

    centres, ends = map(np.concatenate, zip(*graph.rows.collect(sample), strict=True))
    closed = np.concatenate(graph.rows.collect(lambda _, rows: np.flatnonzero(linked_pairs(rows, ends))))
    return np.bincount(groups[centres[closed]] + 1, minlength=groups.max() + 2)[1:] / wedges_per_node
