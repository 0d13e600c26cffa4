import json

import pytest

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


def test_a_cheaper_cell_must_rule_out_a_loss():
    outputs = by_width({1: 0.3, 2: 0.2001, 10: 0.2})
    outputs.cells[1].hypotheses[0] = "zzz"
    found = summary_of(outputs, margin=1.0)["recommendation"]
    assert (found["best"], found["cheaper"]) == ("beam_size=10", "beam_size=2")
    assert found["saving"] == pytest.approx(0.8)
    assert found["edges"] == [{"axis": "beam_size", "value": 10, "side": "largest"}]
    assert summary_of(outputs, margin=0.01)["recommendation"]["cheaper"] is None


def test_noise_decides_nothing_and_the_held_out_gain_shows_it():
    outputs = grid_of(
        REFERENCES, lambda s: spoil(REFERENCES, 0.3, seed=width(s)), beam_size=range(1, 21)
    )
    summary = summary_of(outputs)
    found = summary["recommendation"]
    assert not found["decided"] and found["cheaper"] is None
    flattered = comparison(summary, "beam_size=1", found["best"])["delta"]
    assert found["held_out"]["delta"] < flattered


@pytest.mark.parametrize("spoiled", [0, 1])
def test_agreement_on_a_few_sentences_does_not_recommend_greedy(spoiled):
    outputs = by_width({1: 0.2, 5: 0.2}, REFERENCES[:20])
    outputs.cells[0].hypotheses[0] += " zzz" * spoiled
    found = summary_of(outputs, margin=5.0)["recommendation"]
    assert not found["decided"] and found["cheaper"] is None


def test_a_large_gain_decides_even_a_small_sweep():
    assert summary_of(by_width({1: 0.6, 5: 0.1}, REFERENCES[:30]))["recommendation"]["decided"]


def test_power_follows_the_standard_error():
    summary = summary_of(by_width({1: 0.3, 2: 0.25}), detect=0.5)
    se, power = comparison(summary, "beam_size=1", "beam_size=2")["se"], summary["power"]["alone"]
    assert power["detectable"] == pytest.approx(2.8 * se, rel=0.01)
    assert power["sentences_needed"] == pytest.approx(400 * (2.8 * se / 0.5) ** 2, rel=0.01)


def test_bands_of_source_length_hold_every_sentence_once():
    rows = summary_of(by_width({1: 0.3, 2: 0.2}))["by_source_length"]["rows"]
    bands = [row for row in rows if row["cell"] == "beam_size=2"]
    assert sum(band["sentences"] for band in bands) == 400
    assert all(band["delta"] > 0 for band in bands)
