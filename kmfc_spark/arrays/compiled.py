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

_LOCATOR = "kmfc_spark.arrays.kernel_cache.Locator"


def _compile(function: Function, **options: Any) -> Function:
    # No fastmath: it lets each processor order a sum in its own way, and a release must be the same on all of them.
    options.update(error_model="numpy", no_cfunc_wrapper=True)
    # The setting is read as a function is decorated, and the user's own functions keep theirs.
    settings: Any = numba.config
    users, settings.CACHE_LOCATOR_CLASSES = settings.CACHE_LOCATOR_CLASSES, _LOCATOR
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is no folder for a cache
        return cast(Function, numba.njit(**options)(function))
    finally:
        settings.CACHE_LOCATOR_CLASSES = users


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
