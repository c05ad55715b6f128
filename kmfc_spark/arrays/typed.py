"""Array types that say what they hold, so that a named tuple of them has a Spark schema."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class Cells(NamedTuple):
    """The Arrow type of an array's cells, and its form: a NumPy vector or matrix, or an Arrow array."""

    type: pa.DataType
    form: str


Bools: TypeAlias = Annotated[NDArray[np.bool_], Cells(pa.bool_(), "vector")]
Int8s: TypeAlias = Annotated[NDArray[np.int8], Cells(pa.int8(), "vector")]
Int16s: TypeAlias = Annotated[NDArray[np.int16], Cells(pa.int16(), "vector")]
Int32s: TypeAlias = Annotated[NDArray[np.int32], Cells(pa.int32(), "vector")]
Int64s: TypeAlias = Annotated[NDArray[np.int64], Cells(pa.int64(), "vector")]
Float32s: TypeAlias = Annotated[NDArray[np.float32], Cells(pa.float32(), "vector")]
Float64s: TypeAlias = Annotated[NDArray[np.float64], Cells(pa.float64(), "vector")]

ByteMatrix: TypeAlias = Annotated[NDArray[np.uint8], Cells(pa.uint8(), "matrix")]
Int8Matrix: TypeAlias = Annotated[NDArray[np.int8], Cells(pa.int8(), "matrix")]
Int16Matrix: TypeAlias = Annotated[NDArray[np.int16], Cells(pa.int16(), "matrix")]
Int32Matrix: TypeAlias = Annotated[NDArray[np.int32], Cells(pa.int32(), "matrix")]
Int64Matrix: TypeAlias = Annotated[NDArray[np.int64], Cells(pa.int64(), "matrix")]
Float32Matrix: TypeAlias = Annotated[NDArray[np.float32], Cells(pa.float32(), "matrix")]
Float64Matrix: TypeAlias = Annotated[NDArray[np.float64], Cells(pa.float64(), "matrix")]

Texts: TypeAlias = Annotated[pa.Array, Cells(pa.string(), "arrow")]
TextLists: TypeAlias = Annotated[pa.Array, Cells(pa.list_(pa.string()), "arrow")]
Int32Lists: TypeAlias = Annotated[pa.Array, Cells(pa.list_(pa.int32()), "arrow")]
