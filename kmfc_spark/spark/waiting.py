"""Says why nothing happens, while a cluster gives the application no executor."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark import SparkContext

LOG = logging.getLogger("kmfc_spark")
# The first note comes after two looks, which is longer than an executor takes to start on an idle cluster.
LOOK_SECONDS = 10.0
LOOKS_BETWEEN_NOTES = 30


@contextmanager
def watched(context: SparkContext) -> Iterator[None]:
    LOG.info("Spark application %s on %s", context.applicationId, context.master)
    done = Event()
    Thread(target=_watch, args=(context, done), daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch(context: SparkContext, done: Event) -> None:
    idle_looks = 0
    # The session may stop between two looks.
    with suppress(Exception):
        while not done.wait(LOOK_SECONDS):
            idle_looks = idle_looks + 1 if _has_tasks_and_runs_none(context) else 0
            if idle_looks % LOOKS_BETWEEN_NOTES == 2:
                conf = context.getConf()
                LOG.warning(
                    "Waiting for executors: %s has tasks, and the cluster runs none. Check that its queue or workers "
                    "have room for spark.executor.memory=%s with its overhead, and that they can reach this driver.",
                    context.applicationId,
                    conf.get("spark.executor.memory", "1g"),
                )


def _has_tasks_and_runs_none(context: SparkContext) -> bool:
    tracker = context.statusTracker()
    stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
    return bool(stages) and not any(stage.numActiveTasks for stage in stages)
