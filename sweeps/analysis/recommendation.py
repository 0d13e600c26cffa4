"""What to deploy, how sure that is, and what it would take to be surer."""

import math
from statistics import median

import numpy as np

from sweeps.analysis.paired import LEVEL, standard_error, t_quantile
from sweeps.analysis.scored import ScoredSweep
from sweeps.metrics import is_users
from sweeps.options import AnalysisOptions
from sweeps.summary import Comparison, Detection, Edge, HeldOut, Power, Recommendation

POWER = 0.8
# Cells that agree on n sentences may still differ on 3/n of all text. On fewer sentences than
# this, a narrow interval is more likely luck than evidence.
MIN_SENTENCES = 100
_MIN_SAVING = 0.1
_NATURAL_ENDS = {"beam_size": 1, "n_best": 1, "samples": 1, "groups": 1, "top_p": 1, "top_k": 1}


def recommend(sweep: ScoredSweep) -> Recommendation:
    margin, best = _margin(sweep), sweep.best
    enough = len(sweep.outputs.lines) >= MIN_SENTENCES and sweep.design.units > 1
    others = [cell for cell in range(len(sweep.cells)) if not sweep.same_search(best, cell)]
    reach = {cell: _gain_interval(sweep, best, cell) for cell in others}

    # A rival might, for all this sweep shows, beat the best by more than the margin.
    if enough:
        rivals = [cell for cell in others if reach[cell][1] > (margin or 0)]
    else:
        tests = sweep.main.randomization_test([(best, cell) for cell in others])
        rivals = [c for c, p in zip(others, tests, strict=True) if p * len(others) >= LEVEL]
    closest = max(rivals or others, key=lambda cell: reach[cell][1], default=None)

    harmless = [cell for cell in others if enough and margin and reach[cell][0] >= -margin]
    savings = {cell: _saving(sweep, cell) for cell in harmless}
    cheaper = max(
        (cell for cell in harmless if savings[cell] >= _MIN_SAVING),
        key=lambda cell: (round(savings[cell], 1), sweep.merit[cell]),
        default=None,
    )
    return Recommendation(
        metric=sweep.main.metric.name,
        margin=margin,
        best=sweep.names[best],
        enough_sentences=enough,
        decided=not rivals,
        rivals=_searches(sweep, rivals),
        level_with=_searches(sweep, [cell for cell in others if reach[cell][1] >= 0]),
        closest=None if closest is None else sweep.names[closest],
        cheaper=None if cheaper is None else sweep.names[cheaper],
        saving=None if cheaper is None else savings[cheaper],
        held_out=_held_out(sweep) if others else None,
        edges=_edges(sweep),
    )


def power(sweep: ScoredSweep, comparisons: list[Comparison]) -> Power | None:
    """What a comparison with this sweep's median standard error would find 80% of the time."""
    system = dict(zip(sweep.names, sweep.distinct.system, strict=True))
    errors = {
        frozenset([system[row.baseline], system[row.cell]]): row.se
        for row in comparisons
        if row.metric == sweep.main.metric.name and row.changed
    }
    if not any(errors.values()):
        return None
    typical, degrees = median(filter(None, errors.values())), sweep.design.units - 1
    detect, sentences = sweep.options.detect, len(sweep.outputs.lines)

    def at_level(level: float) -> Detection:
        def smallest(degrees: int) -> float:
            return typical * (t_quantile(degrees, 1 - level / 2) + t_quantile(degrees, POWER))

        # More sentences also bring more degrees of freedom, which matters with few documents.
        growth = (smallest(10**6) / detect) ** 2
        growth = (smallest(max(degrees, round(degrees * growth))) / detect) ** 2
        return Detection(
            detectable=smallest(degrees), sentences_needed=math.ceil(sentences * growth)
        )

    return Power(
        detect=detect,
        comparisons=len(errors),
        alone=at_level(LEVEL),
        corrected=at_level(LEVEL / len(errors)),
    )


def _searches(sweep: ScoredSweep, cells: list[int]) -> int:
    return len({sweep.cells[cell].same_as or sweep.names[cell] for cell in cells})


def _margin(sweep: ScoredSweep) -> float | None:
    """The default suits scores out of 100. On a user's own scale it could excuse any loss."""
    margin = sweep.options.margin
    return None if is_users(sweep.main.metric.name) and margin == AnalysisOptions.margin else margin


def _gain_interval(sweep: ScoredSweep, baseline: int, cell: int) -> tuple[float, float]:
    estimate = sweep.main.difference(baseline, cell)
    if estimate.ci_low is None or estimate.ci_high is None:
        return -math.inf, math.inf
    low, high = sorted(
        end * sweep.main.metric.direction for end in (estimate.ci_low, estimate.ci_high)
    )
    return low, high


def _saving(sweep: ScoredSweep, cell: int) -> float:
    """The share of the best cell's model rows that this one saves. Only like rows compare."""
    own, best = sweep.cells[cell], sweep.cells[sweep.best]
    rows, best_rows = own.measures.get("rows_alone"), best.measures.get("rows_alone")
    alike = all(own.settings.get(key) == best.settings.get(key) for key in ("model", "precision"))
    return 1 - rows / best_rows if alike and rows and best_rows else 0.0


def _held_out(sweep: ScoredSweep) -> HeldOut | None:
    """The gain over the baseline of a cell chosen on all seeds but one, measured on that one."""
    if sweep.design.seeds < 2:
        return None
    scores = sweep.main
    chosen = (scores.without_seed * scores.metric.direction).argmax(axis=0)  # [seed]
    gains = scores.by_seed[chosen, np.arange(len(chosen))] - scores.by_seed[sweep.baseline]
    return HeldOut(
        delta=float(gains.mean()),
        seed_se=standard_error(gains),
        chosen=[sweep.names[cell] for cell in chosen],
    )


def _edges(sweep: ScoredSweep) -> list[Edge]:
    """Axes on which the best cell has the last value tried, and further values exist."""
    grid, best, edges = sweep.grid, sweep.best, []
    for axis in filter(grid.is_numeric, grid.axes):
        line, value = grid.line(best, axis), grid.value(best, axis)
        if len(line) < 2 or axis == "sampling_seed" or value in (0, _NATURAL_ENDS.get(axis)):
            continue
        for side, end, inner in (("smallest", *line[:2]), ("largest", *line[:-3:-1])):
            if end == best and sweep.merit[inner] < sweep.merit[best]:
                edges.append(Edge(axis=axis, value=value, side=str(side)))
    return edges
