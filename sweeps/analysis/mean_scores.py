"""Means over replicates, with intervals for both the sentences and the spread between replicates.

The replicates' sentences lie end to end. A source that several of them decoded is one unit, so
checkpoints that share a test set bring no new sentences. `docs/studies.md` has the method.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri, stdtr, stdtridf

from sweeps.analysis.cell_scores import CellScores, Design, Scale, number_groups
from sweeps.analysis.paired import (
    LEVEL,
    Contrast,
    Family,
    blocks,
    combined,
    standard_error,
    student,
)
from sweeps.metrics import Metric
from sweeps.records.summary import Estimate

_FEWEST_GROUPS = 3  # two test sets cannot say how a third would behave
_STEEPEST = 1e6  # Student's t at a few hundredths of one degree of freedom


class MeanScores(CellScores):
    """Each replicate is scored as a corpus of its own, and all count alike."""

    def __init__(
        self,
        metric: Metric,
        statistics: np.ndarray,
        index: np.ndarray,
        system: Sequence[int] | np.ndarray,
        design: Design,
        factors: np.ndarray,  # [factor, sentence]: its replicate, then its model and its test set
        scale: Scale | None = None,
    ) -> None:
        self.metric, self.statistics, self.index = metric, statistics, index
        self.system, self.design, self._factors = np.array(system), design, factors
        lines = [np.flatnonzero(factors[0] == each) for each in np.unique(factors[0])]
        self.replicates = [
            CellScores(metric, statistics, index[:, own], system, design.subset(own), scale)
            for own in lines
        ]
        self._units = [np.unique(design.unit[own]) for own in lines]
        self.groupings = _groupings(factors[1:, [own[0] for own in lines]])

        self.by_replicate = np.stack([each.whole for each in self.replicates], axis=1)
        self.whole = self.by_replicate.mean(axis=1)
        self.influences = self.influences_of(np.arange(len(lines)), np.arange(len(index)))
        seeds = min(each.design.seeds for each in self.replicates)
        self.by_seed = np.mean([each.by_seed[:, :seeds] for each in self.replicates], axis=0)
        self.without_seed = np.mean([r.without_seed[:, :seeds] for r in self.replicates], axis=0)
        self.scale = self.replicates[0].scale  # each took it from the outputs of all
        self.span, self.limits, self.is_coarse = self.scale
        self.units = min(each.units for each in self.replicates)
        self.degrees = min(each.degrees for each in self.replicates)
        weights = np.zeros(design.sources)  # of each source in the mean
        for own, each in zip(lines, self.replicates, strict=True):
            weights[np.unique(design.source[own])] += 1 / each.sources / len(lines)
        self.sources = 1 / float(weights.max())

    def errors(self) -> np.ndarray:
        """Generous: the replicates' whole spread, since they need not be independent."""
        return np.hypot(super().errors(), self.by_replicate.std(axis=1))

    def influences_of(self, replicates: np.ndarray, systems: np.ndarray) -> np.ndarray:
        """[..., unit]: the part of these systems' influences that is due to these replicates."""
        total = np.zeros((*systems.shape, self.design.units))
        for each in replicates:
            total[..., self._units[each]] += self.replicates[each].influences[systems]
        return total / len(self.replicates)

    def length_ratios(self) -> np.ndarray:
        return np.mean([each.length_ratios() for each in self.replicates], axis=0)

    def parts(self) -> dict[str, np.ndarray]:
        own = [each.parts() for each in self.replicates]
        return {name: np.mean([each[name] for each in own], axis=0) for name in own[0]}

    def subset(self, cells: Sequence[int], sentences: np.ndarray) -> "MeanScores":
        design, factors = self.design.subset(sentences), self._factors[:, sentences]
        systems = self._systems(cells, sentences)
        return MeanScores(self.metric, self.statistics, *systems, design, factors, self.scale)


def _groupings(factors: np.ndarray) -> list[np.ndarray]:
    """[replicate] -> group: by model and test set together, then by each of the two.

    Replicates that share both differ only in their random seed. Each sentence draws its own
    noise, so the spread between sentences already holds it.
    """
    both = number_groups(list(zip(*factors, strict=True)))
    shared = map(number_groups, factors)
    coarser = [group for group in shared if _FEWEST_GROUPS <= group.max() + 1 <= both.max()]
    return [both, *coarser] if both.max() else []


