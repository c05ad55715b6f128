"""Lowers what a reused Python worker pays between tasks, which is most of what a short task costs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from zipimport import zipimporter

_modules_frozen = 0


@contextmanager
def task() -> Iterator[None]:
    """Wrap a task's work in this. It changes no result, and nothing of Spark's."""
    global _modules_frozen
    yield
    # Spark invalidates the import caches before each task, and Python 3.11 then reads the whole index of pyspark.zip
    # again for each package in it, and that of Spark's core jar. A dropped finder is made again when it is needed.
    for entry, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[entry]
    # Spark collects garbage after each task, and need not walk the libraries again.
    if len(sys.modules) > _modules_frozen:
        _modules_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()
