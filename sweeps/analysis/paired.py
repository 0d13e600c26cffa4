"""Paired differences with intervals and p. `docs/statistics.md` has the method.

Critical values come from a studentized bootstrap of the jackknife's influences, and hold for a
family of differences through their largest |t| (Westfall and Young 1993). Run-on outputs give
tails too heavy for Student's t, which serves only as the least that a critical value may be.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import harmonic_mean
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from sweeps.analysis.cell_scores import CellScores
from sweeps.records.summary import Estimate

LEVEL = 0.05
RESAMPLES = 2_000
# Where two searches agree, a sample can miss the rare sentence on which one of them fails. Their
# standard error therefore allows for this many sentences going from perfect to worthless.
UNSEEN_SENTENCES = 0.7
UNSEEN_ANSWERS = 1.5  # the rule of three: no disagreement in n questions allows a rate of 3 / n

_LEAST_AGREEMENT = 0.25  # so that equal changes to every sentence still have an interval
FEWEST_TO_RESAMPLE = 10  # units
MOST_TO_RESAMPLE = 4_096  # more units are first added up in this many groups
BLOCK_VALUES = 2_000_000
_CRITICAL = -round(LEVEL * RESAMPLES)  # its place among sorted resamples
_SIGNS = {2: (-1, 1), 4: (1, -1, -1, 1)}

# Cells by their place in the grid. (a, b) is b less a; (a, b, c, d) is (d - c) - (b - a).
Contrast = tuple[int, ...]


class _Measured(NamedTuple):
    delta: float
    seed_se: float | None
    se: float
    allowance: float  # for unseen sentences
    critical: float  # the bootstrap's, for this contrast alone
    p: float  # likewise


class UnequalStudent:
    """Student's t for units that may differ in size. With equal ones it is the usual.

    One test has the effective degrees of freedom. Far out, where joint intervals end, the many
    small units keep the standard error from zero and the tail is lighter: it has the harmonic mean
    of those and the usual degrees, and is stretched to agree at one test.
    """

    def __init__(self, degrees: float, units: int) -> None:
        self._degrees, self._usual = degrees, units - 1
        self._far = harmonic_mean([degrees, units - 1])
        self._stretch = student(degrees, 1) / student(self._far, 1)

    def critical(self, tests: float) -> float:
        return self._stretch * student(self._far, tests)

    def p(self, t: float) -> float:
        return 2 * float(stdtr(self._degrees, -t))

    def joint_p(self, t: float) -> float:
        """Before Bonferroni's correction."""
        return 2 * float(stdtr(self._far, -t / self._stretch))

    def widened(self, largest: np.ndarray, tests: float) -> np.ndarray:
        """Resamples' largest |t| miss that a few large units can agree by chance. They grow as
        Bonferroni's critical value does, but not past it."""
        most = self.critical(tests)
        return np.maximum(largest, np.minimum(largest * most / student(self._usual, tests), most))


