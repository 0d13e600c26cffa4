"""Which cells a race may drop, and when it looks. `docs/large-grids.md` has the method."""

from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np

from sweeps.analysis.paired import (
    FEWEST_TO_RESAMPLE,
    LEVEL,
    RESAMPLES,
    blocks,
    resampled_t,
    spread,
    student,
)
from sweeps.analysis.recommendation import EQUAL_COST, margin_of, relative_costs
from sweeps.analysis.scored import ScoredSweep
from sweeps.analysis.validity import is_broken
from sweeps.records import DroppedCell
from sweeps.spelling import counted, label

_FIRST_LOOK = 50
_GROWTH = 1.5
_LAST_SHARE = 0.75  # a later look would cost more than it can save


def looks(units: Sequence[int]) -> list[int]:
    """After how many sentences to look, given the size of each unit in the shuffle's order."""
    found: list[int] = []
    last = _LAST_SHARE * sum(units)
    for end in list(accumulate(units))[FEWEST_TO_RESAMPLE - 1 :]:
        if (_GROWTH * found[-1] if found else _FIRST_LOOK) <= end <= last:
            found.append(end)
    return found


def losers(sweep: ScoredSweep, looks: int) -> list[DroppedCell]:
    """The cells that are shown, at one of so many looks, to trail the leader beyond the margin."""
    leader = _leader(sweep)
    if leader is None or sweep.design.units < FEWEST_TO_RESAMPLE:
        return []
    margin, kept = margin_of(sweep) or 0, _kept_searches(sweep)
    leads = sweep.merit[leader] - sweep.merit
    least = leads - _most_overstated(sweep, leader, looks)
    return [
        DroppedCell(
            name=sweep.names[cell],
            settings=sweep.cells[cell].settings,
            dropped_after=len(sweep.outputs.lines),
            lost_to=sweep.names[leader],
            behind=float(leads[cell]),
            at_least=float(least[cell]),
            judged_by=_judged_by(sweep),
        )
        for cell in np.flatnonzero(least > margin)
        if sweep.search[cell] not in kept
    ]


def why_race_is_void(sweep: ScoredSweep) -> str | None:
    """Analysed by other rules, a cell that was dropped may be the one to use."""
    margin, rules = margin_of(sweep) or 0, _judged_by(sweep)
    processed = {cell.settings.get("postprocess") for cell in sweep.cells}
    for cell in sweep.outputs.dropped:
        before = cell.settings.get("postprocess")
        if cell.judged_by != rules:
            cause = f"by {cell.judged_by}, not by {rules}"
        elif before not in processed and "postprocess" not in sweep.outputs.axes:
            cause = "with another postprocess"
        elif cell.at_least <= margin:
            cause = f"with a margin below {margin:g}"
        else:
            continue
        return (
            f"The race dropped {counted(len(sweep.outputs.dropped), 'cell')} {cause}, so the right "
            "choice may be missing. Repeat the sweep with the new keys: it reuses what is stored."
        )
    return None


def _judged_by(sweep: ScoredSweep) -> str:
    options = vars(sweep.options)
    given = filter(options.get, ("tokenize", "normalizer", "lowercase", "max_cost"))
    return f"{sweep.deciding} {label(options, given)}".strip()


def _most_overstated(sweep: ScoredSweep, leader: int, looks: int) -> np.ndarray:
    """[cell]: how much of the leader's lead chance can explain, for all cells and looks together.

    Only one tail counts. Where a cell runs on now and then, the long tail is the other one.
    """
    scores, pairs = sweep.main, [(cell, leader) for cell in range(len(sweep.cells))]
    errors, largest = [], np.zeros(RESAMPLES)
    for block in blocks(pairs, scores):
        influences, se, allowance = spread(scores, sweep.search, np.array(block).T)
        t = resampled_t(influences * scores.metric.direction, allowance)  # [cell, resample]
        largest = np.maximum(largest, t.max(axis=0))
        errors.append(np.hypot(se, allowance))
    resampled = np.quantile(largest, 1 - LEVEL / looks, method="higher")
    critical = max(resampled, student(scores.units - 1, looks / 2))
    return critical * np.concatenate(errors)


def _leader(sweep: ScoredSweep) -> int | None:
    """The best cell that could be recommended. Its cost may yet grow a little."""
    costs, limit = relative_costs(sweep), sweep.options.max_cost
    for cell in np.argsort(-sweep.merit, kind="stable").tolist():
        is_affordable = not (costs and limit) or costs[cell] <= max(limit / EQUAL_COST, 1)
        if is_affordable and not is_broken(sweep, cell):
            return cell
    return None


def _kept_searches(sweep: ScoredSweep) -> set[int]:
    """Those that the user asked about, and the cheapest, which all costs are measured by."""
    costs = relative_costs(sweep)
    cheapest = [int(np.argmin(costs))] if costs else []
    return set(sweep.search[[sweep.baseline, *chain(*sweep.requested), *cheapest]].tolist())
