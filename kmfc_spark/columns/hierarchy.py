"""A column's hierarchy over the values that the input holds, with its leaves in depth-first order."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.columns.profile import Values
from kmfc_spark.input.snapshot import Column


class Tree(NamedTuple):
    """The lowest label that covers a set is that of its first leaf at the first level that reaches its last leaf."""

    leaves: Array  # by code; the missing value is the last leaf, directly under the root
    labels: Array  # (leaves, levels)
    last_leaves: Array  # (leaves, levels)
    holders: Array  # (leaves, levels): the people under the label


def build_tree(column: Column, values: Values) -> Tree:
    assert column.hierarchy is not None
    paths = [column.hierarchy[value] for value in values.texts.to_pylist()]
    order = sorted(range(len(paths)), key=lambda code: paths[code][::-1])
    some_path = next(iter(column.hierarchy.values()))
    labels = np.array([*(paths[code] for code in order), [None] * (len(some_path) - 1) + [some_path[-1]]], object)
    # A label ends where it, or any label above it, changes.
    ends = np.ones(labels.shape, bool)
    ends[:-1] = np.logical_or.accumulate((labels[1:] != labels[:-1])[:, ::-1], axis=1)[:, ::-1]
    last_leaves, holders = np.empty(labels.shape, np.int32), np.empty(labels.shape, np.int64)
    through = np.cumsum(values.counts[[*order, -1]])
    for level in range(labels.shape[1]):
        lasts = np.flatnonzero(ends[:, level])
        widths = np.diff(lasts, prepend=-1)
        last_leaves[:, level] = np.repeat(lasts, widths)
        holders[:, level] = np.repeat(np.diff(through[lasts], prepend=0), widths)
    return Tree(np.append(np.argsort(order), len(order)).astype(np.int32), labels, last_leaves, holders)
