"""The grey wolf optimizer's own steps (KMFC-GWO, Eqs. 13-16), which both packs share.

Wolves rank by penalty, then by loss. Eq. 7's factor 2^Penalty aims at that order, but is 0 for a loss of 0.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import uniform
from kmfc_spark.arrays.compiled import Array, hot, kernel

LEADERS = 3


class Leaders(NamedTuple):
    """Alpha, beta and delta: the best three wolves so far."""

    positions: Array
    penalties: Array
    losses: Array


@kernel
def first_leaders(wolf: Array, penalty: float, loss: float) -> Leaders:
    """One wolf in all three ranks."""
    positions = np.empty((LEADERS, len(wolf)))
    for leader in range(LEADERS):
        for axis in range(len(wolf)):
            positions[leader, axis] = wolf[axis]
    return Leaders(positions, np.full(LEADERS, penalty), np.full(LEADERS, loss))


@hot
def encircle(wolf: Array, leaders: Leaders, reach: float, lowest: float, state: Array) -> None:
    """Eqs. 13-16: move a wolf to the mean of three random steps around the leaders, within [lowest, 1].

    `reach` falls from 2 to 0 during a hunt.
    """
    for axis in range(len(wolf)):
        total = 0.0
        for leader in range(LEADERS):
            spot = leaders.positions[leader, axis]
            total += spot - reach * (2 * uniform(state) - 1) * abs(2 * uniform(state) * spot - wolf[axis])
        wolf[axis] = min(max(total / LEADERS, lowest), 1.0)


@hot
def rank_among_leaders(wolf: Array, penalty: float, loss: float, leaders: Leaders) -> bool:
    """Make the wolf alpha, beta or delta if it beats them. True if it is a better alpha."""
    rank = LEADERS
    while rank > 0 and (penalty, loss) < (leaders.penalties[rank - 1], leaders.losses[rank - 1]):
        rank -= 1
    for lower in range(LEADERS - 1, rank - 1, -1):
        source = wolf if lower == rank else leaders.positions[lower - 1]
        for axis in range(len(wolf)):
            leaders.positions[lower, axis] = source[axis]
        leaders.penalties[lower] = penalty if lower == rank else leaders.penalties[lower - 1]
        leaders.losses[lower] = loss if lower == rank else leaders.losses[lower - 1]
    return rank == 0
