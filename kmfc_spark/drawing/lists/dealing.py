"""Deals each group's items to its lists, the commonest first, so that no list gets one twice."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below
from kmfc_spark.arrays.compiled import Array, fused, kernel


class Hands(NamedTuple):
    """Lists that are being filled. List i has room from `offsets[i]` to `offsets[i + 1]`."""

    offsets: Array
    filled: Array
    items: Array


@fused
def _holds(hands: Hands, hand: int, item: int) -> bool:
    found = False
    for slot in range(hands.offsets[hand], hands.offsets[hand] + hands.filled[hand]):
        found |= hands.items[slot] == item
    return found


@kernel
def deal(hands: Hands, bounds: Array, groups: Array, items: Array, copies: Array, state: Array) -> None:
    """Group g has the lists from `bounds[g]` to `bounds[g + 1]`. A list's chance follows the room that it has left."""
    room, group, free = np.empty(len(hands.items), np.int32), -1, 0
    for at in range(len(items)):
        if groups[at] != group:
            group, free = groups[at], 0
            for hand in range(bounds[group], bounds[group + 1]):
                for _ in range(hands.offsets[hand] + hands.filled[hand], hands.offsets[hand + 1]):
                    room[free] = hand
                    free += 1
        # Places before `refused` are those of lists that have the item.
        refused, left = 0, copies[at]
        while left > 0 and refused < free:
            place = refused + below(state, free - refused)
            hand = room[place]
            if _holds(hands, hand, items[at]):
                room[place], room[refused] = room[refused], hand
                refused += 1
                continue
            hands.items[hands.offsets[hand] + hands.filled[hand]] = items[at]
            hands.filled[hand] += 1
            left, free = left - 1, free - 1
            room[place] = room[free]
