import json
import math

import pytest
import sacrebleu

from sweeps.analysis.costs import costs_of
from sweeps.analysis.recommendation import recommend
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.records.options import AnalysisOptions
from tests.sweeps.analysis.synthetic import (
    comparison,
    grid_of,
    sentences,
    spoil,
    summary_of,
    sweep_of,
    width,
)

REFERENCES = sentences(400)


def by_width(rates, references=REFERENCES, **keys):
    return grid_of(
        references, lambda s: spoil(references, rates[width(s)]), beam_size=rates, **keys
    )


def pairs(summary, **wanted):
    rows = [row for row in summary["comparisons"] if row["metric"] == "bleu"]
    return {(r["baseline"], r["cell"]) for r in rows if wanted.items() <= r.items()}


def test_the_baseline_neighbours_and_named_pairs_are_compared():
    outputs = by_width({10: 0.2, 1: 0.3, 3: 0.22, 2: 0.25})
    summary = summary_of(
        outputs, baseline="beam_size=3.0", compare=[("beam_size=1", "beam_size=10")]
    )
    one, two, three, ten = (f"beam_size={size}" for size in (1, 2, 3, 10))
    assert pairs(summary, axis="beam_size") == {(one, two), (two, three), (three, ten)}
    assert pairs(summary, requested=True) == {(one, ten)}
    assert pairs(summary, baseline=three) == {(three, one), (three, two), (three, ten)}
    assert comparison(summary, three, one)["verdict"] == "worse"


def test_equal_cells_are_one_test():
    a, b = spoil(REFERENCES, 0.3, seed=1), spoil(REFERENCES, 0.29, seed=2)
    summary = summary_of(sweep_of(REFERENCES, {"a": a, "a2": a, "b": b, "b2": b}))
    assert comparison(summary, "a", "b2")["p_holm"] == comparison(summary, "a", "b")["p"] < 1


def test_each_cell_has_its_counts():
    def outputs_for(search):
        return REFERENCES if width(search) == 1 else [""] * 100 + REFERENCES[100:]

    summary = summary_of(grid_of(REFERENCES, outputs_for, beam_size=[1, 2]))
    greedy, beam = (cell["metrics"] for cell in summary["cells"])
    assert (greedy["equal_to_greedy"], greedy["empty"], greedy["length_ratio"]) == (1, 0, 1)
    assert (beam["equal_to_greedy"], beam["empty"], beam["rows_alone"]) == (0.75, 100, 8_000)
    assert beam["length_ratio"] == pytest.approx(beam["mean_length"] / beam["reference_length"])
    assert "equal_to_greedy" not in summary_of(by_width({2: 0.1, 3: 0.2}))["cells"][0]["metrics"]


def test_the_summary_holds_no_text():
    text = json.dumps(summary_of(by_width({1: 0.3, 2: 0.2})))
    assert "zzz" not in text and not any(line[:11] in text for line in REFERENCES)


def test_a_lower_ter_is_better():
    summary = summary_of(by_width({1: 0.3, 2: 0.1}, REFERENCES[:100]), metrics=("ter",))
    found = comparison(summary, "beam_size=1", "beam_size=2", "ter")
    assert found["delta"] < 0 and found["verdict"] == "better"
    assert summary["recommendation"]["best"] == "beam_size=2"
    assert summary["recommendation"]["decided"]


def test_an_interaction_is_a_difference_of_differences():
    def outputs_for(search):
        return spoil(
            REFERENCES, 0.3 - search.alpha * (0.1 if search.normalize == "final" else 0.02)
        )

    outputs = grid_of(
        REFERENCES,
        outputs_for,
        alpha=[0.6, 1.0],
        normalize=["final", "pruning"],
        finished=["stay", "retire"],
    )
    summary = summary_of(outputs)
    bleu = [cell["metrics"]["bleu"] for cell in summary["cells"]]
    stay, retire = (
        row
        for row in summary["interactions"]
        if (row["metric"], row["axis"], row["other"]) == ("bleu", "alpha", "normalize")
    )
    assert stay["delta"] == pytest.approx((bleu[6] - bleu[2]) - (bleu[4] - bleu[0]))
    assert stay["ci_high"] < 0 and stay["verdict"] == "interaction"
    assert (retire["delta"], retire["se"], retire["verdict"]) == (0, 0, "identical outputs")

    under_stay, under_retire = summary["alpha"]
    assert under_stay["strength"]["matters"] and under_stay["placement"]["matters"]
    assert under_stay["placement"]["interaction"]["delta"] == pytest.approx(stay["delta"])
    assert under_retire["placement"]["one_search"]


