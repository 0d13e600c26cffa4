"""How often the analyzer is wrong when two systems' outputs are swapped at random.

python -m tests.sweeps.analysis.calibration REF HYP_A HYP_B [--docs D] [--langs en-zh]
"""

import argparse

import numpy as np

from sweeps.analysis.paired import LEVEL, Scores
from sweeps.analysis.scored import ScoredSweep
from sweeps.data.systems import from_files
from sweeps.options import AnalysisOptions

TRIALS_PER_SUBSET = 100


def calibrate(sweep, metric, size, trials):
    """The shares of trials with p < 0.05, and with an interval that covers the true zero."""
    stream, scores = np.random.default_rng(0), sweep.scores[metric]
    rejected = covered = 0
    for _ in range(trials // TRIALS_PER_SUBSET):
        rank = stream.permutation(sweep.design.units)[sweep.design.unit]
        chosen = np.flatnonzero(rank <= np.sort(rank)[size - 1])  # whole units
        design = sweep.design.subset(chosen)
        a, b = (sweep.distinct.of(cell)[chosen] for cell in (0, 1))
        swapped = (stream.random((TRIALS_PER_SUBSET, design.units)) < 0.5)[:, design.unit]
        index = np.concatenate([np.where(swapped, b, a), np.where(swapped, a, b)])
        mixed = Scores(scores.metric, scores.statistics, index, range(len(index)), design)
        pairs = [(trial, trial + TRIALS_PER_SUBSET) for trial in range(TRIALS_PER_SUBSET)]
        rejected += sum(p < LEVEL for p in mixed.randomization_test(pairs))
        estimates = [mixed.difference(*pair) for pair in pairs]
        covered += sum(each.ci_low <= 0 <= each.ci_high for each in estimates)
    return rejected / trials, covered / trials


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ref")
    parser.add_argument("hyp", nargs=2)
    parser.add_argument("--docs")
    parser.add_argument("--langs")
    given = parser.parse_args()
    outputs = from_files([given.ref], given.hyp, docs=given.docs, langs=given.langs)
    sweep = ScoredSweep(outputs, AnalysisOptions())
    for metric in ("bleu", "chrf"):
        for size in (300, 2_000):
            rejected, covered = calibrate(sweep, metric, size, trials=4_000)
            print(f"{metric}, {size:,} sentences: p < 0.05 {rejected:.1%}, covered {covered:.1%}")
