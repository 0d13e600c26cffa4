import itertools
import math
import statistics

import pytest
from sacrebleu.metrics import BLEU
from scipy.stats import t

from sweeps.analysis import paired
from sweeps.analysis.scored import ScoredSweep
from sweeps.options import AnalysisOptions
from tests.sweeps.analysis.calibration import calibrate
from tests.sweeps.analysis.synthetic import comparison, sentences, spoil, summary_of, sweep_of

REFERENCES = sentences(24)
A, B = spoil(REFERENCES, 0.3, seed=1), spoil(REFERENCES, 0.2, seed=2)
DOCS = [str(line % 8) for line in range(24)]


def gain(a, b, lines=range(24)):
    bleu, references = BLEU(), [[REFERENCES[i] for i in lines]]
    before, after = (bleu.corpus_score([x[i] for i in lines], references).score for x in (a, b))
    return after - before


@pytest.mark.parametrize("docs", [None, DOCS])
def test_estimates_equal_their_definitions(docs):
    outputs = sweep_of(REFERENCES, {"a": A, "b": B}, docs=docs, seeds=4)
    found = comparison(summary_of(outputs), "a", "b")
    by_seed = [gain(A, B, [line - 1 for line in seed]) for seed in outputs.seed_lines]
    units = docs or range(24)
    left_out = [gain(A, B, [i for i in range(24) if units[i] != unit]) for unit in set(units)]
    se = math.sqrt((len(left_out) - 1) * statistics.pvariance(left_out))
    assert found["delta"] == pytest.approx(gain(A, B))
    assert found["seed_se"] == pytest.approx(statistics.stdev(by_seed) / 2)
    interval = t.interval(0.95, len(left_out) - 1, gain(A, B), se)
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(interval)
    assert found["changed"] == sum(a != b for a, b in zip(A, B, strict=True))


def test_p_matches_the_enumeration_of_all_swaps():
    extreme = 0
    for swaps in itertools.product([0, 1], repeat=7):  # swapping all eight only flips the sign
        pairs = [(A[i], B[i])[:: -1 if (0, *swaps)[i % 8] else 1] for i in range(24)]
        extreme += abs(gain(*zip(*pairs, strict=True))) >= abs(gain(A, B)) - 1e-9
    found = comparison(summary_of(sweep_of(REFERENCES, {"a": A, "b": B}, docs=DOCS)), "a", "b")
    assert found["p"] == pytest.approx(extreme / 128, abs=0.012)


def test_p_does_not_depend_on_the_grid_or_the_block_size(monkeypatch):
    alone = comparison(summary_of(sweep_of(REFERENCES, {"a": A, "b": B})), "a", "b")
    monkeypatch.setattr(paired, "_BLOCK_VALUES", 20_000)
    outputs = sweep_of(REFERENCES, {"c": REFERENCES, "a": A, "b": B})
    assert comparison(summary_of(outputs, baseline="a"), "a", "b")["p"] == alone["p"]


def test_identical_outputs_have_p_one():
    for row in summary_of(sweep_of(REFERENCES, {"a": A, "b": A}))["comparisons"]:
        assert (row["p"], row["p_holm"], row["verdict"]) == (1, 1, "identical outputs")


def test_one_differing_sentence_is_not_significant():
    outputs = sweep_of(REFERENCES, {"a": ["", *A[1:]], "b": [REFERENCES[0], *A[1:]]})
    for row in summary_of(outputs)["comparisons"]:
        assert (row["p"], row["changed"], row["verdict"]) == (1, 1, "not distinguishable")


def test_p_goes_below_the_shuffles_resolution_but_not_below_the_exact_floor():
    references = ["a b c d e"] * 200
    worse = ["a b c d x"] * 200
    outputs = sweep_of(references, {"a": worse, "b": references, "c": references[:16] + worse[16:]})
    summary = summary_of(outputs)
    assert 0 < comparison(summary, "a", "b")["p"] < 1e-20
    assert comparison(summary, "a", "c")["p"] >= 2**-15


def test_a_two_bleu_gain_is_found_among_250_cells():
    references = sentences(2_000)
    base, other = spoil(references, 0.25, seed=1), spoil(references, 0.25, seed=2)
    cells = {"base": base, "gain": spoil(references, 0.237, seed=1)}
    cells |= {str(i): other[: i + 1] + base[i + 1 :] for i in range(248)}
    sweep = ScoredSweep(sweep_of(references, cells), AnalysisOptions())
    p = sweep.main.randomization_test([(0, cell) for cell in range(1, 250)])
    assert 1.5 < sweep.main.difference(0, 1).delta < 2.5
    assert [cell for cell, p in paired.holm(dict(enumerate(p, 1))).items() if p < 0.05] == [1]


def test_holm():
    adjusted = paired.holm({"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.9})
    assert adjusted == pytest.approx({"a": 0.09, "b": 0.04, "c": 0.09, "d": 0.9})


def test_one_seed_and_one_document_have_no_standard_errors():
    outputs = sweep_of(REFERENCES, {"a": A, "b": B}, docs=["one"] * 24, seeds=1)
    found = comparison(summary_of(outputs), "a", "b")
    assert (found["seed_se"], found["ci_low"], found["p"]) == (None, None, 1)


@pytest.mark.parametrize("docs", [None, [str(line // 10) for line in range(600)]])
def test_error_rates_are_as_stated(docs):
    references = sentences(600)
    cells = {"a": spoil(references, 0.3, seed=1), "b": spoil(references, 0.2, seed=2)}
    sweep = ScoredSweep(sweep_of(references, cells, docs=docs), AnalysisOptions())
    rejected, covered = calibrate(sweep, "bleu", size=300, trials=1_000)
    assert 0.03 <= rejected <= 0.07
    assert 0.93 <= covered <= 0.97
