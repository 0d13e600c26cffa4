"""How often the analysis is wrong, on samples from outputs whose true scores are known.

python -m tests.sweeps.analysis.calibration swapped --ref REF --hyp A B [--docs D --langs en-zh]
python -m tests.sweeps.analysis.calibration equal|joint|repeated|unequal|seeds SWEEP_FOLDER
python -m tests.sweeps.analysis.calibration samples SWEEP_FOLDER --metrics chrf chrf@4 [--drawn 8]
python -m tests.sweeps.analysis.calibration looping|gain|unequal --ref REF --hyp A B
"""

import argparse
import copy
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from sweeps.analysis.bounds import one_sided
from sweeps.analysis.cell_scores import CellScores, Design, number_groups
from sweeps.analysis.costs import Costs
from sweeps.analysis.mean_scores import MeanScores, ReplicateFamily
from sweeps.analysis.paired import Family
from sweeps.analysis.recommendation import recommend
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.data.systems import from_files
from sweeps.folder import read_folder
from sweeps.metrics.pools import Pools
from sweeps.metrics.sacrebleu_metrics import length_ratio
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs

# The sentences of each speaker or document.
LAYOUTS = {
    "240 + 12 × 5": [240] + [5] * 12,
    "240 + 4 × 15": [240] + [15] * 4,
    "LibriSpeech's 135 + 12 others": [135, 52, 13] + [10] * 10,
    "2 × 140 + 4 × 5": [140] * 2 + [5] * 4,
    "2 × 100 + 10 × 5": [100] * 2 + [5] * 10,
    "200 + 2 × 20": [200, 20, 20],
    "13 × 23": [23] * 13,
}


def scored(outputs, metrics=()):
    return ScoredSweep(outputs, AnalysisOptions(metrics=tuple(metrics)))


def family(sweep, index, design, planned):
    """The product's own comparisons, for cells with these outputs: [cell, sentence]."""
    scores = CellScores(sweep.main.metric, sweep.main.statistics, index, range(len(index)), design)
    return Family(scores, range(len(index)), planned)


def independent(size):
    lines = np.arange(size)
    return Design(lines, lines, lines % 5)


def outputs_of(sweep, cells):
    return np.array([sweep.distinct.of(cell) for cell in cells])


def is_finding(sweep, index, design):
    return family(sweep, index, design, [(0, 1)]).estimate(0, 1).sign != 0


def swapped(sweep, size, trials):
    """Findings between two systems whose outputs are swapped at random, unit by unit."""
    stream, both, findings = np.random.default_rng(0), outputs_of(sweep, [0, 1]), 0
    for trial in range(trials):
        if trial % 50 == 0:
            rank = stream.permutation(sweep.design.units)[sweep.design.unit]
            chosen = np.flatnonzero(rank <= np.sort(rank)[size - 1])  # whole units
            design, index = sweep.design.subset(chosen), both[:, chosen]
        swaps = (stream.random(design.units) < 0.5)[design.unit]
        findings += is_finding(sweep, np.where(swaps, index[::-1], index), design)
    return findings / trials


def unequal(sweep, pair, sizes, lean, trials, gain=0, cells=2):
    """Tables with any finding among such mixtures."""
    pairs, findings = [(0, cell) for cell in range(1, cells)], 0
    for index, design in mixtures(sweep, pair, sizes, lean, trials, gain, cells):
        findings += any(each.sign for each in family(sweep, index, design, pairs).estimates(pairs))
    return findings / trials


def unequal_bound(sweep, sizes, lean, trials, cells, level):
    """Tables of equally good mixtures in which the first is shown to lead any other."""
    sample, others, shown = copy.copy(sweep), range(1, cells), 0
    sample.search = np.arange(cells)
    for index, design in mixtures(sweep, [0, 1], sizes, lean, trials, 0, cells):
        main = CellScores(sweep.main.metric, sweep.main.statistics, index, range(cells), design)
        sample.main = main
        critical, errors = one_sided(sample, 0, others, level)
        shown += (main.whole[0] - main.whole[1:] > critical * errors).any()
    return shown / trials


