"""A release has exactly the columns that its promise lists: anything more could identify someone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from kmfc_spark.release.manifest import Promise

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_TYPES = {"numeric": ("bigint", "double"), "date": ("date",), "categorical": ("string",)}
_LONG = ("bigint",)


def schema_failures(nodes: DataFrame, edges: DataFrame | None, promise: Promise) -> list[str]:
    failures = list(_compare("nodes", nodes, _node_columns(promise)))
    if edges is None and promise.edges:
        failures.append("Format: the edges are missing")
    elif edges is not None and not promise.edges:
        failures.append("Format: there are edges, and the manifest lists none")
    elif edges is not None:
        weights = {"weight_min": ("double",), "weight_max": ("double",)} if promise.weights else {}
        failures += _compare("edges", edges, {"src": _LONG, "dst": _LONG, **weights})
    return failures


def _node_columns(promise: Promise) -> dict[str, tuple[str, ...]]:
    columns: dict[str, tuple[str, ...]] = {"id": _LONG, "cluster": _LONG}
    for role in promise.quasi_identifiers:
        types = _TYPES[role.kind] if role.is_range else ("string",) if role.hierarchy else ("array<string>",)
        columns.update(dict.fromkeys(role.published_names, types))
    return columns | {role.name: _TYPES[role.kind] for role in promise.sensitive}


def _compare(table: str, frame: DataFrame, expected: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    found = frame.dtypes
    times = Counter(name for name, _ in found)
    for name, type_name in found:
        if name not in expected or times[name] > 1:
            yield f"Format: {table} has an extra column, {name!r}"
        elif type_name not in expected[name]:
            yield f"Format: {name!r} in {table} is {type_name}, not {' or '.join(expected[name])}"
    for name in expected:
        if name not in times:
            yield f"Format: {table} lacks the column {name!r}"
