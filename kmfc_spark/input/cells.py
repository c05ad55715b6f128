"""SQL that sorts a column's cells into forms, and the conversion that the forms found then call for.

A column is converted as a whole: one 31/01/2020 settles what 03/04/2020 means, and a clean column gets a bare cast.
Every expression gives the same result with and without ANSI mode, and none can raise an error that quotes a value.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from pyspark.sql import types

from kmfc_spark.input.forms import Form
from kmfc_spark.input.source import Source, without_missing
from kmfc_spark.job.settings import MAX_FIELD_LENGTH, Kind

Role = Kind | Literal["node id", "edge end", "weight"]
Storage = Literal["text", "integer", "float", "date", "binary"]
# From a cell's SQL to the SQL of its form.
Sorter = Callable[[str], str]
# Tests of the cell {x}, each with the form, or the SQL of the form, that it finds. The first that holds wins.
Cases = list[tuple[str, Form | str | int]]

_SPACE = r"[\s\p{Z}]"
_MINUS = "\u2212"
_GROUPS = r"[1-9]\d{0,2}"
_TIME = r"(?:[T ]\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm]|Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = (
    "(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?" + r"\.?"
)
_YEAR_FIRST = rf"^(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}$"
_COMPACT = r"^(\d{4})(\d\d)(\d\d)$"
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}){_TIME}$"
_DAY_MONTH_NAME = rf"^(\d\d?)[- ]{_MONTH}[- ](\d{{4}}){_TIME}$"
_MONTH_NAME_DAY = rf"^{_MONTH} (\d\d?),? (\d{{4}}){_TIME}$"


@dataclass(frozen=True)
class Field:
    """A column on its way from the source to the snapshot."""

    name: str
    role: Role
    storage: Storage
    # The column in the source's rows, and what has been made of it so far.
    raw: str
    sql: str
    is_trimmed: bool
    is_respelt: bool = False

    @property
    def is_id(self) -> bool:
        return self.role in ("node id", "edge end")


class Ambiguity(NamedTuple):
    """Cells of these forms cannot be read without the user's word."""

    forms: Collection[Form]
    found: str
    advice: str


def field_for(source: Source, pick: int, slot: int, name: str, role: Role) -> Field | None:
    """None if the column's type cannot serve in this role."""
    data_type, raw = source.types[pick], f"c{slot}"
    is_id = role in ("node id", "edge end")
    storage: Storage = "text"
    if isinstance(data_type, types.IntegralType):
        storage = "integer"
    elif isinstance(data_type, types.DecimalType) and data_type.scale == 0:
        storage = "integer" if is_id or data_type.precision <= 18 or role == "categorical" else "text"
    elif isinstance(data_type, types.FractionalType):
        storage = "float"
    elif isinstance(data_type, types.DateType | types.TimestampType | types.TimestampNTZType):
        storage = "date"
    elif isinstance(data_type, types.BinaryType):
        storage = "binary"
    elif not isinstance(data_type, types.StringType | types.BooleanType | types.NullType):
        return None
    if storage == "date" and role not in ("date", "categorical"):
        return None
    if (storage == "binary" and not is_id) or (storage == "float" and role == "date"):
        return None
    if role == "date" and storage == "integer":
        storage = "text"
    if storage == "text" and data_type != types.StringType():
        raw = f"cast({raw} as string)"
    if is_id and isinstance(data_type, types.FloatType):
        # Past 2^24 a float has merged neighbouring ids already.
        raw = f"if(abs({raw}) >= 16777216, double('inf'), {raw})"
    return Field(name, role, storage, raw, raw if is_id else without_missing(raw, source.table), source.is_text)


def sorter(field: Field, source: Source) -> Sorter | None:
    """None if the column's type leaves nothing to find."""
    is_required = field.is_id or field.role == "weight"
    cases: Cases = [("{x} is null", Form.ABSENT if is_required else 0)]
    if field.storage == "text":
        cases += _text_cases(field, source)
    elif field.storage == "float" and field.is_id:
        cases += [("isnan({x})", Form.ABSENT), (f"abs({{x}}) >= {2**53} or {{x}} % 1 != 0", Form.INEXACT)]
    elif field.storage == "float":
        cases += [("isnan({x})", Form.ABSENT if is_required else Form.NAN)]
        cases += [("abs({x}) = double('inf')", Form.NO_NUMBER)] * (field.role != "categorical")
    elif not is_required:
        return None
    template = f"case {' '.join(f'when {test} then {form}' for test, form in cases)} else 0 end"
    return lambda cell: template.replace("{x}", cell)


