"""The versions of what a run's results depend on."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version


def versions() -> dict[str, str]:
    found = {}
    for package in ("kmfc-spark", "pyspark", "numpy", "numba"):
        # A cluster may bring a package on its path, without installing it.
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found | {"python": platform.python_version()}
