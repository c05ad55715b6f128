"""A function's return annotation as an Arrow type, and its values to and from one Arrow cell.

A payload is an int, float, bool or str, an array of `arrays.typed`, or a list or named tuple of payloads.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.typed import Cells

_SCALARS = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.string()}


class Codec(NamedTuple):
    type: pa.DataType
    write: Callable[[Any], pa.Array]  # to an array of one cell
    read: Callable[[pa.Scalar], Any]

    def to_bytes(self, value: object) -> bytes:
        """For the way to the driver, as Spark 3.5 has no public call that collects Arrow."""
        return bytes(pa.record_batch([self.write(value)], ["value"]).serialize())

    def passed(self, value: Any) -> Any:
        """The value as a task would receive it."""
        return self.read(self.write(value)[0])

    def from_bytes(self, cell: bytes) -> Any:
        return self.read(pa.ipc.read_record_batch(pa.py_buffer(cell), pa.schema([("value", self.type)]))[0][0])


def returned_by(function: Callable[..., object]) -> Any:
    while isinstance(function, partial):
        function = function.func
    hints = get_type_hints(function, include_extras=True)
    if "return" not in hints:
        raise TypeError(f"{function.__qualname__} needs a return annotation, which gives its payload's schema")
    return hints["return"]


def routed_by(route: Callable[..., object]) -> Any:
    """The P of a function that returns Iterable[tuple[int, P]]."""
    return get_args(get_args(returned_by(route))[0])[1]


@cache
def codec_of(kind: Any) -> Codec:
    if kind in _SCALARS:
        return Codec(_SCALARS[kind], lambda value: pa.array([kind(value)], _SCALARS[kind]), lambda cell: cell.as_py())
    if get_origin(kind) is Annotated:
        cells: Cells = get_args(kind)[1]
        return {"vector": _vector, "matrix": _matrix, "arrow": _arrow}[cells.form](cells.type)
    if get_origin(kind) is list:
        return _list(codec_of(get_args(kind)[0]))
    if hasattr(kind, "_fields"):
        return _struct(kind)
    raise TypeError(f"{kind} is no payload: use a named tuple of the types in arrays/typed.py")


def _one_list(cells: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array([0, len(cells)], pa.int32()), cells)


def _arrow(cell_type: pa.DataType) -> Codec:
    def write(cells: pa.Array) -> pa.Array:
        whole = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        return _one_list(whole.cast(cell_type))

    return Codec(pa.list_(cell_type), write, lambda cell: cell.values.cast(cell_type))


def _vector(cell_type: pa.DataType) -> Codec:
    dtype = cell_type.to_pandas_dtype()
    # Spark has no unsigned types.
    stored = pa.int8() if cell_type == pa.uint8() else cell_type

    def write(values: Any) -> pa.Array:
        return _one_list(pa.array(np.asarray(values).astype(dtype, copy=False), cell_type).view(stored))

    def read(cell: pa.Scalar) -> Any:
        # A copy, since kernels write to their arguments, and Numba compiles once more for read-only ones.
        return cell.values.to_numpy(zero_copy_only=False, writable=True).view(dtype)

    return Codec(pa.list_(stored), write, read)


def _matrix(cell_type: pa.DataType) -> Codec:
    vector = _vector(cell_type)
    fields = [pa.field("rows", pa.int64()), pa.field("columns", pa.int64()), pa.field("cells", vector.type)]

    def write(matrix: Any) -> pa.Array:
        rows, columns = (pa.array([size], pa.int64()) for size in matrix.shape)
        return pa.StructArray.from_arrays([rows, columns, vector.write(matrix.ravel())], fields=fields)

    def read(cell: pa.Scalar) -> Any:
        return vector.read(cell["cells"]).reshape(cell["rows"].as_py(), cell["columns"].as_py())

    return Codec(pa.struct(fields), write, read)


def _list(item: Codec) -> Codec:
    def write(items: list[Any]) -> pa.Array:
        return _one_list(pa.concat_arrays([pa.array([], item.type), *map(item.write, items)]))

    return Codec(pa.list_(item.type), write, lambda cell: [item.read(part) for part in cell.values])


def _struct(kind: Any) -> Codec:
    codecs = {name: codec_of(hint) for name, hint in get_type_hints(kind, include_extras=True).items()}
    fields = [pa.field(name, codec.type) for name, codec in codecs.items()]

    def write(value: Any) -> pa.Array:
        parts = [codec.write(part) for codec, part in zip(codecs.values(), value, strict=True)]
        return pa.StructArray.from_arrays(parts, fields=fields)

    return Codec(pa.struct(fields), write, lambda cell: kind(*(c.read(cell[name]) for name, c in codecs.items())))
