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
    overshoot,
    reprice_triangles,
    triangle_price,
)
from kmfc_spark.drawing.edges.network import Network, degree, entries, set_marks

# Marks on the nodes around a trade: the giver's neighbours, the taker's, and the visitor.
_GIVERS, _TAKERS, _VISITOR = 1, 2, 4
# Added to `common` for the visitor and its neighbours, who cannot be takers.
_LINKED = 1 << 15
# Rows longer than so many reaches take part only now and then, so that a hub costs no more than its edges.
_LONG_ROW = 4
# So many members of the giver's group are compared; with more, the same few are tried again and again. Some are priced
# whatever they have in common with the visitor, as they may serve the mixing, and the others only if they lead so far.
_TAKERS_COMPARED, _STRANGERS = 32, 6
# In a larger group, few members have anything in common with the visitor. So takers are sought among so many who have.
_LARGE_GROUP, _SEEN_COMPARED = 256, 128
# A trade that promises less is not worth the time that it takes to price.
_LEAST_PROMISE = 0.1


class Pace(NamedTuple):
    tried_share: float  # of a node's edges, in a visit
    reach: int  # entries of a neighbour's row that a visitor looks at
    givers: int  # neighbours of the visitor, of which the weakest is the giver
    returns: int  # neighbours of the taker that are priced
    heat: float  # the most that a trade may lose


class Market(NamedTuple):
    network: Network
    triangles: TriangleAccounts
    mixing: MixingAccounts
    embedding: float  # the price of an edge's being in any triangle at all
    leeways: Array  # by node: how many more neighbours in its own community it may give up


class _Shift(NamedTuple):
    """A node's edge to the taker, against its edge to the giver."""

    worth: float
    rise: float  # in the sum of clustering coefficients
    knows_visitor: bool


class _Scratch(NamedTuple):
    common: Array  # by node: its neighbours in common with the visitor; all zero between visits
    seen: Array  # the nodes whose `common` is not zero
    marks: Array  # by node; all zero between trades
    thirds: Array


@fused
def _look_through(network: Network, scratch: _Scratch, seen: int, friend: int, reach: int, state: Array) -> int:
    """Count a stretch of the friend's row as common neighbours. Returns the new number of nodes seen."""
    start, length = network.offsets[friend], degree(network, friend)
    if length > reach:
        start, length = start + below(state, length - reach + 1), reach
    for entry in range(np.uint64(start), np.uint64(start + length)):
        other = network.neighbours[entry]
        scratch.seen[np.uint64(seen)] = other
        seen += scratch.common[other] == 0
        scratch.common[other] += 1
    scratch.seen[seen] = friend
    seen += scratch.common[friend] == 0
    scratch.common[friend] |= _LINKED
    return seen


@fused
def _list_thirds(network: Network, scratch: _Scratch, node: int) -> int:
    """List the node's marked neighbours in `thirds`, and return their number."""
    count = 0
    for entry in entries(network, node):
        other = network.neighbours[entry]
        scratch.thirds[np.uint64(count)] = other
        count += scratch.marks[other] != 0
    return count


@fused
def _price_shift(market: Market, scratch: _Scratch, node: int, giver: int, taker: int) -> _Shift:
    triangles, with_giver, with_taker, worth, rise, all_marks = market.triangles, 0, 0, 0.0, 0.0, 0
    for position in range(_list_thirds(market.network, scratch, node)):
        third = scratch.thirds[position]
        mark = wide(scratch.marks[third])
        lost, won = mark & _GIVERS, (mark & _TAKERS) >> 1
        with_giver, with_taker, all_marks = with_giver + lost, with_taker + won, all_marks | mark
        worth += (won - lost) * triangle_price(triangles, wide(third))
        rise += (won - lost) * triangles.shares[third]
    for corner, change in ((node, with_taker - with_giver), (taker, with_taker), (giver, -with_giver)):
        worth += change * triangle_price(triangles, corner)
        rise += change * triangles.shares[corner]
    worth += market.embedding * (min(with_taker, 1) - min(with_giver, 1))
    worth += link_price(market.mixing, node, taker) - link_price(market.mixing, node, giver)
    return _Shift(worth, rise, all_marks >= _VISITOR)


