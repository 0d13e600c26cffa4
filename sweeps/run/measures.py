"""What a cell's tokens and scores show, which its text cannot."""

from collections.abc import Container
from functools import cache
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from decoding.settings import SearchSettings
from sweeps.run.model_outputs import ModelOutputs
from sweeps.store.output_table import StoredHypothesis

_SCORE_TOLERANCE = 1e-4  # below this, a lower score may be rounding
_NGRAM_ORDERS = (1, 2, 3, 4)


class Measures:
    """Measures the cells of one finished workload."""

    def __init__(self, work: ModelOutputs, dropped: Container[str]) -> None:
        self._job = work
        self._n_bests = work.table.n_bests
        self._cut = np.array([n_best[0].cut for n_best in self._n_bests])
        self._distinct_share = cache(lambda choice: distinct_share(work.table.n_bests[choice]))

        # For each objective and line: the n-best list that was proved optimal, or -1.
        self._optima: dict[SearchSettings, NDArray[np.int32]] = {}
        for name, cell in work.cells.items():
            if cell.strategy == "exact" and name not in dropped:
                known = self._optima.get(objective := cell.objective(), -1)
                self._optima[objective] = np.where(work.proved(name), work.choices(name), known)

    def of(self, name: str) -> dict[str, float]:
        work, cell = self._job, self._job.cells[name]
        choices = work.choices(name)
        measures: dict[str, float] = {
            **work.needs_alone(name),
            "cut": int(self._cut[choices].sum()),
            "truncated": work.truncated,
        }
        if cell.scored_samples > 1:
            measures["cut"] = sum(each.cut for own in work.samples(name) for each in own)
        if cell.strategy == "exact":
            measures["proved_share"] = float(work.proved(name).mean())
        if self._optima:
            optima = self._optima.get(cell.objective())
            if optima is not None and (proved := optima >= 0).any():
                errors = sum(
                    _is_search_error(cell, self._n_bests[found][0], self._n_bests[best][0])
                    for found, best in zip(choices[proved], optima[proved], strict=True)
                )
                measures["search_error_rate"] = errors / int(proved.sum())
        if cell.n_best > 1 or cell.scored_samples > 1:
            measures["distinct_ngrams"] = fmean(map(self._distinct_share, choices.tolist()))
        return measures


def _is_search_error(cell: SearchSettings, found: StoredHypothesis, best: StoredHypothesis) -> bool:
    if found.tokens == best.tokens:
        return False
    reached, possible = (
        cell.normalized(one.score, len(one.tokens), one.cut) for one in (found, best)
    )
    return reached < possible - _SCORE_TOLERANCE


def distinct_share(n_best: list[StoredHypothesis]) -> float:
    """Distinct token n-grams over all token n-grams of one list. Words stand in for tokens."""
    ngrams = [
        ngram
        for tokens in (candidate.tokens or candidate.text.split() for candidate in n_best)
        for order in _NGRAM_ORDERS
        for ngram in zip(*(tokens[shift:] for shift in range(order)), strict=False)
    ]
    return len(set(ngrams)) / len(ngrams) if ngrams else 1.0
