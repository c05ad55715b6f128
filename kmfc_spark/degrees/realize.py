"""Edge edits that give each vertex the degree that it needs (KFCMSA, Algorithm 2), cheapest kind first.

| kind | edits | ends mended |
| delete an edge between two vertices with too many | 1 | 2 |
| add one between two with too few | 1 | 2 |
| hand an end from one with too many to one with too few | 2 | 2 |
| join two surplus edges into one, or split one edge between two vertices with too few | 3 | 2 |

Each prefers vertices with common neighbours, which keeps triangles, communities and paths.
"""

import numpy as np

from kmfc_spark.arrays.chance import below, shuffle
from kmfc_spark.arrays.compiled import Array, hot, kernel, wide
from kmfc_spark.degrees.editable import EditableGraph, add_edge, editable, has_room, remove_edge
from kmfc_spark.degrees.surroundings import Surroundings, edge_worth, forget, surroundings_of, survey, worth_score

# Bounds on the work for one end. A nearby partner is nearly always among the first few.
_TRIES, _GIVERS_TRIED = 64, 8
# Hand-overs that gain triangles get the first pick of the surpluses.
_FLOORS = (3.0, 1.0, 0.0)
_SLIGHT = 0.02  # the most that an edge may be worth once the clustering coefficient has run ahead


@kernel
def _best_first(candidates: Array, scores: Array) -> Array:
    """The candidates by falling whole-number score; scores above 255 tie."""
    starts = np.zeros(257, np.int32)
    for score in scores:
        starts[256 - min(score, 255)] += 1
    for rank in range(256):
        starts[rank + 1] += starts[rank]
    ordered = np.empty_like(candidates)
    for position in range(len(candidates)):
        rank = 255 - min(scores[position], 255)
        ordered[starts[rank]] = candidates[position]
        starts[rank] += 1
    return ordered


@hot
def _slot_towards(graph: EditableGraph, one: int, other: int) -> int:
    """A slot of an edge between the two, found in the shorter row."""
    if graph.lengths[one] > graph.lengths[other]:
        one, other = other, one
    slot = graph.starts[one]
    while graph.neighbours[slot] != other:
        slot += 1
    return int(slot)


@kernel
def _delete_between_surpluses(graph: EditableGraph, around: Surroundings, state: Array) -> None:
    """Vertices with the least choice go first, and take the partners with the least choice and the fewest triangles."""
    vertices = np.flatnonzero(graph.needs < 0)
    choices = np.zeros(len(graph.needs), np.int32)
    for vertex in vertices:
        for other in graph.neighbours[graph.starts[vertex] : graph.starts[vertex] + graph.lengths[vertex]]:
            choices[vertex] += graph.needs[other] < 0 and editable(graph, wide(vertex), wide(other))
    shuffle(state, vertices)
    urgency = np.empty(len(vertices), np.int32)
    for position, vertex in enumerate(vertices):
        urgency[position] = 255 * -graph.needs[vertex] // (choices[vertex] - graph.needs[vertex])
    for vertex in _best_first(vertices, urgency):
        if graph.needs[vertex] == 0 or choices[vertex] == 0:
            continue
        partners, scores, count = np.empty(choices[vertex], np.int64), np.empty(choices[vertex], np.int32), 0
        for other in graph.neighbours[graph.starts[vertex] : graph.starts[vertex] + graph.lengths[vertex]]:
            if graph.needs[other] < 0 and other != vertex and editable(graph, vertex, wide(other)):
                worth = edge_worth(graph, around, vertex, wide(other))
                pressure = -graph.needs[other] / (choices[other] - graph.needs[other])
                cheapness = 255 - worth_score(worth) if around.lead[0] <= 0 else worth_score(worth)
                partners[count], scores[count] = other, int(191 * pressure + cheapness / 4)
                count += 1
        for other in _best_first(partners[:count], scores[:count]):
            if graph.needs[vertex] < 0 and graph.needs[other] < 0:
                around.lead[0] -= edge_worth(graph, around, vertex, other)
                remove_edge(graph, _slot_towards(graph, vertex, other))


