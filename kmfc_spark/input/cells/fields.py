"""SQL that sorts a column's cells into forms, and the conversion that the forms found then call for.

Every expression gives the same result with and without ANSI mode, and none can raise an error that quotes a value.
"""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, TypeVar

from pyspark.sql import types

from kmfc_spark.input.cells.forms import Form
from kmfc_spark.input.cells.spellings import AMBIGUOUS
from kmfc_spark.input.source import Source
from kmfc_spark.job.names import SyntheticKind, glob_matches, is_glob
from kmfc_spark.job.settings import MAX_FIELD_LENGTH

Role = SyntheticKind | Literal["node id", "edge end", "weight", "boolean"]
Storage = Literal["text", "integer", "float", "date", "binary", "array"]
# Tests of the cell {x}, each with the form, or the SQL of the form, that it finds. The first that holds wins.
Cases = list[tuple[str, int | str]]
Setting = TypeVar("Setting")

IDS = ("node id", "edge end")
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?"
_SECONDS = {"days": "86400", "seconds": "1", "milliseconds": "1e-3", "microseconds": "1e-6", "nanoseconds": "1e-9"}


class Field(NamedTuple):
    """A column on its way from the source to the snapshot."""

    name: str
    role: Role
    storage: Storage
    sql: str
    missing: tuple[str, ...] = ()
    is_respelt: bool = False

    @property
    def kind(self) -> str:
        return "numeric" if self.role == "weight" else self.role

    def cell(self, *, by_value: bool = True) -> str:
        """Null for what stands for a missing value: as it is written, or as a number or date of the same value."""
        if not self.missing:
            return self.sql
        written, words = f"string({self.sql})", [_literal(word) for word in self.missing]
        # pandas writes -99.0 for -99 in a column that has a gap.
        tests = [f"{written} in ({word}, {word} || '.0')" for word in words]
        if by_value and (self.kind in ("numeric", "date") or self.storage != "text"):
            as_type = "date" if "date" in (self.role, self.storage) else "double"
            tests += [f"try_cast({written} as {as_type}) = try_cast({word} as {as_type})" for word in words]
        return f"if({' or '.join(tests)}, null, {self.sql})"


def field_for(source: Source, pick: int, column: str, name: str, role: Role) -> Field | None:
    """`column` is its name in the source's rows. None if its type cannot serve in this role."""
    data_type, storage = source.types[pick], _storage(source.types[pick], role)
    if storage is None:
        return None
    if storage == "array":
        return Field(name, role, storage, f"cast({column} as array<string>)")
    if role in IDS:
        # Past 2^24 a float has merged neighbouring ids already.
        sql = f"if(abs({column}) >= 16777216, double('inf'), {column})" if data_type == types.FloatType() else column
        return Field(name, role, storage, f"string({sql})" if storage == "text" else sql)
    unit = _setting(source, source.table.epoch, pick) if role == "date" else None
    if storage == "float" and role == "date" and not unit:
        return None
    if storage == "text" or (role == "date" and storage != "date"):
        storage, column = "text", column if source.is_text else _trimmed(f"string({column})")
    missing = source.table.missing
    words = _setting(source, missing, pick) if isinstance(missing, Mapping) else missing
    field = Field(name, role, storage, column, words or ())
    return field._replace(sql=_from_epoch(field.cell(), unit)) if unit and storage == "text" else field


def _trimmed(text: str) -> str:
    """Null if blank. btrim takes microseconds for a cell, so one with plain characters at both ends is spared it."""
    has_plain_ends = f"ascii({text}) between 33 and 126 and ascii(substr({text}, -1)) between 33 and 126"
    trimmed = f"btrim({text}, {_literal(_SPACES)})"
    return f"case when {has_plain_ends} then {text} when {trimmed} != '' then {trimmed} end"


def _storage(data_type: types.DataType, role: Role) -> Storage | None:
    match data_type:
        case types.ArrayType() if role == "list":
            return "array" if _storage(data_type.elementType, "categorical") else None
        case types.IntegralType():
            return "integer"
        case types.DecimalType(scale=0):
            return "integer" if data_type.precision <= 18 or role in (*IDS, "categorical") else "text"
        case types.FractionalType():
            return "float"
        case types.DateType() | types.TimestampType() | types.TimestampNTZType() if role in ("date", "categorical"):
            return "date"
        case types.BinaryType() if role in IDS:
            return "binary"
        case types.StringType() | types.BooleanType() | types.NullType():
            return "text"
    return None


def _setting(source: Source, by_column: Mapping[str, Setting], pick: int) -> Setting | None:
    """A column's own name goes before a glob."""
    named = [name for name in by_column if pick in source.places(name)]
    matched = [name for name in by_column if is_glob(name) and glob_matches(name, source.columns[pick])]
    return next((by_column[name] for name in (*named, *matched)), None)


def _literal(text: str) -> str:
    """In hexadecimal, the user's words stay words."""
    return f"string(x'{text.encode().hex()}')"


