"""Intervals hold only differences that can be true, and still hold the true one."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from sweeps.analysis.breakdown import by_columns
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.study import ScoredStudy
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import Replicate, Study
from tests.sweeps.analysis.synthetic import sentences, spoil, sweep_of

EXACT = AnalysisOptions(metrics=("exact_match",))
OWN = AnalysisOptions(metrics=(f"{__name__}:is_right",))


def is_right(hypothesis, references, source):
    return float(hypothesis in references)


def answering(count, *right):
    """Each cell answers so many of the first questions."""
    answers = sentences(count)
    cells = {str(cell): answers[:n] + ["no"] * (count - n) for cell, n in enumerate(right)}
    return sweep_of(answers, cells, seeds=2)


def check(found, most):
    assert -most <= found.joint_low <= found.ci_low <= found.delta
    assert found.delta <= found.ci_high <= found.joint_high <= most
    assert (found.p < 0.05) == (found.ci_low > 0 or found.ci_high < 0)
    assert (found.p_holm < 0.05) == bool(found.sign)


@pytest.mark.parametrize(("options", "span"), [(EXACT, 100), (OWN, 1)])
@pytest.mark.parametrize("count", [3, 8, 30])
def test_no_interval_leaves_the_metrics_range(count, options, span):
    sweep = ScoredSweep(answering(count, 0, 1, count - 1, count, count), options)
    for found in sweep.family.estimates(list(product(range(5), repeat=2))):
        check(found, span)
    for found in sweep.family.estimates(list(product(range(5), repeat=4))):
        check(found, 2 * span)
    assert sweep.family.estimate(0, 3).joint_high == span


def test_nor_does_a_studys_or_a_groups():
    replicates = [Replicate(str(n), str(n), str(n), "", answering(20, 0, n)) for n in (12, 19, 20)]
    check(ScoredStudy(Study(replicates), EXACT).family.estimate(0, 1), 100)

    outputs = answering(20, 0, 19)
    corpus = replace(outputs.corpus, groups={"kind": ["a"] * 17 + ["b"] * 3})
    sweep = ScoredSweep(replace(outputs, corpus=corpus), replace(EXACT, breakdown=("kind",)))
    for found in by_columns(sweep, None):
        check(found, 100)


def test_an_error_rate_cannot_fall_below_zero_but_can_pass_100():
    references = sentences(10)
    looping = [line + " und" * 30 for line in references]
    cells = {"a": references, "b": looping[:1] + references[1:], "c": looping}
    family = ScoredSweep(sweep_of(references, cells), AnalysisOptions(metrics=("wer",))).family
    rare, always = family.estimate(0, 1), family.estimate(0, 2)
    assert rare.delta - rare.ci_low < rare.ci_high - rare.delta and not rare.sign
    assert always.ci_low > 100


@pytest.mark.parametrize(("worse", "better"), [(0.02, 1), (0.1, 1), (0.3, 1), (0, 0.9)])
def test_cut_intervals_still_hold_the_truth(worse, better):
    covered = 0
    for right in product(range(21), repeat=2):
        if (chance := binom.pmf(right, 20, [worse, better]).prod()) > 1e-4:
            found = ScoredSweep(answering(20, *right), EXACT).family.estimate(0, 1)
            covered += chance * (found.ci_low <= 100 * (better - worse) <= found.ci_high)
    assert covered > 0.94


@pytest.mark.parametrize("count", [2, 4, 10])
def test_identical_outputs_allow_only_the_share_of_differences_that_could_be_missed(count):
    found = ScoredSweep(answering(count, 1, 1), EXACT).family.estimate(0, 1)
    assert found.joint_low == -found.joint_high
    assert (1 - found.joint_high / 100) ** count == pytest.approx(0.05)


def test_outputs_that_are_identical_within_a_group_are_treated_so():
    outputs = answering(20, 4, 15)
    corpus = replace(outputs.corpus, groups={"kind": ["a"] * 3 + ["b"] * 17})
    sweep = ScoredSweep(replace(outputs, corpus=corpus), replace(EXACT, breakdown=("kind",)))
    alone = ScoredSweep(answering(3, 3, 3), EXACT).family.estimate(0, 1)
    assert by_columns(sweep, None)[1].ci_high == pytest.approx(alone.ci_high)


def test_a_metric_that_passes_every_output_does_not_prove_cells_equal():
    outputs = answering(50, 50, 50)
    own, built_in = (ScoredSweep(outputs, each).family.estimate(0, 1) for each in (OWN, EXACT))
    assert 100 * own.ci_high == pytest.approx(built_in.ci_high)


def test_scores_far_from_their_limits_keep_a_symmetric_interval():
    references = sentences(100)
    cells = {str(n): spoil(references, 0.3, seed=n) for n in range(2)}
    found = ScoredSweep(sweep_of(references, cells), AnalysisOptions()).family.estimate(0, 1)
    assert np.mean([found.joint_low, found.joint_high]) == pytest.approx(found.delta)
