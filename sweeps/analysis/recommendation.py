"""What to deploy, how sure that is, and what it would take to be surer.

The rule: use the cheapest cell that no other is shown to beat by more than the margin.
"""

import math
from statistics import median
from typing import Any

import numpy as np
from scipy.special import stdtrit

from sweeps.analysis.grid import is_number
from sweeps.analysis.paired import standard_error, student
from sweeps.analysis.scored import Pair, ScoredSweep
from sweeps.analysis.study import ScoredStudy
from sweeps.analysis.validity import is_broken
from sweeps.metrics import USUAL_MARGIN
from sweeps.scorers import is_users
from sweeps.summary import Detection, Edge, HeldOut, Power, Recommendation

POWER = 0.8
EQUAL_COST = 1.1  # costs within this factor count as equal
_RIVALS_AT_ONCE = 64
_NATURAL_ENDS = dict.fromkeys(
    ("beam_size", "n_best", "samples", "groups", "top_p", "top_k", "repetition_penalty"), 1
)


def relative_costs(sweep: ScoredSweep) -> list[float] | None:
    """Each cell's model rows, as a multiple of the cheapest cell's. Files have no cost."""
    if len({type(cell.search) for cell in sweep.cells}) > 1:
        return None  # a CTC model's frames are no measure of a decoder's steps
    rows = [cell.measures.get("rows_alone", 0) for cell in sweep.cells]
    cheapest = min(rows)
    return [each / cheapest for each in rows] if cheapest else None


def affordable(sweep: ScoredSweep) -> list[int]:
    """One cell of each search within `max_cost`, the best score first."""
    costs, limit = relative_costs(sweep), sweep.options.max_cost
    first = {sweep.search[sweep.baseline]: sweep.baseline}
    for cell, search in enumerate(sweep.search):
        first.setdefault(search, cell)
    # The limit applies to the cost as it is printed, so that 2 admits a cell shown as 2.0.
    cells = [c for c in first.values() if not (costs and limit) or round(costs[c], 1) <= limit]
    return sorted(cells, key=lambda cell: -sweep.merit[cell])


def margin_of(sweep: ScoredSweep) -> float | None:
    """The default suits scores out of 100. On a user's own scale it could excuse any loss."""
    margin, metric = sweep.options.margin, sweep.main.metric
    if is_users(metric.name) and margin in (None, USUAL_MARGIN):  # as older configs spell it out
        return None
    return metric.margin if margin is None else margin


def _detect(sweep: ScoredSweep) -> float:
    return sweep.options.detect or sweep.main.metric.margin


def recommend(sweep: ScoredSweep) -> Recommendation:
    cells, margin = affordable(sweep), margin_of(sweep)
    costs = relative_costs(sweep) or [1.0] * len(sweep.cells)
    sound = [cell for cell in cells if not is_broken(sweep, cell)]
    leaders = _leaders_by_cost(sweep, sound, costs)
    use = next(cell for cell in leaders if not _is_beaten(sweep, cell, sound))
    use = _settled(sweep, use, sound, costs)

    others = [cell for cell in cells if cell != use]
    rivals = sweep.compare([(use, cell) for cell in others])
    reach = [sweep.gain(rival)[2] for rival in rivals]
    shortfall = max(reach, default=0.0)
    decided = shortfall <= (margin or 0)
    cheaper = [cell for cell in sound if costs[cell] * EQUAL_COST < costs[use]]
    (against_best,) = sweep.compare([(use, sweep.best)])
    saves = costs[use] * EQUAL_COST < costs[sweep.best]
    is_harmless = saves and sweep.gain(against_best)[2] <= (margin or 0)
    return Recommendation(
        metric=sweep.main.metric.name,
        margin=margin,
        use=sweep.names[use],
        best=sweep.names[sweep.best],
        decided=decided,
        shortfall=shortfall if shortfall < math.inf else None,
        sentences_needed=None if decided else _to_settle(sweep, use, others, reach),
        rival=rivals[0] if rivals else None,
        next_cheaper=sweep.compare([(use, cheaper[0])])[0] if cheaper else None,
        over_budget=against_best if sweep.merit[sweep.best] > sweep.merit[cells[0]] else None,
        cheaper=sweep.names[use] if is_harmless else None,
        saving=1 - costs[use] / costs[sweep.best] if is_harmless else None,
        held_out=_held_out(sweep) if others else None,
        edges=_edges(sweep, use),
    )


def _leaders_by_cost(sweep: ScoredSweep, cells: list[int], costs: list[float]) -> list[int]:
    """From cheap to dear: the best cell at about each cost, if it outscores all cheaper ones."""
    leaders: list[int] = []
    while cells:
        cheapest = min(costs[cell] for cell in cells)
        leaders.append(next(cell for cell in cells if costs[cell] <= cheapest * EQUAL_COST))
        cells = [cell for cell in cells if sweep.merit[cell] > sweep.merit[leaders[-1]]]
    return leaders