class ReplicateFamily(Family):
    """Widens each interval by the part of the replicates' spread that sentences do not explain."""

    scores: MeanScores

    def __init__(
        self,
        scores: MeanScores,
        search: Sequence[int] | np.ndarray,
        planned: Sequence[Contrast],
        dropped: int = 0,
        together: int = 1,
    ) -> None:
        self._spreads: dict[Contrast, tuple[float, float, int]] = {}
        super().__init__(scores, search, planned, dropped, together)
        distinct = {self._test(each): each for each in planned if self._test(each)}
        ratios = [
            self._spreads[each][1] / error**2
            for each in distinct.values()
            if (error := math.hypot(*self._measured[each][2:4]))
        ]
        # Among many contrasts, a few replicates agree on some by chance. The others show it.
        self._usual_ratio = float(np.mean(ratios)) if ratios else 0.0

    def errors(self, contrast: Contrast) -> tuple[float, float]:
        se, allowance = super().errors(contrast)
        return math.sqrt(se**2 + self._spreads[contrast][1]), allowance

    def _measure(self, contrasts: Sequence[Contrast]) -> np.ndarray:
        """Also remember the spread, its excess and its degrees of freedom, by the grouping that
        gives the widest interval."""
        scores = self.scores
        for block in blocks(contrasts, scores):
            cells = np.array(block).T  # [term, contrast]
            found = [self._spread(cells, group) for group in scores.groupings]
            for number, contrast in enumerate(block):
                self._spreads[contrast] = max(
                    (
                        (spread[number], excess[number], degrees)
                        for spread, excess, degrees in found
                    ),
                    key=lambda each: each[1] * student(each[2], 1) ** 2,
                    default=(0.0, 0.0, 1),
                )
        return super()._measure(contrasts)

    def _spread(self, cells: np.ndarray, group: np.ndarray) -> tuple[list[float], list[float], int]:
        """The variance of the mean as the groups' spread gives it, and its excess over what the
        choice of sentences alone would give half of the time."""
        scores, degrees = self.scores, int(group.max())
        deltas, systems = combined(scores.by_replicate[cells]), scores.system[cells]
        shared = combined(scores.influences[systems])  # [contrast, unit]
        spread, noise = np.zeros((2, cells.shape[1]))
        for members in (np.flatnonzero(group == each) for each in range(degrees + 1)):
            share = len(members) / len(group)
            spread += (share * (deltas[:, members].mean(axis=1) - deltas.mean(axis=1))) ** 2
            own = combined(scores.influences_of(members, systems)) - share * shared
            noise += (own * own).sum(axis=1)
        excess = np.maximum(spread - noise * chdtri(degrees, 0.5) / degrees, 0)
        unbiased = (degrees + 1) / degrees
        return (spread * unbiased).tolist(), (excess * unbiased).tolist(), degrees

    def _estimate(self, contrast: Contrast) -> Estimate:
        found = super()._estimate(contrast)
        found.replicate_se = standard_error(combined(self.scores.by_replicate[list(contrast)]))
        spread, excess, degrees = self._spreads[contrast]
        error = math.hypot(*self._measured[contrast][2:4])
        if found.ci_high is None or found.joint_high is None:
            return found
        if not (self.scores.groupings and (error or excess)):
            return found

        # Half-widths add in quadrature, as in Banerjee's (1961) interval for two unequal variances.
        alone, joint = found.ci_high - found.delta, found.joint_high - found.delta
        tests = self.tests if self._test(contrast) in self._planned else self._all_pairs
        plausible = spread * degrees / chdtri(degrees, 1 - LEVEL / max(tests, 1) / self._together)
        ratio = max(excess, min(self._usual_ratio * error**2, plausible)) / (error**2 or 1)
        for_many = (joint**2 - alone**2) * (1 + ratio)
        alone = math.sqrt(alone**2 + student(degrees, 1) ** 2 * excess)
        joint = math.sqrt(alone**2 + for_many)

        # p is Student's, at the degrees of freedom that give this very interval.
        error = math.sqrt(error**2 + excess)
        effective = stdtridf(LEVEL / 2, -min(alone / error, _STEEPEST))
        p, at_joint = (2 * stdtr(effective, -each / error) for each in (abs(found.delta), joint))
        return Estimate(
            delta=found.delta,
            seed_se=found.seed_se,
            replicate_se=found.replicate_se,
            se=math.sqrt(self._measured[contrast].se ** 2 + excess),
            ci_low=found.delta - alone,
            ci_high=found.delta + alone,
            joint_low=found.delta - joint,
            joint_high=found.delta + joint,
            p=float(p),
            p_holm=float(min(p * LEVEL / max(at_joint, 1e-300), 1)),
        )
