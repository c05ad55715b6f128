"""How many people of the input hold each value of each column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kmfc_spark.audit.batches import to_arrow
from kmfc_spark.audit.members import Layout, true_cells

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# None is the missing value.
Categories = Counter[str | None]


class Numbers(NamedTuple):
    """A column's distinct known values in order, and their holders."""

    values: np.ndarray
    counts: np.ndarray
    # The people below each value, and then everyone with a known value.
    below: np.ndarray
    # Its type holds whole numbers or dates.
    is_whole: bool

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray, is_whole: bool) -> Numbers:
        order = np.argsort(values)
        return cls(values[order], counts[order], np.concatenate(([0], np.cumsum(counts[order]))), is_whole)

    def between(self, low: float, high: float) -> int:
        """The people in a closed range."""
        return int(self.below[self.values.searchsorted(high, "right")] - self.below[self.values.searchsorted(low)])


class Holders(NamedTuple):
    """By the column's name in the snapshot."""

    numbers: Mapping[str, Numbers]
    categories: Mapping[str, Categories]
    # By sensitive column: the categories that earlier releases have named. They stay so, however few hold them today.
    named_before: Mapping[str, Sequence[str]]


def count_holders(people: DataFrame, layout: Layout, named_before: Mapping[str, Sequence[str]]) -> Holders:
    true = true_cells(people, layout.numbers, layout.texts)
    # Before a plain posexplode Spark infers a filter on the array, which takes seconds where that has many columns.
    numbers = true.selectExpr("posexplode_outer(true_numbers) AS (position, number)").where("number IS NOT NULL")
    texts = true.selectExpr("posexplode_outer(true_texts) AS (position, text)").where("position IS NOT NULL")
    tallies = [cells.groupBy(*cells.columns).count() for cells in (numbers, texts)]
    counted = to_arrow(tallies[0].unionByName(tallies[1], allowMissingColumns=True))

    categories: dict[str, Categories] = {column.source: Counter() for column in layout.texts}
    of_texts = counted.filter(counted["number"].is_null()).to_pydict()
    for position, text, count in zip(of_texts["position"], of_texts["text"], of_texts["count"], strict=True):
        categories[layout.texts[position].source][text] = count

    of_numbers = counted.filter(counted["number"].is_valid()).sort_by("position")
    cuts = np.searchsorted(np.asarray(of_numbers["position"]), np.arange(1, len(layout.numbers)))
    values, counts = (np.split(np.asarray(of_numbers[name]), cuts) for name in ("number", "count"))
    types = dict(people.dtypes)
    return Holders(
        numbers={
            column.source: Numbers.of(values[at], counts[at], types[column.source] != "double")
            for at, column in enumerate(layout.numbers)
        },
        categories=categories,
        named_before=named_before,
    )
