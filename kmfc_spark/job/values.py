"""The types of a job's values. Each refusal continues a sentence that starts with the key."""

import codecs
import os
from collections.abc import Callable, Mapping
from datetime import date, datetime
from numbers import Real
from typing import Annotated, Literal, TypeVar, get_args

from pydantic import BeforeValidator, PlainValidator, TypeAdapter

from kmfc_spark.job.names import by_position, suggestion

# As a separator, it stands for any run of spaces and tabs.
WHITE_SPACE = "whitespace"


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be text in quotes, and not empty.")
    return value.strip()


def _column(value: object) -> str:
    if type(value) is int and value < 1:
        raise ValueError("must be a column's name, or its position, which counts from 1.")
    return by_position(value - 1) if type(value) is int else _text(value)


def _id_column(value: object) -> str | bool:
    return False if value is False or value == "false" else _column(value)


def _truth(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false, without quotes.")
    return value


def _location(value: object) -> str:
    written = _text(os.fspath(value) if isinstance(value, os.PathLike) else value)
    if any(character < " " for character in written):
        raise ValueError("holds a control character: write a path that has backslashes in 'single quotes'.")
    return written


def _separator(value: object) -> str:
    if value in ("\\t", "tab"):
        return "\t"
    if not isinstance(value, str) or (len(value) != 1 and value != WHITE_SPACE) or value in '"\r\n':
        raise ValueError(f'must be one character, such as ";" or "\\t", or "{WHITE_SPACE}".')
    return value


def _encoding(value: object) -> str:
    try:
        "\n".encode(_text(value)).decode(_text(value), "replace")
    except (LookupError, ValueError):
        raise ValueError('must name an encoding, such as "cp1252" or "utf-16".') from None
    return codecs.lookup(_text(value)).name


def _moment(value: object) -> str:
    try:
        return datetime.fromisoformat(value.isoformat() if isinstance(value, date) else _text(value)).isoformat(" ")
    except ValueError:
        raise ValueError("must be a time such as 2024-05-31 or 2024-05-31T06:00:00Z.") from None


def _words(value: object) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(word, str | Real | date) and not isinstance(word, bool) for word in listed):
        raise ValueError('must be a list of texts, such as ["n/a", "-1"].')
    return tuple(str(word).strip() for word in listed)


def _table(value: object) -> object:
    if not isinstance(value, Mapping):
        raise ValueError("must be a table with one line a column: name = value.")
    return dict(value)


def _no_table(value: object) -> object:
    if isinstance(value, Mapping):
        raise ValueError("is a table: put a column name that has a dot in quotes.")
    return value


Value = TypeVar("Value")

Text = Annotated[str, BeforeValidator(_text)]
ColumnName = Annotated[str, BeforeValidator(_column)]
IdColumn = Annotated[str | Literal[False], BeforeValidator(_id_column)]
Truth = Annotated[bool, BeforeValidator(_truth)]
Location = Annotated[str, BeforeValidator(_location)]
Separator = Annotated[str, BeforeValidator(_separator)]
Encoding = Annotated[str, BeforeValidator(_encoding)]
Moment = Annotated[str, BeforeValidator(_moment)]
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
ByColumn = Annotated[Mapping[Text, Annotated[Value, BeforeValidator(_no_table)]], BeforeValidator(_table)]

# On the command line these take their value as typed: `--set nodes.id=1` names a column.
TEXTS = (Text, ColumnName, IdColumn, Location, Separator, Encoding, Moment)


def one_of(literal: object) -> BeforeValidator:
    options = get_args(literal)

    def read(value: object) -> str:
        if isinstance(value, str) and value.strip().lower() in options:
            return value.strip().lower()
        listed = " or ".join(f'"{option}"' for option in options)
        raise ValueError(f"must be {listed}.{suggestion(value, options) if isinstance(value, str) else ''}")

    return BeforeValidator(read)


def whole(least: int, most: int) -> BeforeValidator:
    description = f"a whole number from {least} to the limit of {most:,}"
    return _number_that(lambda value: least <= value <= most and not value % 1, description, int)


def between(least: float, most: float) -> BeforeValidator:
    return _number_that(lambda value: least <= value <= most, f"a number from {least:g} to {most:g}", float)


def above(least: float, most: float) -> BeforeValidator:
    return _number_that(lambda value: least < value <= most, f"a number above {least:g} and at most {most:g}", float)


def _number_that(fits: Callable[[float], bool], description: str, kind: type[float]) -> BeforeValidator:
    def read(value: float) -> float:
        if not isinstance(value, Real) or isinstance(value, bool) or not fits(value):
            raise ValueError(f"must be {description}, without quotes.")
        return kind(value)

    return BeforeValidator(read)


def for_all_or_by_column(one: object) -> PlainValidator:
    """A plain union would report a bad value twice, once for each of its halves."""

    def read(value: object) -> object:
        return TypeAdapter(ByColumn[one] if isinstance(value, Mapping) else one).validate_python(value)  # type: ignore

    return PlainValidator(read)
