"""A cell's samples for one sentence, scored as if they were one output."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy.special import gammaln


class Pools:
    """A pool's statistics are those that one of its samples is expected to have.

    They add up as an output's do, so corpus scores and their intervals need nothing new.
    """

    def __init__(self, pools: Sequence[Sequence[int]]) -> None:
        self._sizes = np.array(list(map(len, pools)))  # [pool]
        self._starts = self._sizes.cumsum() - self._sizes
        self._outputs = np.fromiter(chain(*pools), np.int32)  # [sample], pool by pool
        self._pool = np.repeat(np.arange(len(pools)), self._sizes)  # [sample]

    def mean(self, statistics: np.ndarray) -> np.ndarray:
        """[statistic, output] -> [statistic, pool]"""
        sums = np.add.reduceat(statistics[:, self._outputs], self._starts, axis=1, dtype=float)
        return sums / self._sizes

    def best_of(self, k: int, statistics: np.ndarray, merit: np.ndarray) -> np.ndarray:
        """The mean over every choice of k samples, of the one with the highest merit [output].

        For scores of 0 and 1 this is the pass@k of Chen et al. (2021). Ties share their weight.
        """
        ranked = self._outputs[np.lexsort((merit[self._outputs], self._pool))]
        begins_tie = np.r_[True, merit[ranked[1:]] != merit[ranked[:-1]]]
        begins_tie[self._starts] = True
        ties = np.flatnonzero(begins_tie)  # [tie]: its first sample
        tied, pool = np.diff(ties, append=len(ranked)), self._pool[ties]
        worse, drawn = ties - self._starts[pool], self._sizes[pool]
        weights = _all_among(worse + tied, drawn, k) - _all_among(worse, drawn, k)
        means = np.add.reduceat(statistics[:, ranked], ties, axis=1, dtype=float) / tied
        return np.add.reduceat(means * weights, np.flatnonzero(worse == 0), axis=1)


def _all_among(some: np.ndarray, drawn: np.ndarray, k: int) -> np.ndarray:
    """C(some, k) / C(drawn, k): the chance that k of those drawn are all among some of them."""
    chosen = np.minimum(k, drawn)
    ways, of_all = (gammaln(n + 1) - gammaln(n - chosen + 1) for n in (some, drawn))
    return np.exp(ways - of_all)  # gammaln is infinite where there are too few to choose from