class Family:
    """Differences whose joint intervals hold together.

    `planned` contrasts are those fixed before the scores are known. Any other may have been
    picked for its result, so its interval answers for every pair of systems. The cells that
    outlasted a race were picked too, so their intervals also answer for the `dropped` ones.
    Joint intervals hold across `together` such families, by Bonferroni's rule.
    """

    def __init__(
        self,
        scores: CellScores,
        search: Sequence[int] | np.ndarray,
        planned: Sequence[Contrast],
        dropped: int = 0,
        together: int = 1,
    ) -> None:
        self.scores, self._together = scores, together
        self._search = np.array(search)  # [cell]: equal where cells are one search
        self._resamples = scores.units >= FEWEST_TO_RESAMPLE
        self._measured: dict[Contrast, _Measured] = {}
        self._largest = np.sort(self._measure(planned))  # [resample]: the largest |t|
        self._planned = {self._test(contrast) for contrast in planned}
        self.tests = len(self._planned - {frozenset()})
        self._entrants = len(scores.index) + dropped if dropped else 1
        self._all_pairs = max(math.comb(len(scores.index) + dropped, 2), self.tests, 1)
        self._student = UnequalStudent(scores.degrees, scores.units)
        if scores.degrees:
            self._largest = self._student.widened(self._largest, max(self.tests, 1) * together)
        self._own_errors = np.hypot(scores.errors(), _allowance(scores))  # [cell]
        room = abs(scores.whole - np.array(scores.limits)[:, None])  # [limit, cell]
        self._errors_to_limit = float((room / self._own_errors).min())

    def estimates(self, contrasts: Sequence[Contrast]) -> list[Estimate]:
        self._measure([each for each in dict.fromkeys(contrasts) if each not in self._measured])
        return [self._possible(self._estimate(contrast), contrast) for contrast in contrasts]

    def estimate(self, *cells: int) -> Estimate:
        return self.estimates([cells])[0]

    def errors(self, contrast: Contrast) -> tuple[float, float]:
        """The jackknife's standard error, and the allowance for unseen sentences."""
        self.estimates([contrast])
        return self._measured[contrast].se, self._measured[contrast].allowance

    def _estimate(self, contrast: Contrast) -> Estimate:
        delta, seed_se, se, allowance, critical, p = self._measured[contrast]
        if not self.scores.degrees:
            return Estimate(delta=delta, seed_se=seed_se, p=1.0, p_holm=1.0)
        error = math.hypot(se, allowance)
        t = abs(delta) / error if error else 0.0
        alone, p = max(critical, self._student.critical(1)), max(p, self._student.p(t))

        bonferroni = max(1 if self._resamples else self.tests, self._entrants)
        if self._test(contrast) not in self._planned:
            bonferroni = self._all_pairs
        resampled = float(self._largest[min(round(_CRITICAL / self._together), -1)])
        joint = max(alone, resampled, self._student.critical(bonferroni * self._together))
        as_large = 1 - int(self._largest.searchsorted(t)) / RESAMPLES
        joint_p = max(as_large, bonferroni * self._student.joint_p(t))
        is_only_test = max(bonferroni, self.tests, self._together) == 1
        return Estimate(
            delta=delta,
            seed_se=seed_se,
            se=se,
            ci_low=delta - alone * error,
            ci_high=delta + alone * error,
            joint_low=delta - joint * error,
            joint_high=delta + joint * error,
            p=p,
            p_holm=p if is_only_test else min(max(p, self._together * joint_p), 1.0),
        )

    def _possible(self, found: Estimate, contrast: Contrast) -> Estimate:
        """Cut the intervals to differences that can be true. No cut passes zero, so the verdict
        and p still agree with them."""
        delta, error = found.delta, math.hypot(found.se or 0, self._measured[contrast].allowance)
        if found.ci_high is None or found.joint_high is None or not error:
            return found
        if delta and found.joint_high - delta <= self._errors_to_limit * error:  # the usual case
            return found

        def cut(reach: float, tests: int) -> tuple[float, float]:
            low, high = self._allowed(contrast, reach / error)
            if not (delta or self._test(contrast)):  # the same outputs
                could_differ = 1 - (LEVEL / tests) ** (1 / self.scores.units)  # a share of units
                reach = min(reach, could_differ * self.scores.span * len(contrast) / 2)
            low, high = min(low, delta, 0.0), max(high, delta, 0.0)
            return max(delta - reach, low), min(delta + reach, high)

        tests = self._all_pairs * self._together
        found.ci_low, found.ci_high = cut(found.ci_high - delta, 1)
        found.joint_low, found.joint_high = cut(found.joint_high - delta, tests)
        return found

    def _allowed(self, contrast: Contrast, critical: float) -> tuple[float, float]:
        """The contrast's range, if each true score lies within the metric's limits and within so
        many of its own errors. A score taken as known would often cut off the truth."""
        cells = list(contrast)
        ends = self.scores.whole[cells] + np.outer([-critical, critical], self._own_errors[cells])
        ends = ends.clip(*self.scores.limits) * _SIGNS[len(cells)]  # [end, term]
        return float(ends.min(axis=0).sum()), float(ends.max(axis=0).sum())

    def _test(self, contrast: Contrast) -> frozenset[tuple[int, int]]:
        """Equal for contrasts that differ only in sign, or in cells with the same outputs."""
        weights: dict[int, int] = {}
        for cell, sign in zip(contrast, _SIGNS[len(contrast)], strict=True):
            system = int(self.scores.system[cell])
            weights[system] = weights.get(system, 0) + sign
        terms = sorted(term for term in weights.items() if term[1])
        return frozenset((system, weight * terms[0][1]) for system, weight in terms)

    def _measure(self, contrasts: Sequence[Contrast]) -> np.ndarray:
        """Remember these contrasts' figures, and return each resample's largest |t| among them."""
        scores, largest = self.scores, np.zeros(RESAMPLES)
        for block in blocks(contrasts, scores):
            cells = np.array(block).T  # [term, contrast]
            deltas, by_seed = combined(scores.whole[cells]), combined(scores.by_seed[cells])
            influences, se, allowance = spread(scores, self._search, cells)

            critical = p = np.zeros(len(block))
            if self._resamples:
                t = abs(resampled_t(influences, allowance))  # [contrast, resample]
                largest = np.maximum(largest, t.max(axis=0))
                observed = abs(deltas) / np.maximum(np.hypot(se, allowance), 1e-300)
                p = (t >= observed[:, None]).mean(axis=1)
                critical = np.partition(t, _CRITICAL, axis=1)[:, _CRITICAL]
            seed_se = list(map(standard_error, by_seed))
            figures = (each.tolist() for each in (se, allowance, critical, p))
            rows = map(_Measured, deltas.tolist(), seed_se, *figures)
            self._measured.update(zip(block, rows, strict=True))
        return largest