@fused
def _shift(market: Market, scratch: _Scratch, node: int, giver: int, taker: int, sign: int) -> None:
    """Book a node's move from the giver to the taker, or with a sign of -1 the other way."""
    triangles, with_giver, with_taker = market.triangles, 0, 0
    for position in range(_list_thirds(market.network, scratch, node)):
        third = wide(scratch.thirds[position])
        mark = wide(scratch.marks[third])
        lost, won = mark & _GIVERS, (mark & _TAKERS) >> 1
        with_giver, with_taker = with_giver + lost, with_taker + won
        book_triangles(triangles, third, sign * (won - lost))
    book_triangles(triangles, node, sign * (with_taker - with_giver))
    at_home = market.network.communities[node] == market.network.communities[giver]
    for member, step, count in ((taker, sign, with_taker), (giver, -sign, with_giver)):
        book_triangles(triangles, member, step * count)
        book_link(market.mixing, node, member, step)
        market.leeways[member] += step * at_home
        reprice_triangles(triangles, member)
    reprice_triangles(triangles, node)


@fused
def _replace(network: Network, node: int, old: int, new: int) -> None:
    entry = network.offsets[node]
    while network.neighbours[entry] != old:
        entry += 1
    network.neighbours[entry] = new


@fused
def _best_return(
    market: Market, scratch: _Scratch, pace: Pace, visitor: int, giver: int, taker: int, state: Array
) -> int:
    """The best of a few of the taker's neighbours to give back, or -1 if none pays."""
    network, triangles, best, best_gain = market.network, market.triangles, -1, 1e-9 - pace.heat * uniform(state)
    lead = _price_shift(market, scratch, visitor, giver, taker)
    home, length, priced = network.communities[giver], degree(network, taker), 0
    at_home, turn = network.communities[visitor] == home, below(state, length)
    mixable = market.leeways[giver if at_home else taker] > 0
    for step in range(min(length, 8 * pace.returns) if lead.worth > best_gain else 0):
        other = wide(network.neighbours[network.offsets[taker] + (turn + step - length * (turn + step >= length))])
        if scratch.marks[other] != _TAKERS or not (mixable or (network.communities[other] == home) == at_home):
            continue
        if degree(network, other) * uniform(state) > _LONG_ROW * pace.reach:
            continue
        shift = _price_shift(market, scratch, other, giver, taker)
        gain, rise = lead.worth - shift.worth, lead.rise - shift.rise
        if shift.knows_visitor:  # `lead` counted a triangle on the edge that goes
            for corner in (visitor, taker, other):
                gain, rise = gain - triangle_price(triangles, corner), rise - triangles.shares[corner]
        if gain > best_gain and gain - overshoot(triangles, giver, rise) > best_gain:
            best, best_gain = other, gain
        priced += 1
        if priced == pace.returns:
            break
    return best


@hot
def _try_trade(
    market: Market, scratch: _Scratch, pace: Pace, visitor: int, giver: int, taker: int, state: Array
) -> bool:
    """Move the visitor from the giver to the taker, and one of the taker's neighbours back, if that pays."""
    network, marks, back = market.network, scratch.marks, -1
    set_marks(network, marks, giver, _GIVERS)
    for entry in entries(network, taker):
        marks[network.neighbours[entry]] |= _TAKERS
    if marks[visitor] == _GIVERS:
        marks[giver], marks[taker], marks[visitor] = 0, 0, _VISITOR
        back = _best_return(market, scratch, pace, visitor, giver, taker, state)
    if back >= 0:
        marks[back] = 0
        for node, sign in ((visitor, 1), (back, -1)):
            _shift(market, scratch, node, giver, taker, sign)
        for node, old, new in (
            (visitor, giver, taker),
            (back, taker, giver),
            (giver, visitor, back),
            (taker, back, visitor),
        ):
            _replace(network, node, old, new)
    set_marks(network, marks, giver, 0)
    set_marks(network, marks, taker, 0)
    return back >= 0


