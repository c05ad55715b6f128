"""A job's settings: each key with its type, its limits and its default, as frozen values that check themselves."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Literal

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from kmfc_spark.job.names import Kind, SyntheticKind
from kmfc_spark.job.values import (
    ByColumn,
    ColumnName,
    Encoding,
    IdColumn,
    Location,
    Moment,
    Separator,
    Text,
    Truth,
    Words,
    above,
    between,
    for_all_or_by_column,
    one_of,
    whole,
)

DEFAULT_T: Mapping[Kind, float] = {"categorical": 0.5, "numeric": 0.2, "date": 0.2}

MAX_K = 1_000
MAX_COLUMNS = 5_000
MAX_FIELD_LENGTH = 10_000

# As `weight`, it makes an edge's weight the number of rows that list it.
ROW_COUNT = "count(*)"

Format = Literal[
    "parquet", "orc", "csv", "edgelist", "json", "delta", "iceberg", "excel", "stata", "graphml", "gml", "pajek"
]
Escape = Literal['"', "\\"]
EpochUnit = Literal["days", "seconds", "milliseconds", "microseconds", "nanoseconds"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Combine = Literal["sum", "mean", "min", "max"]
Direction = Literal["either", "mutual", "directed"]
Dangling = Literal["error", "drop"]
Diversity = Literal["distinct", "entropy", "recursive"]
Structure = Literal["resample", "edit"]

Kinds = ByColumn[Annotated[Kind, one_of(Kind)]]
Share = Annotated[float, between(0, 1)]
Distance = Annotated[float, above(0, 1)]
Weight = Annotated[float, between(0, 1000)]

# Executors only unpickle settings, and so never pay for building the validators.
_CHECKED = ConfigDict(extra="forbid", defer_build=True)


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Table:
    """Where a table is and how to read it."""

    path: Location | None = None
    table: Text | None = None
    format: Annotated[Format, one_of(Format)] | None = None
    separator: Separator | None = None
    encoding: Encoding | None = None
    escape: Annotated[Escape, one_of(Escape)] | None = None
    sheet: Text | None = None
    skip: Annotated[int, whole(0, 900)] | None = None
    header: Truth | None = None
    columns: Words = ()
    where: Text | None = None
    version: Annotated[int, whole(0, 2**63 - 1)] | None = None
    as_of: Moment | None = None
    # What settles text that can be read in two ways. An empty cell is always missing.
    missing: Annotated[tuple[str, ...] | Mapping[str, tuple[str, ...]], for_all_or_by_column(Words)] = ()
    decimal: Annotated[DecimalMark, one_of(DecimalMark)] | None = None
    date_order: Annotated[DateOrder, one_of(DateOrder)] | None = None
    epoch: ByColumn[Annotated[EpochUnit, one_of(EpochUnit)]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Nodes(Table):
    id: IdColumn = "id"
    quasi_identifiers: Kinds = field(default_factory=dict)
    sensitive: Kinds = field(default_factory=dict)
    synthetic: ByColumn[Annotated[SyntheticKind, one_of(SyntheticKind)]] = field(default_factory=dict)
    item_separator: Separator | None = None
    hierarchies: ByColumn[Location] = field(default_factory=dict)

    @property
    def listed(self) -> list[str]:
        """The names and globs of every column that is published."""
        return [*self.quasi_identifiers, *self.sensitive, *self.synthetic]


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Edges(Table):
    source: ColumnName = "src"
    target: ColumnName = "dst"
    weight: ColumnName | None = None
    combine: Annotated[Combine, one_of(Combine)] = "sum"
    direction: Annotated[Direction, one_of(Direction)] = "either"
    dangling: Annotated[Dangling, one_of(Dangling)] = "error"


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class ListTable(Table):
    """A list, as a table with a row for each person and item."""

    person: ColumnName = "person"
    item: ColumnName = "item"
    dangling: Annotated[Dangling, one_of(Dangling)] = "error"


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Privacy:
    k: Annotated[int, whole(2, MAX_K)] = 6
    l: Annotated[int, whole(1, MAX_K)] | None = None
    diversity: Annotated[Diversity, one_of(Diversity)] = "distinct"
    c: Annotated[float, above(0, 1000)] = 3.0
    t: Annotated[float | Mapping[str, float], for_all_or_by_column(Distance)] | None = None
    max_gain: Distance | None = None
    weight_l: Annotated[int, whole(1, MAX_K)] | None = None
    structure: Annotated[Structure, one_of(Structure)] = "resample"
    max_edited: Share = 0.02
    max_stale: Share = 1.0
    max_churn: Share = 0.25

    def t_for(self, column: str, kind: Kind) -> float:
        asked = self.t.get(column) if isinstance(self.t, Mapping) else self.t
        return DEFAULT_T[kind] if asked is None else asked

    @property
    def gain_limit(self) -> float:
        # One holder of a rare value is already 1/k of a cluster of k.
        return max(0.25, 1 / self.k) if self.max_gain is None else self.max_gain

    @property
    def weight_group_size(self) -> int:
        return self.k if self.weight_l is None else self.weight_l


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Search:
    graph_weight: Weight = 1.0
    attribute_weight: Weight = 1.0
    column_weights: ByColumn[Weight] = field(default_factory=dict)
    wolves: Annotated[int, whole(1, 1000)] | None = None
    iterations: Annotated[int, whole(0, 100_000)] | None = None
    fuzziness: Annotated[float, above(1, 10)] = 1.05
    effort: Annotated[float, above(0, 1000)] = 1.0


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Output:
    """Both are empty in a job that is only checked."""

    path: Location = ""
    private: Location = ""


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Job:
    nodes: Nodes | None = None
    edges: Edges | None = None
    lists: Mapping[Text, ListTable] = field(default_factory=dict)
    privacy: Privacy = field(default_factory=Privacy)
    search: Search = field(default_factory=Search)
    output: Output

    @property
    def input_paths(self) -> list[str | None]:
        """None stands for a table that has no path."""
        return [table.path for table in self.tables.values()]

    @property
    def tables(self) -> dict[str, Table]:
        """By section."""
        tables = {"nodes": self.nodes, "edges": self.edges} | {f"lists.{name}": own for name, own in self.lists.items()}
        return {section: table for section, table in tables.items() if table}

    @property
    def is_directed(self) -> bool:
        return self.edges is not None and self.edges.direction == "directed"

    @property
    def has_lists(self) -> bool:
        return bool(self.lists or (self.nodes and "list" in self.nodes.synthetic.values()))


# Of "lists" there is one for each list: [lists.NAME].
SECTIONS: Mapping[str, type] = {
    "nodes": Nodes,
    "edges": Edges,
    "lists": ListTable,
    "privacy": Privacy,
    "search": Search,
    "output": Output,
}
