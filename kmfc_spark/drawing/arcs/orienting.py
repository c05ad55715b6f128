"""Gives one task's edges their ways. Nodes are numbered by place, in which those of one group stand together."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import pair_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.typed import Int8s, Int32Matrix
from kmfc_spark.drawing.arcs.turning import Turning, turn
from kmfc_spark.facts.arcs import BOTH, IN, OUT, REVERSED, WAYS, Ways
from kmfc_spark.facts.noise import SPREAD
from kmfc_spark.spark.shards import Shared

# Against a node that is one edge off, which costs a half. Much more, and arcs that nodes then lack must be mended.
_TABLE_WEIGHT = 3.0
# So many times more for the share of mutual edges, which then stays within a few percent of itself.
_MUTUAL_WEIGHT = 10


class Oriented(NamedTuple):
    ends: Int32Matrix
    ways: Int8s  # as the first end sees them

    @property
    def arcs(self) -> Array:
        """Rows of tail, head, and whether the arc is returned."""
        marked = np.column_stack((self.ends, self.ways == BOTH)).astype(np.int32)
        return np.concatenate((marked[self.ways != IN], marked[self.ways != OUT][:, [1, 0, 2]]))


class Table(NamedTuple):
    labels: Shared  # by place
    keys: Shared
    counts: Shared


class Goal(NamedTuple):
    ways: Shared  # (places, WAYS)
    usual: Array  # by way: its share of all edge ends
    tables: list[Table]
    sweeps: int


def _counted(rows: Array, ways: Array, count: int) -> Array:
    return np.bincount(rows.astype(np.int64) * len(WAYS) + ways, minlength=count * len(WAYS)).reshape(count, len(WAYS))


def first_ways(goal: Goal, ends: Array, generator: np.random.Generator) -> Oriented:
    """At random, by what both ends want."""
    wanted = goal.ways.value
    odds = np.cumsum(
        (wanted[ends[:, 0]] + 0.01) * (wanted[ends[:, 1]][:, REVERSED] + 0.01) / (goal.usual + 0.01), axis=1
    )
    lots = generator.random(len(ends)) * odds[:, -1]
    return Oriented(ends, (lots[:, None] > odds[:, :BOTH]).sum(axis=1).astype(np.int8))


def _slots(tables: list[Table], ends: Array) -> tuple[Array, Array]:
    """`Turning.slots`, and the shares of each row. The first row is for the pairs of which nothing is known."""
    slots, shares = np.zeros((len(ends), len(tables)), np.int32), [np.zeros((1, len(WAYS)))]
    for at, table in enumerate(tables):
        known, (one, other) = Ways(table.keys.value, table.counts.value), table.labels.value[ends.T]
        keys = pair_keys(np.minimum(one, other), np.maximum(one, other))
        rows = np.minimum(np.searchsorted(known.keys, keys), len(known.keys) - 1)
        # Within one label, either end may count as the lower.
        is_reversed = np.where(one == other, (ends[:, 0] ^ ends[:, 1]) & 1, one > other)
        slots[:, at] = (known.keys[rows] == keys) * (2 * (sum(map(len, shares)) + rows) + is_reversed)
        shares.append(known.counts / known.counts.sum(axis=1)[:, None])
    return slots, np.concatenate(shares)


def improved(goal: Goal, own: Oriented, is_free: Array, chance: Chance, *, is_whole: bool) -> Oriented:
    """Turn the free edges. Each node and each pair of labels aims at its shares of the edges that it has here.

    `is_whole` says that the free edges' ends have all of their edges here.
    """
    wanted, ends, ways = goal.ways.value, own.ends[is_free], own.ways[is_free]
    counts = _counted(own.ends.T.ravel(), np.concatenate((own.ways, REVERSED[own.ways])), len(wanted))
    aims = wanted * (counts.sum(axis=1) / np.maximum(wanted.sum(axis=1), 1))[:, None]
    errors, (slots, shares) = counts - aims, _slots(goal.tables, ends)
    if not is_whole:
        # A node with one edge here would give it its commonest way, so a last row holds the share of mutual edges.
        mutual = aims[:, BOTH].sum() / max(aims.sum(), 1)
        slots = np.column_stack((slots, 2 * len(shares) + ((ends[:, 0] ^ ends[:, 1]) & 1))).astype(np.int32)
        shares = np.vstack((shares, [(1 - mutual) / 2, (1 - mutual) / 2, mutual]))
    seen = np.where(slots & 1, REVERSED[ways][:, None], ways[:, None])
    counts = _counted(slots.ravel() >> 1, seen.ravel(), len(shares))
    targets = shares * counts.sum(axis=1)[:, None]
    weights = _TABLE_WEIGHT * (shares.sum(axis=1, keepdims=True) > 0) / (targets + SPREAD**2)
    weights[-1] *= 1 if is_whole else _MUTUAL_WEIGHT
    excess = (counts - targets).astype(np.float32)
    turn(
        Turning(ends, ways, errors.astype(np.float32), slots, excess, weights.astype(np.float32)),
        goal.sweeps,
        chance.state("turn"),
    )
    turned = own.ways.copy()
    turned[is_free] = ways
    return Oriented(own.ends, turned)