@pytest.mark.parametrize("margin", [0, 0.3, 1, 3, 30])
@pytest.mark.parametrize("metric", ["bleu", "ter"])
def test_the_best_score_is_chosen_after_a_charge_for_each_doubling_of_cost(margin, metric):
    outputs = by_width({1: 0.3, 2: 0.23, 4: 0.21, 10: 0.2}, REFERENCES[:60])
    summary = summary_of(outputs, margin=margin, metrics=(metric,))
    sign = summary["metrics"][metric]["direction"]
    worth = {
        cell["name"]: sign * cell["metrics"][metric] - margin * math.log2(cell["cost"])
        for cell in summary["cells"]
    }
    found = summary["recommendation"]
    assert (found["use"], found["best"]) == (max(worth, key=worth.get), "beam_size=10")


def test_a_clear_winner_at_the_edge_is_said_to_be_both():
    found = summary_of(by_width({1: 0.3, 2: 0.25, 10: 0.2}))["recommendation"]
    assert (found["use"], found["decided"], found["shortfall"] < 0) == ("beam_size=10", True, True)
    assert found["edges"] == [{"axis": "beam_size", "value": 10, "side": "largest"}]
    found = summary_of(by_width({2: 0.2, 10: 0.199}))["recommendation"]
    assert found["edges"] == [{"axis": "beam_size", "value": 2, "side": "smallest"}]


@pytest.mark.slow
def test_the_bound_on_the_loss_holds_as_often_as_it_claims():
    """All cells are equally good but one, which is a little better and seldom looks it."""
    references, rates = REFERENCES[:40], [0.3] * 7 + [0.25]
    many = [spoil(REFERENCES * 10, rate, seed) for seed, rate in enumerate(rates)]
    truth = [sacrebleu.corpus_chrf(each, [REFERENCES * 10]).score for each in many[-2:]]
    held = 0
    for trial in range(60):
        cells = {str(n): spoil(references, rate, 8 * trial + n) for n, rate in enumerate(rates)}
        sweep = ScoredSweep(sweep_of(references, cells), AnalysisOptions(metrics=("chrf",)), True)
        found = recommend(sweep, costs_of(sweep))
        held += found.use == "7" or truth[1] - truth[0] <= found.shortfall
    assert held >= 55


def test_a_lucky_sampling_seed_is_never_the_choice():
    def outputs_for(search):
        return spoil(REFERENCES, search.temperature / 4 - 0.1 * search.sampling_seed)

    keys = {"strategy": ["sample"], "temperature": [1, 0.9], "sampling_seed": [0, 1]}
    found = summary_of(grid_of(REFERENCES, outputs_for, **keys))["recommendation"]
    assert found["use"] == found["best"] == "strategy=sample temperature=0.9 sampling_seed=0"


def test_max_cost_limits_the_recommendation():
    summary = summary_of(by_width({1: 0.3, 2: 0.25, 10: 0.2}), max_cost=2.0)
    found = summary["recommendation"]
    assert [cell["cost"] for cell in summary["cells"]] == [1, 2, 10]
    assert (found["use"], found["over_budget"]["cell"]) == ("beam_size=2", "beam_size=10")


def test_the_held_out_gain_shows_that_noise_buys_nothing():
    outputs = grid_of(
        REFERENCES, lambda s: spoil(REFERENCES, 0.3, seed=width(s)), beam_size=range(1, 41)
    )
    summary = summary_of(outputs)
    found = summary["recommendation"]
    assert not found["decided"]
    assert found["held_out"]["delta"] < comparison(summary, "beam_size=1", found["best"])["delta"]
    assert [key["effect"] for key in summary["keys"]] == ["unclear"]


def test_only_a_named_baseline_outlasts_a_negligible_lead():
    def use(rate, **options):
        outputs = grid_of(
            REFERENCES, lambda s: spoil(REFERENCES, rate if s.alpha else 0.3), alpha=[0.0, 1.0]
        )
        return summary_of(outputs, **options)["recommendation"]["use"]

    assert use(0.2995) == use(0.29, baseline="alpha=0") == "alpha=1"
    assert use(0.2995, baseline="alpha=0") == "alpha=0"


