"""Every key of a job file, and the values that it takes."""

import codecs
import os
from collections.abc import Callable, Mapping
from datetime import date, datetime
from numbers import Real
from typing import Any, get_args

from kmfc_spark.job.names import suggestion
from kmfc_spark.job.settings import MAX_K, Format, Kind


class Refusal(Exception):
    """A key cannot take this value. The text continues a sentence that starts with the key."""


Reader = Callable[[Any], Any]


def text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise Refusal("must be text in quotes, and not empty.")
    return value.strip()


def path(value: Any) -> str:
    written = text(os.fspath(value) if isinstance(value, os.PathLike) else value)
    if any(character < " " for character in written):
        raise Refusal("holds a control character: write a path that has backslashes in 'single quotes'.")
    return written


def separator(value: Any) -> str:
    if value in ("\\t", "tab"):
        return "\t"
    if not isinstance(value, str) or len(value) != 1 or value in '"\r\n':
        raise Refusal('must be one character, such as ";" or "\\t".')
    return value


def encoding(value: Any) -> str:
    try:
        "\n".encode(text(value)).decode(text(value), "replace")
    except (LookupError, ValueError):
        raise Refusal('must name an encoding, such as "cp1252" or "utf-16".') from None
    return codecs.lookup(text(value)).name


def moment(value: Any) -> str:
    try:
        return datetime.fromisoformat(value.isoformat() if isinstance(value, date) else text(value)).isoformat(" ")
    except (ValueError, Refusal):
        raise Refusal("must be a time such as 2024-05-31 or 2024-05-31T06:00:00Z.") from None


def words(value: Any) -> tuple[str, ...]:
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, list | tuple) or not all(isinstance(word, str) for word in listed):
        raise Refusal('must be a list of texts, such as ["n/a", "-1"].')
    return tuple(word.strip() for word in listed)


def choice(*options: str) -> Reader:
    def read(value: Any) -> str:
        if isinstance(value, str) and value.strip().lower() in options:
            return value.strip().lower()
        listed = " or ".join(f'"{option}"' for option in options)
        raise Refusal(f"must be {listed}.{suggestion(value, options) if isinstance(value, str) else ''}")

    return read


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def whole(least: int, most: int) -> Reader:
    def read(value: Any) -> int:
        if not _is_number(value) or not least <= value <= most or value % 1:
            raise Refusal(f"must be a whole number from {least} to the limit of {most:,}, without quotes.")
        return int(value)

    return read


def number(least: float, most: float, *, above: bool = False) -> Reader:
    def read(value: Any) -> float:
        if not _is_number(value) or not least <= value <= most or (above and value == least):
            bounds = f"above {least:g} and at most {most:g}" if above else f"from {least:g} to {most:g}"
            raise Refusal(f"must be a number {bounds}, without quotes.")
        return float(value)

    return read


def by_column(read_one: Reader) -> Reader:
    def read(value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise Refusal("must be a table with one line a column: name = value.")
        columns, refusals = {}, []
        for name, entry in value.items():
            try:
                if isinstance(entry, Mapping):
                    raise Refusal("is a table: put a column name that has a dot in quotes.")
                columns[text(name)] = read_one(entry)
            except Refusal as refusal:
                refusals.append(f"`{name}` {refusal}")
        if refusals:
            raise Refusal(*refusals)
        return columns

    return read


def closeness(value: Any) -> float | dict[str, float]:
    distance = number(0, 1, above=True)
    return by_column(distance)(value) if isinstance(value, Mapping) else distance(value)


_TABLE_KEYS: dict[str, Reader] = {
    "path": path,
    "table": text,
    "format": choice(*get_args(Format)),
    "separator": separator,
    "encoding": encoding,
    "where": text,
    "version": whole(0, 2**63 - 1),
    "as_of": moment,
    "missing": words,
    "decimal": choice(".", ","),
    "date_order": choice("dmy", "mdy"),
}

KEYS: Mapping[str, Mapping[str, Reader]] = {
    "nodes": {
        **_TABLE_KEYS,
        "id": text,
        "quasi_identifiers": by_column(choice(*get_args(Kind))),
        "sensitive": by_column(choice(*get_args(Kind))),
        "hierarchies": by_column(path),
    },
    "edges": {
        **_TABLE_KEYS,
        "source": text,
        "target": text,
        "weight": text,
        "combine": choice("sum", "mean", "min", "max"),
        "direction": choice("either", "mutual"),
        "dangling": choice("error", "drop"),
    },
    "privacy": {
        "k": whole(2, MAX_K),
        "l": whole(1, MAX_K),
        "diversity": choice("distinct", "entropy", "recursive"),
        "c": number(0, 1000, above=True),
        "t": closeness,
        "weight_l": whole(1, MAX_K),
        "structure": choice("resample", "edit"),
        "max_edited": number(0, 1),
        "max_stale": number(0, 1),
        "max_churn": number(0, 1),
    },
    "search": {
        "graph_weight": number(0, 1000),
        "attribute_weight": number(0, 1000),
        "wolves": whole(3, 1000),
        "iterations": whole(1, 100_000),
        "fuzziness": number(1, 10, above=True),
        "effort": number(0, 1000, above=True),
    },
    "output": {"path": path, "private": path},
}

# On the command line these take their value as typed: `--set nodes.id=1` names a column.
TEXT_READERS = (text, path, separator, encoding, moment)