def spread(
    scores: CellScores, search: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[term, contrast] -> influences [contrast, unit], standard errors, and allowances."""
    systems = scores.system[cells]
    influences = combined(scores.influences[systems])
    outcomes = scores.index[systems]  # [term, contrast, sentence]
    if scores.is_coarse:  # two wrong answers agree, whatever their words
        outcomes = scores.statistics[0][outcomes]
    agreement = _cancels(outcomes).mean(axis=1)
    if scores.is_coarse:  # where one cell always wins, it is a tie that the sample can miss
        agreement = np.maximum(agreement, 1 - agreement)
    allowance = np.maximum(agreement, _LEAST_AGREEMENT) * _allowance(scores)
    allowance[_cancels(search[cells])] = 0
    return influences, np.linalg.norm(influences, axis=1), allowance


def _allowance(scores: CellScores) -> float:
    unseen = UNSEEN_ANSWERS if scores.is_coarse else UNSEEN_SENTENCES
    return unseen * scores.span / scores.sources


def blocks(contrasts: Sequence[Contrast], scores: CellScores) -> Iterator[Sequence[Contrast]]:
    """As many at a time as keep the arrays small."""
    size = max(1, BLOCK_VALUES // max(scores.index.shape[1], RESAMPLES))
    return (contrasts[start : start + size] for start in range(0, len(contrasts), size))


def standard_error(values: np.ndarray) -> float | None:
    """Of the mean. One value has none."""
    centred, count = values - values.sum() / len(values), len(values)
    return math.sqrt(centred @ centred / (count - 1) / count) if count > 1 else None


@lru_cache
def student(degrees: float, tests: float) -> float:
    """The two-sided critical value, with the level divided among the tests."""
    return float(-stdtrit(degrees, LEVEL / 2 / tests))


def combined(terms: np.ndarray) -> np.ndarray:
    """[term, ...] -> [...], exactly zero where the terms cancel."""
    if len(terms) == 2:
        return terms[1] - terms[0]
    return (terms[3] - terms[2]) - (terms[1] - terms[0])


def _cancels(terms: np.ndarray) -> np.ndarray:
    """[term, ...] -> [...]: where the terms pair off, so that their contrast is nothing."""
    if len(terms) == 2:
        return terms[0] == terms[1]
    a, b, c, d = terms
    return ((a == b) & (c == d)) | ((a == c) & (b == d))


def resampled_t(influences: np.ndarray, allowance: np.ndarray) -> np.ndarray:
    """[contrast, unit] -> [contrast, resample]"""
    allowance = allowance / 2  # with all of it, resamples would hide the run-ons that were seen
    if influences.shape[1] > MOST_TO_RESAMPLE:
        edges = np.linspace(0, influences.shape[1], MOST_TO_RESAMPLE, endpoint=False)
        influences = np.add.reduceat(influences, edges.astype(int), axis=1)
    units = influences.shape[1]
    size = np.maximum(np.hypot(np.linalg.norm(influences, axis=1), allowance), 1e-300)[:, None]
    scaled = (influences / size).astype(np.float32)  # so that any metric's scale fits float32
    shifts = scaled @ _counts(units)
    variances = (scaled * scaled) @ _counts(units) - shifts * shifts / units
    variances += ((allowance[:, None] / size) ** 2).astype(np.float32)
    # A resample that misses the one unit that differs would otherwise have an infinite t.
    return shifts * math.sqrt(1 - 1 / units) / np.sqrt(np.maximum(variances, 1e-4))


@lru_cache(maxsize=8)  # each replicate of a study asks for its whole and its length bands
def _counts(units: int) -> np.ndarray:
    """[unit, resample]: how often each unit is drawn. All contrasts share the draws."""
    stream = np.random.default_rng(0)
    draws = (stream.integers(units, size=units) for _ in range(RESAMPLES))
    return np.array([np.bincount(each, minlength=units) for each in draws], np.float32).T
