"""A release with plain values, for tools that expect one value a cell."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.errors import JobError
from kmfc_spark.release.manifest import Manifest, Role

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Frame = TypeVar("Frame", "DataFrame", pd.DataFrame)

_WEIGHT = Role(name="weight", kind="numeric")


def plain_values(table: Frame, manifest: Mapping[str, object], *, seed: int = 0) -> Frame:
    """A release's nodes or edges, in Spark or pandas, with one value in each cell and the input's column names.

    `NAME_synthetic` becomes `NAME`, unless that name is taken. Ranges, sets, labels and bands are dropped, and other
    columns are kept.

    Format 1 has no synthetic values. There `NAME_min` and `NAME_max` become `NAME`, their middle (`NAME_middle` if that
    name is taken). A set becomes one of its members, picked by the node's `id` and `seed`, alike in Spark and pandas.
    """
    stated = Manifest.parse(manifest)
    if stated.format_version == 1:
        return _plain_format_1(table, _roles_of_format_1(list(table.columns), stated), seed)
    names = _plain_names(list(table.columns), stated)
    if isinstance(table, pd.DataFrame):
        return table[list(names)].rename(columns=names)
    return table.select(*("`" + name.replace("`", "``") + "`" for name in names)).toDF(*names.values())


def plain_table(table: pa.Table, manifest: Manifest) -> pa.Table:
    """`plain_values` in Arrow."""
    if manifest.format_version == 1:
        return _make_plain(table, _roles_of_format_1(table.column_names, manifest), 0)
    names = _plain_names(table.column_names, manifest)
    return table.select(list(names)).rename_columns(list(names.values()))


def _plain_names(names: Sequence[str], manifest: Manifest) -> dict[str, str]:
    """The columns to keep, and what to call them."""
    columns, present = manifest.columns, set(names)
    replaced = [role for role in columns.quasi_identifiers if role.synthetic_name in present]
    banded = [*columns.sensitive, *([_WEIGHT] if columns.weights else [])]
    replaced += [role for role in banded if role.is_range and role.name in present]
    dropped = {name for role in replaced for name in role.row_names}
    kept = [name for name in names if name not in dropped]
    taken = {name.lower() for name in kept}
    made_up = [*(role.name for role in (*columns.quasi_identifiers, *columns.synthetic)), *columns.lists]
    renamed = {f"{name}_synthetic": name for name in made_up if name.lower() not in taken}
    return {name: renamed.get(name, name) for name in kept}


def _roles_of_format_1(names: Sequence[str], manifest: Manifest) -> list[Role]:
    listed = [*manifest.columns.quasi_identifiers, *([_WEIGHT] if manifest.columns.weights else [])]
    # By published names, since a quasi-identifier may itself be called weight.
    present = {role.row_names: role for role in listed if set(names).issuperset(role.row_names)}
    roles = [role for role in present.values() if not role.hierarchy]
    if "id" not in names and any(not role.is_range for role in roles):
        raise JobError("plain_values needs the `id` column to pick a member of each set.")
    return roles


def _plain_format_1(table: Frame, roles: list[Role], seed: int) -> Frame:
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
    role_of = {name: role for role in roles for name in role.row_names}
    taken = {name.lower() for name in table.column_names if name not in role_of}
    columns = {}
    for name in table.column_names:
        role = role_of.get(name)
        if role is None:
            columns[name] = table[name]
        elif not role.is_range:
            columns[name] = _member(table[name], np.asarray(table["id"]), zlib.crc32(f"{seed} {name}".encode()))
        elif name == role.row_names[0]:
            plain_name = f"{role.name}_middle" if role.name.lower() in taken else role.name
            columns[plain_name] = _middle(role, *(table[end] for end in role.row_names))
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
