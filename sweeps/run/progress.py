"""A progress bar on a terminal, and an occasional line in a log file."""

import math
import sys
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from sweeps.run.model_slot import Assignment

_LOG_FIRST_SECONDS, _LOG_EVERY_SECONDS = 5, 30
_FIRST_SENTENCES = 20  # at most: those whose ends show that the first batch is coming in


def costs_of(assignments: Iterable[Assignment]) -> dict[str, int]:
    """By source. Time goes by its tokens times its searches, since long sentences take longer."""
    return {
        key: (source.length + 1) * len(assignment.searches)
        for assignment in assignments
        for key, source in assignment.sources.items()
    }


class DecodingProgress:
    def __init__(
        self,
        assignments: Iterable[Assignment],
        deadline: float = math.inf,
        out_of: int = 0,
        noun: str = "sentence",
    ) -> None:
        """`out_of` also counts sentences that an earlier bar showed."""
        self._costs, self._deadline, self._noun = costs_of(assignments), deadline, noun
        self._sentences, self._earlier = len(self._costs), max(out_of - len(self._costs), 0)
        self._total, self._cost_done, self._count = sum(self._costs.values()), 0, 0
        console = Console(stderr=True, force_jupyter=False, force_terminal=sys.stderr.isatty())
        self._bar = Progress(
            TextColumn("Decoding"),
            BarColumn(),
            TextColumn("{task.description}"),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_interactive,
        )
        self._row = self._bar.add_task(self._counts(), total=self._total)
        self._mark: tuple[float, int] | None = None  # the time and the cost done at that point

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        self._log_at = self._started + min(_LOG_FIRST_SECONDS, _LOG_EVERY_SECONDS)
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, source: str) -> None:
        if source not in self._costs:  # it came before, for another test set
            return
        self._count += 1
        self._cost_done += self._costs.pop(source)
        now = time.monotonic()
        state = self._counts()
        if (left := self._seconds_left(now)) is not None:
            left = min(left, max(self._deadline - now, 0))
            state += f", {timedelta(seconds=round(left))} left"
        self._bar.update(self._row, completed=self._cost_done, description=state)
        if self._bar.disable and now >= self._log_at:
            print(f"Decoding: {state}", file=sys.stderr)
            self._log_at = now + _LOG_EVERY_SECONDS

    def _counts(self) -> str:
        return f"{self._earlier + self._count:,}/{self._earlier + self._sentences:,} {self._noun}s"

    def _seconds_left(self, now: float) -> float | None:
        """From the pace since the first sentences, whose time also went on the rest of a batch."""
        if self._mark is None:
            if self._count >= min(_FIRST_SENTENCES, self._sentences / 20):
                self._mark = now, self._cost_done
            return None
        marked, cost_then = self._mark
        seconds, cost = now - marked, self._cost_done - cost_then
        if seconds < marked - self._started and cost < self._total / 5:
            return None  # the first batch ends in a burst
        return seconds * (self._total - self._cost_done) / cost
