"""Triangle closing: two cluster mates trade a neighbour each whenever that closes triangles.

A trade keeps every degree and every count of edges between two clusters. Each cluster in turn builds the subgraph
among its neighbours once, and keeps a table of how many triangles each neighbour would close with each member.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below, shuffle
from kmfc_spark.arrays.compiled import Array, fused, hot, inlined, kernel, wide
from kmfc_spark.arrays.runs import order_by_label

_LARGEST_TABLE = 1 << 24
_PARTNERS_TRIED = 32
_PASSES = 3
_SHUFFLED_TOGETHER = 2048
_STALLED_GAIN = 0.002


class Seating(NamedTuple):
    """A graph on seats. Its own seats come first, in runs by cluster; the others' edges cannot be traded."""

    ends: Array  # ends 2e and 2e + 1 are the seats of edge e
    seat_offsets: Array
    degrees: Array  # by seat, over the whole graph
    groups: Array  # by seat: whose clustering coefficient it counts toward


class _Index(NamedTuple):
    """The ends in rows by seat. An edge is also listed upward, at its end of lower degree, to find it cheaply."""

    row_ends: Array
    row_offsets: Array
    upward_seats: Array  # laid out as `row_ends`; a row's first `upward_counts` entries are used
    upward_counts: Array
    upward_positions: Array  # by end: its place in `upward_seats`, or -1 if it leads down
    shares: Array  # by seat: what one triangle adds to its clustering coefficient
    local: Array  # by seat: its number among the current cluster's neighbours, or -1


class _Table(NamedTuple):
    """One cluster's neighbours."""

    seats: Array
    offsets: Array  # the subgraph among them
    links: Array
    scores: Array  # (neighbours, members): triangles that the edge closes, or would
    linked: Array  # (neighbours, members)
    mates: Array  # (members, members): the edges inside
    befriended: Array  # by member: whether it has an edge inside
    held: Array  # by end of the cluster, member by member: the neighbour that it leads to, or -1 minus the mate
    kinds: Array  # by end: that neighbour's group, or -1 if the end must stay
    shares: Array  # by neighbour


@hot
def _list_upward(ends: Array, index: _Index, seat: int) -> None:
    start = position = index.row_offsets[seat]
    for end in index.row_ends[start : index.row_offsets[seat + 1]]:
        if index.upward_positions[end] >= 0:
            index.upward_seats[position], index.upward_positions[end] = ends[end ^ 1], position
            position += 1
    index.upward_counts[seat] = position - start


@kernel
def _build_index(ends: Array, degrees: Array, shares: Array) -> _Index:
    seats, positions = len(degrees), np.empty(len(ends), np.int32)
    row_ends, row_offsets = order_by_label(ends, seats)
    for end in range(0, len(ends), 2):
        upward = (degrees[ends[end]], ends[end]) < (degrees[ends[end + 1]], ends[end + 1])
        positions[end], positions[end + 1] = upward - 1, -np.int32(upward)
    local = np.full(seats, -1, np.int32)
    index = _Index(row_ends, row_offsets, np.empty_like(ends), np.zeros(seats, np.int32), positions, shares, local)
    for seat in range(seats):
        _list_upward(ends, index, seat)
    return index


@inlined
def _upward(index: _Index, seat: int) -> Array:
    return index.upward_seats[index.row_offsets[seat] : index.row_offsets[seat] + index.upward_counts[seat]]


@hot
def _count_triangles(index: _Index, counts: Array) -> None:
    for seat in range(len(counts)):
        for other in _upward(index, seat):
            index.local[other] = 0
        for other in _upward(index, seat):
            for third in _upward(index, wide(other)):
                if index.local[third] == 0:
                    counts[seat] += 1
                    counts[other] += 1
                    counts[third] += 1
        for other in _upward(index, seat):
            index.local[other] = -1


def triangle_shares(degrees: Array) -> Array:
    """What one triangle adds to the clustering coefficient of a node of each degree."""
    return np.where(degrees > 1, 2 / np.maximum(degrees * (degrees - 1.0), 1), 0.0)


