"""What differences a sweep can detect, and how many sentences a smaller one would take."""

import math
from statistics import median

from scipy.special import stdtrit

from sweeps.analysis.paired import student
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.records.summary import Detection, Power

POWER = 0.8
_ON_AN_UNKNOWN_SCALE = 0.3


def power(sweep: ScoredSweep) -> Power | None:
    """What a comparison with this sweep's median standard error would find 80% of the time."""
    pairs = [pair for pair in sweep.planned if not sweep.same_search(*pair)]
    # More sentences would not narrow the spread between replicates.
    if not pairs or sweep.design.units == 1 or sweep.members:
        return None
    se, allowance = map(median, zip(*map(sweep.family.errors, pairs), strict=True))
    detect = sweep.options.detect or sweep.main.metric.margin or _ON_AN_UNKNOWN_SCALE
    tests = max(sweep.family.tests, 1)
    detections = (_detection(sweep, detect, se, allowance, count) for count in (1, tests))
    return Power(detect, tests, *detections)


def _detection(
    sweep: ScoredSweep, detect: float, se: float, allowance: float, tests: int
) -> Detection:
    def errors_apart(degrees: float) -> float:
        return student(degrees, tests) + float(stdtrit(degrees, POWER))

    def growth(degrees: float) -> float:
        """With g times the sentences, se falls by the root of g and the allowance by g."""
        variance = (detect / errors_apart(degrees)) ** 2
        return (se**2 + math.sqrt(se**4 + 4 * variance * allowance**2)) / (2 * variance)

    degrees = sweep.main.degrees
    # More sentences also bring more degrees of freedom, which matters with few documents.
    needed = growth(max(degrees, round(degrees * growth(10**6)))) * len(sweep.outputs.lines)
    return Detection(errors_apart(degrees) * math.hypot(se, allowance), math.ceil(needed))
