"""What the drawing may know of directions, beyond the facts of the simple graph."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.facts.links import WeightFacts

# The ways in which an edge can point, as one of its ends sees it; and the same as the other end does.
OUT, IN, BOTH = WAYS = range(3)
REVERSED = np.array([IN, OUT, BOTH], np.int8)
# From receivers to senders, by their balance; then those whose edges are mostly mutual. The last cell is nobody's.
_ROLE_CUTS, _MOSTLY_MUTUAL, ROLE_KEYS = np.array([-0.95, -0.35, 0.35, 0.95]), 0.7, np.array([*range(6), -1])


class Ways(NamedTuple):
    """The edges between two groups, or two cells of a column, by the way that they point. Noisy."""

    keys: Array  # sorted pair keys, the lower label first
    counts: Array  # (pairs, WAYS), as the lower label sees them


class ArcFacts(NamedTuple):
    shares: Array  # (clusters, WAYS): of a node's edges. Each row rests on a run of people, as its degree does
    by_group: Ways
    by_column: list[Ways]  # for the first of the mixed columns
    weights: WeightFacts | None  # whose levels are 0 for an arc that is not returned, and 1 for one that is


def degrees_of(ways: Array) -> Array:
    """From (nodes, WAYS) to (nodes, 2): out-degree and in-degree."""
    return np.asarray(ways[:, :BOTH] + ways[:, BOTH:])


def balances_of(ways: Array) -> Array:
    """From -1 for one who only receives to 1 for one who only sends."""
    return np.asarray((ways[:, OUT] - ways[:, IN]) / np.maximum(ways.sum(axis=1), 1e-9))


def roles_of(ways: Array) -> Array:
    """To the simple graph this is one more column, so that no edge is drawn that neither end could receive."""
    is_mutual = ways[:, BOTH] > _MOSTLY_MUTUAL * ways.sum(axis=1)
    return np.where(is_mutual, len(_ROLE_CUTS) + 1, np.searchsorted(_ROLE_CUTS, balances_of(ways))).astype(np.uint8)
