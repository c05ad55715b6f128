"""The `kmfc` command: arguments, messages and exit statuses. Spark is imported only once the job file is good."""

from __future__ import annotations

import argparse
import logging
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from kmfc_spark.cli import summary
from kmfc_spark.cli.arguments import build_parser
from kmfc_spark.errors import KmfcError, PromiseError
from kmfc_spark.job import load_job
from kmfc_spark.job.settings import Job
from kmfc_spark.spark.failures import explain
from kmfc_spark.storage import files
from kmfc_spark.storage.private import METRICS, REPORT, SCRATCH, prepare
from kmfc_spark.storage.release import read_manifest
from kmfc_spark.storage.spill import spill_folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

LOG = logging.getLogger("kmfc_spark")


def main(argv: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(argv)
    _set_up_logging(options.verbose)
    _stop_cleanly_on_signals()
    try:
        print(COMMANDS[options.command](options))
    except KeyboardInterrupt:
        print("kmfc: Interrupted. Run the same command again to finish.", file=sys.stderr)
        return 1
    except Exception as error:
        if options.verbose:
            traceback.print_exc()
        print(f"kmfc: {error if isinstance(error, KmfcError) else explain(error)}", file=sys.stderr)
        return error.exit_status if isinstance(error, KmfcError) else 1
    return 0


def _anonymize(options: argparse.Namespace) -> str:
    job = _job(options)
    with _session(options, job, reads=job.input_paths) as spark:
        from tqdm.contrib.logging import logging_redirect_tqdm

        from kmfc_spark import pipeline
        from kmfc_spark.progress import Progress

        # Each Spark job bears its step's name in the web UI and the event log.
        progress = Progress(pipeline.STEPS, sys.stderr, spark.sparkContext.setJobDescription)
        with closing(progress), logging_redirect_tqdm([LOG]):
            result = pipeline.anonymize(spark, job, progress, trial=options.trial, new_series=options.new_series)
    return summary.of_run(result, job.output.private)


def _verify(options: argparse.Namespace) -> str:
    if files.is_local(options.release):
        read_manifest(files.folder(None, options.release))
    with _session(options, reads=[options.release]) as spark:
        from kmfc_spark import pipeline

        verdict = pipeline.verify(spark, options.release, options.k, options.l, options.t)
    if not verdict.holds:
        raise PromiseError("\n  ".join(["The promise does not hold:", *verdict.failures]))
    return summary.of_verdict(verdict)


def _evaluate(options: argparse.Namespace) -> str:
    job = _job(options)
    from kmfc_spark.evaluation import jar

    brings_jar = any("graphframes" in text for text in [*options.packages, *dict(options.conf).values()])
    with _session(options, job, [jar.coordinate()] if job.edges and not brings_jar else []) as spark:
        from kmfc_spark.evaluation import command as evaluate

        metrics = evaluate.run(spark, job)
    return summary.of_metrics(metrics, [f"{job.output.private}/{name}" for name in (REPORT, METRICS)])


def _check(options: argparse.Namespace) -> str:
    job = load_job(options.job, overrides=options.overrides, needs_output=False)
    with _session(options, reads=job.input_paths) as spark:
        from kmfc_spark.cli import check

        return check.run(spark, job)


def _init(options: argparse.Namespace) -> str:
    with _session(options, reads=list(filter(None, (options.nodes, options.edges)))) as spark:
        from kmfc_spark.cli import init

        text = init.run(spark, options.nodes, options.edges, sensitive=options.sensitive, overrides=options.overrides)
    return text.rstrip("\n")


def _generate(options: argparse.Namespace) -> str:
    with _session(options) as spark:
        from kmfc_spark.generate import generate, generate_next

        if options.next_of:
            job_file = generate_next(spark, options.directory, options.next_of, options.seed)
        else:
            job_file = generate(spark, options.directory, options.nodes, options.mean_degree, options.seed)
    return f"Generated the graph and its job file. Next: kmfc anonymize {job_file}"


COMMANDS: Mapping[str, Callable[[argparse.Namespace], str]] = {
    "anonymize": _anonymize,
    "verify": _verify,
    "evaluate": _evaluate,
    "check": _check,
    "init": _init,
    "generate": _generate,
}


def _job(options: argparse.Namespace) -> Job:
    return load_job(options.job, output=options.output, private=options.private, overrides=options.overrides)


@contextmanager
def _session(
    options: argparse.Namespace, job: Job | None = None, jars: Sequence[str] = (), reads: Sequence[str | None] = ()
) -> Iterator[SparkSession]:
    """`reads` has the paths whose size tells how much the JVM will have to do."""
    from kmfc_spark.spark import jvm
    from kmfc_spark.spark.session import start_session

    settings = dict(options.conf)
    if any(packages := [settings.get("spark.jars.packages"), *options.packages, *jars]):
        settings["spark.jars.packages"] = ",".join(filter(None, packages))

    scratch = None
    if job and files.is_local(job.output.private):
        private = files.folder(None, job.output.private)
        prepare(private)
        scratch = private / SCRATCH
    with spill_folder(scratch) as spill:
        spark = start_session(settings, spill=spill, input_bytes=jvm.input_size(reads), verbose=options.verbose)
        _stop_cleanly_on_signals()
        try:
            yield spark
            # This command loads nearly every class that the others do.
            if options.command == "anonymize":
                jvm.save_classes(spark, spill)
        finally:
            # A dead JVM must not hide the error that the run ended with.
            with suppress(Exception):
                spark.stop()


def _set_up_logging(verbose: bool) -> None:
    # Py4J logs its exceptions at the root, which prints them unless it has a handler.
    logging.basicConfig(handlers=[logging.StreamHandler() if verbose else logging.NullHandler()])
    LOG.addHandler(logging.StreamHandler())
    LOG.setLevel(logging.INFO)
    LOG.propagate = False


def _stop_cleanly_on_signals() -> None:
    """A scheduler's SIGTERM unwinds the run as Ctrl-C does. PySpark replaces the handler when it starts."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
