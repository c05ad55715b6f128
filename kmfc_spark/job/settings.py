"""A job's settings, as frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["numeric", "date", "categorical"]

DEFAULT_T: Mapping[Kind, float] = {"categorical": 0.5, "numeric": 0.2, "date": 0.2}
LINK_LIMIT = 0.75
LINK_WAIVER_DENSITY = 0.5

MAX_K = 1_000
MAX_COLUMNS = 5_000
MAX_FIELD_LENGTH = 10_000

Format = Literal["parquet", "orc", "csv", "edgelist", "json", "delta", "iceberg"]


@dataclass(frozen=True, kw_only=True)
class Table:
    """Where a table is and how to read it."""

    path: str | None = None
    table: str | None = None
    format: Format | None = None
    separator: str | None = None
    encoding: str | None = None
    where: str | None = None
    version: int | None = None
    as_of: str | None = None
    # What settles text that can be read in two ways. An empty cell is always missing.
    missing: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None


@dataclass(frozen=True, kw_only=True)
class Nodes(Table):
    id: str = "id"
    quasi_identifiers: Mapping[str, Kind] = field(default_factory=dict)
    sensitive: Mapping[str, Kind] = field(default_factory=dict)
    synthetic: Mapping[str, Kind] = field(default_factory=dict)
    hierarchies: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Edges(Table):
    source: str = "src"
    target: str = "dst"
    weight: str | None = None
    combine: Literal["sum", "mean", "min", "max"] = "sum"
    direction: Literal["either", "mutual"] = "either"
    dangling: Literal["error", "drop"] = "error"


@dataclass(frozen=True, kw_only=True)
class Privacy:
    k: int = 6
    l: int | None = None
    diversity: Literal["distinct", "entropy", "recursive"] = "distinct"
    c: float = 3.0
    t: float | Mapping[str, float] | None = None
    weight_l: int | None = None
    structure: Literal["resample", "edit"] = "resample"
    max_edited: float = 0.02
    max_gain: float | None = None
    max_stale: float = 1.0
    max_churn: float = 0.25

    def t_for(self, column: str, kind: Kind) -> float:
        asked = self.t.get(column) if isinstance(self.t, Mapping) else self.t
        return DEFAULT_T[kind] if asked is None else asked

    @property
    def gain_limit(self) -> float:
        return max(0.25, 1 / self.k) if self.max_gain is None else self.max_gain

    @property
    def weight_group_size(self) -> int:
        return self.k if self.weight_l is None else self.weight_l


@dataclass(frozen=True, kw_only=True)
class Search:
    graph_weight: float = 1.0
    attribute_weight: float = 1.0
    column_weights: Mapping[str, float] = field(default_factory=dict)
    wolves: int | None = None
    iterations: int | None = None
    fuzziness: float = 1.05
    effort: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Output:
    path: str
    private: str


@dataclass(frozen=True, kw_only=True)
class Job:
    nodes: Nodes | None = None
    edges: Edges | None = None
    privacy: Privacy = Privacy()
    search: Search = Search()
    output: Output

    @property
    def input_paths(self) -> list[str | None]:
        """None stands for a table that has no path."""
        return [table.path for table in (self.nodes, self.edges) if table]
