"""Paired statistics on per-sentence sufficient statistics. `docs/statistics.md` has the method."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
from scipy.special import stdtr, stdtrit

from sweeps.metrics import Metric
from sweeps.summary import Estimate

LEVEL = 0.05
SHUFFLES = 10_000
_BLOCK_VALUES = 16_000_000  # the most numbers in one block of shuffles

Key = TypeVar("Key")


@dataclass(frozen=True)
class Design:
    """How sentences group. Each array is [sentence] and numbers its groups from 0."""

    unit: np.ndarray  # what is resampled: the document if known, else the sentence
    seed: np.ndarray

    @property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def seeds(self) -> int:
        return int(self.seed.max()) + 1

    def subset(self, sentences: np.ndarray) -> "Design":
        return Design(number_groups(self.unit[sentences]), number_groups(self.seed[sentences]))


class Scores:
    """One metric's scores for every cell: whole, by seed, and with each unit left out.

    Any sum or difference of cells then has its standard errors for the cost of one addition.
    """

    def __init__(
        self,
        metric: Metric,
        statistics: np.ndarray,  # [statistic, output]
        index: np.ndarray,  # [system, sentence] -> output
        system: Sequence[int],  # [cell]
        design: Design,
    ) -> None:
        self.metric, self.statistics, self.index = metric, statistics, index
        self.system, self.design = list(system), design

        sums, by_seed, left_out = [], [], []
        for each in range(len(index)):
            own = statistics[:, index[each]].astype(np.float64)
            sums.append(own.sum(axis=1))
            by_seed.append(_group_sums(own, design.seed))
            left_out.append(metric.score(sums[-1][:, None] - _group_sums(own, design.unit)))
        self._left_out = left_out  # [system][unit]
        self.sums = np.stack(sums, axis=1)[:, self.system]  # [statistic, cell]
        seed_sums = np.stack(by_seed, axis=1)[:, self.system]  # [statistic, cell, seed]
        self.whole = metric.score(self.sums)  # [cell]
        self.by_seed = metric.score(seed_sums)  # [cell, seed]
        self.without_seed = metric.score(self.sums[..., None] - seed_sums)

    def subset(self, cells: Sequence[int], sentences: np.ndarray) -> "Scores":
        """These cells, numbered from 0, on these sentences."""
        index = self.index[[self.system[cell] for cell in cells]][:, sentences]
        design = self.design.subset(sentences)
        return Scores(self.metric, self.statistics, index, range(len(cells)), design)

    def difference(self, baseline: int, cell: int) -> Estimate:
        return self._estimate(*self._subtract(baseline, cell))

    def interaction(self, first: tuple[int, int], second: tuple[int, int]) -> Estimate:
        """The second pair's difference less the first pair's."""
        pairs = zip(self._subtract(*first), self._subtract(*second), strict=True)
        return self._estimate(*(after - before for before, after in pairs))

    def t_test(self, estimate: Estimate) -> float:
        """The two-sided p that goes with an estimate's interval."""
        if not estimate.se:
            return 1.0
        return float(2 * stdtr(self.design.units - 1, -abs(estimate.delta) / estimate.se))

    def randomization_test(self, pairs: Sequence[tuple[int, int]]) -> list[float]:
        """Each pair of cells' two-sided p, from swapping their outputs within random units."""
        if not pairs:
            return []
        # Differences from one system keep the sums small, and float32 adds integers exactly.
        first = self._unit_sums(0)
        exact = self.statistics.dtype.kind == "i" and self.sums.max() < 2**23
        offsets = np.empty((len(self.index), *first.shape), np.float32 if exact else np.float64)
        for system, row in enumerate(offsets):
            row[:] = self._unit_sums(system) - first  # [statistic, unit]

        observed = np.array([abs(self.whole[b] - self.whole[a]) for a, b in pairs])
        threshold = observed - 1e-11 * abs(self.whole).max()  # ties count, rounding or not
        as_extreme, squares = np.zeros(len(pairs)), np.zeros(len(pairs))
        for swapped in _swapped_sums(offsets):
            for i, (a, b) in enumerate(pairs):
                moved = (swapped[self.system[b]] - swapped[self.system[a]]).astype(np.float64)
                deltas = self.metric.score(self.sums[:, b, None] - moved)
                deltas -= self.metric.score(self.sums[:, a, None] + moved)
                as_extreme[i] += np.count_nonzero(abs(deltas) >= threshold[i])
                squares[i] += deltas @ deltas

        p_values = []
        for i, (a, b) in enumerate(pairs):
            p = (as_extreme[i] + 1) / (SHUFFLES + 1)
            if as_extreme[i] == 0 and squares[i] > 0:
                p = min(p, math.erfc(observed[i] / math.sqrt(2 * squares[i] / SHUFFLES)))
            differing = (offsets[self.system[a]] != offsets[self.system[b]]).any(axis=0).sum()
            exact_floor = 2.0 ** (1 - min(int(differing), 1_000))
            p_values.append(min(1.0, max(float(p), exact_floor)))
        return p_values

    def _unit_sums(self, system: int) -> np.ndarray:
        return _group_sums(self.statistics[:, self.index[system]], self.design.unit)

    def _subtract(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        left_out = self._left_out[self.system[b]] - self._left_out[self.system[a]]
        return self.whole[b] - self.whole[a], self.by_seed[b] - self.by_seed[a], left_out

    def _estimate(self, *differences: np.ndarray) -> Estimate:
        whole, by_seed, left_out = differences
        delta, units = float(whole), len(left_out)
        estimate = Estimate(delta=delta, seed_se=standard_error(by_seed))
        if units > 1:
            estimate.se = math.sqrt(_sum_of_squares(left_out) * (units - 1) / units)  # jackknife
            reach = estimate.se * t_quantile(units - 1, 1 - LEVEL / 2)
            estimate.ci_low, estimate.ci_high = delta - reach, delta + reach
        return estimate


def standard_error(values: np.ndarray) -> float | None:
    """Of the mean. One value has none."""
    count = len(values)
    return math.sqrt(_sum_of_squares(values) / (count - 1) / count) if count > 1 else None


def holm(p_values: Mapping[Key, float]) -> dict[Key, float]:
    adjusted, highest = {}, 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[key])
        adjusted[key] = min(highest, 1.0)
    return adjusted


