"""All that the drawing may know of a list. Every count is noisy, and rests on at least k people.

A taste is a group of people whose lists are alike, and a family is a set of tastes. To the tables of the columns and
of the links, a person's family is one more synthetic column.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Float32s, Int32s

# Where bands of lengths start: 0 to 8, then 10, 12, 14, 16, 20, 24 and so on. The last is the most that a list keeps.
LENGTH_STEPS = np.unique([*range(4), *(step << shift for step in range(4, 8) for shift in range(8)), 1024])


class Holdings(NamedTuple):
    """How many people of a group hold an item."""

    groups: Int32s
    items: Int32s
    counts: Float32s


class Tastes(NamedTuple):
    """By taste, in the order of their families."""

    families: Array
    people: Array
    entries: Array
    lengths: Array  # (tastes, bands of LENGTH_STEPS): people


class ListFacts(NamedTuple):
    items: pa.Array  # the commonest first
    longest: int
    tastes: Tastes
    # By taste; then what that leaves over by family; then what is still left, as group 0. Each by group and item.
    holdings: list[Holdings]
    # The holders of each of the commonest items: with each of these, and then in each cell of the mixed columns.
    pairs: Array
