"""Times whole processes beside the floor: the tables of docs/speed.md.

    python -m benchmarks.speed WORK --nodes 1000000 --features default edit --by-step --also verify evaluate
    python -m benchmarks.speed WORK --nodes 5000 --interfaces command submit python
    python -m benchmarks.speed WORK --nodes 1000000 --features default --interfaces 1-executor 2-executors --by-step
    python -m benchmarks.speed WORK --job adult/job.toml --peer 'COMMAND'

WORK keeps the generated graphs. Run nothing else meanwhile. The interfaces with executors start a standalone cluster on
loopback, with conf/standalone.conf, and pin it and the driver to one core for each executor.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.processes import KMFC, ROOT, SUBMIT, conf
from benchmarks.shapes import FEATURES, WIDE_FEATURES, generated, job_for
from benchmarks.standalone import standalone_cluster
from benchmarks.stopwatch import Command, Timing, timed

EXECUTORS = {"1-executor": 1, "2-executors": 2}
INTERFACES = ("command", "submit", "python", *EXECUTORS)
FLOORS = {"floor": [], "tuned-floor": ["--tuned"]}
GIGABYTE = 2**30
# Shorter tasks show the scheduler's jitter, and not how work is divided.
_LEAST_TASK_SECONDS = 1.0
_PYTHON = """
import sys, kmfc_spark
from pyspark.sql import SparkSession
job, output, private = sys.argv[1:]
spark = SparkSession.builder.config("spark.driver.host", "127.0.0.1").config("spark.ui.enabled", "false").getOrCreate()
kmfc_spark.anonymize(spark, job, output=output, private=private)
"""
Timer = Callable[..., Timing]


@contextmanager
def pinned(cores: int) -> Iterator[None]:
    """Processes that start meanwhile inherit it."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def on_cluster(timer: Timer, arguments: Command, executors: int, folder: Path) -> Timing:
    folder.mkdir(parents=True)
    # Once an installation, so not timed.
    build = "import archives; archives.libraries(); archives.code()"
    subprocess.run([sys.executable, "-c", build], cwd=ROOT / "scripts", check=True)
    # The tests' own options suit only JVMs that live for seconds.
    java = {"JAVA_TOOL_OPTIONS": os.environ.get("JAVA_TOOL_OPTIONS", "")}
    with pinned(executors), standalone_cluster(folder, executors, **java) as (master, home):
        settings = {
            "spark.executor.cores": 1,
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
        }
        options = ["--properties-file", ROOT / "conf/standalone.conf", "--master", master, *conf(settings)]
        return timer([*SUBMIT, *options, "--", *arguments], SPARK_HOME=home, SPARK_DRIVER_MEMORY="2g")


def anonymize(timer: Timer, job: Path, interface: str, output: Path, private: Path) -> Timing:
    arguments = ["anonymize", job, "--output", output, "--private", private]
    if interface in EXECUTORS:
        return on_cluster(timer, arguments, EXECUTORS[interface], output.with_name(f"{output.name}-cluster"))
    commands = {
        "command": [*KMFC, *arguments],
        "submit": [*SUBMIT, "--master", "local[*]", "--", *arguments],
        "python": [sys.executable, "-c", _PYTHON, job, output, private],
    }
    return timer(commands[interface])


def with_extras(
    timer: Timer, graph: Path, job: Path, interface: str, extras: list[str], scratch: Path
) -> Iterator[tuple[str, Timing]]:
    output, private = scratch / "release", scratch / "private"
    yield "", anonymize(timer, job, interface, output, private)
    loss = json.loads(max(private.glob("runs/*/run.json")).read_text())["verdict"]["loss"]
    print(f"{job.stem}: NCP {loss.get('ncp')}", file=sys.stderr)
    if "verify" in extras:
        yield ", verify", timer([*KMFC, "verify", output])
    if "evaluate" in extras:
        yield ", evaluate", timer([*KMFC, "evaluate", job, "--output", output, "--private", private])
        print(f"{job.stem}: {json.loads((private / 'metrics.json').read_text()).get('utility')}", file=sys.stderr)
    if "later" in extras:
        subprocess.run([*KMFC, "generate", scratch / "next", "--next-of", graph], check=True, capture_output=True)
        yield ", later release", anonymize(timer, scratch / "next/job.toml", interface, scratch / "later", private)