@cache
def t_quantile(degrees: int, probability: float) -> float:
    return float(stdtrit(degrees, probability))


def number_groups(labels: Sequence[object] | np.ndarray) -> np.ndarray:
    """Number the labels from 0 in order of first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def _sum_of_squares(values: np.ndarray) -> float:
    centred = values - values.sum() / len(values)
    return float(centred @ centred)


def _group_sums(statistics: np.ndarray, group: np.ndarray) -> np.ndarray:
    """[statistic, sentence] -> [statistic, group]"""
    return np.array([np.bincount(group, row) for row in statistics])


def _swapped_sums(offsets: np.ndarray) -> Iterator[np.ndarray]:
    """[system, statistic, unit] -> blocks of [system, statistic, shuffle]: sums over swapped units.

    All tests share the shuffles, so the product is taken once per system and not once per pair.
    The shuffles do not depend on the block size, nor therefore a p on the rest of the grid.
    """
    systems, statistics, units = offsets.shape
    rows = offsets.reshape(-1, units)
    live = np.flatnonzero(rows.any(axis=1))  # the references' counts, for one, never move
    live_rows = rows[live]
    stream = np.random.PCG64(0)
    # Under 500 shuffles a block, the loop over a huge grid's pairs would take all the time.
    size = max(1, min(_BLOCK_VALUES // units, max(_BLOCK_VALUES // len(rows), 500), 2_500))
    for start in range(0, SHUFFLES, size):
        shuffles = min(size, SHUFFLES - start)
        words = stream.random_raw((shuffles, -(-units // 64))).astype("<u8")
        swaps = np.unpackbits(words.view(np.uint8), axis=1, count=units).astype(rows.dtype)
        sums = np.zeros((len(rows), shuffles), rows.dtype)
        sums[live] = live_rows @ swaps.T
        yield sums.reshape(systems, statistics, shuffles)