def _is_beaten(sweep: ScoredSweep, cell: int, rivals: list[int]) -> bool:
    margin = margin_of(sweep) or 0
    pairs = [(cell, rival) for rival in rivals if sweep.merit[rival] > sweep.merit[cell] + margin]
    return any(
        sweep.beats(pairs[start : start + _RIVALS_AT_ONCE], margin)
        for start in range(0, len(pairs), _RIVALS_AT_ONCE)
    )


def _settled(sweep: ScoredSweep, use: int, cells: list[int], costs: list[float]) -> int:
    """The baseline, if it costs no more and the other cell's lead is mere noise."""
    baseline = sweep.baseline
    if baseline not in cells or costs[baseline] > costs[use] * EQUAL_COST:
        return use
    lead = sweep.family.estimate(baseline, use)
    noise = max(margin_of(sweep) or 0, math.hypot(*sweep.family.errors((baseline, use))))
    is_level = not lead.sign and sweep.gain(lead)[0] <= noise
    return baseline if is_level and not _is_beaten(sweep, baseline, cells) else use


def _to_settle(sweep: ScoredSweep, use: int, others: list[int], reach: list[float]) -> int | None:
    """The sentences on which the closest rival would be found out, were it `detect` better.

    On few sentences, the one that could gain the most may be a cell that has yet to differ, which
    is quickly settled. So the best-scoring rival, which the answer names, must be settled too.
    """
    if not _can_extrapolate(sweep):
        return None
    errors = (sweep.family.errors((use, others[each])) for each in (0, int(np.argmax(reach))))
    tests = max(sweep.family.tests, 1)
    needed = max(_detection(sweep, *each, tests).sentences_needed for each in errors)
    return needed if needed > len(sweep.outputs.lines) else None


def power(sweep: ScoredSweep) -> Power | None:
    """What a comparison with this sweep's median standard error would find 80% of the time."""
    pairs: list[Pair] = [pair for pair in sweep.planned if not sweep.same_search(*pair)]
    if not (pairs and _can_extrapolate(sweep)):
        return None
    se, allowance = map(median, zip(*map(sweep.family.errors, pairs), strict=True))
    tests = max(sweep.family.tests, 1)
    detections = (_detection(sweep, se, allowance, count) for count in (1, tests))
    return Power(_detect(sweep), tests, *detections)


def _can_extrapolate(sweep: ScoredSweep) -> bool:
    """More sentences would not narrow the spread between replicates."""
    return sweep.design.units > 1 and not isinstance(sweep, ScoredStudy)


def _detection(sweep: ScoredSweep, se: float, allowance: float, tests: int) -> Detection:
    def errors_apart(degrees: int) -> float:
        return student(degrees, tests) + float(stdtrit(degrees, POWER))

    def growth(degrees: int) -> float:
        """With g times the sentences, se falls by the root of g and the allowance by g."""
        variance = (_detect(sweep) / errors_apart(degrees)) ** 2
        return (se**2 + math.sqrt(se**4 + 4 * variance * allowance**2)) / (2 * variance)

    degrees = sweep.design.units - 1
    # More sentences also bring more degrees of freedom, which matters with few documents.
    needed = growth(max(degrees, round(degrees * growth(10**6)))) * len(sweep.outputs.lines)
    return Detection(errors_apart(degrees) * math.hypot(se, allowance), math.ceil(needed))


def _held_out(sweep: ScoredSweep) -> HeldOut | None:
    """The gain over the baseline of a cell chosen on all seeds but one, measured on that one."""
    if sweep.main.by_seed.shape[1] < 2:
        return None
    scores = sweep.main
    chosen = (scores.without_seed * scores.metric.direction).argmax(axis=0)  # [seed]
    gains = scores.by_seed[chosen, np.arange(len(chosen))] - scores.by_seed[sweep.baseline]
    return HeldOut(float(gains.mean()), standard_error(gains), [sweep.names[c] for c in chosen])


def _ends(axis: str) -> tuple[int | None, ...]:
    """The values beyond which nobody would look. A negative word bonus is often the best."""
    return () if axis == "word_bonus" else (0, _NATURAL_ENDS.get(axis))


def _edges(sweep: ScoredSweep, use: int) -> list[Edge]:
    """Axes on which this cell has the last value tried, and the score was still rising there."""
    grid, edges = sweep.grid, []
    for axis in filter(grid.is_numeric, grid.axes):
        line, value = grid.line(use, axis), grid.value(use, axis)
        if len(line) < 2 or axis == "sampling_seed" or value in _ends(axis):
            continue
        dropped = (cell.settings.get(axis) for cell in sweep.outputs.dropped)
        # The line may have holes.
        tried: list[Any] = [*grid.values[axis], *filter(is_number, dropped)]
        sides = {"smallest": (*line[:2], min(tried)), "largest": (*line[:-3:-1], max(tried))}
        for side, (end, inner, furthest) in sides.items():
            if end == use and value == furthest and sweep.merit[inner] < sweep.merit[use]:
                edges.append(Edge(axis, value, side))
    return edges
