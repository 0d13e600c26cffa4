"""A finished sweep on some of its sentences, without scoring anything again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sweeps.analysis.cell_scores import CellScores
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.records.outputs import DroppedCell


class Sample(ScoredSweep):
    """The cells that are left, on some sentences, with the whole sweep's sentence statistics.

    A folder does not say which outputs were cut, or what each cost: the whole sweep's rates serve.
    With `are_draws`, each of `places` is an independent draw, even if it repeats another.
    """

    def __init__(
        self,
        whole: ScoredSweep,
        places: list[int],
        dropped: Sequence[DroppedCell] = (),
        are_draws: bool = False,
    ) -> None:
        def chosen(texts: list[str]) -> list[str]:
            return [texts[place] for place in places]

        outputs, corpus, gone = whole.outputs, whole.outputs.corpus, {c.name for c in dropped}
        self._whole, self._places = whole, places
        self._left = [index for index, name in enumerate(whole.names) if name not in gone]
        share = len(places) / len(outputs.lines)
        cells = [
            replace(
                cell,
                hypotheses=chosen(cell.hypotheses),
                measures=cell.measures | {"cut": cell.measures["cut"] * share},
            )
            for cell in map(whole.cells.__getitem__, self._left)
        ]
        lines = list(range(1, len(places) + 1))
        corpus = replace(
            corpus,
            sources=corpus.sources and chosen(corpus.sources),
            references=list(map(chosen, corpus.references)),
            docs=corpus.docs and chosen(corpus.docs),
            columns={name: chosen(texts) for name, texts in corpus.columns.items()},
        )
        if are_draws:
            corpus = replace(corpus, sources=list(map(str, lines)), docs=None)
        sample = replace(
            outputs, corpus=corpus, cells=cells, lines=lines, seed_lines=[lines], dropped=[*dropped]
        )
        super().__init__(sample, whole.options)

    def _score(self, only_deciding: bool) -> str:
        whole, own = self._whole, self.distinct
        origin = np.zeros(len(own.texts), np.int64)  # [output]: its number in the whole sweep
        for cell, index in enumerate(self._left):
            origin[own.of(cell)] = whole.distinct.of(index)[self._places]
        metric, statistics = whole.main.metric, whole.main.statistics[:, origin]
        self.scores[metric.name] = CellScores(
            metric, statistics, own.index, own.system, self.design
        )
        return metric.name
