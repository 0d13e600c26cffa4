"""How long decoding would take, from a few seconds of it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from statistics import mean

from decoding.protocol import Model
from sweeps.plan.keys import RunKeys
from sweeps.run.decode import Models, Task, decode_task
from sweeps.run.progress import costs_of

_TRIAL_SECONDS = 3  # in less, a batch's start and end would weigh too much
_MOST_GROWTH = 8
_BUDGET_SECONDS = 20  # after this, the remaining models are taken to be like those timed


def time_needed(tasks: Sequence[Task], models: Models, run: RunKeys) -> str:
    if not tasks:
        return "Nothing is left to decode."
    rates: list[float] = []
    seconds, counted, end = 0.0, set[tuple[str, ...]](), time.monotonic() + _BUDGET_SECONDS
    for task in tasks:
        if (work := (*task.searches, *task.sources)) in counted:  # as with several references
            continue
        counted.add(work)
        is_timed = not rates or time.monotonic() < end
        if is_timed:
            rates.append(_rate(models.ready(task), task, run))
        seconds += _cost(task) * (rates[-1] if is_timed else mean(rates))
    saving = " A race takes less once it drops cells." * run.race
    return f"Decoding would take about {_duration(seconds)} here, going by a short trial.{saving}"


def _rate(model: Model, task: Task, run: RunKeys) -> float:
    """Seconds for each unit of cost, on ever more of the shuffle until that takes a while."""
    size = 1
    while True:
        trial = replace(task, sources=dict(islice(task.sources.items(), size)))
        seconds = sum(done.seconds for done in decode_task(model, trial, run))
        # One sentence is no batch, and its time may have gone on compiling.
        enough = _TRIAL_SECONDS / 2 if size > 1 else _BUDGET_SECONDS
        if size >= len(task.sources) or seconds >= enough:
            return seconds / _cost(trial)
        size = int(size * min(max(_TRIAL_SECONDS / seconds, 2), _MOST_GROWTH))


def _cost(task: Task) -> int:
    return sum(costs_of([task]).values())


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 6_000 else f"{seconds / 3_600:,.1f} hours"
