"""Paired differences with intervals and p. `docs/statistics.md` has the method.

Critical values come from a studentized bootstrap of the jackknife's influences, and hold for a
family of differences through their largest |t| (Westfall and Young 1993). Run-on outputs give
tails too heavy for Student's t, which serves only as the least that a critical value may be.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from sweeps.analysis.scores import CellScores
from sweeps.summary import Estimate

LEVEL = 0.05
RESAMPLES = 2_000
# Where two searches agree, a sample can miss the rare sentence on which one of them fails. Their
# standard error therefore allows for this many sentences going from perfect to worthless.
UNSEEN_SENTENCES = 0.7
UNSEEN_ANSWERS = 1.5  # the rule of three: no disagreement in n questions allows a rate of 3 / n

_LEAST_AGREEMENT = 0.25  # so that equal changes to every sentence still have an interval
FEWEST_TO_RESAMPLE = 10  # units
_MOST_TO_RESAMPLE = 4_096  # more units are first added up in this many groups
_BLOCK_VALUES = 2_000_000
_CRITICAL = -round(LEVEL * RESAMPLES)  # its place among sorted resamples
_SIGNS = {2: np.array([-1, 1]), 4: np.array([1, -1, -1, 1])}

# Cells by their place in the grid. (a, b) is b less a; (a, b, c, d) is (d - c) - (b - a).
Contrast = tuple[int, ...]


class _Measured(NamedTuple):
    delta: float
    seed_se: float | None
    se: float
    allowance: float  # for unseen sentences
    critical: float  # the bootstrap's, for this contrast alone
    p: float  # likewise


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
        self._degrees = scores.units - 1
        self._resamples = scores.units >= FEWEST_TO_RESAMPLE
        self._measured: dict[Contrast, _Measured] = {}
        self._largest = np.sort(self._measure(planned))  # [resample]: the largest |t|
        self._planned = {self._test(contrast) for contrast in planned}
        self.tests = len(self._planned - {frozenset()})
        self._entrants = len(scores.index) + dropped if dropped else 1
        self._all_pairs = max(math.comb(len(scores.index) + dropped, 2), self.tests, 1)

    def estimates(self, contrasts: Sequence[Contrast]) -> list[Estimate]:
        self._measure([each for each in dict.fromkeys(contrasts) if each not in self._measured])
        return [self._estimate(contrast) for contrast in contrasts]

    def estimate(self, *cells: int) -> Estimate:
        return self.estimates([cells])[0]

    def errors(self, contrast: Contrast) -> tuple[float, float]:
        """The jackknife's standard error, and the allowance for unseen sentences."""
        self.estimates([contrast])
        return self._measured[contrast].se, self._measured[contrast].allowance

    def _estimate(self, contrast: Contrast) -> Estimate:
        delta, seed_se, se, allowance, critical, p = self._measured[contrast]
        if not self._degrees:
            return Estimate(delta=delta, seed_se=seed_se, p=1.0, p_holm=1.0)
        error = math.hypot(se, allowance)
        t = abs(delta) / error if error else 0.0
        student_p = 2 * float(stdtr(self._degrees, -t))
        alone, p = max(critical, student(self._degrees, 1)), max(p, student_p)

        bonferroni = max(1 if self._resamples else self.tests, self._entrants)
        if self._test(contrast) not in self._planned:
            bonferroni = self._all_pairs
        resampled = float(self._largest[min(round(_CRITICAL / self._together), -1)])
        joint = max(alone, resampled, student(self._degrees, bonferroni * self._together))
        as_large = 1 - int(self._largest.searchsorted(t)) / RESAMPLES
        return Estimate(
            delta=delta,
            seed_se=seed_se,
            se=se,
            ci_low=delta - alone * error,
            ci_high=delta + alone * error,
            joint_low=delta - joint * error,
            joint_high=delta + joint * error,
            p=p,
            p_holm=min(max(p, self._together * max(as_large, bonferroni * student_p)), 1.0),
        )

    def _test(self, contrast: Contrast) -> frozenset[tuple[int, int]]:
        """Equal for contrasts that differ only in sign, or in cells with the same outputs."""
        weights: dict[int, int] = {}
        for cell, sign in zip(contrast, _SIGNS[len(contrast)].tolist(), strict=True):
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
    outcomes, unseen = scores.index[systems], UNSEEN_SENTENCES  # [term, contrast, sentence]
    if scores.is_coarse:  # two wrong answers agree, whatever their words
        outcomes, unseen = scores.statistics[0][outcomes], UNSEEN_ANSWERS
    agreement = np.maximum(_cancels(outcomes).mean(axis=1), _LEAST_AGREEMENT)
    allowance = agreement * unseen * scores.span / scores.sources
    allowance[_cancels(search[cells])] = 0
    return influences, np.linalg.norm(influences, axis=1), allowance


def blocks(contrasts: Sequence[Contrast], scores: CellScores) -> Iterator[Sequence[Contrast]]:
    """As many at a time as keep the arrays small."""
    size = max(1, _BLOCK_VALUES // max(scores.index.shape[1], RESAMPLES))
    return (contrasts[start : start + size] for start in range(0, len(contrasts), size))


def standard_error(values: np.ndarray) -> float | None:
    """Of the mean. One value has none."""
    centred, count = values - values.sum() / len(values), len(values)
    return math.sqrt(centred @ centred / (count - 1) / count) if count > 1 else None


@lru_cache
def student(degrees: int, tests: float) -> float:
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
    if influences.shape[1] > _MOST_TO_RESAMPLE:
        edges = np.linspace(0, influences.shape[1], _MOST_TO_RESAMPLE, endpoint=False)
        influences = np.add.reduceat(influences, edges.astype(int), axis=1)
    units = influences.shape[1]
    size = np.maximum(np.hypot(np.linalg.norm(influences, axis=1), allowance), 1e-300)[:, None]
    scaled = (influences / size).astype(np.float32)  # so that any metric's scale fits float32
    shifts = scaled @ _counts(units)
    variances = (scaled * scaled) @ _counts(units) - shifts * shifts / units
    variances += ((allowance[:, None] / size) ** 2).astype(np.float32)
    # A resample that misses the one unit that differs would otherwise have an infinite t.
    return shifts * math.sqrt(1 - 1 / units) / np.sqrt(np.maximum(variances, 1e-4))


@lru_cache(maxsize=2)
def _counts(units: int) -> np.ndarray:
    """[unit, resample]: how often each unit is drawn. All contrasts share the draws."""
    stream = np.random.default_rng(0)
    draws = (stream.integers(units, size=units) for _ in range(RESAMPLES))
    return np.array([np.bincount(each, minlength=units) for each in draws], np.float32).T
