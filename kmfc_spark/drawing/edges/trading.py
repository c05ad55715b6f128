"""The search that gives a wired graph its triangles and its mixing, under one set of prices.

A trade takes two nodes of one group, a giver and a taker, and swaps a neighbour of each. So it keeps every degree and
every count between groups. Each node in turn looks two steps around it, picks a neighbour with whom it has little in
common as the giver, and the member of that group with whom it has most as the taker. Only then is the trade priced
exactly, against a few of the taker's neighbours.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below, uniform
from kmfc_spark.arrays.compiled import Array, fused, hot, kernel, wide
from kmfc_spark.drawing.edges.accounts import (
    MixingAccounts,
    TriangleAccounts,
    book_link,
    book_triangles,
    link_price,
    reprice_triangles,
    triangle_price,
)

# Marks on the nodes around a trade.
_GIVERS, _TAKERS, _VISITOR = 1, 2, 4


class Network(NamedTuple):
    """A region's edges in rows, on nodes that are numbered group by group."""

    offsets: Array
    neighbours: Array
    groups: Array  # by node
    group_offsets: Array
    communities: Array  # by node


class Pace(NamedTuple):
    reach: int  # entries of a neighbour's row that a node looks at
    tried_share: float  # of a node's edges, in a visit
    takers: int  # members of the giver's group that are considered
    returns: int  # neighbours of the taker that are priced
    knob: float
    knob2: float


class _Scratch(NamedTuple):
    common: Array  # by node: its neighbours in common with the visitor; all zero between visits
    seen: Array  # the nodes whose `common` is not zero
    marks: Array  # by node; all zero between trades
    thirds: Array


@kernel
def count_triangles(network: Network) -> Array:
    """The triangles at each node. Each edge is counted through its shorter row."""
    offsets, neighbours = network.offsets, network.neighbours
    doubled, marks = np.zeros(len(offsets) - 1, np.int64), np.zeros(len(offsets) - 1, np.uint8)
    for node in range(len(doubled)):
        row = neighbours[offsets[node] : offsets[node + 1]]
        for other in row:
            marks[other] = 1
        for other in row:
            if (offsets[other + 1] - offsets[other], wide(other)) < (len(row), node):
                common = 0
                for entry in range(offsets[other], offsets[other + 1]):
                    common += marks[np.uint32(neighbours[np.uint64(entry)])]
                doubled[node] += common
                doubled[other] += common
        for other in row:
            marks[other] = 0
    return doubled // 2


@fused
def _length(network: Network, node: int) -> int:
    return wide(network.offsets[node + 1] - network.offsets[node])


@fused
def _look_through(network: Network, scratch: _Scratch, seen: int, friend: int, reach: int, state: Array) -> int:
    """Count a stretch of the friend's row as common neighbours. Returns the new number of nodes seen."""
    start, length = network.offsets[friend], _length(network, friend)
    if length > reach:
        start, length = start + below(state, length - reach + 1), reach
    for entry in range(start, start + length):
        other = np.uint32(network.neighbours[np.uint64(entry)])  # unsigned indices spare the test for negative ones
        scratch.seen[np.uint64(seen)] = other
        seen += scratch.common[other] == 0
        scratch.common[other] += 1
    return seen


@fused
def _toggle_marks(network: Network, marks: Array, node: int, mark: int) -> None:
    for entry in range(network.offsets[node], network.offsets[node + 1]):
        marks[np.uint32(network.neighbours[np.uint64(entry)])] ^= mark


@fused
def _list_thirds(network: Network, scratch: _Scratch, node: int) -> int:
    """List the node's marked neighbours in `thirds`, and return their number."""
    count = 0
    for entry in range(network.offsets[node], network.offsets[node + 1]):
        other = np.uint32(network.neighbours[np.uint64(entry)])
        scratch.thirds[np.uint64(count)] = other
        count += scratch.marks[other] != 0
    return count