def _from_epoch(cell: str, unit: str) -> str:
    """The time in UTC, as text. What is no number, or lies outside the years 1 to 9999, stays as it is."""
    seconds = f"try_cast({cell} as double) * {_SECONDS[unit]}"
    time = f"timestamp_ntz'1970-01-01 00:00:00' + {seconds} * interval '1' second"
    is_time = f"{seconds} between -6.2e10 and 2.5e11"
    return f"case when {cell} = 'NaN' then null when {is_time} then string({time}) else {cell} end"


def sorter(field: Field, source: Source) -> str | None:
    """SQL for the form of the cell {x}. None if the column's type leaves nothing to find."""
    is_required = field.role in (*IDS, "weight")
    cases: Cases = [("{x} is null", Form.ABSENT if is_required else 0)]
    if field.role == "list":
        # A list may be long. Its items are checked once they are parted.
        return f"if(contains({{x}}, char(0)), {Form.BAD_BYTES}, 0)" if source.is_text else None
    if field.storage == "text":
        cases += [(f"octet_length({{x}}) > {MAX_FIELD_LENGTH} and length({{x}}) > {MAX_FIELD_LENGTH}", Form.TOO_LONG)]
        cases += [("contains({x}, char(0))", Form.BAD_BYTES)] * source.is_text
        cases += _id_cases(field, source) if field.role in IDS else _text_cases(field, source)
    elif field.storage == "float" and field.role in IDS:
        cases += [("isnan({x})", Form.ABSENT), (f"abs({{x}}) >= {2**53} or {{x}} % 1 != 0", Form.INEXACT)]
    elif field.storage == "float":
        cases += [("isnan({x})", Form.ABSENT if is_required else Form.NAN)]
        cases += [("abs({x}) = double('inf')", Form.NO_NUMBER)] * (field.role != "categorical")
    elif not is_required:
        return None
    return f"case {' '.join(f'when {test} then {form}' for test, form in cases)} else 0 end"


def _id_cases(field: Field, source: Source) -> Cases:
    # A spreadsheet shows an id of twelve digits or more as 8.12340E+17, and saves it so.
    is_rounded = "substr({x}, 2, 1) in ('.', ',') and " + _is(r"\d[.,]\d{1,9}[eE]\+?(1[1-9]|[2-9]\d)")
    cases: Cases = [("{x} = ''", Form.ABSENT), (is_rounded, Form.INEXACT)]
    if source.is_text and field.role == "node id":
        return [*cases, (_is(r"\d+"), 0), (_is("(?i)(grand )?totals?:?|sum"), Form.TOTAL), ("true", Form.WORD)]
    return [*cases, ("endswith({x}, '.0')", Form.POINT_ZERO)] if source.is_text else cases


def _text_cases(field: Field, source: Source) -> Cases:
    if field.role == "categorical":
        return [(r"octet_length({x}) > length({x}) and {x} rlike r'[\p{M}\u1160-\u11ff\xa0]'", Form.UNCOMPOSED)]
    if field.role == "boolean":
        return [("try_cast({x} as boolean) is null", Form.NO_TRUTH)]
    is_ambiguous = f"{{x}} = '{AMBIGUOUS}'"
    if field.role == "date":
        is_date = _is(_ISO_DATE) + " and try_cast({x} as date) >= date'0001-01-01'"
        return [(is_date, 0), (is_ambiguous, Form.TWO_DATES), ("true", Form.NO_DATE)]
    value = "abs(try_cast({x} as double))"
    by_value = (
        f"if({value} = double('inf'), {Form.NO_NUMBER}, if({value} < {2**53} and {value} % 1 = 0, 0, {Form.FRACTION}))"
    )
    cases: Cases = [(_is(r"[+-]?\d{1,19}") + " and try_cast({x} as long) is not null", 0)]
    if field.is_respelt or not source.doubts_points:
        cases.append((_is(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"), by_value))
    return [*cases, (is_ambiguous, Form.TWO_NUMBERS), ("true", Form.NO_NUMBER)]


def _is(pattern: str) -> str:
    return f"{{x}} rlike r'^(?:{pattern})$'"


def typed(field: Field, forms: Collection[Form]) -> str:
    """The SQL of the column as the snapshot has it."""
    cell = f"if(isnan({field.cell()}), null, {field.cell()})" if Form.NAN in forms else field.cell()
    if field.role in IDS and field.storage in ("float", "binary"):
        return f"string(try_cast({cell} as long))" if field.storage == "float" else f"hex({cell})"
    if field.storage == "array":
        return cell
    if field.role in (*IDS, "categorical", "list"):
        return f"string({cell})"
    if field.role in ("date", "boolean"):
        return f"try_cast({cell} as {field.role})"
    if field.role == "weight" or field.storage == "float" or Form.FRACTION in forms:
        return f"try_cast({cell} as double)"
    return f"coalesce(try_cast({cell} as long), try_cast(try_cast({cell} as double) as long))"
