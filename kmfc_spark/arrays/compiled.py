"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Widens an index. Numba compiles a function once more for each combination of integer types that it is called with.
wide: Any = np.int64

# No "nnan" or "ninf": a missing number is NaN, and a forbidden move costs infinity.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def _compile(function: Function, **options: Any) -> Function:
    options.update(fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Numba found no writable folder for its cache
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function that may allocate arrays."""
    return _compile(function)


def hot(function: Function) -> Function:
    """Compile an inner loop that allocates nothing.

    Reference counting is off: with it, each call pays two atomic operations for every array in its named tuples.
    """
    return _compile(function, _nrt=False)


def fused(function: Function) -> Function:
    """A `hot` function that LLVM pastes into its callers, since a call copies every field of its named tuples."""
    return _compile(function, _nrt=False, forceinline=True)


def inlined(function: Function) -> Function:
    """Paste a small function into its callers. Unlike a `hot` one, it may return a view of an array."""
    return _compile(function, inline="always")
