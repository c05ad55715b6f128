"""The input once it is read and typed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from kmfc_spark.job.settings import Kind

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Column:
    """A listed column, with globs resolved."""

    name: str
    kind: Kind
    # Each value's labels, from the value itself to the root; all have the same length and the same root.
    hierarchy: Mapping[str, tuple[str, ...]] | None = None


class ItemList(NamedTuple):
    """`entries` has `source_id`, which is a node's, and `item`: strings that are never null. Rows may repeat."""

    name: str
    entries: DataFrame
    rows: int


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The typed input.

    `nodes` has one row a node: `source_id` (string, never null), `q0`, `q1`, ... for the quasi-identifiers, then
    `s0`, `s1`, ... for the sensitive columns and `y0`, `y1`, ... for the synthetic ones. Categories are strings,
    numbers are long or finite double, dates are dates, and a missing value is null.

    `edges` has the rows as they were given, with repeats, loops and unknown ends: `src` and `dst` (strings, never
    null) and, if the job names one, `weight` (finite double).
    """

    nodes: DataFrame
    node_count: int
    quasi_identifiers: tuple[Column, ...]
    sensitive: tuple[Column, ...]
    synthetic: tuple[Column, ...] = ()
    lists: tuple[ItemList, ...] = ()
    edges: DataFrame | None
    edge_rows: int
    # Says in which files and columns the edges to unknown nodes are. It reads the input again, and raises a
    # JobError of its own if it finds that an end or the id is the wrong column.
    locate_dangling: Callable[[], str]
    dropped_columns: tuple[str, ...]
    # What cleaning did, such as merged_node_rows and edges_outside_where.
    counts: Mapping[str, int]
    # False where the table has no id, and `source_id` is made of a row's values: it cannot follow a person.
    has_ids: bool = True
    # Raises if a file of the input has been overwritten since it was checked.
    confirm_unchanged: Callable[[], None] = lambda: None
