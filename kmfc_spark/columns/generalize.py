"""Each cluster's published row: ranges, sets or a hierarchy's labels, and its sensitive values."""

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of, run_starts
from kmfc_spark.columns.domains import Columns, Domain
from kmfc_spark.columns.hierarchy import build_tree
from kmfc_spark.columns.ranges import round_ranges
from kmfc_spark.facts.clusters import MOST_SET_VALUES, POOLED, ClusterRows


def lists_of(sizes: Array, cells: pa.Array | Array) -> pa.Array:
    return pa.ListArray.from_arrays(offsets_of(sizes).astype(np.int32), pa.array(cells))


def sorted_lists(owners: Array, codes: Array) -> pa.Array:
    """The codes of each owner, from 0 up."""
    return lists_of(np.bincount(owners), split_keys(np.sort(pair_keys(owners, codes)))[1])


def as_matrix(columns: list[Array], rows: int) -> Array:
    return np.array(columns, np.float64).reshape(len(columns), rows).T


def _sets(ranks: Array, owners: Array, domain: Domain) -> pa.Array:
    keys = np.sort(pair_keys(owners, domain.published[ranks]))
    owners, codes = split_keys(keys[run_starts(keys)])
    is_long = (np.bincount(owners) > MOST_SET_VALUES)[owners]
    kept = ~is_long
    kept[run_starts(owners)] = True
    names = pa.concat_arrays([domain.labels, pa.array([None, POOLED], pa.string())])
    return lists_of(np.bincount(owners[kept]), names.take(np.where(is_long, len(names) - 1, codes)[kept]))


def _labels(ranks: Array, starts: Array, domain: Domain) -> pa.Array:
    """A label that covers k members has k holders, so a rare value is never one."""
    tree = build_tree(domain.column, domain.values)
    first, last = (extreme.reduceat(tree.leaves[ranks], starts) for extreme in (np.minimum, np.maximum))
    levels = np.argmax(tree.last_leaves[first] >= last[:, None], axis=1)
    return lists_of(np.ones(len(starts), np.int32), pa.array(tree.labels[first, levels], pa.string()))


def generalize(
    columns: Columns, k: int, clusters: Array, sizes: Array, ranks: Array, sensitive: list[pa.Array]
) -> ClusterRows:
    """`ranks` is (members, quasi-identifiers), in runs of `sizes`. A row has a node for each sensitive value."""
    owners, starts = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes), offsets_of(sizes)[:-1]
    ranges, sets = [], []
    for domain, own in zip(columns.quasi_identifiers, ranks.T, strict=False):
        if domain.ordered:
            known = np.where(own < len(domain.values.numbers), own, -1)
            ranges.append(round_ranges(np.minimum.reduceat(own, starts), np.maximum.reduceat(known, starts), domain, k))
        else:
            sets.append(_labels(own, starts, domain) if domain.column.hierarchy else _sets(own, owners, domain))
    lows, highs = (as_matrix([ends[side] for ends in ranges], len(sizes)) for side in range(2))
    node_counts = np.asarray(sensitive[0].value_lengths()) if sensitive else sizes
    return ClusterRows(clusters, node_counts, lows, highs, sets, sensitive)
