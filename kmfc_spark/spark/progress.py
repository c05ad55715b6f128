"""Times the steps of a run and shows them: a bar on a terminal, plain lines in a scheduler's log."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

MOST_NAMES_SHOWN = 50


class Progress:
    """Without a stream it only keeps time. `on_step` is told each step's name as the step starts."""

    def __init__(
        self, steps: Sequence[str], stream: TextIO | None = None, on_step: Callable[[str], None] | None = None
    ) -> None:
        self.seconds: dict[str, float] = {}
        self._steps = list(steps)
        self._stream = stream
        self._on_step = on_step
        self._bar = None
        if stream is not None and stream.isatty():
            layout = "{desc:<12} {bar} {n}/{total} steps, {elapsed}"
            self._bar = tqdm(total=len(steps), file=stream, bar_format=layout, leave=False, dynamic_ncols=True)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        position = self._steps.index(name)
        if self._on_step:
            self._on_step(name)
        if self._bar is not None:
            self._bar.n = max(self._bar.n, position)
            self._bar.set_description_str(name)
        else:
            self._say(f"{time.strftime('%H:%M:%S')} [{position + 1}/{len(self._steps)}] {name}")
        started = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)

    def note_dropped(self, columns: Sequence[str]) -> None:
        if columns:
            more = f" and {len(columns) - MOST_NAMES_SHOWN:,} more" if len(columns) > MOST_NAMES_SHOWN else ""
            self._say(f"Not listed in the job, so not published: {', '.join(columns[:MOST_NAMES_SHOWN])}{more}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _say(self, line: str) -> None:
        if self._stream is not None:
            tqdm.write(line, file=self._stream)
            self._stream.flush()
