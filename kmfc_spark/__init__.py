"""Publish a social graph with a promise that can be checked on the published files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kmfc_spark.errors import JobError, KmfcError, PromiseError

if TYPE_CHECKING:
    from kmfc_spark.api import anonymize, erase, evaluate, verify
    from kmfc_spark.release.plain import plain_values

__all__ = ["JobError", "KmfcError", "PromiseError", "anonymize", "erase", "evaluate", "plain_values", "verify"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `kmfc --help` and the executors import only what they need.
    if name in __all__:
        return getattr(import_module("kmfc_spark.release.plain" if name == "plain_values" else "kmfc_spark.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
