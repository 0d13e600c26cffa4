"""Scores that mean nothing decide nothing."""

from dataclasses import replace

import pytest

from tests.sweeps.analysis.synthetic import grid_of, sentences, spoil, summary_of, sweep_of, width

PLAIN = [line.capitalize() for line in sentences(40)]
TOKENIZED = [line.replace(".", " .") for line in PLAIN]
LOWER = [line.lower() for line in PLAIN]
BOTH = [line.lower() for line in TOKENIZED]
PAIRS = [" ".join(line.split()[:2]) for line in PLAIN]
JUNK = ["Xx yy zz qq."] * 40


def cause(references, outputs, **options):
    summary = summary_of(sweep_of(references, {"junk": JUNK, "good": outputs}), **options)
    assert (summary["recommendation"] is None) == bool(summary["no_recommendation"])
    return summary["no_recommendation"]


@pytest.mark.parametrize(
    ("references", "outputs", "options", "words"),
    [
        (BOTH, PLAIN, {}, "references are tokenized and lower-cased and the outputs are not"),
        (BOTH, PLAIN, {"lowercase": True}, "references are tokenized and the outputs"),
        (TOKENIZED, PLAIN, {"tokenize": "none"}, "references are tokenized and the outputs"),
        (LOWER, PLAIN, {}, "set lowercase=true"),
        (BOTH, PLAIN, {"metrics": ("ter",), "tokenize": "13a"}, "set metrics=[bleu] tokenize=13a"),
        (PLAIN, TOKENIZED, {}, "outputs are tokenized and the references"),
        (PAIRS, PAIRS, {}, "chrF reaches 100.00 and can decide"),
        (PLAIN, JUNK, {}, "BLEU is near zero in every cell"),
        (PAIRS, JUNK, {"metrics": ("ter",)}, "than with no output"),
        (PLAIN[:19] + [" "] * 21, PLAIN, {}, "21 of the 40 references are empty"),
        (PLAIN, PLAIN[:19] + [""] * 21, {}, "21 of 40 outputs are empty"),
    ],
)
def test_the_cause_is_named(references, outputs, options, words):
    assert words in cause(references, outputs, **options)


@pytest.mark.parametrize(
    ("references", "outputs", "options"),
    [
        (PLAIN, PLAIN, {}),
        (BOTH, BOTH, {}),
        (LOWER, PLAIN, {"lowercase": True}),
        (BOTH, PLAIN, {"lowercase": True, "tokenize": "13a"}),
        (BOTH, PLAIN, {"metrics": ("rouge",)}),
        (LOWER, PLAIN, {"metrics": ("ter",)}),
        (PAIRS, PAIRS, {"metrics": ("chrf",)}),
        ([f"{line[:-1]} ?" for line in PLAIN], [f"{line[:-1]}?" for line in PLAIN], {}),  # French
    ],
)
def test_sound_scores_decide(references, outputs, options):
    assert cause(references, outputs, **options) is None


def test_empty_references_are_counted():
    outputs = sweep_of(["", " ", *PLAIN[2:]], {"a": PLAIN})
    assert summary_of(outputs)["data"]["empty_references"] == 2


def test_a_cell_of_mostly_cut_outputs_is_never_the_answer():
    def with_cut(*widths):
        outputs = grid_of(PLAIN, lambda s: spoil(PLAIN, 0.3 - width(s) / 100), beam_size=[1, 2])
        cells = [
            replace(cell, measures=cell.measures | {"cut": 30 * (cell.search.beam_size in widths)})
            for cell in outputs.cells
        ]
        return summary_of(replace(outputs, cells=cells), margin=5)

    assert with_cut()["recommendation"]["use"] == "beam_size=1"
    assert with_cut(1)["recommendation"]["use"] == "beam_size=2"
    assert "30 of 40 outputs are cut off" in with_cut(1, 2)["no_recommendation"]
