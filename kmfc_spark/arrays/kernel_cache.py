"""Where Numba keeps a compiled kernel: in the user's cache, in a folder named after all the source behind it.

Numba's own rule looks at the kernel's file alone, and would keep a caller whose callee or constant has changed.
The name holds no path, so a cache that was filled on one machine serves another.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import FunctionType

import numba
import numpy as np

from kmfc_spark.cache import cache_folder

ROOT = Path(__file__).parents[2]
# Indented imports are left out: they are for type checkers, or for functions that are not compiled.
_IMPORT = re.compile(r"^(?:from (kmfc_spark[\w.]*) import (\([^)]*\)|.*)|import (kmfc_spark[\w.]*))", re.MULTILINE)


class Locator:
    """Has the methods that Numba asks of a class in NUMBA_CACHE_LOCATOR_CLASSES."""

    def __init__(self, folder: Path, function: FunctionType, file: str) -> None:
        self._folder, self._line, self._py_file = folder, function.__code__.co_firstlineno, file

    @classmethod
    def from_function(cls, function: FunctionType, file: str) -> Locator | None:
        if (root := cache_folder()) is None or not Path(file).is_file():
            return None
        return cls(root / "kernels" / f"{function.__module__}-{source_digest(Path(file))}", function, file)

    def ensure_cache_path(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self._folder)

    def get_source_stamp(self) -> str:
        return self._folder.name

    def get_disambiguator(self) -> str:
        return str(self._line)


@cache
def source_digest(file: Path) -> str:
    """Stands for a file, all of this package that it imports at any remove, and the compiler."""
    files = [file]
    for reached in files:
        files += [other for other in dict.fromkeys(_imports(reached)) if other not in files]
    compiler = f"{numba.__version__} {np.__version__} {getattr(numba.config, 'BOUNDSCHECK', None)}"
    return hashlib.sha256("\0".join([compiler, *map(_text, files)]).encode()).hexdigest()[:20]


@cache
def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _imports(file: Path) -> Iterator[Path]:
    for package, names, module in _IMPORT.findall(_text(file)):
        for name in [module] if module else [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]:
            place = ROOT.joinpath(*name.split("."))
            yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))
