"""The `kmfc` command: arguments, messages and exit statuses. Spark is imported only once the job file is good."""

from __future__ import annotations

import logging
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from kmfc_spark.cli import summary
from kmfc_spark.cli.arguments import build_parser
from kmfc_spark.cli.sessions import Session, stop_cleanly_on_signals
from kmfc_spark.errors import JobError, KmfcError, PromiseError
from kmfc_spark.job import load_job
from kmfc_spark.job.locations import is_local
from kmfc_spark.job.settings import Job
from kmfc_spark.spark.failures import explain
from kmfc_spark.storage import files
from kmfc_spark.storage.private import METRICS, REPORT, require_private
from kmfc_spark.storage.release import read_manifest

LOG = logging.getLogger("kmfc_spark")


class Outcome(NamedTuple):
    status: int
    message: str


def main(argv: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(argv)
    _set_up_logging(options.verbose)
    stop_cleanly_on_signals()
    with closing(Session(options)) as session:
        outcome = _run(options, session)
        print(outcome.message, file=sys.stderr if outcome.status else sys.stdout, flush=True)
        if options.status_file:
            _leave_status(options.status_file, outcome, session)
    return outcome.status


def _run(options: Namespace, session: Session) -> Outcome:
    try:
        return Outcome(0, COMMANDS[options.command](options, session))
    except KeyboardInterrupt:
        return Outcome(1, "kmfc: Interrupted. Run the same command again to finish.")
    except Exception as error:
        if options.verbose:
            traceback.print_exc()
        if isinstance(error, KmfcError):
            return Outcome(error.exit_status, f"kmfc: {error}")
        return Outcome(1, f"kmfc: {explain(error)}")


def _leave_status(path: str, outcome: Outcome, session: Session) -> None:
    """For a scheduler that does not see this process, as in cluster deploy mode."""
    try:
        spark = session.spark or (None if is_local(path) else session.start())
        folder = files.folder(spark, os.path.dirname(path))
        folder.create()
        application = spark.sparkContext.applicationId if spark else None
        folder.write_json(os.path.basename(path), outcome._asdict() | {"application_id": application})
    except Exception as error:
        LOG.warning("The status could not be written to %s. %s", path, explain(error))


def _anonymize(options: Namespace, session: Session) -> str:
    job = _job(options)
    spark = session.start(job, reads=job.input_paths, meanwhile=partial(import_module, "kmfc_spark.pipeline"))
    from tqdm.contrib.logging import logging_redirect_tqdm

    from kmfc_spark import pipeline
    from kmfc_spark.spark.progress import Progress, passes_of

    # Each Spark job bears its step's name in the web UI and the event log.
    progress = Progress(pipeline.STEPS, sys.stderr, spark.sparkContext.setJobDescription, passes_of(spark))
    with closing(progress), logging_redirect_tqdm([LOG]):
        result = pipeline.anonymize(spark, job, progress, trial=options.trial, new_series=options.new_series)
    # This command loads nearly every class that the others do.
    session.save_classes()
    return summary.of_run(result, job.output.private)


def _verify(options: Namespace, session: Session) -> str:
    if is_local(options.release):
        read_manifest(files.folder(None, options.release))
    spark = session.start(reads=[options.release])
    from kmfc_spark import pipeline

    verdict = pipeline.verify(spark, options.release, options.k, options.l, options.t)
    if not verdict.holds:
        raise PromiseError("\n  ".join(["The promise does not hold:", *verdict.failures]))
    return summary.of_verdict(verdict)


def _export(options: Namespace, session: Session) -> str:
    from kmfc_spark.release.export import export

    spark = None if is_local(options.release) else session.start()
    written = export(files.folder(spark, options.release), options.out)
    return f"Wrote {' and '.join(map(str, written))}. The release's README.md says what the values mean."


def _evaluate(options: Namespace, session: Session) -> str:
    job = _job(options)
    from kmfc_spark.evaluation import jar

    brings_jar = any("graphframes" in text for text in [*options.packages, *dict(options.conf).values()])
    spark = session.start(job, [jar.coordinate()] if job.edges and not brings_jar else [])
    from kmfc_spark.evaluation import command as evaluate
    from kmfc_spark.report.closing import closing_lines

    metrics = evaluate.run(spark, job)
    return closing_lines(metrics, [f"{job.output.private}/{name}" for name in (REPORT, METRICS)])


def _erase(options: Namespace, session: Session) -> str:
    ids = [*options.ids, *(line for file in options.id_files for line in _lines(file))]
    if is_local(options.private):
        require_private(files.folder(None, options.private))
    spark = session.start(reads=[options.private])
    from kmfc_spark.series.erasure import erase

    done = erase(files.folder(spark, options.private), ids)
    unknown = f" The other {done.asked - done.found:,} are not in it." if done.found < done.asked else ""
    return (
        f"Erased {done.found:,} of {done.asked:,} ids from {options.private}, in {done.files_rewritten:,} files."
        f"{unknown}\nKeep these people out of later snapshots, and replace your backups of the folder."
    )


def _check(options: Namespace, session: Session) -> str:
    job = load_job(options.job, private=options.private, overrides=options.overrides, needs_output=False)
    spark = session.start(reads=job.input_paths)
    from kmfc_spark.cli import check

    return check.run(spark, job)


def _init(options: Namespace, session: Session) -> str:
    spark = session.start(reads=list(filter(None, (options.nodes, options.edges))))
    from kmfc_spark.cli import init

    text = init.run(spark, options.nodes, options.edges, sensitive=options.sensitive, overrides=options.overrides)
    return text.rstrip("\n")


def _generate(options: Namespace, session: Session) -> str:
    spark = session.start()
    from kmfc_spark.generate import generate, generate_next

    if options.next_of:
        job_file = generate_next(spark, options.directory, options.next_of, options.seed)
    else:
        job_file = generate(spark, options.directory, options.nodes, options.mean_degree, options.seed)
    return f"Generated the graph and its job file. Next: kmfc anonymize {job_file}"


COMMANDS: Mapping[str, Callable[[Namespace, Session], str]] = {
    "anonymize": _anonymize,
    "verify": _verify,
    "export": _export,
    "evaluate": _evaluate,
    "erase": _erase,
    "check": _check,
    "init": _init,
    "generate": _generate,
}


def _job(options: Namespace) -> Job:
    return load_job(options.job, output=options.output, private=options.private, overrides=options.overrides)


def _lines(file: str) -> list[str]:
    try:
        return Path(file).read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise JobError(f"{file} cannot be read: {getattr(error, 'strerror', 'it is not UTF-8')}.") from None


def _set_up_logging(verbose: bool) -> None:
    # Py4J logs its exceptions at the root, which prints them unless it has a handler.
    logging.basicConfig(handlers=[logging.StreamHandler() if verbose else logging.NullHandler()])
    LOG.addHandler(logging.StreamHandler())
    LOG.setLevel(logging.INFO)
    LOG.propagate = False