def mixtures(sweep, pair, sizes, lean, trials, gain, cells):
    """Samples of cells that mix two systems, in units of these sizes.

    In each unit, each mixture takes the second system's outputs at a rate of its own, whose
    standard deviation is `lean`. The rates lie around one half, less `gain` for the baseline and
    plus `gain` for the others.
    """
    stream, both = np.random.default_rng(0), outputs_of(sweep, pair)
    unit = np.repeat(np.arange(len(sizes)), sizes)
    design = replace(independent(len(unit)), unit=unit)
    means = 0.5 + np.where(np.arange(cells), gain, -gain)[:, None]
    for _ in range(trials):
        first, second = both[:, stream.choice(both.shape[1], len(unit))]
        rates = stream.normal(means, lean, (cells, len(sizes)))[:, unit]
        takes = stream.random(rates.shape) < rates
        takes[1] = ~takes[0]  # a pair that differs on every sentence is the hardest case
        yield np.where(takes, second, first), design


def equal_scores(sweep, short, long, size, trials):
    """Findings between two cells that score the same on the population, at different lengths."""
    stream, both = np.random.default_rng(0), outputs_of(sweep, [short, long])
    statistics, score = sweep.main.statistics, sweep.main.metric.score

    def gap(weights):
        return float(np.diff([score(statistics[:, each] @ weights) for each in both])[0])

    # The population is the test set, tilted just enough to make the two scores equal.
    pull = np.diff(sweep.main.influences[sweep.main.system[[short, long]]], axis=0)[0]
    pull = np.sign(pull)[sweep.design.unit]
    tilt = min(np.linspace(-0.5, 0.5, 2_001), key=lambda t: abs(gap(1 + t * pull)))
    weights = 1 + tilt * pull
    assert abs(gap(weights)) < 0.01
    samples = (stream.choice(len(pull), size, p=weights / weights.sum()) for _ in range(trials))
    return sum(is_finding(sweep, both[:, each], independent(size)) for each in samples) / trials


def repeated(sweep, size, repeats, trials):
    """Findings between cells that differ only in their random seed, with every source repeated."""
    stream, cells, findings = np.random.default_rng(0), len(sweep.cells), 0
    index, corpus = outputs_of(sweep, range(cells)), sweep.outputs.corpus
    for _ in range(trials):
        lines = np.repeat(stream.choice(index.shape[1], size, replace=False), repeats)
        # Each source takes its two samples at random, as under two new seeds.
        two = stream.permuted(np.tile(np.arange(cells), (size, 1)), axis=1)[:, :2]
        sample = replace(corpus, sources=[corpus.sources[line] for line in lines], docs=None)
        design = Design.of(sample, np.arange(len(lines)) % 5)
        findings += is_finding(sweep, index[np.repeat(two, repeats, axis=0).T, lines], design)
    return findings / trials


def seeds_coverage(sweep, size, seeds, trials):
    """Studies over sampling seeds whose interval holds the true mean difference, and its width.

    The grid's first half stands for one cell's samples and its second half for another's. Under
    each seed, each sentence draws one of them.
    """
    stream, main, covered, width = np.random.default_rng(0), sweep.main, 0, 0
    half = len(sweep.cells) // 2
    samples = outputs_of(sweep, range(2 * half)).reshape(2, half, -1)
    truth = np.diff(main.metric.score(main.statistics[:, samples].sum((2, 3), float)))[0]
    unit, seed = np.tile(np.arange(size), seeds), np.repeat(np.arange(seeds), size)
    design, factors = Design(unit, unit, unit * 0), np.array([seed, seed * 0, seed * 0])
    for _ in range(trials):
        lines = stream.integers(samples.shape[2], size=size)[unit]
        index = samples[[[0], [1]], stream.integers(half, size=(2, len(unit))), lines]
        scores = MeanScores(main.metric, main.statistics, index, [0, 1], design, factors)
        found = ReplicateFamily(scores, [0, 1], [(0, 1)]).estimate(0, 1)
        covered += found.ci_low <= truth <= found.ci_high
        width += found.ci_high - found.ci_low
    return covered / trials, width / trials


