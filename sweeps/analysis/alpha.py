"""The length penalty's two questions: does its strength matter, and does its placement?"""

import math

from decoding import Settings
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.records.summary import AlphaFinding, Estimate, Placement, Strength

_MOST_FINDINGS = 100


def alpha_findings(sweep: ScoredSweep) -> list[AlphaFinding]:
    """One finding for each combination of the other axes under which alpha is a real choice."""
    grid = sweep.grid
    if not {"alpha", "normalize"} <= set(grid.axes):
        return []
    lines = [
        line
        for line in grid.lines("alpha")
        if len(set(sweep.search[line])) > 1 and grid.value(line[0], "normalize") == "final"
        if grid.is_whole(line, "alpha")  # or "no other alpha gains" would rest on a chance few
    ]
    kept = sorted(lines, key=lambda line: -sweep.merit[line].max())[:_MOST_FINDINGS]
    findings = []
    for line in (line for line in lines if line in kept):
        usual = min(line, key=lambda cell: abs(grid.value(cell, "alpha") - Settings.alpha))
        findings.append(
            AlphaFinding(
                at=grid.label(usual, without=("alpha", "normalize")),
                finished=sweep.cells[usual].settings["finished"],
                normalize=grid.value(usual, "normalize"),
                usual_alpha=grid.value(usual, "alpha"),
                strength=_strength(sweep, line, usual),
                placement=_placement(sweep, line, usual),
            )
        )
    return findings


def _strength(sweep: ScoredSweep, line: list[int], usual: int) -> Strength:
    scores, merit = sweep.main, sweep.merit.__getitem__
    steps = dict(zip(line, sweep.family.estimates([(usual, cell) for cell in line]), strict=True))
    # An alpha that is shown to gain comes before one that merely scored higher.
    gaining = [cell for cell in line if sweep.gain(steps[cell])[1] > 0]
    best, worst = max(gaining or [usual, *line], key=merit), min(line, key=merit)
    spread = sweep.family.estimate(worst, best)
    return Strength(
        best_alpha=sweep.grid.value(best, "alpha"),
        best_score=float(scores.whole[best]),
        worst_alpha=sweep.grid.value(worst, "alpha"),
        worst_score=float(scores.whole[worst]),
        spread=spread,
        best_over_usual=steps[best],
        bound=_finite(max(sweep.gain(steps[cell])[2] for cell in line)),
        matters=any(each.sign for each in (spread, *steps.values())),
    )


def _placement(sweep: ScoredSweep, line: list[int], usual: int) -> Placement | None:
    """The largest interaction: a step from the usual alpha, at the other placement less at this."""
    grid = sweep.grid
    twins = {c: max(grid.line(c, "normalize"), key=lambda twin: twin != c) for c in line}
    squares = [
        (usual, cell, twins[usual], twins[cell])
        for cell in line
        if cell != usual and twins[cell] != cell and twins[usual] != usual
    ]
    if not squares:
        return None
    steps: list[Estimate] = sweep.interactions[sweep.main.metric.name].estimates(squares)
    step, square = max(zip(steps, squares, strict=True), key=lambda each: abs(each[0].delta))
    return Placement(
        one_search=all(sweep.same_search(*pair) for pair in twins.items()),
        normalize=grid.value(twins[usual], "normalize"),
        most_changed=max(sweep.distinct.changed(*pair) for pair in twins.items()),
        alpha=grid.value(square[1], "alpha"),
        interaction=step,
        bound=_finite(max(abs(end) for each in steps for end in sweep.gain(each))),
        matters=any(each.sign for each in steps),
    )


def _finite(value: float) -> float | None:
    return value if value < math.inf else None
