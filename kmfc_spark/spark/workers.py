"""Lowers what a Python worker pays before and between tasks, which is most of what a short task costs."""

import gc
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from zipimport import zipimporter

_modules_frozen = 0
# A small input, whose run this shortens, keeps no more of them busy.
_MOST_STARTED = 4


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


@contextmanager
def starting(spark: Any, module: str) -> Iterator[None]:
    """Meanwhile a local Spark starts its Python workers, and they import `module`. Any fault is left to a real task."""

    def load(batches: Iterable[Any]) -> Iterator[Any]:
        with task():
            import_module(module)
            yield from batches

    def start() -> None:
        if spark.sparkContext.master.partition("[")[0] == "local":
            count = min(spark.sparkContext.defaultParallelism, _MOST_STARTED)
            spark.range(0, count, 1, count).mapInArrow(load, "id long").collect()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(start)
        yield