def samples_coverage(sweep, name, size, drawn, trials):
    """Sweeps of `drawn` samples whose interval holds the true difference of the first two cells,
    its width, and the estimate's mean error.

    A sentence's saved samples are its population. Both cells take the same ones, which keeps
    them as closely coupled as they were decoded.
    """
    stream, scores, statistics = np.random.default_rng(0), sweep.scores[name], sweep.by_output(name)
    metric, sentences = scores.metric, len(sweep.outputs.lines)
    samples = np.array([sweep.distinct.every(cell).reshape(sentences, -1) for cell in (0, 1)])
    merit, k = metric.score(statistics) * metric.direction, metric.k or 1

    # The chance that each sample is the best of k independent draws. [cell, sentence, sample]
    own, other = merit[samples][..., None], merit[samples][..., None, :]
    chances = ((other <= own).mean(-1) ** k - (other < own).mean(-1) ** k) / (other == own).sum(-1)
    truth = np.diff(metric.score((statistics[:, samples] * chances).sum((2, 3))))[0]

    totals = np.zeros(3)
    for _ in range(trials):
        lines = stream.integers(sentences, size=(size, 1))
        taken = np.sort(samples[:, lines, stream.integers(samples.shape[2], size=(size, drawn))])
        distinct, index = np.unique(taken.reshape(-1, drawn), axis=0, return_inverse=True)
        pools = Pools(distinct.tolist())
        pooled = pools.best_of(k, statistics, merit) if metric.k else pools.mean(statistics)
        both = CellScores(
            metric, pooled, index.reshape(2, -1), [0, 1], independent(size), scores.scale
        )
        found = Family(both, [0, 1], [(0, 1)]).estimate(0, 1)
        is_right = found.ci_low <= truth <= found.ci_high
        totals += is_right, found.ci_high - found.ci_low, found.delta - truth
    return totals / trials


def joint_coverage(sweep, size, trials):
    """Samples on which the intervals of all cells against the baseline hold the true difference."""
    stream, covered = np.random.default_rng(0), 0
    cells = list({sweep.distinct.system[c]: c for c in range(len(sweep.cells))}.values())
    cells.sort(key=lambda c: sweep.distinct.system[c] != sweep.distinct.system[sweep.baseline])
    index, pairs = outputs_of(sweep, cells), [(0, cell) for cell in range(1, len(cells))]
    truths = sweep.main.whole[cells[1:]] - sweep.main.whole[cells[0]]
    for _ in range(trials):
        sample = index[:, stream.integers(index.shape[1], size=size)]
        estimates = family(sweep, sample, independent(size), pairs).estimates(pairs)
        covered += all(
            each.joint_low <= truth <= each.joint_high
            for each, truth in zip(estimates, truths, strict=True)
        )
    return covered / trials


