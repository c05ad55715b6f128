"""Fits lists to the table of pairs: a move is made if it lowers the chi-square distance.

Two lists of one taste trade an item, or two nodes of one family trade their lists. So lengths, and the counts by
taste, stay as they were dealt.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below
from kmfc_spark.arrays.compiled import Array, fused, kernel


class Lists(NamedTuple):
    offsets: Array
    items: Array
    nodes: Array  # by list
    columns: Array  # (nodes, mixed columns): the node's columns of the table


class Table(NamedTuple):
    excess: Array  # (paired items, columns): the count less its target
    weights: Array


class _Difference(NamedTuple):
    """What one of two lists has and the other lacks: paired items, then the nodes' columns, then other items."""

    features: Array
    signs: Array  # 1 for the first list's, -1 for the second's
    slots: Array
    marks: Array  # by item; all 0 between uses


@fused
def _add_items(lists: Lists, one: int, other: int, least: int, most: int, found: _Difference, count: int) -> int:
    for hand, sign in ((one, 1), (other, -1)):
        for slot in range(lists.offsets[hand], lists.offsets[hand + 1]):
            item = lists.items[slot]
            found.features[count], found.signs[count], found.slots[count] = item, sign, slot
            count += (least <= item) & (item < most) & (found.marks[item] != 0)
    return count


@fused
def _differ(lists: Lists, one: int, other: int, paired: int, found: _Difference) -> tuple[int, int, int]:
    """Where each of the three parts ends."""
    for hand, sign in ((one, 1), (other, -1)):
        for slot in range(lists.offsets[hand], lists.offsets[hand + 1]):
            found.marks[lists.items[slot]] += sign
    common = tabled = _add_items(lists, one, other, 0, paired, found, 0)
    for column in range(lists.columns.shape[1]):
        own, theirs = lists.columns[lists.nodes[one], column], lists.columns[lists.nodes[other], column]
        if own != theirs:
            found.features[tabled], found.features[tabled + 1] = own, theirs
            found.signs[tabled], found.signs[tabled + 1] = 1, -1
            tabled += 2
    count = _add_items(lists, one, other, paired, len(found.marks), found, tabled)
    for hand in (one, other):
        for slot in range(lists.offsets[hand], lists.offsets[hand + 1]):
            found.marks[lists.items[slot]] = 0
    return common, tabled, count


@fused
def _move(table: Table, found: _Difference, at: int, partner: int, first: int, last: int, apply: bool) -> float:
    """What it adds to the distance if an item changes sides, and the features from `first` to `last` do not."""
    item, rise = found.features[at], 0.0
    for place in range(first, last):
        if place != at and place != partner:
            feature, step = found.features[place], -found.signs[at] * found.signs[place]
            rise += table.weights[item, feature] * (1 + 2 * step * table.excess[item, feature])
            if apply:
                table.excess[item, feature] += step
                if feature < len(table.excess):
                    table.excess[feature, item] += step
    return rise


@fused
def _trade_items(lists: Lists, table: Table, found: _Difference, one: int, other: int, state: Array) -> None:
    common, tabled, count = _differ(lists, one, other, len(table.excess), found)
    for at in range(common):
        partner = below(state, count - tabled + common)
        partner += (partner >= common) * (tabled - common)
        if found.signs[partner] == found.signs[at]:
            continue
        for apply in (False, True):
            rise = _move(table, found, at, partner, 0, tabled, apply)
            if partner < common:
                rise += _move(table, found, partner, at, 0, tabled, apply)
            if apply:
                here, there = found.slots[at], found.slots[partner]
                lists.items[here], lists.items[there] = lists.items[there], lists.items[here]
                found.slots[at], found.slots[partner] = there, here
                found.signs[at], found.signs[partner] = found.signs[partner], found.signs[at]
            elif rise >= 0:
                break


@fused
def _trade_lists(lists: Lists, table: Table, found: _Difference, one: int, other: int) -> None:
    common, tabled, _ = _differ(lists, one, other, len(table.excess), found)
    for apply in (False, True):
        rise = 0.0
        for at in range(common):
            rise += _move(table, found, at, at, common, tabled, apply)
        if apply:
            lists.nodes[one], lists.nodes[other] = lists.nodes[other], lists.nodes[one]
        elif rise >= 0:
            break


@kernel
def trade(
    lists: Lists, table: Table, tastes: Array, families: Array, item_count: int, sweeps: int, state: Array
) -> None:
    """`tastes` and `families` are the bounds of runs of lists. A sweep costs the squares of the lists' paired items."""
    size = 2 * (np.diff(lists.offsets).max() + lists.columns.shape[1]) + 1
    found = _Difference(
        np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int64), np.zeros(item_count, np.int8)
    )
    for _ in range(sweeps):
        for bounds, whole_lists in ((families, True), (tastes, False)):
            for group in range(0 if whole_lists and lists.columns.shape[1] < 2 else len(bounds) - 1):
                for one in range(bounds[group], bounds[group + 1]):
                    other = bounds[group] + below(state, bounds[group + 1] - bounds[group])
                    if whole_lists:
                        _trade_lists(lists, table, found, one, other)
                    else:
                        _trade_items(lists, table, found, one, other, state)
