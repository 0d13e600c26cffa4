"""The length penalty's two questions: does its strength matter, and does its placement?"""

import math

from decoding import Settings
from sweeps.analysis.paired import LEVEL
from sweeps.analysis.scored import ScoredSweep
from sweeps.summary import AlphaFinding, Estimate, Placement, Strength


def alpha_findings(sweep: ScoredSweep) -> list[AlphaFinding]:
    """One finding for each combination of the other axes under which alpha is a real choice."""
    grid = sweep.grid
    if not {"alpha", "normalize"} <= set(grid.axes):
        return []
    findings = []
    for line in grid.lines("alpha"):
        search = sweep.cells[line[-1]].search
        is_choice = not all(sweep.same_search(line[0], cell) for cell in line)
        if search and is_choice and grid.line(line[0], "normalize")[0] == line[0]:
            usual = min(line, key=lambda cell: abs(grid.value(cell, "alpha") - Settings.alpha))
            findings.append(
                AlphaFinding(
                    at=grid.label(usual, without=("alpha", "normalize")),
                    finished=search.finished,
                    normalize=grid.value(usual, "normalize"),
                    usual_alpha=grid.value(usual, "alpha"),
                    strength=_strength(sweep, line, usual),
                    placement=_placement(sweep, line, usual),
                )
            )
    return findings


def _strength(sweep: ScoredSweep, line: list[int], usual: int) -> Strength:
    scores, merit = sweep.main, sweep.merit.__getitem__
    best, worst = max([usual, *line], key=merit), min(line, key=merit)
    spread = scores.difference(worst, best)
    # The two ends were picked from every pair of alphas, so the test answers for all of them.
    pairs = [(a, b) for i, b in enumerate(line) for a in line[:i]]
    matters = scores.t_test(spread) * len(pairs) < LEVEL
    return Strength(
        best_alpha=sweep.grid.value(best, "alpha"),
        best_score=float(scores.whole[best]),
        worst_alpha=sweep.grid.value(worst, "alpha"),
        worst_score=float(scores.whole[worst]),
        spread=spread,
        best_over_usual=scores.difference(usual, best),
        bound=_bound([scores.difference(*pair) for pair in pairs]),
        matters=matters,
    )


def _placement(sweep: ScoredSweep, line: list[int], usual: int) -> Placement | None:
    """The largest interaction: a step from the usual alpha, at the other placement less at this."""
    grid = sweep.grid
    twins = {cell: grid.line(cell, "normalize")[-1] for cell in line}
    steps = {
        cell: sweep.main.interaction((usual, cell), (twins[usual], twins[cell]))
        for cell in line
        if cell != usual and twins[cell] != cell and twins[usual] != usual
    }
    if not steps:
        return None
    largest = max(steps, key=lambda cell: abs(steps[cell].delta))
    return Placement(
        one_search=all(sweep.same_search(*pair) for pair in twins.items()),
        normalize=grid.value(twins[usual], "normalize"),
        most_changed=max(sweep.distinct.changed(*pair) for pair in twins.items()),
        alpha=grid.value(largest, "alpha"),
        interaction=steps[largest],
        bound=_bound(list(steps.values())),
        matters=min(map(sweep.main.t_test, steps.values())) * len(steps) < LEVEL,
    )


def _bound(estimates: list[Estimate]) -> float | None:
    """The largest effect, of either sign, that any of these intervals allows."""
    ends = [end for estimate in estimates for end in (estimate.ci_low, estimate.ci_high)]
    return None if None in ends else max(math.fabs(end or 0) for end in ends)
