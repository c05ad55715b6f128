"""What a release promises, and the manifest that says so, in formats 1 and 2. It holds no path, key or seed."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Final, Literal, NotRequired, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, Strict, ValidationError, model_validator
from typing_extensions import TypedDict

from kmfc_spark.errors import JobError
from kmfc_spark.job.settings import Kind

FORMAT_VERSION: Final = 2
# Stands for the values that a set or a sensitive column does not name.
POOLED = "*"
# The most values that a set names.
LARGEST_SET = 64

Count = Annotated[int, Strict(), Field(ge=0)]
Positive = Annotated[int, Strict(), Field(ge=1)]
Share = Annotated[float, Strict(), Field(ge=0, le=1)]
# A category, a number, or a date as YYYY-MM-DD.
Value = str | int | float
# A band's min and max. None is an open end.
Band = tuple[Value | None, Value | None]


class _Part(BaseModel):
    # A misspelt word or a NaN would switch a check off, and an unknown key could hold anything.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Role(_Part):
    """A listed column."""

    name: str
    kind: Kind
    hierarchy: bool = False

    @property
    def is_range(self) -> bool:
        return self.kind != "categorical" and not self.hierarchy

    @property
    def row_names(self) -> tuple[str, ...]:
        """The columns of its range, band, set, label or category."""
        return (f"{self.name}_min", f"{self.name}_max") if self.is_range else (self.name,)

    @property
    def synthetic_name(self) -> str:
        return f"{self.name}_synthetic"


class Columns(_Part):
    quasi_identifiers: tuple[Role, ...]
    sensitive: tuple[Role, ...]
    synthetic: tuple[Role, ...] = ()
    # Each is published as NAME_synthetic.
    lists: tuple[str, ...] = ()
    edges: bool
    weights: bool


class Asked(_Part):
    k: Positive
    # The least of `l_by_column`, which format 1 lacks.
    l: Positive
    l_by_column: Mapping[str, Positive] = {}
    diversity: Literal["distinct", "entropy", "recursive"]
    c: Annotated[float, Field(gt=0)]
    t: Mapping[str, Share]
    # Format 1 has no limit.
    max_gain: Share = 1.0
    structure: Literal["resample", "edit"]
    weight_l: Positive
    max_edited: Share

    def l_of(self, column: str) -> int:
        return max(self.l, self.l_by_column.get(column, 1))


class Shares(_Part):
    """A sensitive column's noisy distribution in the snapshot. `missing` is a share too."""

    values: tuple[str | Band, ...]
    shares: tuple[Share, ...]
    missing: Share

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if not len(set(self.values)) == len(self.values) == len(self.shares):
            raise ValueError("it needs distinct values, and one share for each")
        return self


class Reference(_Part):
    """A sensitive column's published distribution in the first release of a series. Format 2 counts bands."""

    values: tuple[Value | Band, ...]
    counts: tuple[Positive, ...]
    missing: Count

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if not len(set(self.values)) == len(self.values) == len(self.counts) or not (self.counts or self.missing):
            raise ValueError("it needs distinct values, and one count for each")
        return self


class Series(_Part):
    """A first release has `id` and `number` alone. Format 2 rounds the counts down to multiples of `count_step`."""

    id: str | None = None
    number: Positive
    max_stale: Annotated[float, Field(ge=0)] | None = None
    stand_ins: Count | None = None
    stale: Count | None = None
    held_back: Count | None = None
    unlisted: Count | None = None
    # Format 1 only.
    fewest_real_members: Count | None = None
    reference: Mapping[str, Reference] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.number > 1 and None in (self.max_stale, self.stand_ins, self.stale, self.held_back, self.reference):
            raise ValueError("a later release states max_stale, stand_ins, stale, held_back and reference")
        return self


def count_step(k: int) -> int:
    """Exact counts would show one person's leaving or change. Ten keeps them readable where k is smaller."""
    return max(10, k)


class Counts(TypedDict):
    nodes: int
    edges: int
    clusters: int


