"""What decoding would spend, or how long it would take, from a few seconds of it."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from statistics import mean

from sweeps.backends import backends_with
from sweeps.plan.keys import RunKeys
from sweeps.run.model_slot import Assignment, ModelSlot
from sweeps.run.progress import costs_of

_SHORTEST_TRIAL = 2  # seconds. In less, a batch's start and end would weigh too much
_MOST_GROWTH = 8
_BUDGET_SECONDS = 20  # after this, the remaining models are taken to be like those timed


def forecast(assignments: Sequence[Assignment], models: ModelSlot) -> tuple[str, list[Assignment]]:
    """What the backends that can tell would spend, and the assignments of the others."""
    total, others = Counter[str](), []
    for each in _distinct(assignments):
        spent: Mapping[str, int] = {}
        if not backends_with(each.model)[0].uses_device:  # others may take minutes to load
            backend, model = models.load(each.model)
            spent = backend.forecast(model, [*each.sources.values()], [*each.searches.values()])
        total.update(spent)
        others += [each] * (not spent)
    return "\n".join(f"{count:>13,} {noun}" for noun, count in total.items()), others


def _distinct(assignments: Sequence[Assignment]) -> list[Assignment]:
    """Test sets that differ only in their references share their work."""
    return list({(*each.searches, *each.sources): each for each in assignments}.values())


def time_needed(assignments: Sequence[Assignment], models: ModelSlot, run: RunKeys) -> str:
    if not assignments:
        return "Nothing is left to decode."
    rates: list[float] = []
    seconds, end = 0.0, time.monotonic() + _BUDGET_SECONDS
    for assignment in assignments:
        is_timed = not rates or time.monotonic() < end
        if is_timed:
            rates.append(_rate(models, assignment, run))
        seconds += _cost(assignment) * (rates[-1] if is_timed else mean(rates))
    saving = " A race takes less once it drops cells." * run.race
    return f"Decoding would take about {_duration(seconds)} here, going by a short trial.{saving}"


def _rate(models: ModelSlot, assignment: Assignment, run: RunKeys) -> float:
    """Seconds for each unit of cost, on ever more of the shuffle until a batch is well filled."""

    def trial(size: int) -> tuple[float, int]:
        some = replace(assignment, sources=dict(islice(assignment.sources.items(), size)))
        return sum(done.seconds for done in models.decode(some, run)), _cost(some)

    size, (seconds, cost) = 1, trial(1)
    if seconds > _SHORTEST_TRIAL / 4:  # it may have gone on compiling
        seconds, cost = trial(1)
    alone, own_cost = seconds, cost  # most of this is reading the weights, which a batch shares
    enough = min(max(_SHORTEST_TRIAL, 4 * alone), _BUDGET_SECONDS / 2)
    while size < len(assignment.sources) and seconds < enough:
        size = int(size * min(max(1.5 * enough / seconds, 2), _MOST_GROWTH))
        seconds, cost = trial(size)
    if seconds < 2 * alone:  # too close to tell the shared part from the rest
        return seconds / cost
    whole = _cost(assignment)
    return (seconds + (whole - cost) * (seconds - alone) / (cost - own_cost)) / whole


def _cost(assignment: Assignment) -> int:
    return sum(costs_of([assignment]).values())


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 6_000 else f"{seconds / 3_600:,.1f} hours"
