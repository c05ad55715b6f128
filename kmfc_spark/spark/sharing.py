"""Sends an array to each executor once."""

import pickle
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.spark.shards import Shared

# A smaller array costs less in a task's closure than a broadcast does.
_SHARED_BYTES = 1 << 17
# Pickle hands a buffer of 64 KiB or more to its file as it is, and PySpark's encrypting file cannot take one.
_PIECE_BYTES = 60_000


class _InClosure(NamedTuple):
    value: Array


class _InFile(NamedTuple):
    path: Path

    @property
    def value(self) -> Array:
        return np.asarray(np.load(self.path, mmap_mode="c"))


class _InPieces:
    """Pickles without a copy of the array, and unpickles as the array itself."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        content = np.ascontiguousarray(self._array).ravel().view(np.uint8).data
        pieces = [pickle.PickleBuffer(content[at : at + _PIECE_BYTES]) for at in range(0, len(content), _PIECE_BYTES)]
        return _from_pieces, (pieces, self._array.dtype, self._array.shape)


def _from_pieces(pieces: list[bytearray], dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    # NumPy asks for huge pages, which speed up the random look-ups that these arrays are for.
    array = np.empty(shape, dtype)
    np.concatenate([np.frombuffer(piece, np.uint8) for piece in pieces], out=array.ravel().view(np.uint8))
    return array


@contextmanager
def shared(array: Array, spark: Any, scratch: str | None) -> Iterator[Shared]:
    """`array` holds numbers. No reference to a large one is kept, so the driver is free to drop or change it."""
    assert not array.dtype.hasobject
    if array.nbytes >= _SHARED_BYTES and hasattr(spark, "sparkContext"):
        broadcast = spark.sparkContext.broadcast(_InPieces(array))
        del array
        try:
            yield broadcast
        finally:
            broadcast.destroy()
    elif array.nbytes >= _SHARED_BYTES and scratch is not None:
        # Spark Connect has no broadcasts, and its private folder is one that client and server both mount.
        path = Path(scratch.removeprefix("file://"), f"{secrets.token_hex(8)}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array)
        del array
        yield _InFile(path)
        path.unlink(missing_ok=True)
    else:
        yield _InClosure(array.copy())
