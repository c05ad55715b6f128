"""Python's own start-up hook (see its `site` module). Spark forks its workers from the process that runs this."""

import gc
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path


def is_needless(entry: str) -> bool:
    """Spark's core jar holds no Python. The zips of a pip-installed PySpark repeat it without its bytecode."""
    path = Path(entry)
    if path.suffix == ".zip" and path.parent.match("pyspark/python/lib"):
        return any(Path(other) == path.parents[3] for other in sys.path)
    return path.match("spark-core_*.jar") or path == Path(__file__).parent


def main() -> None:
    sys.path[:] = [entry for entry in sys.path if not is_needless(entry)]
    # The installation may have a hook of its own, which this one would hide.
    if (hidden := PathFinder.find_spec("sitecustomize")) and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))
    # What is imported before the fork is imported once for all workers. What is missing is reported by the task.
    with suppress(ImportError):
        import pandas  # noqa: F401
        import pyarrow  # noqa: F401

        # PySpark 3.5 imports distutils. Shipped without its .pth file, setuptools supplies that only once imported.
        if find_spec("distutils") is None:
            import setuptools  # noqa: F401
    gc.freeze()


if __name__ == "sitecustomize":
    main()
