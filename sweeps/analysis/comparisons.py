"""Which cells are compared, and the verdicts."""

from typing import Any

from msgspec.structs import asdict

from sweeps.analysis.paired import LEVEL, Scores, holm
from sweeps.analysis.scored import ScoredSweep
from sweeps.summary import Comparison, Interaction

IDENTICAL = "identical outputs"
UNDECIDED = "not distinguishable"


def compare(sweep: ScoredSweep) -> list[Comparison]:
    """Every cell with the baseline, neighbours along each axis, and the pairs asked for."""
    pairs: dict[tuple[int, int], str | None] = {
        (sweep.baseline, cell): None for cell in range(len(sweep.cells)) if cell != sweep.baseline
    }
    pairs |= dict.fromkeys(sweep.requested)
    pairs |= {(before, after): axis for axis, before, after in sweep.grid.neighbours()}

    # Pairs with the same outputs are one test, and identical outputs are none.
    system = sweep.distinct.system
    test_of = {pair: frozenset(system[cell] for cell in pair) for pair in pairs}
    tests = {test: pair for pair, test in test_of.items() if len(test) == 2}
    changed = {pair: sweep.distinct.changed(*pair) for pair in pairs}

    records = []
    for name, scores in sweep.scores.items():
        p = dict(zip(tests, scores.randomization_test(list(tests.values())), strict=True))
        p_holm = holm(p)
        for pair, axis in pairs.items():
            record = Comparison(
                baseline=sweep.names[pair[0]],
                cell=sweep.names[pair[1]],
                metric=name,
                **asdict(scores.difference(*pair)),
                p=p.get(test_of[pair], 1.0),
                p_holm=p_holm.get(test_of[pair], 1.0),
                changed=changed[pair],
                verdict=UNDECIDED,
                axis=axis,
                requested=pair in sweep.requested,
            )
            record.verdict = _verdict(record, scores)
            records.append(record)
    return records


def interactions(sweep: ScoredSweep) -> list[Interaction]:
    """Does a step along one axis do something else at another value of a second axis?"""
    grid, system = sweep.grid, sweep.distinct.system
    squares = []
    for axis, other, corners in grid.squares(sweep.baseline):
        a, b, c, d = (system[cell] for cell in corners)
        moves = (a, b) != (c, d) and (a, c) != (b, d)
        about: dict[str, Any] = {
            "axis": axis,
            "start": grid.value(corners[0], axis),
            "to": grid.value(corners[3], axis),
            "other": other,
            "other_from": grid.value(corners[0], other),
            "other_to": grid.value(corners[3], other),
            "at": grid.label(corners[0], without=(axis, other)),
        }
        test = frozenset([frozenset([a, d]), frozenset([b, c])]) if moves else None
        squares.append((about, corners, test))

    records = []
    for name, scores in sweep.scores.items():
        estimates = [scores.interaction((a, b), (c, d)) for _, (a, b, c, d), _ in squares]
        rows = list(zip(squares, estimates, strict=True))
        p = {test: scores.t_test(estimate) for (_, _, test), estimate in rows if test}
        p_holm = holm(p)
        for (about, _, test), estimate in rows:
            tested = {"p": p[test], "p_holm": p_holm[test]} if test else {"p": 1.0, "p_holm": 1.0}
            verdict = "interaction" if tested["p_holm"] < LEVEL else UNDECIDED
            tested_as: dict[str, Any] = tested | {"verdict": verdict if test else IDENTICAL}
            records.append(Interaction(metric=name, **about | asdict(estimate) | tested_as))
    return records


def _verdict(comparison: Comparison, scores: Scores) -> str:
    if not comparison.changed:
        return IDENTICAL
    if comparison.p_holm >= LEVEL:
        return UNDECIDED
    if not scores.metric.direction:
        return "longer" if comparison.delta > 0 else "shorter"
    return "better" if comparison.delta * scores.metric.direction > 0 else "worse"
