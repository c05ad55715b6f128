"""Spark's daemon for Python workers (`spark.python.daemon.module`), without the cost that it adds to every task."""

import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def is_needless_archive(entry: str) -> bool:
    """Spark's core jar holds no Python, and the zips of a pip-installed PySpark repeat the package around them."""
    path = Path(entry)
    if path.suffix == ".zip" and path.parent.match("pyspark/python/lib"):
        return any(Path(other) == path.parents[3] for other in sys.path)
    return path.match("spark-core_*.jar")


def main() -> None:
    # Before each task a worker re-reads the index of every archive on its path, and a zip keeps no bytecode.
    for entry in list(filter(is_needless_archive, sys.path)):
        sys.path.remove(entry)
        sys.path_importer_cache.pop(entry, None)

    # What is imported before the fork is imported once for all workers.
    import pandas  # noqa: F401
    import pyarrow  # noqa: F401
    from pyspark import daemon

    # A worker collects garbage after each task, and need not walk the libraries and the loaded kernels again.
    def run_task(*arguments: Any, run: Callable[..., int] = daemon.worker) -> int:
        status = run(*arguments)
        gc.collect()
        gc.freeze()
        return status

    gc.freeze()
    daemon.worker = run_task
    daemon.manager()


if __name__ == "__main__":
    main()
