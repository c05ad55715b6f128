"""A command's Spark session, which starts only once the command asks for it."""

from __future__ import annotations

import argparse
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from kmfc_spark.job.locations import is_local
from kmfc_spark.job.settings import Job
from kmfc_spark.storage import files
from kmfc_spark.storage.private import SCRATCH, prepare
from kmfc_spark.storage.spill import spill_folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Session:
    """It lasts until `close`, so that the command's outcome can still be written through it."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.spark: SparkSession | None = None
        self._options = options
        self._held = ExitStack()
        self._spill = ""

    def start(
        self,
        job: Job | None = None,
        jars: Sequence[str] = (),
        reads: Sequence[str | None] = (),
        meanwhile: Callable[[], object] = lambda: None,
    ) -> SparkSession:
        """`reads` has the paths whose size tells how much the JVM will have to do. `meanwhile` runs as it starts."""
        from kmfc_spark.spark import jvm
        from kmfc_spark.spark.session import start_session
        from kmfc_spark.spark.waiting import watched

        settings = dict(self._options.conf)
        if any(packages := [settings.get("spark.jars.packages"), *self._options.packages, *jars]):
            settings["spark.jars.packages"] = ",".join(filter(None, packages))

        scratch = None
        if job and is_local(job.output.private):
            private = files.folder(None, job.output.private)
            prepare(private)
            scratch = private / SCRATCH
        self._spill = self._held.enter_context(spill_folder(scratch))
        size = jvm.input_size(reads)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(meanwhile)
            self.spark = start_session(settings, spill=self._spill, input_bytes=size, verbose=self._options.verbose)
            self._held.callback(_stop, self.spark)
        stop_cleanly_on_signals()
        if not jvm.is_local_master(str(self.spark.sparkContext.master)):
            self._held.enter_context(watched(self.spark.sparkContext))
        return self.spark

    def save_classes(self) -> None:
        from kmfc_spark.spark import jvm

        jvm.save_classes(self.spark, self._spill)

    def close(self) -> None:
        self._held.close()


def stop_cleanly_on_signals() -> None:
    """A scheduler's SIGTERM unwinds the run as Ctrl-C does. PySpark replaces the handler when it starts."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def _stop(spark: SparkSession) -> None:
    # A dead JVM must not hide the error that the run ended with.
    with suppress(Exception):
        spark.stop()