@fused
def _estimate(market: Market, price: float, member: int, common: float) -> float:
    """About what the visitor's triangles with this node are worth. `price` is for their other two corners."""
    return common * (price + triangle_price(market.triangles, member))


@fused
def _pick_taker(
    market: Market, scratch: _Scratch, seen: int, pace: Pace, visitor: int, giver: int, price: float, state: Array
) -> int:
    """The member of the giver's group that promises most, or the giver if none promises more than it."""
    network, common = market.network, scratch.common
    start, end = network.group_offsets[network.groups[giver]], network.group_offsets[network.groups[giver] + 1]
    span = min(end - start, _TAKERS_COMPARED)
    first = min(max(start + below(state, end - start) - span // 2, start), end - span)
    shared, turn, record = common[giver] & (_LINKED - 1), below(state, span), 0.0
    best = _estimate(market, price, giver, 1.0 * shared) + (shared > 0) * market.embedding
    taker, best = giver, best + link_price(market.mixing, visitor, giver) + _LEAST_PROMISE - pace.heat * uniform(state)
    is_large, looks, place = end - start > _LARGE_GROUP, span, 0
    if is_large:
        looks, place = _STRANGERS + min(seen, _SEEN_COMPARED), below(state, seen)
    for step in range(looks):
        member = wide(first + turn + step - span * (turn + step >= span))
        if is_large and step >= _STRANGERS:
            place = (place + 1) * (place + 1 < seen)
            member = wide(scratch.seen[place])
            if not start <= member < end:
                continue
        shared = common[member]
        if shared >= _LINKED or (shared == 0 and step >= _STRANGERS):
            continue
        # Blurred, or a trade that does not pay would be tried again and again.
        worth = _estimate(market, price, member, shared * 2 * uniform(state))
        if worth > record or step < _STRANGERS:
            record = max(record, worth)
            worth += link_price(market.mixing, visitor, member) + (shared > 0) * market.embedding
            if worth > best:
                taker, best = member, worth
    return taker


@hot
def _visit(market: Market, scratch: _Scratch, pace: Pace, visitor: int, state: Array) -> None:
    network, common = market.network, scratch.common
    start, length = network.offsets[visitor], degree(network, visitor)
    tries = min(int(length * pace.tried_share + uniform(state)), pace.reach // 4, length)
    if tries == 0:
        return
    common[visitor], scratch.seen[0] = _LINKED, visitor
    seen, friends_price, looked = 1, 0.0, min(length, 2 * pace.reach)
    for entry in range(start, start + looked):
        seen = _look_through(network, scratch, seen, wide(network.neighbours[entry]), pace.reach, state)
        friends_price += triangle_price(market.triangles, wide(network.neighbours[entry]))
    for _ in range(tries):
        price, giver, least = triangle_price(market.triangles, visitor) + friends_price / looked, -1, np.inf
        for _ in range(pace.givers):
            friend = wide(network.neighbours[start + below(state, length)])
            shared = common[friend] & (_LINKED - 1)
            worth = _estimate(market, price, friend, 1.0 * shared) + (shared > 0) * market.embedding
            worth += link_price(market.mixing, visitor, friend)
            if worth < least:
                giver, least = friend, worth
        taker = _pick_taker(market, scratch, seen, pace, visitor, giver, price, state)
        if taker == giver or degree(network, taker) == 0:
            continue
        affordable = (degree(network, giver) + degree(network, taker)) * uniform(state) <= 2 * _LONG_ROW * pace.reach
        if affordable and _try_trade(market, scratch, pace, visitor, giver, taker, state):
            seen = _look_through(network, scratch, seen, taker, pace.reach, state)
    for position in range(seen):
        common[scratch.seen[position]] = 0


@kernel
def visit_all(market: Market, pace: Pace, visitors: Array, state: Array) -> None:
    """Changes the network's rows and the accounts."""
    count = len(market.leeways) + 1
    scratch = _Scratch(
        np.zeros(count, np.uint16), np.empty(count, np.uint32), np.zeros(count, np.uint8), np.empty(count, np.uint32)
    )
    for visitor in visitors:
        _visit(market, scratch, pace, wide(visitor), state)
