"""A progress bar on a terminal, and an occasional line in a log file."""

import sys
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from sweeps.run.decode import Task

_LOG_EVERY_SECONDS = 30
_FIRST_SENTENCES = 20  # at most: those whose ends show that the first batch is coming in


class DecodingProgress:
    """Time left goes by source tokens times searches, since long sentences take longer."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._costs = {
            (index, key): (source.length + 1) * len(task.searches)
            for index, task in enumerate(tasks)
            for key, source in task.sources.items()
        }
        self._total, self._cost_done, self._count = sum(self._costs.values()), 0, 0
        console = Console(stderr=True)
        self._bar = Progress(
            TextColumn("Decoding"),
            BarColumn(),
            TextColumn("{task.description}"),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_interactive,
        )
        self._row = self._bar.add_task(f"0/{len(self._costs):,} sentences", total=self._total)
        self._mark: tuple[float, int] | None = None  # the time and the cost done at that point

    def __enter__(self) -> Self:
        self._started = self._logged = time.monotonic()
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, task: int, source: str) -> None:
        self._count += 1
        self._cost_done += self._costs[task, source]
        now = time.monotonic()
        state = f"{self._count:,}/{len(self._costs):,} sentences"
        if (left := self._seconds_left(now)) is not None:
            state += f", {timedelta(seconds=round(left))} left"
        self._bar.update(self._row, completed=self._cost_done, description=state)
        if self._bar.disable and now - self._logged >= _LOG_EVERY_SECONDS:
            print(f"Decoding: {state}", file=sys.stderr)
            self._logged = now

    def _seconds_left(self, now: float) -> float | None:
        """From the pace since the first sentences, whose time also went on the rest of a batch."""
        if self._mark is None:
            if self._count >= min(_FIRST_SENTENCES, len(self._costs) / 20):
                self._mark = now, self._cost_done
            return None
        marked, cost_then = self._mark
        seconds, cost = now - marked, self._cost_done - cost_then
        if seconds < marked - self._started and cost < self._total / 5:
            return None  # the first batch ends in a burst
        return seconds * (self._total - self._cost_done) / cost
