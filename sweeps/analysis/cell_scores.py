"""One metric's scores for every cell: whole, by seed, and each unit's influence on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweeps.metrics import LENGTH, Metric
from sweeps.records.corpus import Corpus

_DISTINCTIVE_WORDS = 4

Scale = tuple[float, tuple[float, float], bool]


@dataclass(frozen=True)
class Design:
    """How sentences group. Each array is [sentence] and numbers its groups from 0."""

    source: np.ndarray  # repeats of one source are one piece of evidence
    unit: np.ndarray  # what is resampled: the document if known, else the distinct source
    seed: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus, seeds: Sequence[int]) -> "Design":
        # Without sources, a repeated reference shows a repeat, unless it is as common as "Yes."
        source = number_groups(
            corpus.inputs
            or [
                text if len(text.split()) >= _DISTINCTIVE_WORDS else line
                for line, text in enumerate(corpus.references[0])
            ]
        )
        if not corpus.docs:
            return cls(source, source, np.array(seeds))
        held: dict[str, set[int]] = {}
        for doc, number in zip(corpus.docs, source.tolist(), strict=True):
            held.setdefault(doc, set()).add(number)
        content = {doc: frozenset(numbers) for doc, numbers in held.items()}  # copies are one unit
        return cls(source, number_groups([content[doc] for doc in corpus.docs]), np.array(seeds))

    @property
    def sources(self) -> int:
        return int(self.source.max()) + 1

    @property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def seeds(self) -> int:
        return int(self.seed.max()) + 1

    def subset(self, sentences: np.ndarray) -> "Design":
        """Groups keep their order."""
        kept = (groups[sentences] for groups in vars(self).values())
        return Design(*(np.unique(groups, return_inverse=True)[1] for groups in kept))


class CellScores:
    """Any sum or difference of cells has its standard errors for the cost of one addition."""

    def __init__(
        self,
        metric: Metric,
        statistics: np.ndarray,  # [statistic, output or pool]
        index: np.ndarray,  # [system, sentence] -> output
        system: Sequence[int] | np.ndarray,  # [cell]: cells with equal outputs are one system
        design: Design,
        scale: Scale | None = None,  # that of single outputs, if there are pools too
    ) -> None:
        self.metric, self.statistics, self.index = metric, statistics, index
        self.system, self.design = np.array(system), design
        self.units = design.units
        self.sources: float = design.sources  # one of them has the inverse of this as its weight

        sums, by_seed = [], []
        # [system, unit], scaled so that the sum of squares is the jackknife's variance.
        self.influences = np.empty((len(index), design.units))
        for each, outputs in enumerate(index):
            own = statistics[:, outputs].astype(np.float64)
            sums.append(own.sum(axis=1))
            by_seed.append(_group_sums(own, design.seed))
            left_out = metric.score(sums[-1][:, None] - _group_sums(own, design.unit))
            self.influences[each] = (left_out.mean() - left_out) * math.sqrt(1 - 1 / design.units)
        # Every metric's last statistic is how much an output weighs: its reference's length, or 1.
        self.degrees = _degrees(np.bincount(design.unit, statistics[-1, index[0]]))
        self.sums = np.stack(sums, axis=1)[:, self.system]  # [statistic, cell]
        seed_sums = np.stack(by_seed, axis=1)[:, self.system]  # [statistic, cell, seed]
        self.whole = metric.score(self.sums)  # [cell]
        self.by_seed = metric.score(seed_sums)  # [cell, seed]
        self.without_seed = metric.score(self.sums[..., None] - seed_sums)
        self.scale = scale or scale_of(metric, statistics)
        self.span, self.limits, self.is_coarse = self.scale

    def errors(self) -> np.ndarray:
        """[cell]: the standard error of each score by itself."""
        return np.linalg.norm(self.influences, axis=1)[self.system]

    def length_ratios(self) -> np.ndarray:
        """[cell]: the outputs' length over the references'."""
        assert self.metric.length_ratio
        return self.metric.length_ratio(self.sums)

    def parts(self) -> dict[str, np.ndarray]:
        """[cell], for each part of which the score is the sum."""
        return self.metric.parts(self.sums) if self.metric.parts else {}

    def subset(self, cells: Sequence[int], sentences: np.ndarray) -> "CellScores":
        """These cells, numbered from 0, on these sentences."""
        systems, design = self._systems(cells, sentences), self.design.subset(sentences)
        return CellScores(self.metric, self.statistics, *systems, design, self.scale)

    def _systems(
        self, cells: Sequence[int], sentences: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`index` and `system` on these sentences, where more of the cells may agree."""
        index = self.index[self.system[list(cells)]][:, sentences]
        system = number_groups([outputs.tobytes() for outputs in index])
        return index[np.unique(system, return_index=True)[1]], system


def number_groups(labels: Sequence[object] | np.ndarray) -> np.ndarray:
    """Number the labels from 0 in order of first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def scale_of(metric: Metric, statistics: np.ndarray) -> Scale:
    """How far apart two outputs' scores can lie, the lowest and highest corpus score that there
    can be, and whether most outputs get one of those."""
    if metric.span:  # an error rate has no highest: insertions take it past 100
        return metric.span, (0, metric.span if metric.direction > 0 else math.inf), metric.is_coarse
    seen = np.unique(metric.score(statistics)).tolist()
    if len(seen) == 1:  # that all outputs score alike does not show that no other score exists
        seen = sorted([0, seen[0] or 1])
    span = seen[-1] - seen[0]
    if not metric.has_known_scale and len(seen) == 2:  # right or wrong
        return span, (seen[0], seen[1]), True
    return span, (0 if metric.name == LENGTH else -math.inf, math.inf), metric.is_coarse


def _degrees(sizes: np.ndarray) -> float:
    """Student's degrees of freedom for units of these sizes: one less than their number if equal.

    They start from Kish's effective number of units, less one for the mean. The jackknife
    overstates the noise of a unit that towers over the next, which gives some back. How much
    was fitted to simulated critical values: Satterthwaite's rule would make them far too large.
    """
    units = len(sizes)
    if units == 1 or not sizes.any():
        return units - 1
    second, largest = np.partition(sizes, -2)[-2:]
    effective = sizes.sum() ** 2 / (sizes @ sizes)
    return min(float(effective - 1 + (1 - second / largest) * (1.5 - 1 / units)), units - 1)


def _group_sums(statistics: np.ndarray, group: np.ndarray) -> np.ndarray:
    """[statistic, sentence] -> [statistic, group]"""
    return np.array([np.bincount(group, row) for row in statistics])
