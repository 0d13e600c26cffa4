"""Which cells a race may drop, and when it looks. `docs/large-grids.md` has the method."""

from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np

from sweeps.analysis.bounds import one_sided
from sweeps.analysis.costs import cost_classes, work_of
from sweeps.analysis.paired import FEWEST_TO_RESAMPLE, LEVEL
from sweeps.analysis.recommendation import contenders
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.validity import cut_recordings, is_broken
from sweeps.display import counted, label
from sweeps.records.outputs import DroppedCell

_FIRST_LOOK = 50
_GROWTH = 1.5
_WORK_MAY_GROW = 1.1  # beside the cheapest cell's, over the later sentences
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
    """The cells that are shown, at one of so many looks, to trail a leader by more than both the
    margin and the charge for its cost. Nothing is timed yet, so each class of cost has its own."""
    if sweep.main.units < FEWEST_TO_RESAMPLE or cut_recordings(sweep):
        return []
    work, classes = np.array(work_of(sweep) or [1.0] * len(sweep.cells)), cost_classes(sweep)
    # Whatever the cost turns out to be, a cell with no more work than this is within max_cost.
    budget = (sweep.options.max_cost or np.inf) / _WORK_MAY_GROW
    if sweep.options.max_cost and classes.max():
        budget = 0
    asked = set(sweep.search[[sweep.baseline, *chain(*sweep.requested)]].tolist())
    worth, may_lead = sweep.merit - (sweep.margin or 0) * np.log2(work), set(contenders(sweep))

    lost: dict[int, DroppedCell] = {}
    for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
        cheapest = members[work[members].argmin()]  # stays, since costs are measured by it
        ranked = (cell for cell in members[np.argsort(-worth[members])] if cell in may_lead)
        limit = max(budget, work[cheapest]) if budget else np.inf
        leader = next((c for c in ranked if work[c] <= limit and not is_broken(sweep, c)), None)
        if leader is None:
            continue
        critical, errors = one_sided(sweep, leader, members.tolist(), LEVEL / looks)
        for cell, error in zip(members.tolist(), errors.tolist(), strict=True):
            lead = float(sweep.merit[leader] - sweep.merit[cell])
            found = DroppedCell(
                name=sweep.names[cell],
                settings=sweep.cells[cell].settings,
                dropped_after=len(sweep.outputs.lines),
                lost_to=sweep.names[leader],
                behind=lead,
                at_least=lead - critical * error,
                judged_by=_judged_by(sweep),
                doublings=float(np.log2(work[leader] / work[cell])),
            )
            is_kept = sweep.search[cell] in asked | {sweep.search[cheapest]}
            may_replace = budget or work[leader] <= work[cell]
            if may_replace and not is_kept and _has_lost(sweep, found):
                lost[cell] = found
    return [lost[cell] for cell in sorted(lost)]


def _has_lost(sweep: ScoredSweep, cell: DroppedCell) -> bool:
    doublings = cell.doublings
    if doublings is None:  # the most that it can have been
        doublings = float(np.log2(max(work_of(sweep) or [1])))
    return cell.at_least > (sweep.margin or 0) * max(doublings, 1)


def why_race_is_void(sweep: ScoredSweep) -> str | None:
    """Analysed by other rules, a cell that was dropped may be the one to use."""
    rules = _judged_by(sweep)
    processed = {cell.settings.get("postprocess") for cell in sweep.cells}
    for cell in sweep.outputs.dropped:
        before = cell.settings.get("postprocess")
        if cell.judged_by != rules:
            cause = f"by {cell.judged_by}, not by {rules}"
        elif before not in processed and "postprocess" not in sweep.outputs.axes:
            cause = "with another postprocess"
        elif not _has_lost(sweep, cell):
            cause = f"without charging {sweep.margin or 0:g} for each doubling of cost"
        else:
            continue
        return (
            f"The race dropped {counted(len(sweep.outputs.dropped), 'cell')} {cause}, so the right "
            "choice may be missing. Repeat the sweep with the new keys: it reuses what is stored."
        )
    return None


def _judged_by(sweep: ScoredSweep) -> str:
    options = vars(sweep.options) | ({"cost": None} if sweep.options.cost == "auto" else {})
    keys = ("tokenize", "normalizer", "lowercase", "extract", "max_cost", "cost", "average_over")
    given = filter(options.get, keys)
    return f"{sweep.deciding} {label(options, given)}".strip()
