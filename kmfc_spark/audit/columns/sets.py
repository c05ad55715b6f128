"""Sets and labels of categories: well formed, true of their members, and naming no value of fewer than k people."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyspark.sql.functions import expr

from kmfc_spark.audit.columns.holders import Categories
from kmfc_spark.audit.members import Layout
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.release.manifest import LARGEST_SET, POOLED, Promise, Role

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Hierarchy = Mapping[str, tuple[str, ...]]
Members = tuple[str | None, ...]


class Cell(NamedTuple):
    """The nodes that publish one set. A label or a sensitive category is a set of one."""

    members: Members
    # The row is written in this release, and not carried over from an earlier one.
    is_new: bool
    is_person: bool
    # Their true and their made-up value. The set's first member stands in for any that it lists, to keep tallies few.
    true: str | None
    made: str | None
    nodes: int


def tally_sets(members: DataFrame, layout: Layout) -> list[list[Cell]]:
    """By position in the layout."""
    tallies: list[list[Cell]] = [[] for _ in layout.texts]
    if not tallies:
        return tallies
    row_count = sum(column.part == "row" for column in layout.texts)
    arrays = members.withColumn("true_texts", expr(f"slice(true_texts, 1, {row_count})"))
    cells = arrays.selectExpr("is_new", "person", "posexplode(arrays_zip(sets, true_texts, made_texts))").selectExpr(
        "pos",
        "col.sets AS members",
        "is_new",
        "isnotnull(person) AS is_person",
        "IF(array_contains(col.sets, col.true_texts), get(col.sets, 0), col.true_texts) AS truth",
        "IF(array_contains(col.sets, col.made_texts), get(col.sets, 0), col.made_texts) AS made",
    )
    for position, listed, *rest in cells.groupBy(*cells.columns).count().collect():
        tallies[position].append(Cell(tuple(listed or ()), *rest))
    return tallies


def check_form(role: Role, cells: Sequence[Cell], promise: Promise, faults: Faults) -> None:
    """What shows in a quasi-identifier's sets without the input."""
    name, is_format_1 = role.name, promise.format_version == 1
    for cell in () if role.hierarchy else cells:
        # An unsorted set could carry the input's order.
        ordered = sorted(set(cell.members), key=lambda value: (value is None, value))
        if not ordered or list(cell.members) != ordered:
            faults.add(f"Format: nodes whose {name!r} is not a sorted set", cell.nodes)
        elif len(ordered) > LARGEST_SET and not is_format_1:
            faults.add(f"Format: nodes whose {name!r} lists over {LARGEST_SET} values", cell.nodes)
        if not (is_format_1 or promise.is_later or _covers(cell.members, cell.made, None)):
            faults.add(f"Format: nodes whose synthetic {name!r} is outside their set", cell.nodes)


def _covers(members: Members, value: str | None, hierarchy: Hierarchy | None) -> bool:
    if hierarchy is None:
        return value in members or POOLED in members
    return members[0] in _labels_over(value, hierarchy)


def _labels_over(value: str | None, hierarchy: Hierarchy) -> set[str | None]:
    """Only null and the root cover a missing value."""
    root = next(iter(hierarchy.values()))[-1]
    return {None, root} if value is None else {*hierarchy.get(value, ()), root}


class Column:
    """A categorical column of the input, whose rare values count as one."""

    def __init__(self, holders: Categories, hierarchy: Hierarchy | None, k: int) -> None:
        self.holders, self.hierarchy, self.k = holders, hierarchy, k
        self.pooled: Categories = Counter()
        self.under: dict[str | None, list[str | None]] = defaultdict(list)
        for value, count in holders.items():
            self.pooled[self._pool(value)] += count
            for label in _labels_over(value, hierarchy) if hierarchy else [self._pool(value)]:
                self.under[label].append(value)

    def _pool(self, value: str | None) -> str | None:
        return value if self.holders[value] >= self.k else POOLED

    def is_rare(self, value: str | None) -> bool:
        return self._pool(value) != value

    def check_truth(self, name: str, cells: Sequence[Cell], is_later: bool, faults: Faults) -> None:
        """Rows that are carried over were held to this when they were written."""
        rare_labels = {label for label, values in self.under.items() if self._people(values) < self.k}
        for cell in (cell for cell in cells if cell.is_new and cell.members):
            if cell.is_person and not self._holds(cell.members, cell.true):
                faults.add(f"Truth: people whose {name!r} is outside what is published", cell.nodes)
            if cell.members[0] in rare_labels if self.hierarchy else any(map(self.is_rare, cell.members)):
                faults.add(f"Rare: nodes whose {name!r} names a value of fewer than {self.k} people", cell.nodes)
            if self.hierarchy and not (is_later or cell.made == POOLED or self._holds(cell.members, cell.made)):
                faults.add(f"Format: nodes whose synthetic {name!r} is outside their label", cell.nodes)

    def _holds(self, members: Members, value: str | None) -> bool:
        return _covers(members, value, self.hierarchy)

    def _people(self, values: Iterable[str | None]) -> int:
        return sum(self.holders[value] for value in values)

    def check_synthetic(self, name: str, cells: Sequence[Cell], faults: Faults) -> None:
        """A value that the row lists tells no more than the row."""
        for cell in cells:
            if cell.made is not None and cell.made not in cell.members and self.is_rare(cell.made):
                faults.add(f"Rare: nodes whose synthetic {name!r} is a value of fewer than {self.k} people", cell.nodes)

    def losses(self, cells: Sequence[Cell]) -> tuple[float, float]:
        """The mean of log(share that a set covers / share of its owner's value) over the entropy; and NCP."""
        everyone = self.holders.total()
        entropy = -sum(count / everyone * math.log(count / everyone) for count in self.pooled.values())
        nodes: Counter[Members] = Counter()
        for cell in cells:
            nodes[cell.members] += cell.nodes
        # A set that grew too long is published as * alone, which then may stand for any value.
        overflows = any(c.members == (POOLED,) and c.is_person and self._pool(c.true) != POOLED for c in cells)
        log_share = extra_values = 0.0
        for members, count in nodes.items():
            if self.hierarchy:
                values = self.under[members[0]]
                covered, distinct = set(map(self._pool, values)), len(values)
            elif overflows and members == (POOLED,):
                covered, distinct = set(self.pooled), len(self.holders)
            else:
                covered = set(map(self._pool, members))
                distinct = sum(len(self.under[member]) or 1 for member in members)
            log_share += count * math.log(max(sum(self.pooled[value] for value in covered), 1) / everyone)
            extra_values += count * max(distinct - 1, 0)
        loss = 1 + log_share / nodes.total() / entropy if entropy else 0.0
        return max(loss, 0.0), min(extra_values / nodes.total() / max(len(self.holders) - 1, 1), 1.0)