def runs(arguments: argparse.Namespace) -> Iterator[tuple[str, Timing]]:
    graph, scratch = (
        generated(arguments.work, arguments.nodes, arguments.mean_degree),
        arguments.work.resolve() / "scratch",
    )
    jobs = {str(job): job for job in arguments.job} or {name: job_for(graph, name) for name in arguments.features}
    timer, first = partial(timed, log_events=arguments.by_step), next(iter(jobs.values()))
    for repeat in range(arguments.repeats):
        for floor in arguments.floors:
            shutil.rmtree(scratch, ignore_errors=True)
            yield floor, timer([sys.executable, ROOT / "benchmarks/floor.py", first, scratch, *FLOORS[floor]])
        if arguments.peer:
            yield "peer", timed(shlex.split(arguments.peer))
        for name, job in jobs.items():
            for interface in arguments.interfaces:
                shutil.rmtree(scratch, ignore_errors=True)
                extras = [] if repeat else arguments.also
                for extra, timing in with_extras(timer, graph, job, interface, extras, scratch):
                    yield f"{name}, {interface}{extra}", timing


def print_steps(name: str, timing: Timing) -> None:
    print(f"\n{name}: {timing.working_seconds:.1f} s from the first task to the last", end="")
    print(f", and {timing.serial_seconds:.1f} s of that without any\n")
    sizes = "GB | Python driver GB | largest worker GB | shuffled MB"
    print(f"| step | seconds | task seconds | {sizes} | longest task / median |")
    print("| --- " * 8 + "|")
    for step in timing.steps:
        memory = " | ".join(f"{size / GIGABYTE:.2f}" for size in (step.memory, step.driver_memory, step.worker_memory))
        shuffled = sum(stage.shuffled_bytes for stage in step.stages) / 2**20
        skews = [stage.skew for stage in step.stages if max(stage.task_seconds) >= _LEAST_TASK_SECONDS]
        times = f"{step.seconds:.1f} | {sum(sum(stage.task_seconds) for stage in step.stages):.0f}"
        print(f"| {step.name} | {times} | {memory} | {shuffled:.0f} | {max(skews, default=1):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--mean-degree", type=int, default=20)
    parser.add_argument("--job", type=Path, nargs="+", default=[], help="time these jobs in place of the features")
    parser.add_argument("--features", nargs="+", choices=FEATURES + WIDE_FEATURES, default=list(FEATURES))
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=["command"])
    parser.add_argument("--floors", nargs="*", choices=FLOORS, default=["tuned-floor"], help="of the first job")
    parser.add_argument("--also", nargs="+", choices=["verify", "evaluate", "later"], default=[], help="once a job")
    parser.add_argument("--by-step", action="store_true", help="log Spark's events, and print each step's costs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer", help="another tool's command, to time in the same run")
    arguments = parser.parse_args()
    timings = defaultdict(list)
    for name, timing in runs(arguments):
        print(f"{name}: {timing.seconds:.1f} s", file=sys.stderr)
        timings[name].append(timing)
    medians = {name: sorted(own, key=lambda run: run.seconds)[len(own) // 2] for name, own in timings.items()}
    first = next(iter(medians))
    print(f"| run | seconds | x {first} | GB |\n| --- | --- | --- | --- |")
    for name, (seconds, *_, steps) in medians.items():
        memory = max(step.memory for step in steps) / GIGABYTE
        print(f"| {name} | {seconds:.1f} | {seconds / medians[first].seconds:.2f} | {memory:.1f} |")
    for name, timing in medians.items():
        if timing.working_seconds:
            print_steps(name, timing)


if __name__ == "__main__":
    main()
