"""Times the steps of a run and shows them: a bar on a terminal, plain lines in a scheduler's log."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Thread
from typing import Any, NamedTuple, TextIO

from tqdm import tqdm

MOST_NAMES_SHOWN = 50
LOOK_SECONDS = 1.0
# A log gets a line after so many looks at one step.
LOOKS_BETWEEN_LINES = 30


class Pass(NamedTuple):
    """The Spark stage that is running. A step is one pass over the data, or several."""

    number: int
    done: int
    tasks: int


def running_pass(context: Any) -> Pass | None:
    tracker = context.statusTracker()
    stages = filter(None, map(tracker.getStageInfo, sorted(tracker.getActiveStageIds())))
    return next((Pass(stage.stageId, stage.numCompletedTasks, stage.numTasks) for stage in stages), None)


def passes_of(spark: Any) -> Callable[[], Pass | None] | None:
    """None over Spark Connect, which has no status tracker."""
    return partial(running_pass, spark.sparkContext) if hasattr(spark, "sparkContext") else None


class Progress:
    """Without a stream it only keeps time. `on_step` is told each step's name as the step starts.

    With `look`, it also shows how far the running pass is.
    """

    def __init__(
        self,
        steps: Sequence[str],
        stream: TextIO | None = None,
        on_step: Callable[[str], None] | None = None,
        look: Callable[[], Pass | None] | None = None,
    ) -> None:
        self.seconds: dict[str, float] = {}
        self._steps = list(steps)
        self._stream = stream
        self._on_step = on_step
        self._bar = None
        self._title, self._looks = "", 0
        self._closed, self._watcher = Event(), None
        if stream is not None and stream.isatty():
            layout = "{desc:<12} {bar} {n}/{total} steps, {elapsed}{postfix}"
            self._bar = tqdm(total=len(steps), file=stream, bar_format=layout, leave=False, dynamic_ncols=True)
        if stream is not None and look is not None:
            self._watcher = Thread(target=self._watch, args=(look,), daemon=True)
            self._watcher.start()

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        position = self._steps.index(name)
        self._title, self._looks = f"[{position + 1}/{len(self._steps)}] {name}", 0
        if self._on_step:
            self._on_step(name)
        if self._bar is not None:
            self._bar.n = max(self._bar.n, position)
            self._bar.set_description_str(name)
        else:
            self._say(f"{time.strftime('%H:%M:%S')} {self._title}")
        started = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)

    def note_dropped(self, columns: Sequence[str]) -> None:
        if columns:
            more = f" and {len(columns) - MOST_NAMES_SHOWN:,} more" if len(columns) > MOST_NAMES_SHOWN else ""
            self._say(f"Not listed in the job, so not published: {', '.join(columns[:MOST_NAMES_SHOWN])}{more}")

    def close(self) -> None:
        self._closed.set()
        if self._watcher is not None:
            self._watcher.join(LOOK_SECONDS)
        if self._bar is not None:
            self._bar.close()

    def _watch(self, look: Callable[[], Pass | None]) -> None:
        first, first_seen = None, 0.0
        # The session may stop between two looks.
        with suppress(Exception):
            while not self._closed.wait(LOOK_SECONDS):
                now, self._looks = look(), self._looks + 1
                if now and (first is None or first.number != now.number):
                    first, first_seen = now, time.monotonic()
                text = _in_words(first, now, time.monotonic() - first_seen) if now and first else ""
                if self._bar is not None:
                    self._bar.set_postfix_str(text)
                elif text and self._looks >= LOOKS_BETWEEN_LINES:
                    self._say(f"{time.strftime('%H:%M:%S')} {self._title}: {text}")
                    self._looks = 0

    def _say(self, line: str) -> None:
        if self._stream is not None:
            tqdm.write(line, file=self._stream)
            self._stream.flush()


def _in_words(first: Pass, now: Pass, seconds: float) -> str:
    """Nothing until a task has ended within these seconds, as the pace is not known before."""
    if now.done <= first.done:
        return ""
    left = seconds / (now.done - first.done) * (now.tasks - now.done)
    time_left = f"{left / 60:.0f} min" if left >= 90 else f"{left:.0f} s"
    return f"this pass is {now.done / now.tasks:.0%} done, about {time_left} left"