@fused
def _shift_worth(
    network: Network, triangles: TriangleAccounts, scratch: _Scratch, node: int, giver: int, taker: int
) -> tuple[float, bool]:
    """The price of the node's triangles with the taker less those with the giver; and if it knows the visitor."""
    with_giver, with_taker, worth, all_marks = 0, 0, 0.0, 0
    for position in range(_list_thirds(network, scratch, node)):
        third = wide(scratch.thirds[position])
        mark = wide(scratch.marks[third])
        lost, won = mark & _GIVERS, (mark & _TAKERS) >> 1
        with_giver, with_taker, all_marks = with_giver + lost, with_taker + won, all_marks | mark
        worth += (won - lost) * triangle_price(triangles, third)
    own = triangle_price(triangles, node)
    worth += with_taker * (own + triangle_price(triangles, taker))
    worth -= with_giver * (own + triangle_price(triangles, giver))
    return worth, all_marks >= _VISITOR


@fused
def _book_shift(
    network: Network, triangles: TriangleAccounts, scratch: _Scratch, node: int, giver: int, taker: int, sign: int
) -> None:
    """Book the triangles of a node that goes from the giver to the taker, or with a sign of -1 the other way."""
    with_giver, with_taker = 0, 0
    for position in range(_list_thirds(network, scratch, node)):
        third = wide(scratch.thirds[position])
        mark = wide(scratch.marks[third])
        lost, won = mark & _GIVERS, (mark & _TAKERS) >> 1
        with_giver, with_taker = with_giver + lost, with_taker + won
        book_triangles(triangles, third, sign * (won - lost))
    book_triangles(triangles, node, sign * (with_taker - with_giver))
    book_triangles(triangles, taker, sign * with_taker)
    book_triangles(triangles, giver, -sign * with_giver)
    reprice_triangles(triangles, node)


@fused
def _replace(network: Network, node: int, old: int, new: int) -> None:
    entry = network.offsets[node]
    while network.neighbours[entry] != old:
        entry += 1
    network.neighbours[entry] = new


@hot
def _try_trade(
    network: Network,
    triangles: TriangleAccounts,
    mixing: MixingAccounts,
    scratch: _Scratch,
    pace: Pace,
    visitor: int,
    giver: int,
    taker: int,
    state: Array,
) -> bool:
    """Move the visitor from the giver to the taker, and one of the taker's neighbours back, if that pays."""
    marks, start, length = scratch.marks, network.offsets[taker], _length(network, taker)
    _toggle_marks(network, marks, giver, _GIVERS)
    _toggle_marks(network, marks, taker, _TAKERS)
    best, best_gain = -1, 1e-9
    if marks[visitor] == _GIVERS:
        marks[giver], marks[taker], marks[visitor] = 0, 0, _VISITOR
        lead = _shift_worth(network, triangles, scratch, visitor, giver, taker)[0]
        lead += link_price(mixing, visitor, taker) - link_price(mixing, visitor, giver)
        home = network.communities[giver]
        turn, priced = below(state, length), 0
        for step in range(min(length, 8 * pace.returns) if lead > 0 else 0):
            other = wide(network.neighbours[start + (turn + step if turn + step < length else turn + step - length)])
            if marks[other] != _TAKERS or _length(network, other) * uniform(state) > 4 * pace.reach:
                continue
            # Else nodes would specialize in one community, and communities come out sharper than they are.
            if pace.knob > 0 and (network.communities[other] == home) != (network.communities[visitor] == home):
                continue
            worth, linked = _shift_worth(network, triangles, scratch, other, giver, taker)
            gain = lead - worth + link_price(mixing, other, giver) - link_price(mixing, other, taker)
            if linked:  # `lead` counted a triangle with the edge that goes
                gain -= triangle_price(triangles, visitor) + triangle_price(triangles, taker)
                gain -= triangle_price(triangles, other)
            if gain > best_gain:
                best, best_gain = other, gain
            priced += 1
            if priced == pace.returns:
                break
    if best >= 0:
        marks[best] = 0
        _book_shift(network, triangles, scratch, visitor, giver, taker, 1)
        _book_shift(network, triangles, scratch, best, giver, taker, -1)
        reprice_triangles(triangles, giver)
        reprice_triangles(triangles, taker)
        for node, old, new in ((visitor, giver, taker), (best, taker, giver)):
            book_link(mixing, node, old, -1)
            book_link(mixing, node, new, 1)
            _replace(network, node, old, new)
        _replace(network, giver, visitor, best)
        _replace(network, taker, best, visitor)
    for node in (giver, taker):
        for entry in range(network.offsets[node], network.offsets[node + 1]):
            marks[np.uint32(network.neighbours[np.uint64(entry)])] = 0
    return best >= 0


