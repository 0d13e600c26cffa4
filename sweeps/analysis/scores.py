"""One metric's scores for every cell: whole, by seed, and each unit's influence on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweeps.metrics import Metric
from sweeps.records import Corpus
from sweeps.scorers import is_users

_DISTINCTIVE_WORDS = 4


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
        statistics: np.ndarray,  # [statistic, output]
        index: np.ndarray,  # [system, sentence] -> output
        system: Sequence[int] | np.ndarray,  # [cell]: cells with equal outputs are one system
        design: Design,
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
        self.sums = np.stack(sums, axis=1)[:, self.system]  # [statistic, cell]
        seed_sums = np.stack(by_seed, axis=1)[:, self.system]  # [statistic, cell, seed]
        self.whole = metric.score(self.sums)  # [cell]
        self.by_seed = metric.score(seed_sums)  # [cell, seed]
        self.without_seed = metric.score(self.sums[..., None] - seed_sums)
        # How far apart two outputs' scores can lie.
        self.span = metric.span or float(np.ptp(metric.score(statistics)))
        self.is_coarse = metric.is_coarse or (
            is_users(metric.name) and len(np.unique(statistics[0])) <= 2  # right or wrong
        )

    def length_ratios(self) -> np.ndarray:
        """[cell]: the outputs' length over the references'."""
        assert self.metric.length_ratio
        return self.metric.length_ratio(self.sums)

    def parts(self) -> dict[str, np.ndarray]:
        """[cell], for each part of which the score is the sum."""
        return self.metric.parts(self.sums) if self.metric.parts else {}

    def subset(self, cells: Sequence[int], sentences: np.ndarray) -> "CellScores":
        """These cells, numbered from 0, on these sentences."""
        index = self.index[self.system[list(cells)]][:, sentences]
        design = self.design.subset(sentences)
        return CellScores(self.metric, self.statistics, index, range(len(cells)), design)


def number_groups(labels: Sequence[object] | np.ndarray) -> np.ndarray:
    """Number the labels from 0 in order of first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def _group_sums(statistics: np.ndarray, group: np.ndarray) -> np.ndarray:
    """[statistic, sentence] -> [statistic, group]"""
    return np.array([np.bincount(group, row) for row in statistics])