@hot
def _surplus_slot(graph: EditableGraph, vertex: int, around: Surroundings) -> tuple[int, float]:
    """The slot and worth of the best of a few edges from `vertex` to one with too many, or -1.

    That is the least valuable one, unless the clustering coefficient has run ahead.
    """
    best, least, tried = -1, np.inf, 0
    for slot in range(graph.starts[vertex], graph.starts[vertex] + min(graph.lengths[vertex], around.reach)):
        other = wide(graph.neighbours[slot])
        if graph.needs[other] < 0 and editable(graph, vertex, other):
            worth, tried = edge_worth(graph, around, vertex, other), tried + 1
            if best < 0 or (worth < least) == (around.lead[0] <= 0):
                best, least = slot, worth
            if (least == 0 and around.lead[0] <= 0) or tried == _GIVERS_TRIED:
                break
    return best, least


@kernel
def _neediest_first(graph: EditableGraph, state: Array) -> Array:
    """The vertices with too few. One that lacks many needs as many partners, and the others can pair up later."""
    short = np.flatnonzero(graph.needs > 0)
    shuffle(state, short)
    return _best_first(short, graph.needs[short])


@kernel
def _mend_nearby(graph: EditableGraph, around: Surroundings, handing: bool, floor: float, state: Array) -> None:
    """Link each vertex with too few to vertices two steps away: which also have too few or, if `handing`, which give
    up an edge to a vertex with too many.

    The links that raise the clustering coefficient most come first. While it is below the input's, none is made that
    is worth less than `floor` times the edge it replaces; while it is above, only slight ones are.
    """
    balance = graph.needs.sum()
    surplus = (np.abs(graph.needs).sum() - balance) // 2
    for vertex in _neediest_first(graph, state):
        # Adding beyond the balance would leave surpluses that only the dearest kind of edit can mend.
        if graph.needs[vertex] <= 0 or (handing and surplus == 0) or (not handing and balance < 2):
            continue
        found, count, behind = survey(graph, vertex, around), 0, around.lead[0] <= 0
        candidates, scores = np.empty(found, np.int64), np.empty(found, np.int32)
        for other in around.found[:found]:
            if other != vertex and (handing or graph.needs[other] > 0) and (behind or around.worths[other] < _SLIGHT):
                candidates[count], scores[count] = other, worth_score(around.worths[other])
                count += 1
        forget(around, found)
        for other in _best_first(candidates[:count], scores[:count])[: _TRIES * graph.needs[vertex]]:
            if graph.needs[vertex] == 0 or (balance < 2 and not handing):
                break
            if not has_room(graph, vertex, other):
                continue
            if handing:
                slot, worth = _surplus_slot(graph, other, around)
                if slot < 0 or (behind and floor * worth > edge_worth(graph, around, vertex, other)):
                    continue
                remove_edge(graph, slot)
                around.lead[0] -= worth
                surplus -= 1
            around.lead[0] += edge_worth(graph, around, vertex, other)
            add_edge(graph, vertex, other)
            balance -= 2


@hot
def _drop_satisfied(graph: EditableGraph, pool: Array, count: int, position: int) -> int:
    if graph.needs[pool[position]] != 0:
        return count
    pool[position] = pool[count - 1]
    return count - 1


@hot
def _find_partner(graph: EditableGraph, vertex: int, pool: Array, count: int, tries: int, state: Array) -> int:
    """The position of a vertex in the pool that has room for an edge to this one, or -1."""
    start = below(state, count)
    for step in range(min(count, tries)):
        position = (start + step) % count
        if has_room(graph, vertex, pool[position]):
            return position
    return -1


@kernel
def _hand_over(graph: EditableGraph, state: Array) -> None:
    short = np.flatnonzero(graph.needs > 0)
    count = len(short)
    for vertex in np.flatnonzero(graph.needs < 0):
        start, length = graph.starts[vertex], graph.lengths[vertex]
        turn = below(state, length)
        for step in range(2 * length):  # twice round, as a removal moves the last slot
            if graph.needs[vertex] == 0 or count == 0 or graph.lengths[vertex] == 0:
                break
            slot = start + (turn + step) % graph.lengths[vertex]
            other = wide(graph.neighbours[slot])
            if editable(graph, wide(vertex), other):
                position = _find_partner(graph, other, short, count, _TRIES, state)
                if position >= 0:
                    remove_edge(graph, slot)
                    add_edge(graph, other, short[position])
                    count = _drop_satisfied(graph, short, count, position)