@hot
def _visit(
    network: Network,
    triangles: TriangleAccounts,
    mixing: MixingAccounts,
    scratch: _Scratch,
    pace: Pace,
    visitor: int,
    state: Array,
) -> int:
    start, length, common = network.offsets[visitor], _length(network, visitor), scratch.common
    tries = min(int(length * pace.tried_share + uniform(state)), pace.reach // 4)
    if tries == 0:
        return 0
    seen, trades, friends_price, looked = 0, 0, 0.0, min(length, 2 * pace.reach)
    for entry in range(start, start + looked):
        friend = wide(network.neighbours[entry])
        seen = _look_through(network, scratch, seen, friend, pace.reach, state)
        friends_price += triangle_price(triangles, friend)
    for _ in range(tries):
        price = triangle_price(triangles, visitor) + friends_price / looked
        giver, giver_worth = -1, np.inf
        for _ in range(2):
            friend = wide(network.neighbours[start + below(state, length)])
            worth = common[friend] * (price + triangle_price(triangles, friend)) + link_price(mixing, visitor, friend)
            if worth < giver_worth:
                giver, giver_worth = friend, worth
        first, last = network.group_offsets[network.groups[giver]], network.group_offsets[network.groups[giver] + 1]
        if last - first < 2:
            continue
        # A hub has more in common with everyone, also with the neighbour that it must give back.
        total, turn, span = 0, below(state, last - first), min(last - first, pace.takers)
        turn = min(max(first + turn - span // 2, first), last - span)
        for member in range(turn, turn + span):
            total += common[member] * (member != visitor)
        usual = pace.knob2 * total / (network.offsets[turn + span] - network.offsets[turn])
        taker = -1
        best = giver_worth - usual * _length(network, giver) * (price + triangle_price(triangles, giver))
        for entry in range(start, start + looked):
            scratch.marks[np.uint32(network.neighbours[np.uint64(entry)])] = 1
        for member in range(turn, turn + span):
            if scratch.marks[member] or member == visitor:
                continue
            excess = common[member] * (0.5 + uniform(state)) - usual * _length(network, member)
            worth = excess * (price + triangle_price(triangles, member)) + link_price(mixing, visitor, member)
            if worth > best:
                taker, best = member, worth
        for entry in range(start, start + looked):
            scratch.marks[np.uint32(network.neighbours[np.uint64(entry)])] = 0
        if taker < 0 or taker == giver:
            continue
        if (_length(network, giver) + _length(network, taker)) * uniform(state) > 8 * pace.reach:
            continue
        if _try_trade(network, triangles, mixing, scratch, pace, visitor, giver, taker, state):
            seen = _look_through(network, scratch, seen, taker, pace.reach, state)
            trades += 1
    for position in range(seen):
        common[np.uint32(scratch.seen[position])] = 0
    return trades


@kernel
def sweep(
    network: Network, triangles: TriangleAccounts, mixing: MixingAccounts, pace: Pace, visitors: Array, state: Array
) -> int:
    """Visit these nodes in order. Changes the network's rows and the accounts, and returns the number of trades."""
    nodes, trades = len(network.groups), 0
    scratch = _Scratch(
        np.zeros(nodes, np.uint16), np.empty(nodes + 1, np.int32), np.zeros(nodes, np.uint8), np.empty(nodes, np.int32)
    )
    for visitor in visitors:
        trades += _visit(network, triangles, mixing, scratch, pace, wide(visitor), state)
    return trades
