"""One test set's outputs, scored once and ready for any question."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import asdict

from decoding import InputError
from sweeps.analysis.best_of_k import check_drawn
from sweeps.analysis.cell_scores import CellScores, Design, number_groups, scale_of
from sweeps.analysis.grid import Grid, find_cell
from sweeps.analysis.paired import Family
from sweeps.metrics import Metric, load_metrics, tokenizer_for, with_usual_metrics
from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.word_splitter import WordSplitter
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import Replicate, SweepOutputs
from sweeps.records.scorers import Judged, NotScored
from sweeps.records.summary import IDENTICAL, UNDECIDED, Comparison, Estimate

Pair = tuple[int, int]  # the second cell less the first

# Past this, a grid is examined only around its baseline, so that a summary grows with its cells
# and not with their many neighbours.
MOST_COMPARISONS = 5_000


class ScoredSweep:
    """Cells are known by their position in the grid."""

    family_kind: type[Family] = Family
    # The replicates that it is the mean of, and the settings in which they differ.
    members: Sequence[tuple[Replicate, "ScoredSweep"]] = ()
    differing: Sequence[str] = ()

    def __init__(
        self, outputs: SweepOutputs, options: AnalysisOptions, only_deciding: bool = False
    ) -> None:
        corpus = outputs.corpus
        options = with_usual_metrics(options, corpus)
        check_drawn(options.metrics, outputs)
        self.outputs, self.options, self.cells = outputs, options, outputs.cells
        self.names = [cell.name for cell in self.cells]
        self.search = number_groups([cell.same_as or cell.name for cell in self.cells])  # [cell]
        # Other toolkits' files beside a sweep's cells are compared, but not costed or chosen.
        files = [place for place, cell in enumerate(self.cells) if "file" in cell.settings]
        self.beside = files if len(files) < len(self.cells) else []
        self.grid = Grid(outputs.axes, [cell.settings for cell in self.cells])
        named = [(cell.name, cell.settings) for cell in self.cells]
        self.baseline = 0 if options.baseline is None else find_cell(options.baseline, named)
        self.requested = [(find_cell(a, named), find_cell(b, named)) for a, b in options.compare]

        seed_of = {line: seed for seed, lines in enumerate(outputs.seed_lines) for line in lines}
        self.design = Design.of(corpus, [seed_of[line] for line in outputs.lines])
        first, further = [c.hypotheses for c in self.cells], [c.further for c in self.cells]
        self.distinct = DistinctOutputs(corpus, first, self._tokenizer(), further)

        self.scores: dict[str, CellScores] = {}
        self.failures: dict[str, str] = {}  # a user's failing metric takes no other with it
        self.unscored: dict[str, str] = {}  # named by a folder that lacks their scores
        self.deciding = self._score(only_deciding)
        self.main = next(iter(self.scores.values()))  # the deciding metric, unless that failed
        self.merit = self.main.whole * self.main.metric.direction  # [cell]: higher is better
        self.best = int(self.merit.argmax())

    @property
    def sweeps(self) -> list["ScoredSweep"]:
        """One for each replicate of its study. A plain sweep is its own."""
        return [own for _, own in self.members] or [self]

    @property
    def margin(self) -> float | None:
        """The charge for a doubling of cost. A user's own scale has no default."""
        return self.main.metric.margin if self.options.margin is None else self.options.margin

    @property
    def for_lengths(self) -> CellScores:
        """What compares lengths with the references'."""
        return self.scores[self.distinct.tokenizer.task.metrics[0]]

    @property
    def for_sentences(self) -> CellScores:
        """What judges a single sentence."""
        return self.scores[self.distinct.tokenizer.task.output_metric]

    @cached_property
    def planned(self) -> dict[Pair, str | None]:
        """Each cell with the baseline, and with its neighbour along each key."""
        planned: dict[Pair, str | None] = {
            (self.baseline, cell): None for cell in range(len(self.cells)) if cell != self.baseline
        }
        is_small = len(self.cells) * len(self.grid.axes) <= MOST_COMPARISONS
        neighbours = self.grid.neighbours(None if is_small else self.baseline)
        return planned | {(before, after): axis for axis, before, after in neighbours}

    @cached_property
    def families(self) -> dict[str, Family]:
        dropped = len(self.outputs.dropped)
        return {
            name: self.family_kind(scores, self.search, list(self.planned), dropped)
            for name, scores in self.scores.items()
        }

    @property
    def family(self) -> Family:
        return self.families[self.main.metric.name]

    @cached_property
    def squares(self) -> list[tuple[str, str, tuple[int, ...]]]:
        is_small = len(self.cells) * math.comb(len(self.grid.axes), 2) <= MOST_COMPARISONS
        return list(self.grid.squares(self.baseline, everywhere=is_small))

    @cached_property
    def interactions(self) -> dict[str, Family]:
        return {
            name: self.family_kind(scores, self.search, [square[2] for square in self.squares])
            for name, scores in self.scores.items()
        }

    def _tokenizer(self) -> WordSplitter:
        return tokenizer_for(self.options, self.outputs.corpus)

    def _score(self, only_deciding: bool) -> str:
        """Fill `scores`, `failures` and `unscored`, and name the deciding metric."""
        distinct, scorers = self.distinct, self.outputs.corpus.scorers
        metrics = load_metrics(
            self.options.metrics, distinct.tokenizer, scorers, distinct.was_composed
        )
        statistics: dict[str, np.ndarray] = {}  # every k shares them
        for metric in metrics[:1] if only_deciding else metrics:
            try:
                if metric.base_name not in statistics:
                    statistics[metric.base_name] = metric.statistics(self.distinct)
            except InputError as error:
                if only_deciding:
                    raise
                held = self.unscored if isinstance(error, NotScored) else self.failures
                held[metric.name] = str(error)
                continue
            self.scores[metric.name] = self._scores(metric, statistics[metric.base_name])
        return metrics[0].name

    def _scores(self, metric: Metric, by_output: np.ndarray) -> CellScores:
        systems, scale = (self.distinct.index, self.distinct.system), scale_of(metric, by_output)
        statistics = self._with_pools(metric, by_output, metric.k)
        return CellScores(metric, statistics, *systems, self.design, scale)

    def _with_pools(self, metric: Metric, by_output: np.ndarray, k: int | None) -> np.ndarray:
        """[statistic, output] -> [statistic, output or pool]"""
        if not (pools := self.distinct.pools):
            return by_output
        if not k:
            return np.hstack([by_output, pools.mean(by_output)])
        merit = metric.score(by_output) * metric.direction
        return np.hstack([by_output, pools.best_of(k, by_output, merit)])

    def by_output(self, metric: str) -> np.ndarray:
        """[statistic, output]"""
        return self.scores[metric].statistics[:, : len(self.distinct.sentence)]

    def best_of(self, k: int) -> np.ndarray:
        """[cell]: the deciding metric, had it this k."""
        if self.members:
            return np.mean([own.best_of(k) for own in self.sweeps], axis=0)
        metric = self.main.metric
        statistics = self._with_pools(metric, self.by_output(metric.name), k)
        sums = [statistics[:, own].sum(axis=1, dtype=float) for own in self.distinct.index]
        return metric.score(np.stack(sums, axis=1))[self.distinct.system]

    def draws(self, cell: int) -> int:
        """How many samples it takes to get a cell's deciding score."""
        return (self.main.metric.k or 1) if self.cells[cell].further else 1

    def compare(self, pairs: Sequence[Pair], metric: str | None = None) -> list[Comparison]:
        """The one source of verdicts: a pair's figures do not depend on who asks for them."""
        family = self.families[metric] if metric else self.family
        requested, comparisons = set(self.requested), []
        for pair, estimate in zip(pairs, family.estimates(pairs), strict=True):
            changed = self.distinct.changed(*pair)
            comparisons.append(
                Comparison(
                    **asdict(estimate),
                    baseline=self.names[pair[0]],
                    cell=self.names[pair[1]],
                    metric=family.scores.metric.name,
                    changed=changed,
                    verdict=verdict_of(estimate, family.scores.metric) if changed else IDENTICAL,
                    axis=self.planned.get(pair),
                    requested=pair in requested,
                )
            )
        return comparisons

    def gain(self, estimate: Estimate) -> tuple[float, float, float]:
        """A difference in the deciding metric and its joint interval, with gains positive."""
        return estimate.as_gain(self.main.metric.direction)

    def line(self, sentence: int) -> int | str:
        """Where the user finds it."""
        return self.outputs.lines[sentence]

    def same_search(self, first: int, second: int) -> bool:
        """Whether two cells are equal by their settings, and not merely on these sentences."""
        return bool(self.search[first] == self.search[second])

    def scores_to_save(self) -> dict[str, dict[Judged, float]]:
        """Those that only running someone's code could give again."""
        return {
            scores.metric.base_name: dict(
                zip(self.distinct.judged, self.by_output(name)[0].tolist(), strict=True)
            )
            for name, scores in self.scores.items()
            if scores.metric.kept_in
        }

    def count(self, cell: int, kind: str) -> int:
        """How many of a cell's outputs are "empty", "unmatched", "looping" or "cut"."""
        if kind == "cut":
            return int(self.cells[cell].measures.get(kind, 0))
        return self.distinct.tally(cell, getattr(self.distinct, f"is_{kind}"))


def verdict_of(estimate: Estimate, metric: Metric) -> str:
    if not estimate.sign:
        return UNDECIDED
    if not metric.direction:
        return "longer" if estimate.sign > 0 else "shorter"
    return "better" if estimate.sign == metric.direction else "worse"