class Reached(TypedDict):
    """What the tables show. The mappings are by sensitive column."""

    k: int
    largest_cluster: int
    l: dict[str, int]
    t: dict[str, float]
    gain: NotRequired[dict[str, float]]
    entropy_l: NotRequired[dict[str, float]]
    c: NotRequired[dict[str, float]]
    density: NotRequired[float]
    # Format 1 only.
    link_density: NotRequired[float]
    link_limit: NotRequired[Literal["applies", "waived", "not promised"]]


class Promise(_Part):
    """All that a release says of itself before its tables are measured."""

    format_version: Literal[1, 2]
    directed: Annotated[bool, Strict()] = False
    columns: Columns
    asked: Asked
    shares: Mapping[str, Shares] = {}
    series: Series | None = None

    @property
    def is_later(self) -> bool:
        return self.series is not None and self.series.number > 1

    @property
    def reference(self) -> Mapping[str, Reference]:
        """Empty in a first release, where T and gain refer to the release itself."""
        return (self.series.reference or {}) if self.series and self.is_later else {}

    def asking(self, k: int | None = None, l: int | None = None, t: float | None = None) -> Self:
        """The same promise with another k, l or t, to see whether a release keeps that one."""
        asked = self.asked.model_dump()
        asked |= {} if k is None else {"k": k}
        asked |= {} if l is None else {"l": l, "l_by_column": {}}
        asked |= {} if t is None else {"t": dict.fromkeys(self.asked.t, t)}
        return self.model_copy(update={"asked": _validated(Asked, asked, "The promise to verify")})

    def published(self, run_id: str, reached: Reached, counts: Counts) -> Manifest:
        return Manifest.model_validate(dict(self) | {"run_id": run_id, "reached": reached, "counts": counts})

    def to_json(self) -> dict[str, JsonValue]:
        unused = {"columns": {"sensitive": {"__all__": {"hierarchy"}}, "synthetic": {"__all__": {"hierarchy"}}}}
        return self.model_dump(mode="json", exclude_none=True, exclude=unused)

    @model_validator(mode="after")
    def _covers_each_sensitive_column(self) -> Self:
        for role in self.columns.sensitive:
            if role.hierarchy or role.name not in self.asked.t or (self.is_later and role.name not in self.reference):
                raise ValueError(f"{role.name!r} needs a t, no hierarchy and, in a later release, a reference")
            for stated in (self.shares.get(role.name), self.reference.get(role.name)):
                banded = role.is_range and self.format_version > 1
                if stated and not all(_fits(value, role.kind, banded) for value in stated.values):
                    raise ValueError(f"the shares or the reference of {role.name!r} are not of its kind")
        if self.directed and not (
            self.format_version > 1 and self.columns.edges and self.asked.structure == "resample"
        ):
            raise ValueError("only the drawn edges of format 2 can be directed")
        if not {*self.shares, *self.reference} <= {role.name for role in self.columns.sensitive}:
            raise ValueError("shares and reference are for sensitive columns only")
        return self


class Manifest(Promise):
    run_id: str
    reached: Reached
    counts: Counts

    @classmethod
    def parse(cls, written: object) -> Manifest:
        """From the content of manifest.json. Raises JobError if that is malformed."""
        version = written.get("format_version", 1) if isinstance(written, Mapping) else 1
        if version not in (1, FORMAT_VERSION):
            raise JobError(f"manifest.json has format version {version!r}; this kmfc-spark reads 1 and 2.")
        return _validated(cls, written, "manifest.json")


def _fits(value: Value | Band, kind: Kind, banded: bool) -> bool:
    if banded:
        return isinstance(value, tuple) and all(end is None or _fits(end, kind, False) for end in value)
    if kind == "date" and isinstance(value, str):
        return value == date.fromisoformat(value).isoformat()
    return isinstance(value, int | float if kind == "numeric" else str)


_Model = TypeVar("_Model", bound=BaseModel)


def _validated(model: type[_Model], written: object, what: str) -> _Model:
    try:
        return model.model_validate(written)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))} {fault['msg']}".strip() for fault in error.errors())
        raise JobError(f"{what} is malformed: {'; '.join(faults)}") from None
