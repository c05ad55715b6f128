"""Fits made-up values to the noisy tables: a move is made if it lowers their chi-square distance.

A move gives a node another value of its row, or swaps a value between two cluster mates. Sensitive values only swap.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below, uniform
from kmfc_spark.arrays.compiled import Array, fused, hot, wide
from kmfc_spark.drawing.options import Options

# Of the proposals for a node of an old row, the share that come from the whole column.
_LEAVING_SHARE = 0.3


class Tables(NamedTuple):
    """Each column's shares and then the two-way tables, end to end, with an index by column."""

    excess: Array  # the count less its target
    weights: Array
    code_offsets: Array  # by column: where its shares start
    cell_of: Array  # laid out as the shares
    partner_offsets: Array  # by column: its run of `partners`
    partners: Array  # rows of (the other column, the table's start, this column's stride, the other's stride)


class Nodes(NamedTuple):
    offsets: Array  # of the clusters
    codes: Array  # (nodes, columns)
    cells: Array  # (nodes, columns + 1): the degree is last
    outside: Array  # (nodes, columns): the value was not drawn from the row
    may_leave: Array  # by cluster
    is_dealt: Array  # by column: it is sensitive


@fused
def _propose(options: Options, tables: Tables, row: int, column: int, state: Array) -> int:
    if options.missing_chances[row, column] > 0 and uniform(state) < options.missing_chances[row, column]:
        return int(tables.code_offsets[column + 1] - tables.code_offsets[column] - 1)
    first, last, start = options.firsts[row, column], options.lasts[row, column], options.starts[row, column]
    mass = start + uniform(state) * (options.ends[row, column] - start)
    while first < last:
        middle = (first + last) >> 1
        if options.cumulative[middle] < mass:
            first = middle + 1
        else:
            last = middle
    return int(options.codes[first])


@hot
def start_values(nodes: Nodes, options: Options, tables: Tables, state: Array) -> None:
    for cluster in range(len(nodes.may_leave)):
        for node in range(nodes.offsets[cluster], nodes.offsets[cluster + 1]):
            for column in range(len(nodes.is_dealt)):
                if not nodes.is_dealt[column]:
                    nodes.codes[node, column] = _propose(options, tables, cluster, column, state)
                nodes.cells[node, column] = tables.cell_of[tables.code_offsets[column] + nodes.codes[node, column]]


@fused
def _shift(tables: Tables, source: int, target: int, apply: bool) -> float:
    """What moving one node between two cells adds to the distance."""
    if apply:
        tables.excess[source] -= 1
        tables.excess[target] += 1
        return 0.0
    leaving, arriving = 1 - 2 * tables.excess[source], 1 + 2 * tables.excess[target]
    return float(tables.weights[source] * leaving + tables.weights[target] * arriving)


@fused
def _change(nodes: Nodes, tables: Tables, node: int, column: int, code: int, apply: bool) -> float:
    base, old = tables.code_offsets[column], wide(nodes.cells[node, column])
    new, rise = wide(tables.cell_of[base + code]), _shift(tables, base + nodes.codes[node, column], base + code, apply)
    for at in range(tables.partner_offsets[column], tables.partner_offsets[column + 1] if new != old else 0):
        partner = tables.partners[at]
        start = partner[1] + partner[3] * nodes.cells[node, partner[0]]
        rise += _shift(tables, start + partner[2] * old, start + partner[2] * new, apply)
    if apply:
        nodes.codes[node, column], nodes.cells[node, column] = code, new
    return rise


@fused
def _swap(nodes: Nodes, tables: Tables, node: int, mate: int, column: int, apply: bool) -> float:
    own, theirs, rise = wide(nodes.cells[node, column]), wide(nodes.cells[mate, column]), 0.0
    for at in range(tables.partner_offsets[column], tables.partner_offsets[column + 1]):
        partner = tables.partners[at]
        here = partner[1] + partner[3] * nodes.cells[node, partner[0]]
        there = partner[1] + partner[3] * nodes.cells[mate, partner[0]]
        if here != there:
            rise += _shift(tables, here + partner[2] * own, here + partner[2] * theirs, apply)
            rise += _shift(tables, there + partner[2] * theirs, there + partner[2] * own, apply)
    if apply:
        codes, outside = nodes.codes, nodes.outside
        codes[node, column], codes[mate, column] = codes[mate, column], codes[node, column]
        outside[node, column], outside[mate, column] = outside[mate, column], outside[node, column]
        nodes.cells[node, column], nodes.cells[mate, column] = theirs, own
    return rise


@hot
def sweep(nodes: Nodes, options: Options, tables: Tables, leaving_price: float, state: Array) -> float:
    """Try a swap and a change for each node and column. Returns by how much the distance fell."""
    gain, whole_column = 0.0, len(nodes.may_leave)
    for cluster in range(len(nodes.may_leave)):
        first, size = nodes.offsets[cluster], nodes.offsets[cluster + 1] - nodes.offsets[cluster]
        for column in range(len(nodes.is_dealt)):
            is_fixed = options.firsts[cluster, column] == options.lasts[cluster, column]
            is_fixed = is_fixed and options.missing_chances[cluster, column] == 0 and not nodes.may_leave[cluster]
            for node in range(first, first + size * (nodes.is_dealt[column] or not is_fixed)):
                mate = first + below(state, size)
                if nodes.cells[mate, column] != nodes.cells[node, column]:
                    rise = _swap(nodes, tables, node, mate, column, False)
                    if rise < 0:
                        gain += _swap(nodes, tables, node, mate, column, True) - rise
                if nodes.is_dealt[column]:
                    continue
                leaves = nodes.may_leave[cluster] and uniform(state) < _LEAVING_SHARE
                code = _propose(options, tables, whole_column if leaves else cluster, column, state)
                if code == nodes.codes[node, column]:
                    nodes.outside[node, column] &= leaves
                    continue
                rise = _change(nodes, tables, node, column, code, False)
                rise += leaving_price * (int(leaves) - int(nodes.outside[node, column]))
                if rise < 0:
                    gain += _change(nodes, tables, node, column, code, True) - rise
                    nodes.outside[node, column] = leaves
    return gain


def index_partners(widths: Array, pairs: Array, starts: Array) -> tuple[Array, Array]:
    """`Tables.partner_offsets` and `Tables.partners`, for tables that begin at `starts`."""
    row_strides, ones = widths[pairs[:, 1]], np.ones(len(pairs), np.int64)
    both_ways = [(pairs[:, 1], starts, row_strides, ones), (pairs[:, 0], starts, ones, row_strides)]
    partners, owners = np.vstack([np.column_stack(way) for way in both_ways]), pairs.T.ravel()
    order = np.argsort(owners, kind="stable")
    return np.searchsorted(owners[order], np.arange(len(widths) + 1)), partners[order]