def with_loops(outputs, head_start, loss=0.7):
    """A sound cell, and one that is `loss` worse because 1% of its outputs loop.

    Apart from its loops, the second takes the other system's output on `head_start` of the lines.
    """
    stream = np.random.default_rng(0)
    sound, other = (cell.hypotheses for cell in outputs.cells)
    mixed = [b if stream.random() < head_start else a for a, b in zip(sound, other, strict=True)]
    loops = set(stream.choice(len(sound), len(sound) // 100, replace=False).tolist())

    def looping(words):
        lines = [text + " und" * words * (i in loops) for i, text in enumerate(mixed)]
        cells = [CellOutputs("sound", {}, sound), CellOutputs("looping", {}, lines)]
        return scored(replace(outputs, cells=cells))

    # BLEU falls almost in proportion to the words added.
    at = {words: float(np.diff(looping(words).main.whole)[0]) for words in (30, 60)}
    return looping(round(30 + 30 * (at[30] + loss) / (at[30] - at[60])))


def looping_trusted(sweep, size, trials):
    """Samples on which the looping cell is shown to be better, or within the margin."""
    stream, both, trusted = np.random.default_rng(0), outputs_of(sweep, [0, 1]), 0
    for _ in range(trials):
        sample = both[:, stream.integers(both.shape[1], size=size)]
        estimate = family(sweep, sample, independent(size), [(0, 1)]).estimate(0, 1)
        trusted += estimate.joint_low >= -sweep.main.metric.margin
    return trusted / trials


def looping_declared(sweep, size, trials):
    """Samples on which the looping cell, at half the cost, is advised as a settled choice."""
    stream, both, declared = np.random.default_rng(0), outputs_of(sweep, [0, 1]), 0
    for _ in range(trials):
        index, sample = both[:, stream.integers(both.shape[1], size=size)], copy.copy(sweep)
        sample.design, sample.search = independent(size), number_groups([0, 1])
        sample.families = {sweep.main.metric.name: family(sweep, index, sample.design, [(0, 1)])}
        sample.main = sample.family.scores
        sample.merit, sample.best = sample.main.whole, int(sample.main.whole.argmax())
        found = recommend(sample, Costs("work", [2, 1]))
        declared += found.use == "looping" and found.decided
    return declared / trials


def gain_found(sweep, cells, trials):
    """Grids in which the second system is found better than the first, among cells that are the
    first with a tenth of its outputs taken from the second."""
    stream, (first, second), found = np.random.default_rng(0), outputs_of(sweep, [0, 1]), 0
    pairs = [(0, cell) for cell in range(1, cells)]
    for _ in range(trials):
        mixtures = np.where(stream.random((cells - 2, len(first))) < 0.1, second, first)
        index = np.vstack([first, second, mixtures])
        found += family(sweep, index, sweep.design, pairs).estimate(0, 1).sign > 0
    return found / trials


def _closest_pair_across_one(sweep):
    ratios, scores = length_ratio(sweep.main.sums), sweep.main.whole
    pairs = [(a, b) for a, b in combinations(np.argsort(ratios), 2) if ratios[a] < 0.8]
    across = [(a, b) for a, b in pairs if 1.03 < ratios[b] < 1.5]
    short, long = min(across, key=lambda pair: abs(scores[pair[0]] - scores[pair[1]]))
    print(f"Length ratios {ratios[short]:.2f} and {ratios[long]:.2f}")
    return short, long


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("situation")
    parser.add_argument("folder", nargs="?")
    for option in ("--ref", "--src", "--docs", "--langs"):
        parser.add_argument(option)
    parser.add_argument("--hyp", nargs=2)
    parser.add_argument("--trials", type=int, default=2_000)
    parser.add_argument("--cells", type=int, default=2)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 200, 500, 1_000])
    parser.add_argument("--metrics", nargs="+", default=[])
    parser.add_argument("--drawn", type=int, default=8)
    given = parser.parse_args()
    if given.folder:
        outputs = read_folder(given.folder)
    else:
        about = {"sources": given.src, "docs": given.docs, "langs": given.langs}
        outputs = from_files([given.ref], given.hyp, **about)
    sweep, trials = scored(outputs, given.metrics), given.trials

    def report(title, measure):
        shares = (f"{size:,}: {measure(size):.1%}" for size in given.sizes)
        print(f"{title}, by sentences. {'; '.join(shares)}", flush=True)

    if given.situation == "swapped":
        report("Findings", lambda size: swapped(sweep, size, trials))
    elif given.situation == "equal":
        pair = _closest_pair_across_one(sweep)
        report("Findings", lambda size: equal_scores(sweep, *pair, size, trials))
    elif given.situation == "unequal":
        pair = [sweep.merit.argmin(), sweep.best]
        print(f"Mixtures of systems that differ by {np.ptp(sweep.main.whole):.1f}")
        for name, sizes in LAYOUTS.items():
            measure = partial(unequal, sweep, pair, sizes, trials=trials, cells=given.cells)
            shares = map(measure, (0, 0.1, 0.25))
            print(f"{name}, by lean: {', '.join(map('{:.1%}'.format, shares))}", flush=True)
    elif given.situation == "seeds":
        for seeds in (2, 3, 8):
            report(f"{seeds} seeds", lambda n, s=seeds: seeds_coverage(sweep, n, s, trials)[0])
    elif given.situation == "samples":
        for name in given.metrics:
            measure = partial(samples_coverage, sweep, name, drawn=given.drawn, trials=trials)
            report(f"{name} covered", lambda size, m=measure: m(size)[0])
    elif given.situation == "repeated":
        for times in (2, 5, 20):
            report(f"Findings, {times} times", lambda n, t=times: repeated(sweep, n, t, trials))
    elif given.situation == "joint":
        systems = len(sweep.distinct.index)
        report(f"All of {systems} cells covered", lambda size: joint_coverage(sweep, size, trials))
    elif given.situation == "looping":
        for head_start in (0, 0.15):
            loops = with_loops(outputs, head_start)
            print(f"Head start {head_start}: {np.diff(loops.main.whole)[0]:+.2f} BLEU in all")
            for measure in (looping_trusted, looping_declared):
                report(measure.__name__, lambda n, m=measure, s=loops: m(s, n, trials))
    else:
        gain = np.diff(sweep.main.whole)[0]
        print(f"{gain:+.2f} BLEU among 250 cells found: {gain_found(sweep, 250, trials):.1%}")


if __name__ == "__main__":
    main()
