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
_ESTIMATE_FROM = 20  # sentences: the first to end have also paid for the rest of their batch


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
        if self._count >= min(_ESTIMATE_FROM, len(self._costs) / 5):
            left = (now - self._started) * (self._total - self._cost_done) / self._cost_done
            state += f", {timedelta(seconds=round(left))} left"
        self._bar.update(self._row, completed=self._cost_done, description=state)
        if self._bar.disable and now - self._logged >= _LOG_EVERY_SECONDS:
            print(f"Decoding: {state}", file=sys.stderr)
            self._logged = now
