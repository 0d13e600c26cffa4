"""Replay races on a finished sweep's outputs, each in another order of its sentences.

python -m benchmarks.race FOLDER --replays 200
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np

from sweeps.analysis.race import looks, losers
from sweeps.analysis.recommendation import margin_of, recommend
from sweeps.analysis.scored import ScoredSweep
from sweeps.analysis.scores import CellScores
from sweeps.folder import read_folder, read_summary
from sweeps.records import DroppedCell


class Sample(ScoredSweep):
    """The cells that are left, on some sentences, with the whole sweep's sentence statistics.

    A folder does not say which outputs were cut, or what each cost: the whole sweep's rates serve.
    """

    def __init__(self, whole: ScoredSweep, places: list[int], dropped: list[DroppedCell]) -> None:
        pick = itemgetter(*places)

        def chosen(texts: list[str]) -> list[str]:
            return list(pick(texts))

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
        corpus = replace(
            corpus,
            sources=corpus.sources and chosen(corpus.sources),
            references=list(map(chosen, corpus.references)),
            docs=corpus.docs and chosen(corpus.docs),
            columns={name: chosen(texts) for name, texts in corpus.columns.items()},
        )
        lines = [outputs.lines[place] for place in places]
        sample = replace(
            outputs, corpus=corpus, cells=cells, lines=lines, seed_lines=[lines], dropped=dropped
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


def replay(whole: ScoredSweep, seed: int) -> list[DroppedCell]:
    unit = whole.design.unit
    rank = np.random.default_rng(seed).permutation(whole.design.units)[unit]
    order, ends = np.argsort(rank, kind="stable").tolist(), looks(np.bincount(rank).tolist())
    dropped: list[DroppedCell] = []
    for end in ends:
        dropped = dropped + losers(Sample(whole, sorted(order[:end]), dropped), len(ends))
    return dropped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a complete sweep, without a race")
    parser.add_argument("--replays", type=int, default=200)
    parser.add_argument("--advised", type=int, default=40, help="replays that also recommend")
    given = parser.parse_args()

    whole = ScoredSweep(read_folder(given.folder), read_summary(given.folder).options, True)
    merit, margin = dict(zip(whole.names, whole.merit, strict=True)), margin_of(whole) or 0
    use, sentences = recommend(whole).use, len(whole.outputs.lines)
    winners = {name for name in merit if merit[name] >= whole.merit.max() - margin}
    found: dict[str, list[float]] = defaultdict(list)
    for seed in range(given.replays):
        dropped = replay(whole, seed)
        gone = {cell.name for cell in dropped}
        spared = sum(1 - cell.dropped_after / sentences for cell in dropped)
        found["the top score is within the margin of the full grid's"].append(bool(winners - gone))
        found["no cell within the margin of it is dropped"].append(winners.isdisjoint(gone))
        found["the full grid's recommended cell is not dropped"].append(use not in gone)
        found["cells dropped"].append(len(gone) / len(merit))
        found["outputs spared"].append(spared / len(merit))
        if seed < given.advised:  # which takes longer than the race itself
            own = recommend(Sample(whole, list(range(sentences)), dropped)).use
            found["the same cell is recommended"].append(own == use)
            found["or one within the margin of it"].append(merit[own] >= merit[use] - margin)
    print(f"{len(merit):,} cells on {sentences:,} sentences")
    for name, values in found.items():
        print(f"{np.mean(values):7.1%} in {len(values)} replays: {name}")


if __name__ == "__main__":
    main()