@kernel
def _build_table(seating: Seating, index: _Index, first: int, last: int, found: Array) -> tuple[_Table, Array]:
    """The table of the cluster in seats [first, last). `found` is working space, returned since it may grow."""
    own_ends, count = index.row_ends[index.row_offsets[first] : index.row_offsets[last]], 0
    seats, held, kinds = np.empty_like(own_ends), np.empty_like(own_ends), np.empty_like(own_ends)
    shares = np.empty(len(own_ends))
    for position in range(len(own_ends)):  # a loop of its own, so that its cache misses overlap
        held[position] = seating.ends[own_ends[position] ^ 1]
    for position in range(len(own_ends)):
        other = held[position]
        if first <= other < last:
            held[position], kinds[position] = first - other - 1, -1
            continue
        if index.local[other] < 0:
            index.local[other], seats[count], shares[count] = count, other, index.shares[other]
            count += 1
        held[position] = index.local[other]
        kinds[position] = seating.groups[other] if other < seating.seat_offsets[-1] else -1
    offsets, links = np.zeros(count + 2, np.int32), 0
    for one in range(count):
        above = _upward(index, wide(seats[one]))
        if 2 * (links + len(above) + 1) > len(found):
            found = np.concatenate((found, np.empty(len(found) + 2 * len(above), np.int32)))
        for other in above:
            found[2 * links], found[2 * links + 1] = one, index.local[other]
            links += index.local[other] >= 0
    for one in found[: 2 * links]:
        offsets[one + 2] += 1
    for one in range(count):
        offsets[one + 2] += offsets[one + 1]
    members = last - first
    table = _Table(
        seats[:count],
        offsets,
        np.empty(2 * links, np.int32),
        np.zeros((count, members), np.int32),
        np.zeros((count, members), np.bool_),
        np.zeros((members, members), np.bool_),
        np.zeros(members, np.bool_),
        held,
        kinds,
        shares,
    )
    for position in range(2 * links):
        table.links[offsets[found[position] + 1]] = found[position ^ 1]
        offsets[found[position] + 1] += 1
    return table, found


@fused
def _relink(table: _Table, share: float, neighbour: int, member: int, sign: int) -> float:
    """Add or remove an edge in the table. Returns the change in the sum of clustering coefficients."""
    table.linked[neighbour, member] = sign > 0
    change = table.scores[neighbour, member] * (share + table.shares[neighbour])
    for link in range(table.offsets[neighbour], table.offsets[neighbour + 1]):
        third = table.links[link]
        table.scores[third, member] += sign
        change += table.shares[third] * table.linked[third, member]
    for mate in range(len(table.mates) if table.befriended[member] else 0):
        if table.mates[member, mate]:
            table.scores[neighbour, mate] += sign
            change += share * table.linked[neighbour, mate]
    return float(sign * change)


@hot
def _fill_table(table: _Table, degree: int) -> None:
    for member in range(len(table.mates)):
        for neighbour in table.held[member * degree : (member + 1) * degree]:
            if neighbour < 0:
                table.mates[member, -1 - neighbour] = table.befriended[member] = True
    for member in range(len(table.mates)):
        for neighbour in table.held[member * degree : (member + 1) * degree]:
            if neighbour >= 0:
                _relink(table, 0.0, wide(neighbour), member, 1)


@fused
def _reseat(seating: Seating, index: _Index, position: int, end: int, seat: int) -> None:
    index.row_ends[position], seating.ends[end] = end, seat
    if index.upward_positions[end ^ 1] >= 0:
        index.upward_seats[index.upward_positions[end ^ 1]] = seat


@fused
def _best_taker(table: _Table, given: int, owner: int, turn: int) -> tuple[int, int]:
    """The member with whom the neighbour would close most triangles, and how many more than with its owner."""
    members, taker, best = len(table.mates), -1, table.scores[given, owner]
    for step in range(members):
        member = turn + step if turn + step < members else turn + step - members
        score = table.scores[given, member] * (not table.linked[given, member])
        taker, best = member if score > best else taker, max(best, score)
    return taker, best - table.scores[given, owner]