@pytest.mark.parametrize("spoiled", [0, 1])
def test_agreement_on_a_few_sentences_decides_nothing(spoiled):
    outputs = by_width({1: 0.2, 5: 0.2}, REFERENCES[:10])
    outputs.cells[0].hypotheses[0] += " zzz" * spoiled
    summary = summary_of(outputs)
    assert not summary["recommendation"]["decided"]
    assert summary["power"]["alone"]["sentences_needed"] > 500


def test_a_margin_that_is_given_applies_to_a_users_metric(tmp_path):
    (tmp_path / "kept.py").write_text("def kept(text, *_):\n    return -text.count('zzz') / 10\n")
    outputs, metrics = by_width({1: 0.3, 2: 0.2}), (f"{tmp_path / 'kept.py'}:kept",)
    assert summary_of(outputs, metrics=metrics)["recommendation"]["use"] == "beam_size=2"
    found = summary_of(outputs, metrics=metrics, margin=0.3)["recommendation"]
    assert (found["use"], found["margin"]) == ("beam_size=1", 0.3)


def test_a_large_gain_decides_even_a_small_sweep():
    assert summary_of(by_width({1: 0.6, 5: 0.1}, REFERENCES[:30]))["recommendation"]["decided"]


def test_each_key_gets_a_verdict():
    def outputs_for(search):
        outputs = spoil(REFERENCES, 0.2 + 0.2 / search.beam_size)
        return ["zzz"] * (search.min_len > 0) + outputs[search.min_len > 0 :]

    outputs = grid_of(REFERENCES, outputs_for, beam_size=[2, 4], alpha=[0.0, 1.0], min_len=[0, 1])
    effects = [(key["key"], key["effect"]) for key in summary_of(outputs, margin=2.0)["keys"]]
    assert effects == [("beam_size", "matters"), ("alpha", "no change"), ("min_len", "negligible")]


def test_a_huge_grid_is_compared_around_its_baseline(monkeypatch):
    monkeypatch.setattr("sweeps.analysis.scored_sweep.MOST_COMPARISONS", 10)
    outputs = grid_of(
        REFERENCES[:20],
        lambda _: REFERENCES[:20],
        beam_size=[2, 3],
        alpha=[0.0, 1.0],
        min_len=[0, 1],
    )
    summary = summary_of(outputs)
    assert len(pairs(summary)) == 7 and len(summary["interactions"]) == 3 * len(summary["metrics"])


def test_power_follows_the_standard_error():
    summary = summary_of(by_width({1: 0.3, 2: 0.25}), detect=0.5)
    se, power = comparison(summary, "beam_size=1", "beam_size=2")["se"], summary["power"]["alone"]
    assert power["detectable"] == pytest.approx(2.8 * se, rel=0.05)
    assert power["sentences_needed"] == pytest.approx(400 * (2.8 * se / 0.5) ** 2, rel=0.05)


def test_bands_of_source_length_hold_every_sentence_once():
    rows = summary_of(by_width({1: 0.3, 2: 0.2}))["by_source_length"]["rows"]
    bands = [row for row in rows if row["cell"] == "beam_size=2"]
    assert sum(band["sentences"] for band in bands) == 400
    assert all(band["delta"] > 0 for band in bands)


def test_a_key_matters_if_its_row_in_the_table_shows_it():
    def outputs_for(search):  # steps too small to show, and a top score that is noisy
        if search.beam_size == 15:
            return spoil(REFERENCES, 0.265, seed=1)
        return spoil(REFERENCES, 0.3 - search.beam_size / 1_500)

    summary = summary_of(grid_of(REFERENCES, outputs_for, beam_size=range(2, 16)))
    assert comparison(summary, "beam_size=2", "beam_size=14")["verdict"] == "better"
    assert summary["keys"][0]["effect"] == "matters"


def test_no_repetition_penalty_is_not_an_edge():
    def outputs_for(search):
        return spoil(REFERENCES, search.repetition_penalty / 4)

    outputs = grid_of(REFERENCES, outputs_for, repetition_penalty=[1.0, 1.2])
    assert summary_of(outputs)["recommendation"]["edges"] == []
