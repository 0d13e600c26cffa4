"""How far any of several cells could lie above one other. `docs/statistics.md` has the method."""

from collections.abc import Sequence

import numpy as np

from sweeps.analysis.paired import LEVEL, RESAMPLES, UnequalStudent, blocks, resampled_t, spread
from sweeps.analysis.scored_sweep import ScoredSweep


def one_sided(
    sweep: ScoredSweep, cell: int, others: Sequence[int], level: float
) -> tuple[float, np.ndarray]:
    """A critical value, and the standard error [other] of the cell's lead over each of the others.

    The chance that any lead is overstated by more than their product is `level`. Only that tail
    counts: where a cell runs on now and then, the long tail is the other one.
    """
    scores, errors, largest = sweep.main, [], np.zeros(RESAMPLES)
    for block in blocks([(other, cell) for other in others], scores):
        influences, se, allowance = spread(scores, sweep.search, np.array(block).T)
        t = resampled_t(influences * scores.metric.direction, allowance)  # [other, resample]
        largest = np.maximum(largest, t.max(axis=0))
        errors.append(np.hypot(se, allowance))
    student = UnequalStudent(scores.degrees, scores.units)
    tests = LEVEL / 2 / level  # two-sided ones, whose shared level leaves this in a tail
    rivals = {*scores.system[list(others)]} - {scores.system[cell]}
    largest = student.widened(largest, tests * max(len(rivals), 1))
    resampled = float(np.quantile(largest, 1 - level, method="higher"))
    return max(resampled, student.critical(tests)), np.concatenate(errors)
