"""One test set's outputs, scored once and ready for any question."""

import numpy as np

from decoding import InputError
from sweeps.analysis.grid import Grid, find_cell
from sweeps.analysis.paired import Design, Scores, number_groups
from sweeps.metrics import load_metrics
from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.tokenizer import Tokenizer
from sweeps.options import AnalysisOptions
from sweeps.records import SweepOutputs


class ScoredSweep:
    """Cells are known by their position in the grid."""

    def __init__(self, outputs: SweepOutputs, options: AnalysisOptions) -> None:
        corpus = outputs.corpus
        self.outputs, self.options, self.cells = outputs, options, outputs.cells
        self.names = [cell.name for cell in self.cells]
        self.grid = Grid(outputs.axes, [cell.settings for cell in self.cells])
        named = [(cell.name, cell.settings) for cell in self.cells]
        self.baseline = 0 if options.baseline is None else find_cell(options.baseline, named)
        self.requested = [(find_cell(a, named), find_cell(b, named)) for a, b in options.compare]

        seed_of = {line: seed for seed, lines in enumerate(outputs.seed_lines) for line in lines}
        self.design = Design(
            unit=number_groups(corpus.docs or outputs.lines),
            seed=np.array([seed_of[line] for line in outputs.lines]),
        )
        tokenizer = Tokenizer(corpus, options.tokenize)
        self.distinct = DistinctOutputs(corpus, [cell.hypotheses for cell in self.cells], tokenizer)

        self.scores: dict[str, Scores] = {}
        self.failures: list[str] = []  # a user's failing metric does not take the others with it
        for metric in load_metrics(options.metrics, tokenizer, len(corpus.references)):
            try:
                statistics = metric.statistics(self.distinct)
            except InputError as error:
                self.failures.append(str(error))
                continue
            self.scores[metric.name] = Scores(
                metric, statistics, self.distinct.index, self.distinct.system, self.design
            )
        self.main = next(iter(self.scores.values()))  # the metric that decides
        self.merit = self.main.whole * self.main.metric.direction  # [cell]: higher is better
        self.best = int(self.merit.argmax())

    def raise_failures(self) -> None:
        if self.failures:
            raise InputError(" ".join(self.failures))

    def same_search(self, first: int, second: int) -> bool:
        """Whether two cells are equal by their settings, and not merely on these sentences."""
        a, b = self.cells[first], self.cells[second]
        return (a.same_as or a.name) == (b.same_as or b.name)
