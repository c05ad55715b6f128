"""Times a command, and tells what each of its steps cost."""

import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread
from typing import IO, NamedTuple

import psutil

Command = list[str | Path]
Span = tuple[float, float]
_SAMPLE_SECONDS = 0.5


class Stage(NamedTuple):
    submitted: float
    task_seconds: list[float]
    shuffled_bytes: int

    @property
    def skew(self) -> float:
        return max(self.task_seconds) / statistics.median(self.task_seconds)


@dataclass
class Step:
    name: str
    started: float
    seconds: float = 0.0
    # Peak resident bytes: of all processes together, of the Python driver, and of the largest Python worker.
    memory: int = 0
    driver_memory: int = 0
    worker_memory: int = 0
    stages: list[Stage] = field(default_factory=list)


class Timing(NamedTuple):
    seconds: float
    # If Spark's events were logged: from the first task's launch to the last one's end, and the gaps between tasks.
    working_seconds: float | None
    serial_seconds: float | None
    steps: list[Step]


def _follow(output: IO[str], lines: list[str], steps: list[Step]) -> None:
    for line in output:
        lines.append(line)
        if found := re.fullmatch(r"[\d:]{8} \[\d+/\d+\] (\w+)\n", line):
            steps.append(Step(found[1], time.time()))


def _sample(step: Step, driver: psutil.Process) -> None:
    """Every process that this one started counts, so that a cluster's workers do."""
    drivers, total = [driver, *driver.children(recursive=True)], 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            resident, command = process.memory_info().rss, process.cmdline()
            total += resident
            if command[2:3] == ["pyspark.daemon"]:
                step.worker_memory = max(step.worker_memory, resident)
            elif process in drivers and "python" in "".join(command[:1]):
                step.driver_memory = max(step.driver_memory, resident)
    step.memory = max(step.memory, total)


def _read_events(folder: Path) -> tuple[list[Stage], list[Span]]:
    tasks, stages, spans = defaultdict(list), [], []
    for log in folder.glob("[!.]*"):
        with open(log) as lines:
            for event in map(json.loads, (line for line in lines if re.match(".{23}(TaskEnd|StageCompleted)", line))):
                if task := event.get("Task Info"):
                    start, end = task["Launch Time"] / 1000, task["Finish Time"] / 1000
                    spans.append((start, end))
                    written = event.get("Task Metrics", {}).get("Shuffle Write Metrics", {})
                    tasks[event["Stage ID"]].append((end - start, written.get("Shuffle Bytes Written", 0)))
                elif ended := tasks.pop(event["Stage Info"]["Stage ID"], None):
                    seconds, sizes = zip(*ended, strict=True)
                    stages.append(Stage(event["Stage Info"]["Submission Time"] / 1000, list(seconds), sum(sizes)))
    return stages, sorted(spans)


def _working_and_serial(spans: list[Span]) -> tuple[float | None, float | None]:
    if not spans:
        return None, None
    latest, serial = spans[0][0], 0.0
    for start, end in spans:
        serial, latest = serial + max(start - latest, 0), max(latest, end)
    return latest - spans[0][0], serial


def timed(command: Command, *, log_events: bool = False, **variables: str | Path) -> Timing:
    defaults = {"SPARK_DRIVER_MEMORY": "4g", "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    environment = defaults | os.environ | variables
    with tempfile.TemporaryDirectory() as events:
        if log_events:
            settings = {"enabled": "true", "dir": events, "compress": "false", "rolling.enabled": "false"}
            options = "".join(f" -Dspark.eventLog.{name}={value}" for name, value in settings.items())
            environment["SPARK_SUBMIT_OPTS"] = os.environ.get("SPARK_SUBMIT_OPTS", "") + options
        lines, steps = [], [Step("start", time.time())]
        process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, text=True)
        Thread(target=_follow, args=(process.stdout, lines, steps), daemon=True).start()
        while process.poll() is None:
            with suppress(psutil.Error):
                _sample(steps[-1], process)
                process.wait(_SAMPLE_SECONDS)
        ended = time.time()
        if process.returncode:
            raise SystemExit(f"{shlex.join(map(str, command))} failed:\n{''.join(lines)[-2000:]}")
        stages, spans = _read_events(Path(events))
    for step, end in zip(steps, [*(step.started for step in steps[1:]), ended], strict=True):
        step.seconds, step.stages = end - step.started, [s for s in stages if step.started <= s.submitted < end]
    return Timing(ended - steps[0].started, *_working_and_serial(spans), steps)
