"""How often a mean's intervals hold the truth, on replicates drawn from a study's real outputs.

    python -m tests.sweeps.analysis.replicate_coverage STUDY_FOLDER [--trials N]

The study is of several models on the same test sets, whose sentences are the population. A drawn
model gives each sentence the outputs of one of the real models, in proportions of its own. A drawn
test set leans towards short or long sentences. The truth is the mean difference over all such.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np

from sweeps.analysis.cell_scores import Design
from sweeps.analysis.mean_scores import MeanScores, ReplicateFamily
from sweeps.analysis.study import ScoredStudy
from sweeps.folder import read_folder, read_summary
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import Replicate, Study

_PURITY = 0.2  # Dirichlet's parameter: most drawn models are nearly one of the real ones
_LEAN = 0.7  # in standard deviations of the sentences' length


class Population:
    def __init__(self, study, differ=True):
        scored = ScoredStudy(study, AnalysisOptions())
        self.main, self.differ = scored.main, differ
        models = len({each.model for each in study.replicates})
        # [model, system, sentence], for replicates in the order of their models
        self.index = np.array(np.split(self.main.index, models, axis=1))
        self.statistics = self.main.statistics[:, self.index].astype(float)
        texts = scored.outputs.corpus.references[0][: self.index.shape[2]]
        lengths = np.log([len(text) + 1 for text in texts])
        self.length = np.clip((lengths - lengths.mean()) / lengths.std(), -2, 2)

    def models(self, stream, count):
        """[count, real model]: proportions."""
        real = len(self.index)
        return stream.dirichlet([_PURITY if self.differ else 1e9] * real, count)

    def test_sets(self, stream, count):
        """[count, sentence]: probabilities."""
        weights = np.exp(stream.normal(0, _LEAN * self.differ, (count, 1)) * self.length)
        return weights / weights.sum(axis=1, keepdims=True)

    def truth(self, models, test_sets):
        """[system]: the mean difference from the first, on endless sentences."""
        sums = np.einsum("xkyd,mk->xymd", self.statistics @ test_sets.T, models)
        scores = self.main.metric.score(sums * 1e6).mean(axis=(1, 2))
        return scores[1:] - scores[0]

    def estimates(self, stream, models, test_sets, size):
        """The product's own, for every model on one sample of each test set."""
        samples = [stream.choice(len(each), size, p=each) for each in test_sets]
        index, units, factors = [], [], []
        for number, (m, d) in enumerate(product(range(len(models)), range(len(samples)))):
            real = stream.choice(len(self.index), size, p=models[m])
            index.append(self.index[real, :, samples[d]].T)
            units.append(d * size + np.arange(size))
            factors.append(np.repeat([[number], [m], [d]], size, axis=1))
        index, unit, systems = np.hstack(index), np.hstack(units), range(self.index.shape[1])
        design = Design(unit, unit, unit * 0)
        main, pairs = self.main, [(0, each) for each in systems[1:]]
        scores = MeanScores(
            main.metric, main.statistics, index, systems, design, np.hstack(factors)
        )
        return ReplicateFamily(scores, systems, pairs).estimates(pairs)


def coverage(population, model_count, set_count, size, trials):
    """The share of rows whose own interval holds, and of tables whose joint intervals all do.

    A key that is not averaged keeps its one value. So do two test sets beside several models,
    as the manual says.
    """
    stream, alone, together = np.random.default_rng(0), [], []
    all_models = population.models(stream, 2_000 if model_count > 1 else 1)
    all_sets = population.test_sets(stream, 400 if set_count > 2 else set_count)
    truth = population.truth(all_models, all_sets)
    for _ in range(trials):
        models = all_models[stream.integers(len(all_models), size=model_count)]
        sets = all_sets[stream.integers(400, size=set_count)] if set_count > 2 else all_sets
        rows = list(zip(population.estimates(stream, models, sets, size), truth, strict=True))
        alone += [row.ci_low <= true <= row.ci_high for row, true in rows]
        together.append(all(row.joint_low <= true <= row.joint_high for row, true in rows))
    return np.mean(alone), np.mean(together)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=1_000)
    parser.add_argument("--sentences", type=int, default=300)
    given = parser.parse_args()
    study = Study(
        [
            Replicate(r.name, r.folder, r.model, r.data, read_folder(given.folder / r.folder))
            for r in read_summary(given.folder).replicates
        ]
    )
    designs = [(n, 1) for n in (3, 5, 10)] + [(1, n) for n in (3, 5, 10)]
    designs += [(n, 2) for n in (3, 5, 10)] + [(3, 3)]
    for differ in (True, False):
        population = Population(study, differ)
        for models, sets in designs:
            alone, together = coverage(population, models, sets, given.sentences, given.trials)
            kind = "different" if differ else "alike"
            print(f"{models} × {sets}, {kind}: row {alone:.1%}, table {together:.1%}", flush=True)


if __name__ == "__main__":
    main()
