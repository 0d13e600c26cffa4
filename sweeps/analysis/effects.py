"""What each swept key does, alone and together with another."""

import math
from itertools import combinations

from msgspec.structs import asdict

from sweeps.analysis.scored_sweep import MOST_COMPARISONS, Pair, ScoredSweep
from sweeps.records.summary import IDENTICAL, UNDECIDED, Effect, Interaction, KeyEffect

_SHORT_LINE = 12  # values: up to this many, every pair of them is compared


def key_effects(sweep: ScoredSweep, margin: float | None) -> list[KeyEffect]:
    """For each key, the largest difference between two cells that differ in it alone."""
    effects, system = [], sweep.distinct.system
    for axis in sweep.grid.axes:
        all_lines = sweep.grid.lines(axis)
        # A few neighbours can show that a key matters, but not that it does not.
        is_crossed = all(sweep.grid.is_whole(line, axis) for line in all_lines)
        lines = [line for line in all_lines if len({system[c] for c in line}) > 1]
        if not lines:
            effects.append(KeyEffect(axis, "no change" if is_crossed else "untested"))
            continue
        pairs = [pair for line in lines for pair in _pairs_along(sweep, line)]
        pairs = _largest_first(sweep, pairs)[: MOST_COMPARISONS // len(sweep.grid.axes)]
        # Those of the tables always count, so that a key's verdict cannot contradict a row's.
        pairs += [pair for pair, along in sweep.planned.items() if along == axis]
        pairs += [(sweep.baseline, cell) for cell in sweep.grid.line(sweep.baseline, axis)]
        found = sweep.compare(_largest_first(sweep, pairs))

        largest = next((each for each in found if each.sign), found[0])
        bound = max(abs(end) for each in found for end in sweep.gain(each))
        effect: Effect = "negligible" if bound <= (margin or 0) else "unclear"
        if largest.sign and effect == "unclear":
            effect = "matters"
        elif not is_crossed:
            effect, bound = "unclear", math.inf
        effects.append(KeyEffect(axis, effect, largest, bound if bound < math.inf else None))
    # A race drops the very cells that would show an effect, so it cannot show that there is none.
    return [key for key in effects if key.effect == "matters" or not sweep.outputs.dropped]


def _largest_first(sweep: ScoredSweep, pairs: list[Pair]) -> list[Pair]:
    system, merit = sweep.distinct.system, sweep.merit
    differing = sorted({(a, b) for a, b in pairs if system[a] != system[b]})
    return sorted(differing, key=lambda pair: -abs(merit[pair[0]] - merit[pair[1]]))


def _pairs_along(sweep: ScoredSweep, line: list[int]) -> list[Pair]:
    if len(line) <= _SHORT_LINE:
        return list(combinations(line, 2))
    best = max(line, key=sweep.merit.__getitem__)
    return [(best, cell) for cell in line]


def interactions(sweep: ScoredSweep) -> list[Interaction]:
    """Does a step along one axis do something else at another value of a second axis?"""
    grid, system = sweep.grid, sweep.distinct.system
    contrasts = [corners for _, _, corners in sweep.squares]
    records = []
    for name, family in sweep.interactions.items():
        estimates = family.estimates(contrasts)
        for (axis, other, corners), estimate in zip(sweep.squares, estimates, strict=True):
            a, b, c, d = (system[cell] for cell in corners)
            moves = (a, b) != (c, d) and (a, c) != (b, d)
            records.append(
                Interaction(
                    **asdict(estimate),
                    axis=axis,
                    start=grid.value(corners[0], axis),
                    to=grid.value(corners[3], axis),
                    other=other,
                    other_from=grid.value(corners[0], other),
                    other_to=grid.value(corners[3], other),
                    at=grid.label(corners[0], without=(axis, other)),
                    metric=name,
                    verdict="interaction" if estimate.sign else UNDECIDED if moves else IDENTICAL,
                )
            )
    return records