def _text_cases(field: Field, source: Source) -> Cases:
    cases: Cases = [(f"octet_length({{x}}) > {MAX_FIELD_LENGTH} and length({{x}}) > {MAX_FIELD_LENGTH}", Form.TOO_LONG)]
    if source.is_text:
        cases.append(("contains({x}, char(0))", Form.BAD_BYTES))
    if field.is_id:
        cases.append(("{x} = ''", Form.ABSENT))
        if source.is_text and field.role == "node id":
            cases += [(_is(r"\d+"), 0), (_is("(?i)(grand )?totals?:?|sum"), Form.TOTAL), ("true", Form.WORD)]
        elif source.is_text:
            cases.append(("endswith({x}, '.0')", Form.POINT_ZERO))
        return cases
    if not field.is_trimmed:
        cases.append((f"{{x}} rlike r'^$|^{_SPACE}|{_SPACE}$'", Form.PADDED))
    if field.role == "categorical":
        return [*cases, (r"octet_length({x}) > length({x}) and {x} rlike r'[\p{M}\u1160-\u11ff\xa0]'", Form.UNCOMPOSED)]
    return cases + (_date_cases(field.is_respelt) if field.role == "date" else _number_cases(field.is_respelt))


def _number_cases(is_respelt: bool) -> Cases:
    value = "try_cast({x} as double)"
    by_value = (
        f"case when abs({value}) = double('inf') then {Form.NO_NUMBER} "
        f"when abs({value}) < {2**53} and {value} % 1 = 0 then {Form.WHOLE_WITH_POINT} else {Form.POINT} end"
    )
    whole = (_is(r"[+-]?\d{1,19}") + " and try_cast({x} as long) is not null", 0)
    point = (_is(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"), by_value)
    if is_respelt:
        return [whole, point, ("true", Form.NO_NUMBER)]
    return [
        whole,
        (f"startswith({{x}}, '{_MINUS}')", Form.TYPESET_MINUS),
        (_is(rf"[+-]?{_GROUPS}\.\d{{3}}"), Form.POINT_OR_GROUP),
        point,
        (_is(rf"[+-]?{_GROUPS},\d{{3}}"), Form.COMMA_OR_GROUP),
        (_is(rf"[+-]?{_GROUPS}(,\d{{3}})+(\.\d+)?"), Form.GROUPED_WITH_COMMAS),
        (_is(rf"[+-]?(\d+,\d+([eE][+-]?\d{{1,3}})?|{_GROUPS}([.\p{{Zs}}]\d{{3}})+(,\d+)?)"), Form.COMMA),
        ("true", Form.NO_NUMBER),
    ]


def _date_cases(is_respelt: bool) -> Cases:
    first, second = (f"int(regexp_extract({{x}}, r'{_YEAR_LAST}', {group}))" for group in (1, 2))
    order = (
        f"case when least({first}, {second}) > 12 then {Form.NO_DATE} "
        f"when {first} = {second} then {Form.RESPELT_DATE} "
        f"when {second} > 12 then {Form.MONTH_FIRST} "
        # No country writes the month first with dots.
        rf"when {first} > 12 or {{x}} rlike r'^\d+\.' then {Form.DAY_FIRST} "
        f"else {Form.DAY_OR_MONTH_FIRST} end"
    )
    others = " or ".join(f"{{x}} rlike r'{form}'" for form in (_YEAR_FIRST, _COMPACT, _DAY_MONTH_NAME, _MONTH_NAME_DAY))
    plain = (_is(r"\d{4}-\d\d?-\d\d?"), f"if(try_cast({{x}} as date) >= date'0001-01-01', 0, {Form.NO_DATE})")
    spelt_otherwise: Cases = [(f"{{x}} rlike r'{_YEAR_LAST}'", order), (others, Form.RESPELT_DATE)]
    return [plain, *([] if is_respelt else spelt_otherwise), ("true", Form.NO_DATE)]


def _is(pattern: str) -> str:
    return f"{{x}} rlike r'^(?:{pattern})$'"


def tidied(field: Field, forms: Collection[Form], source: Source) -> Field | Ambiguity:
    """The field in its plain spelling, to be surveyed again; or the same field, if it is plain already."""
    if Form.PADDED in forms:
        trimmed = f"nullif(regexp_replace({field.raw}, r'^{_SPACE}+|{_SPACE}+$', ''), '')"
        return replace(field, sql=without_missing(trimmed, source.table), is_trimmed=True)
    if Form.TYPESET_MINUS in forms:
        return replace(field, sql=f"replace({field.sql}, '{_MINUS}', '-')")
    if field.is_respelt or field.storage != "text":
        return field
    respelt = (_plain_date if field.role == "date" else _plain_number)(field.sql, set(forms), source)
    if isinstance(respelt, Ambiguity):
        return respelt
    return field if respelt == field.sql else replace(field, sql=respelt, is_respelt=True)


def _plain_number(cell: str, forms: set[Form], source: Source) -> str | Ambiguity:
    point = forms & {Form.POINT, Form.WHOLE_WITH_POINT, Form.GROUPED_WITH_COMMAS}
    comma = forms & {Form.COMMA}
    mark = source.table.decimal or ("." if point else "," if comma else None)
    if against := comma if mark == "." else point:
        other = "comma" if mark == "." else "point"
        return Ambiguity(against, f"with a decimal {other}, unlike the rest or `decimal`", "Write them all one way.")
    unsure = forms & {Form.COMMA_OR_GROUP, *[Form.POINT_OR_GROUP] * source.may_use_decimal_comma}
    if mark is None and unsure:
        return Ambiguity(unsure, "whose mark could be decimal or for thousands", 'Set decimal = "." or ",".')
    if Form.NO_NUMBER in forms:  # Respelling could make a number of something like 12,34,567.
        return cell
    if mark == "," and forms & {Form.COMMA, Form.COMMA_OR_GROUP, Form.POINT_OR_GROUP}:
        return rf"replace(regexp_replace({cell}, r'[.\p{{Zs}}]', ''), ',', '.')"
    if forms & {Form.GROUPED_WITH_COMMAS, Form.COMMA_OR_GROUP}:
        return f"replace({cell}, ',', '')"
    return cell


def _plain_date(cell: str, forms: set[Form], source: Source) -> str | Ambiguity:
    day_first, month_first = forms & {Form.DAY_FIRST}, forms & {Form.MONTH_FIRST}
    order = source.table.date_order or ("dmy" if day_first else "mdy" if month_first else None)
    if order is None and Form.DAY_OR_MONTH_FIRST in forms:
        advice = 'Set date_order = "dmy" or "mdy".'
        return Ambiguity({Form.DAY_OR_MONTH_FIRST}, "that could have the day or the month first", advice)
    if month_first and order == "dmy":
        return Ambiguity(month_first, "with the month first, unlike the rest or `date_order`", "Write them one way.")
    if not forms & {Form.RESPELT_DATE, Form.DAY_FIRST, Form.MONTH_FIRST, Form.DAY_OR_MONTH_FIRST}:
        return cell
    for pattern, plain in (
        (_YEAR_FIRST, "$1-$2-$3"),
        (_COMPACT, "$1-$2-$3"),
        (_YEAR_LAST, "$3-$1-$2" if order == "mdy" else "$3-$2-$1"),
        (_DAY_MONTH_NAME, "$3-$2-$1"),
        (_MONTH_NAME_DAY, "$3-$1-$2"),
    ):
        cell = f"regexp_replace({cell}, r'{pattern}', '{plain}')"
    cell = f"lower({cell})"
    for number, month in enumerate(_MONTHS.split(), start=1):
        cell = f"replace({cell}, '{month}', '{number}')"
    return cell


def typed(field: Field, forms: Collection[Form]) -> str:
    """The SQL of the column as the snapshot has it."""
    cell = f"if(isnan({field.sql}), null, {field.sql})" if Form.NAN in forms else field.sql
    if field.is_id and field.storage in ("float", "binary"):
        return f"string(bigint({cell}))" if field.storage == "float" else f"hex({cell})"
    if field.is_id or field.role == "categorical":
        return cell if field.storage == "text" else f"string({cell})"
    if field.role == "date":
        return f"try_cast({cell} as date)"
    if field.role == "weight" or field.storage == "float" or Form.POINT in forms or Form.POINT_OR_GROUP in forms:
        return f"try_cast({cell} as double)"
    if Form.WHOLE_WITH_POINT in forms:
        return f"coalesce(try_cast({cell} as long), try_cast(try_cast({cell} as double) as long))"
    return f"try_cast({cell} as long)"