@fused
def _best_return(table: _Table, position: int, owner: int, taker: int, degree: int, lead: int, turn: int) -> int:
    """The taker's end that is best traded for this one, or -1 if each would lose triangles.

    Both must lead to one community: else members would specialize, and communities come out sharper than they are.
    """
    given, back, back_gain = table.held[position], -1, -1
    for step in range(min(degree, _PARTNERS_TRIED)):
        other = taker * degree + (turn + step if turn + step < degree else turn + step - degree)
        taken = table.held[other]
        if table.kinds[other] == table.kinds[position] and not table.linked[taken, owner]:
            gain = lead + table.scores[taken, owner] - table.scores[taken, taker]
            if gain > back_gain:
                for link in range(table.offsets[given], table.offsets[given + 1]):
                    gain -= 2 * (table.links[link] == taken)
                if gain > back_gain:
                    back, back_gain = other, gain
    return back


@hot
def _trade(seating: Seating, index: _Index, table: _Table, first: int, wanted: float, state: Array) -> float:
    """Trade until the sum of coefficients has risen by `wanted`, or trades run out. Returns the rise."""
    degree, base, share, rise = wide(seating.degrees[first]), index.row_offsets[first], index.shares[first], 0.0
    for _ in range(_PASSES):
        before = rise
        for owner in range(len(table.mates)):
            turn = below(state, len(table.mates))
            for position in range(owner * degree, (owner + 1) * degree):
                given = wide(table.held[position])
                if table.kinds[position] < 0 or rise >= wanted:
                    continue
                taker, lead = _best_taker(table, given, owner, turn)
                if taker < 0:
                    continue
                lead -= 2 * table.mates[owner, taker]
                back = _best_return(table, position, owner, taker, degree, lead, below(state, degree))
                if back < 0:
                    continue
                taken = wide(table.held[back])
                rise += _relink(table, share, given, owner, -1) + _relink(table, share, taken, taker, -1)
                rise += _relink(table, share, given, taker, 1) + _relink(table, share, taken, owner, 1)
                table.held[position], table.held[back] = taken, given
                given_end, taken_end = wide(index.row_ends[base + position]), wide(index.row_ends[base + back])
                _reseat(seating, index, base + position, taken_end, first + owner)
                _reseat(seating, index, base + back, given_end, first + taker)
        if rise <= before:
            break
    return rise


@kernel
def _sweep(seating: Seating, index: _Index, lacking: Array, by_group: bool, state: Array) -> None:
    """Visit each cluster once, and take what it gains off `lacking`."""
    found, total = np.empty(1024, np.int32), lacking.sum()
    # Shuffled only locally: neighbouring clusters share a community, and so the part of memory that they read.
    order = np.arange(len(seating.seat_offsets) - 1)
    for start in range(0, len(order), _SHUFFLED_TOGETHER):
        shuffle(state, order[start : start + _SHUFFLED_TOGETHER])
    for cluster in order:
        first, last = seating.seat_offsets[cluster], seating.seat_offsets[cluster + 1]
        group, degree = seating.groups[first], seating.degrees[first]
        wanted = min(lacking[group], total) if by_group else total
        if wanted <= 0 or degree < 2 or (last - first) ** 2 * degree > _LARGEST_TABLE:
            continue
        table, found = _build_table(seating, index, first, last, found)
        _fill_table(table, wide(degree))
        rise = _trade(seating, index, table, first, wanted, state)
        lacking[group] -= rise
        total -= rise
        for seat in table.seats:
            index.local[seat] = -1
        for seat in range(first, last):
            _list_upward(seating.ends, index, seat)


def close_triangles(seating: Seating, targets: Array, most_sweeps: int, state: Array) -> float:
    """Trade in `seating.ends` until each group's sum of clustering coefficients reaches its target.

    Where some groups cannot, the others make up the total. Returns the total reached.
    """
    index = _build_index(seating.ends, seating.degrees, triangle_shares(seating.degrees))
    counts = np.zeros(len(seating.degrees))
    _count_triangles(index, counts)
    reached = np.bincount(seating.groups, counts * index.shares, len(targets))
    lacking, by_group = targets - reached, True
    for sweep in range(most_sweeps):
        before = lacking.sum()
        if before <= 0:
            break
        _sweep(seating, index, lacking, by_group, state)
        gain = before - lacking.sum()
        if not by_group and gain <= _STALLED_GAIN * targets.sum():
            break
        by_group = by_group and gain * (most_sweeps - sweep) / 4 > lacking.sum()
    return float(targets.sum() - lacking.sum())
