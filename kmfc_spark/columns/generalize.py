"""Each cluster's published quasi-identifiers: ranges, sets, or labels of a hierarchy."""

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of, run_starts
from kmfc_spark.columns.hierarchy import build_tree
from kmfc_spark.columns.profile import Values
from kmfc_spark.input.snapshot import Column


def decode(values: Values, codes: Array) -> pa.Array:
    return values.known.take(pa.array(codes, mask=codes == len(values.known)))


def published_fields(column: Column, values: Values) -> list[pa.Field]:
    if column.kind != "categorical":
        return [pa.field(f"{column.name}_{end}", values.known.type) for end in ("min", "max")]
    return [pa.field(column.name, pa.string() if column.hierarchy else pa.list_(pa.string()))]


def _ranges(cells: pa.ChunkedArray, clusters: Array) -> list[pa.Array]:
    grouped = pa.table({"cluster": clusters, "cell": cells}).group_by("cluster", use_threads=False)
    ends = grouped.aggregate([("cell", "min"), ("cell", "max")]).sort_by("cluster")
    return [ends["cell_min"].combine_chunks(), ends["cell_max"].combine_chunks()]


def _sets(codes: Array, clusters: Array, values: Values) -> pa.Array:
    keys = np.sort(pair_keys(clusters, codes))
    owners, members = split_keys(keys[run_starts(keys)])
    return pa.ListArray.from_arrays(offsets_of(np.bincount(owners)).astype(np.int32), decode(values, members))


def _labels(codes: Array, clusters: Array, column: Column, values: Values) -> pa.Array:
    tree, starts = build_tree(column, values), run_starts(clusters)
    first, last = (extreme.reduceat(tree.leaves[codes], starts) for extreme in (np.minimum, np.maximum))
    levels = np.argmax(tree.last_leaves[first] >= last[:, None], axis=1)
    return pa.array(tree.labels[first, levels], pa.string())


def generalize(cells: pa.ChunkedArray, clusters: Array, column: Column, values: Values) -> list[pa.Array]:
    """The columns of `published_fields`, with one row a cluster. `clusters` counts up from 0."""
    if column.kind != "categorical":
        return _ranges(cells, clusters)
    codes = values.codes(cells)
    return [_labels(codes, clusters, column, values) if column.hierarchy else _sets(codes, clusters, values)]
