"""Which cell to use: the best score, after charging the margin for each doubling of cost."""

import math
from typing import Any

import numpy as np

from sweeps.analysis.bounds import one_sided
from sweeps.analysis.costs import Costs, least_costs
from sweeps.analysis.grid import is_number
from sweeps.analysis.paired import FEWEST_TO_RESAMPLE, LEVEL, standard_error
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.validity import is_broken
from sweeps.backends import BACKENDS
from sweeps.records.outputs import SIZE_KEYS
from sweeps.records.summary import Edge, HeldOut, Recommendation

_NATURAL_ENDS = dict.fromkeys(
    ("beam_size", "n_best", "samples", "groups", "top_p", "top_k", "repetition_penalty"), 1
)


def contenders(sweep: ScoredSweep) -> list[int]:
    """One cell of each search. Of those that differ only in their random numbers, the first."""
    first: dict[Any, int] = {}
    axes = [axis for axis in sweep.grid.axes if axis != "sampling_seed"]
    for cell in (sweep.baseline, *range(len(sweep.cells))):
        place = tuple(map(sweep.grid.places[cell].get, axes))
        first.setdefault(place if axes != sweep.grid.axes else cell, cell)
    by_search = {sweep.search[cell]: cell for cell in reversed(first.values())}
    return sorted({*by_search.values()} - {*sweep.beside})


def affordable(sweep: ScoredSweep, costs: Costs) -> list[int]:
    """The contenders that are not known to cost more than `max_cost`, the best score first."""
    limit, cells = sweep.options.max_cost or math.inf, contenders(sweep)
    # The limit applies to the cost as it is printed, so that 2 admits a cell shown as 2.0.
    least = least_costs(sweep, costs)
    within = [cell for cell in cells if round(least[cell], 1) <= limit]
    cheapest = [min(cells, key=least.__getitem__)]  # its other seed may be cheaper
    return sorted(within or cheapest, key=lambda cell: -sweep.merit[cell])


def charged(sweep: ScoredSweep, costs: Costs) -> np.ndarray:
    """[cell]: higher is better. A cell that was not worth timing is out of the running."""
    if not costs.kind:
        return sweep.merit
    doublings = np.log2(np.array(costs.of, float))
    return np.nan_to_num(sweep.merit - (sweep.margin or 0) * doublings, nan=-np.inf)


def choose(sweep: ScoredSweep, costs: Costs, cells: list[int]) -> int:
    worth, baseline = charged(sweep, costs), sweep.baseline
    best = max(cells, key=lambda cell: (worth[cell], -(costs.of[cell] or 1), -cell))
    # A baseline that the user names is what they run today.
    may_stay = sweep.options.baseline is not None and baseline in cells
    return baseline if may_stay and worth[best] - worth[baseline] <= (sweep.margin or 0) else best


def recommend(sweep: ScoredSweep, costs: Costs) -> Recommendation:
    cells = affordable(sweep, costs)
    use = choose(sweep, costs, [cell for cell in cells if not is_broken(sweep, cell)])
    others = [cell for cell in cells if cell != use]
    shortfall = _most_lost(sweep, use, others)
    top = max(contenders(sweep), key=sweep.merit.__getitem__)
    is_over_budget = sweep.merit[top] > sweep.merit[cells[0]]
    files = sorted(sweep.beside, key=lambda cell: -sweep.merit[cell])
    return Recommendation(
        metric=sweep.main.metric.name,
        margin=sweep.margin,
        use=sweep.names[use],
        best=sweep.names[top],
        decided=shortfall <= (sweep.margin or 0),
        shortfall=shortfall if shortfall < math.inf else None,
        rival=sweep.compare([(use, others[0])])[0] if others else None,
        over_budget=sweep.compare([(use, top)])[0] if is_over_budget else None,
        best_file=sweep.compare([(use, files[0])])[0] if files else None,
        held_out=_held_out(sweep) if others else None,
        edges=_edges(sweep, use, charged(sweep, costs)),
    )


def _most_lost(sweep: ScoredSweep, use: int, others: list[int]) -> float:
    """The most by which another cell's true score exceeds this one's, with 95% confidence."""
    pairs, family = [(use, cell) for cell in others], sweep.family
    estimates = family.estimates(pairs)
    gains, _, joint = np.array(list(map(sweep.gain, estimates))).reshape(-1, 3).T
    if not pairs or sweep.main.units < FEWEST_TO_RESAMPLE:
        return float(max(joint, default=0))
    critical, _ = one_sided(sweep, use, others, LEVEL)
    bounds = gains + critical * np.hypot(*np.array(list(map(family.errors, pairs))).T)
    # Never below a pair's own interval, which knows how few replicates a study has.
    direction = sweep.main.metric.direction
    alone = [
        max((each.ci_low or 0) * direction, (each.ci_high or 0) * direction) for each in estimates
    ]
    return float(np.clip(bounds, alone, joint).max())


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
    return (
        () if any(axis in each.signed_keys for each in BACKENDS) else (0, _NATURAL_ENDS.get(axis))
    )


def _edges(sweep: ScoredSweep, use: int, worth: np.ndarray) -> list[Edge]:
    """Axes on which this cell has the last value tried, and the last step was still a gain."""
    grid, edges = sweep.grid, []
    for axis in filter(grid.is_numeric, grid.axes):
        line, value = grid.line(use, axis), grid.value(use, axis)
        # More samples make a mean surer, and no higher.
        is_noise = axis == "sampling_seed" or (axis in SIZE_KEYS and sweep.cells[use].further)
        if len(line) < 2 or is_noise or value in _ends(axis):
            continue
        dropped = (cell.settings.get(axis) for cell in sweep.outputs.dropped)
        # The line may have holes.
        tried: list[Any] = [*grid.values[axis], *filter(is_number, dropped)]
        sides = {"smallest": (*line[:2], min(tried)), "largest": (*line[:-3:-1], max(tried))}
        for side, (end, inner, furthest) in sides.items():
            is_gain = worth[inner] < worth[use] and sweep.distinct.changed(inner, use)
            if end == use and value == furthest and is_gain:
                edges.append(Edge(axis, value, side))
    return edges
