import math
import random
import statistics
from dataclasses import replace

import pytest
from sacrebleu.metrics import BLEU
from scipy.stats import binom, t

from sweeps.analysis import paired
from tests.sweeps.analysis.synthetic import (
    comparison,
    grid_of,
    sentences,
    spoil,
    summary_of,
    sweep_of,
)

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
    assert found["se"] == pytest.approx(se)
    low, high = t.interval(0.95, len(left_out) - 1, gain(A, B), se)
    assert found["ci_low"] < low and high < found["ci_high"] < high + se
    assert (found["joint_low"], found["joint_high"]) == (found["ci_low"], found["ci_high"])
    assert found["changed"] == sum(a != b for a, b in zip(A, B, strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_no_row_contradicts_itself(seed):
    stream = random.Random(seed)
    references = sentences(stream.choice([6, 40, 300]), seed)
    cells = {
        str(number): spoil(references, stream.uniform(0.2, 0.3), stream.randrange(3))
        for number in range(stream.randint(2, 9))
    }
    cells["1"][0] += " und" * 100
    docs = [str(line % 6) for line in range(len(references))] if seed % 3 == 0 else None
    if seed % 3 == 1:  # two documents hold most of the sentences
        docs = [str(line if line < 12 else line % 2) for line in range(len(references))]
    summary = summary_of(
        sweep_of(references, cells, docs=docs), compare=[("1", str(len(cells) - 1))]
    )
    for row in summary["comparisons"]:
        assert row["joint_low"] <= row["ci_low"] <= row["delta"] <= row["ci_high"]
        assert row["ci_high"] <= row["joint_high"]
        assert (row["p"] < 0.05) == (row["ci_low"] > 0 or row["ci_high"] < 0)
        is_shown = row["joint_low"] > 0 or row["joint_high"] < 0
        assert (row["p_holm"] < 0.05) == is_shown
        assert (row["verdict"] in ("better", "worse", "longer", "shorter")) == is_shown


def test_asking_for_a_pair_changes_no_figure():
    references = sentences(100)
    outputs = sweep_of(references, {str(n): spoil(references, 0.3, seed=n) for n in range(4)})
    plain, asked = summary_of(outputs), summary_of(outputs, compare=[("2", "3"), ("1", "0")])
    forward, back = comparison(plain, "0", "1"), comparison(asked, "1", "0")
    assert comparison(asked, "0", "1") == forward
    assert back["joint_low"] == pytest.approx(-forward["joint_high"])


def test_p_does_not_depend_on_the_grid_or_the_block_size(monkeypatch):
    alone = comparison(summary_of(sweep_of(REFERENCES, {"a": A, "b": B})), "a", "b")
    monkeypatch.setattr(paired, "BLOCK_VALUES", 20_000)
    outputs = sweep_of(REFERENCES, {"c": REFERENCES, "a": A, "b": B})
    assert comparison(summary_of(outputs, baseline="a"), "a", "b")["p"] == pytest.approx(alone["p"])


def test_identical_outputs_have_p_one():
    for row in summary_of(sweep_of(REFERENCES, {"a": A, "b": A}))["comparisons"]:
        assert (row["p"], row["p_holm"], row["verdict"]) == (1, 1, "identical outputs")


@pytest.mark.parametrize("changed", [0, 1])
def test_different_searches_that_agree_still_have_an_interval(changed):
    references = sentences(100)
    outputs = spoil(references, 0.3)
    cells = {"a": [""] * changed + outputs[changed:], "b": outputs}
    found = comparison(summary_of(sweep_of(references, cells)), "a", "b")
    assert found["joint_low"] < -0.7 and found["joint_high"] > 0.7


def test_one_search_under_two_names_has_no_uncertainty():
    outputs = grid_of(REFERENCES, lambda _: A, beam_size=[1], alpha=[0.0, 1.0])
    (row, *_) = summary_of(outputs)["comparisons"]
    assert (row["joint_low"], row["joint_high"]) == (0, 0)


def test_the_same_gain_on_every_sentence_is_found():
    outputs = sweep_of(["a b c"] * 50, {"a": ["a b x"] * 50, "b": ["a b c"] * 50})
    found = comparison(summary_of(outputs), "a", "b", "chrf")
    assert found["verdict"] == "better" and found["ci_low"] < found["delta"]


@pytest.mark.parametrize("known", ["sources", "references", "documents"])
def test_repeats_add_no_evidence(known):
    def analysed(times):
        docs = [f"{copy}-{line % 12}" for copy in range(times) for line in range(24)]
        outputs = sweep_of(REFERENCES * times, {"a": A * times, "b": B * times})
        sources = None if known == "references" else sentences(24, seed=7) * times
        corpus = replace(
            outputs.corpus, sources=sources, docs=docs if known == "documents" else None
        )
        found = comparison(summary_of(replace(outputs, corpus=corpus)), "a", "b")
        return found["se"], found["joint_low"], found["p"]

    assert analysed(5) == pytest.approx(analysed(1))


def test_very_many_units_are_resampled_in_groups(monkeypatch):
    references = sentences(600)
    outputs = sweep_of(references, {str(n): spoil(references, 0.3, seed=n) for n in range(3)})
    whole = comparison(summary_of(outputs), "0", "1")
    monkeypatch.setattr(paired, "MOST_TO_RESAMPLE", 128)
    grouped = comparison(summary_of(outputs), "0", "1")
    assert grouped["se"] == whole["se"]
    assert grouped["joint_low"] == pytest.approx(whole["joint_low"], abs=0.2 * whole["se"])


def test_one_seed_and_one_document_have_no_standard_errors():
    outputs = sweep_of(REFERENCES, {"a": A, "b": B}, docs=["one"] * 24, seeds=1)
    found = comparison(summary_of(outputs), "a", "b")
    assert (found["seed_se"], found["ci_low"], found["p"]) == (None, None, 1)


def test_exact_match_intervals_cover_a_rare_gain():
    """One cell is never right, and the other is right at a small rate, in other words."""
    answers = sentences(50)
    intervals = []
    for right in range(16):
        cells = {"a": ["no"] * 50, "b": answers[:right] + ["never"] * (50 - right)}
        summary = summary_of(sweep_of(answers, cells), metrics=("exact_match",))
        found = comparison(summary, "a", "b", "exact_match")
        intervals.append((found["ci_low"], found["ci_high"]))
    for percent in range(1, 13):
        covered = [right for right, (low, high) in enumerate(intervals) if low <= percent <= high]
        assert binom.pmf(covered, 50, percent / 100).sum() > 0.94


def is_right(hypothesis, references, source):
    return 100.0 * (hypothesis in references)


def test_a_users_right_or_wrong_metric_gets_exact_matchs_interval():
    answers, own = sentences(50), f"{__name__}:is_right"
    cells = {"a": ["no"] * 50, "b": answers[:1] + ["never"] * 49}
    summary = summary_of(sweep_of(answers, cells), metrics=("exact_match", own))
    built_in, users = (comparison(summary, "a", "b", name) for name in ("exact_match", own))
    assert users["ci_high"] == pytest.approx(built_in["ci_high"])