@kernel
def _add_anywhere(graph: EditableGraph, state: Array) -> None:
    short = np.flatnonzero(graph.needs > 0)
    shuffle(state, short)
    count = len(short)
    for vertex in _neediest_first(graph, state):
        position, misses = count, 0
        while graph.needs[vertex] > 0 and position > 0 and misses < _TRIES * (graph.lengths[vertex] + 1):
            position -= 1
            other = short[position]
            if graph.needs[other] > (other == vertex) and has_room(graph, vertex, other):
                add_edge(graph, vertex, other)
            else:
                misses += graph.needs[other] > 0
            count = _drop_satisfied(graph, short, count, position)


@hot
def _random_slot(graph: EditableGraph, vertex: int, state: Array) -> int:
    return int(graph.starts[vertex] + below(state, graph.lengths[vertex]))


@hot
def _try_join(graph: EditableGraph, one: int, other: int, state: Array) -> None:
    """Replace one-x and other-y by x-y."""
    if graph.lengths[one] == 0 or graph.lengths[other] == 0:
        return
    slot, second = _random_slot(graph, one, state), _random_slot(graph, other, state)
    left, right = wide(graph.neighbours[slot]), wide(graph.neighbours[second])
    if left == one or right == other or second == slot or second == graph.twins[slot]:
        return
    if editable(graph, one, left) and editable(graph, other, right) and has_room(graph, left, right):
        remove_edge(graph, slot)
        remove_edge(graph, _slot_towards(graph, other, right))
        add_edge(graph, left, right)


@hot
def _try_split(graph: EditableGraph, one: int, other: int, state: Array) -> None:
    """Replace x-y by one-x and other-y."""
    left = below(state, len(graph.needs))
    if graph.lengths[left] == 0:
        return
    slot = _random_slot(graph, left, state)
    right = wide(graph.neighbours[slot])
    if (one == other and left == right) or (one == right and other == left):
        return
    if editable(graph, left, right) and has_room(graph, one, left) and has_room(graph, other, right):
        remove_edge(graph, slot)
        add_edge(graph, one, left)
        add_edge(graph, other, right)


@kernel
def _join_or_split(graph: EditableGraph, sign: int, state: Array) -> None:
    pool = np.flatnonzero(graph.needs * sign > 0)
    count, misses = len(pool), 0
    while count and misses < 2000 + 8 * count:
        position = below(state, count)
        one, other = pool[position], pool[below(state, count)]
        before = graph.needs[one]
        if before * sign > (one == other) and graph.needs[other] * sign > 0:
            if sign > 0:
                _try_split(graph, one, other, state)
            else:
                _try_join(graph, one, other, state)
        misses = misses + 1 if graph.needs[one] == before else 0
        count = _drop_satisfied(graph, pool, count, position)


@kernel
def shed_surpluses(graph: EditableGraph, vertices: Array, state: Array) -> None:
    """Delete the edges that these vertices have too many, whatever that leaves the other ends lacking."""
    for vertex in vertices:
        for _ in range(4 * graph.lengths[vertex]):
            if graph.needs[vertex] < 0 < graph.lengths[vertex]:
                slot = _random_slot(graph, vertex, state)
                if editable(graph, vertex, wide(graph.neighbours[slot])):
                    remove_edge(graph, slot)


def realize(graph: EditableGraph, reach: int, steered: bool, thorough: bool, state: Array) -> None:
    """Mend as many needs as the editable pairs allow; by the dearest kind of edit too if `thorough`.

    If `steered`, the graph is simple, and the edits hold its mean clustering coefficient where it is.
    """
    around = surroundings_of(graph, reach, steered, state)
    _delete_between_surpluses(graph, around, state)
    _mend_nearby(graph, around, False, 0.0, state)
    for floor in _FLOORS:
        _mend_nearby(graph, around, True, floor, state)
    _hand_over(graph, state)
    if thorough:
        _add_anywhere(graph, state)
        _join_or_split(graph, -1, state)
        _join_or_split(graph, 1, state)
