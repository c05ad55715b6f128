"""The input once it is read and typed, and the release before it is written."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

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
    edges: DataFrame | None
    edge_rows: int
    # Says in which files and columns the edges to unknown nodes are. It reads the input again.
    locate_dangling: Callable[[], str]
    dropped_columns: tuple[str, ...]
    # What cleaning did, such as merged_node_rows and edges_outside_where.
    counts: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A release that is neither written nor verified, in the published format and row order."""

    nodes: DataFrame
    edges: DataFrame | None
    mapping: DataFrame
    # For the gate, never published: `src`, `dst`, the `weight` behind each published edge, and its `pool` (long).
    weights: DataFrame | None
    # What the series' next release needs; None without a sensitive column. A row is a seat or a person who left:
    # `seat` and `cluster` (long), `first` (the seat is in the first release), `edited` (its value was falsified for
    # its holder), `person` (the holder's token; null for a stand-in) and the published values `s0`, `s1`, ...
    # One who left has only `person`, their last `seat` and `edited`.
    state: DataFrame | None = None
    # JSON values: "counts" by name, and "convergence" with a list of costs for "fcm", "annealing" and "wolves".
    figures: Mapping[str, Any]
