"""Turns a release's ranges and sets into plain values, for tools that expect one value a cell."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.errors import JobError
from kmfc_spark.release.manifest import Promise, Role

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Frame = TypeVar("Frame", "DataFrame", pd.DataFrame)


def plain_values(table: Frame, manifest: Mapping[str, Any], *, seed: int = 0) -> Frame:
    """A release's nodes or edges, in Spark or pandas, with one value for each range and each set.

    `NAME_min` and `NAME_max` become `NAME`, their middle (`NAME_middle` if that name is taken). A set becomes one of
    its members, picked by the node's `id` and `seed`, so Spark and pandas give the same. Other columns are kept.
    """
    promise: Promise = Promise.from_manifest(manifest)
    names = set(table.columns)
    listed = [*promise.quasi_identifiers, *([Role("weight", "numeric")] if promise.weights else [])]
    # By published names, since a quasi-identifier may itself be called weight.
    present = {role.published_names: role for role in listed if names.issuperset(role.published_names)}
    roles = [role for role in present.values() if not role.hierarchy]
    if "id" not in names and any(not role.is_range for role in roles):
        raise JobError("plain_values needs the `id` column to pick a member of each set.")

    if isinstance(table, pd.DataFrame):
        plain = _make_plain(pa.Table.from_pandas(table, preserve_index=False), roles, seed)
        # Without this, a long column with a missing value would be rounded to doubles.
        return plain.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get).set_axis(table.index)

    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    def convert(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from _make_plain(pa.Table.from_struct_array(batch.column(0)), roles, seed).to_batches()

    schema = _make_plain(to_arrow_schema(table.schema).empty_table(), roles, seed).schema
    # One struct column, because mapInArrow trips on dotted names.
    return table.selectExpr("struct(*) AS row").mapInArrow(convert, from_arrow_schema(schema))


def _make_plain(table: pa.Table, roles: list[Role], seed: int) -> pa.Table:
    role_of = {name: role for role in roles for name in role.published_names}
    taken = {name.lower() for name in table.column_names if name not in role_of}
    columns = {}
    for name in table.column_names:
        role = role_of.get(name)
        if role is None:
            columns[name] = table[name]
        elif not role.is_range:
            columns[name] = _member(table[name], np.asarray(table["id"]), zlib.crc32(f"{seed} {name}".encode()))
        elif name == role.published_names[0]:
            plain_name = f"{role.name}_middle" if role.name.lower() in taken else role.name
            columns[plain_name] = _middle(role, *(table[end] for end in role.published_names))
    return pa.table(columns)


def _middle(role: Role, low: pa.ChunkedArray, high: pa.ChunkedArray) -> pa.ChunkedArray:
    if role.kind == "date":
        first, last = (end.cast(pa.date32()).cast(pa.int32()) for end in (low, high))
        return pc.shift_right(pc.add(first, last), pa.scalar(1, pa.int32())).cast(pa.date32())
    return pc.add(*(pc.divide(end.cast(pa.float64(), safe=False), 2) for end in (low, high)))


def _member(sets: pa.ChunkedArray, ids: np.ndarray, salt: int) -> pa.ChunkedArray:
    sets = sets.cast(pa.list_(pa.string()))
    sizes = np.asarray(pc.list_value_length(sets)).astype(np.int64)
    draws = pd.util.hash_array(pd.util.hash_array(ids) ^ np.uint64(salt)) % sizes.astype(np.uint64)
    return pc.list_flatten(sets).take(np.cumsum(sizes) - sizes + draws.astype(np.int64))
