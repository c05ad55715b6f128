"""Anneals the ways of edges, so that each node has its numbers by way and each pair of labels its shares."""

from typing import NamedTuple

from kmfc_spark.arrays.chance import below, uniform
from kmfc_spark.arrays.compiled import Array, fused, hot
from kmfc_spark.arrays.logarithms import rough_log
from kmfc_spark.facts.arcs import BOTH, WAYS

# A turn that puts two nodes wrong costs 2, and one that passes a fault on costs nothing. Between these temperatures
# new faults become rare, while the old ones still wander until they meet.
_FIRST_HEAT, _LAST_HEAT = 0.4, 0.08
# The tables seldom make up for more than this, so a turn that is worse by more is refused without a look at them.
_SLACK = 0.5
_WAY_COUNT = len(WAYS)


class Turning(NamedTuple):
    ends: Array  # (edges, 2)
    ways: Array  # by edge, as its first end sees it
    errors: Array  # (nodes, WAYS): the count less its target
    slots: Array  # (edges, tables): twice the row of `excess`, plus 1 if the second end has the lower label
    excess: Array  # (pairs of labels, WAYS)
    weights: Array


@fused
def _seen(way: int, is_reversed: int) -> int:
    return way if way == BOTH else way ^ is_reversed


@fused
def _at_nodes(own: Turning, edge: int, old: int, new: int, apply: bool) -> float:
    rise = 0.0
    for side in range(2):
        node, source, target = own.ends[edge, side], _seen(old, side), _seen(new, side)
        rise += 1 + own.errors[node, target] - own.errors[node, source]
        if apply:
            own.errors[node, source] -= 1
            own.errors[node, target] += 1
    return rise


@fused
def _at_tables(own: Turning, edge: int, old: int, new: int, apply: bool) -> float:
    rise = 0.0
    for table in range(own.slots.shape[1]):
        slot = own.slots[edge, table]
        row, source, target = slot >> 1, _seen(old, slot & 1), _seen(new, slot & 1)
        rise += own.weights[row, source] * (0.5 - own.excess[row, source])
        rise += own.weights[row, target] * (0.5 + own.excess[row, target])
        if apply:
            own.excess[row, source] -= 1
            own.excess[row, target] += 1
    return rise


@hot
def turn(own: Turning, sweeps: int, state: Array) -> None:
    """O(sweeps x edges)."""
    for sweep in range(sweeps):
        heat = _FIRST_HEAT + (_LAST_HEAT - _FIRST_HEAT) * (sweep + 1) / sweeps
        for edge in range(len(own.ways)):
            old = int(own.ways[edge])
            new = (old + 1 + below(state, _WAY_COUNT - 1)) % _WAY_COUNT
            rise = _at_nodes(own, edge, old, new, False) + heat * rough_log(uniform(state))
            if rise < _SLACK and rise + _at_tables(own, edge, old, new, False) < 0:
                _at_nodes(own, edge, old, new, True)
                _at_tables(own, edge, old, new, True)
                own.ways[edge] = new
