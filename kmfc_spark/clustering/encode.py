"""Nodes as numbers for the kernels, and the prices that make generalization, degrees and neighbourhoods comparable."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.clustering.annealing.cluster_cost import Hierarchies
from kmfc_spark.columns.hierarchy import build_tree
from kmfc_spark.columns.profile import Profile, Values
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job

# Against an NCP of 1: a degree change as large as the mean degree, and an edge that leads to another community.
DEGREE_PRICE = {"resample": 0.25, "edit": 0.55}
NEIGHBOURHOOD_PRICE = {"resample": 0.4, "edit": 0.01}


class Prices(NamedTuple):
    attribute: float  # of one quasi-identifier's full range
    degree: float  # of one edge end
    neighbourhood: float
    mean_degree: float


class Encoded(NamedTuple):
    numbers: Array  # (nodes, columns) in [0, 1], NaN if missing
    leaves: Array  # (nodes, columns): places in `Encoder.hierarchies`
    categories: Array  # (nodes, columns): codes that no two columns share


def prices_for(graph: PackedGraph, job: Job) -> Prices:
    columns, structure = len(graph.profile.quasi_identifiers), job.privacy.structure
    mean_degree = max(2 * graph.edge_count / graph.node_count, 1e-9)
    graph_weight = job.search.graph_weight if graph.edge_count else 0.0
    # KFCMSA's case: the real edges stay, and there is nothing to generalize.
    degrees_alone = structure == "edit" and columns == 0
    return Prices(
        job.search.attribute_weight / max(columns, 1),
        graph_weight * DEGREE_PRICE[structure] / mean_degree,
        0.0 if degrees_alone else graph_weight * NEIGHBOURHOOD_PRICE[structure],
        mean_degree,
    )


def _floats(cells: pa.Array) -> Array:
    """Halved, so that the difference of two cannot overflow."""
    numbers = cells.cast(pa.int32()) if pa.types.is_date(cells.type) else cells
    return np.asarray(numbers.cast(pa.float64(), safe=False).fill_null(np.nan)) / 2


def _scaled(cells: pa.Array, values: Values) -> Array:
    known = _floats(values.known)
    return (_floats(cells) - known[0]) / max(known[-1] - known[0], np.finfo(float).tiny)


class Encoder:
    """Encodes the quasi-identifiers that have more than one value; the others cost nothing."""

    def __init__(self, profile: Profile) -> None:
        varied = [(position + 1, *pair) for position, pair in enumerate(profile.quasi_identifiers)]
        self._numbers = [(at, values) for at, c, values in varied if c.kind != "categorical" and len(values.known) > 1]
        varied = [(at, c, values) for at, c, values in varied if c.kind == "categorical" and values.distinct > 1]
        self._categories = [(at, values) for at, column, values in varied if column.hierarchy is None]
        self._trees = [(at, values, build_tree(column, values)) for at, column, values in varied if column.hierarchy]
        self._sensitive = [(1 + len(profile.quasi_identifiers) + at, v) for at, (_, v) in enumerate(profile.sensitive)]
        self._code_offsets = offsets_of(np.array([values.distinct for _, values in self._categories], np.int64))
        self.category_losses = (1 / (np.diff(self._code_offsets) - 1)).astype(np.float32)
        self.leaf_offsets = offsets_of(np.array([len(tree.leaves) for *_, tree in self._trees], np.int64))
        shape = (self.leaf_offsets[-1], max((tree.labels.shape[1] for *_, tree in self._trees), default=1))
        self.hierarchies = Hierarchies(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
        for (*_, tree), start in zip(self._trees, self.leaf_offsets, strict=False):
            area = np.s_[start : start + len(tree.leaves), : tree.labels.shape[1]]
            self.hierarchies.last_leaves[area], self.hierarchies.losses[area] = start + tree.last_leaves, tree.losses

    def quasi_identifiers(self, table: pa.Table) -> Encoded:
        def matrix(columns: list[Array], dtype: type) -> Array:
            return np.ascontiguousarray(np.array(columns, dtype).reshape(len(columns), len(table)).T)

        leaves = matrix([tree.leaves[values.codes(table[at])] for at, values, tree in self._trees], np.int32)
        codes = matrix([values.codes(table[at]) for at, values in self._categories], np.int32)
        return Encoded(
            matrix([_scaled(table[at], values) for at, values in self._numbers], np.float32),
            leaves + self.leaf_offsets[:-1].astype(np.int32),
            codes + self._code_offsets[:-1].astype(np.int32),
        )

    def sensitive(self, table: pa.Table) -> Array:
        """Codes, as (columns, nodes)."""
        codes = [values.codes(table[at]) for at, values in self._sensitive]
        return np.array(codes, np.int32).reshape(len(codes), len(table))
