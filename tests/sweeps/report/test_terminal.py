import itertools
import re
from dataclasses import replace

import pytest

from sweeps.analysis.scored import ScoredSweep
from sweeps.analysis.summary import summarize
from sweeps.options import AnalysisOptions
from sweeps.records import CellOutputs
from sweeps.report.advice import describe_selection
from sweeps.report.view import View
from sweeps.spelling import shortened
from tests.sweeps.analysis.synthetic import grid_of, publish, sentences, spoil, sweep_of, width

REFERENCES = sentences(200)
RULES = ["stay", "retire", "shrink", "refill", "collect"]
ALPHA_GRID = {"alpha": [0, 0.6, 1, 2.5], "normalize": ["final", "pruning"], "finished": RULES}


def outputs_for(search):
    return spoil(REFERENCES, 0.2 + 0.2 / min(width(search), 2) + abs(search.alpha - 1) / 10)


@pytest.fixture
def closing(capsys):
    """The closing text as running words, and the answer that ends it."""

    def run(outputs, **options):
        publish(outputs, AnalysisOptions(**options), None)
        text = capsys.readouterr().out
        lines, answer = text.splitlines(), text.rpartition("\n\n")[2].splitlines()
        assert max(len(line) for line in lines if not line.startswith("Use ")) <= 100
        assert len(answer) <= 4
        assert len(lines) <= 43  # MLflow's links and the deployment need the rest of 50
        assert answer[0].startswith(("Use ", "No recommendation.")) or len(outputs.cells) == 1
        return " ".join(text.split()), answer

    return run


def test_the_headline_sweep(closing):
    outputs = grid_of(REFERENCES, outputs_for, "transformers", beam_size=[1, 2, 3, 5, 10])
    text, answer = closing(outputs)
    for expected in ("toy", "200 sentences", "preset=transformers penalty=power", "Matters: beam"):
        assert expected in text
    assert f"Reference: {REFERENCES[0]} Output: {outputs.cells[1].hypotheses[0]}" in text
    assert answer[0] == "Use beam_size=2."
    assert re.search(
        r"\+[\d.]+ BLEU against beam_size=1 \(95% .*\), at 2.0× the model rows", answer[1]
    )
    assert re.search(r"95% confidence.* [\d.]+ BLEU better", answer[2]) and len(answer) == 3


def test_a_higher_score_that_is_passed_over_is_explained(closing):
    outputs = grid_of(REFERENCES, lambda s: spoil(REFERENCES, 0.5 / width(s)), beam_size=[1, 2, 4])
    text, answer = closing(outputs, max_cost=2.0)
    assert "beam_size=2." in answer[0] and "within max_cost" in answer[2]
    assert "Above max_cost, beam_size=4 scores +" in text
    assert re.search(r"beam_size=4 scores \+.*each doubling", closing(outputs, margin=27)[0])
    text, _ = closing(outputs, margin=15, baseline="beam_size=2")
    assert "too little to leave the baseline" in text


def test_every_edge_is_named_whether_or_not_its_key_is_shown_to_matter(closing):
    def outputs(search):
        lines = spoil(REFERENCES, 0.5 / width(search))
        return REFERENCES[:3] + lines[3:] if search.alpha == 1 else lines

    _, answer = closing(grid_of(REFERENCES, outputs, beam_size=[1, 2], alpha=[0.6, 1]))
    assert "beam_size above 2 or alpha above 1" in answer[3]


def test_a_sweep_that_cannot_decide_still_names_a_cell(closing):
    few = REFERENCES[:8]
    outputs = grid_of(few, lambda s: spoil(few, 0.3 - width(s) / 100), seeds=1, beam_size=[1, 5])
    text, answer = closing(outputs)
    assert "beam_size=5." in answer[0] and re.search(r"more than [\d.]+ BLEU better", answer[2])
    assert "seed SE" not in text


def test_ter_is_read_the_right_way_round(closing):
    _, answer = closing(grid_of(REFERENCES, outputs_for, beam_size=[1, 2]), metrics=("ter",))
    assert "beam_size=2." in answer[0] and re.search(r"-[\d.]+ TER against", answer[1])


def test_a_grid_of_many_keys_fits_and_spells_out_its_cells(closing):
    few, keys = (
        REFERENCES[:40],
        ["min_len", "no_repeat_ngram_size", "length_offset", "max_len_extra"],
    )
    axes = {"beam_size": [2, 4], "alpha": [0.6, 1], "finished": RULES} | {k: [0, 1] for k in keys}
    outputs = grid_of(few, lambda s: spoil(few, 0.5 / s.beam_size - s.min_len / 10), **axes)
    text, answer = closing(
        outputs, compare=list(itertools.pairwise(c.name for c in outputs.cells[:9]))
    )
    assert all(f" {key}=" in answer[0] for key in axes) and "beam_size=4" in answer[0]
    assert "more pairs" in text and not re.search(r"cell \d|keys differ", text)


@pytest.mark.parametrize(
    ("best", "named"),
    [
        ("greedy", "strategy=greedy"),
        ("sample", "strategy=sample top_k=5 temperature=0.5"),
        ("mbr", "strategy=mbr top_k=5 samples=4 temperature=0.5"),
    ],
)
def test_the_answer_has_every_key_that_matters_and_no_other(best, named, closing):
    def outputs(search):
        return spoil(REFERENCES, 0.2 * (search.strategy != best) + search.temperature / 10)

    given = {"top_k": [5], "samples": [4], "alpha": [0.6], "sampling_seed": [3]}
    swept = {"strategy": ["sample", "greedy", "mbr"], "temperature": [0.5, 1]}
    grid = grid_of(REFERENCES, outputs, "transformers", **swept, **given)
    grid = replace(grid, axes=list(swept), provenance=grid.provenance | {"given": list(given)})
    text, answer = closing(grid)
    assert answer[0] == f"Use {named}." and "top_k=5 top_p=1 samples=4" in text


def shortened_by(lines, share):
    return [" ".join(words[: round(len(words) * share)]) for words in map(str.split, lines)]


@pytest.mark.parametrize(
    ("share", "words"),
    [
        (
            lambda s: 0.6 + s.alpha / 10,
            "? Too weak. Under finished=stay normalize=final its outputs are 0.6",
        ),
        (lambda s: 0.3 if s.alpha > 2 else 1, "? Undecided, leaning to neither."),
        (lambda s: 0.7 if s.normalize == "pruning" else 1, "? Blunted by pruning."),
        (lambda s: 0.6 + s.alpha / 10 * (s.normalize == "final"), "? Both."),
        (lambda s: 1 - s.alpha / 10, "? Neither: it is too strong."),
    ],
)
@pytest.mark.parametrize("placements", [["final", "pruning"], ["pruning", "final"]])
def test_the_alpha_question_is_answered_in_its_own_terms(share, words, placements, closing):
    def outputs(search):
        return shortened_by(REFERENCES, share(search))

    axes = ALPHA_GRID | {"normalize": placements}
    text, _ = closing(grid_of(REFERENCES, outputs, **axes), baseline="alpha=0.6 normalize=final")
    assert f"Is alpha 0.6 too weak, or blunted by pruning{words}" in text
    assert "23 distinct searches among the 40 cells" in text


def test_an_undecided_alpha_question_says_which_way_it_leans(closing):
    def outputs(search):
        lines = shortened_by(REFERENCES, 0.7)
        return REFERENCES[:3] + lines[3:] if search.alpha > 2 else lines

    text, _ = closing(grid_of(REFERENCES, outputs, **ALPHA_GRID | {"finished": ["stay"]}))
    assert "? Undecided, leaning to too weak." in text


def test_flattery_is_reported_only_where_it_happened():
    def selection(outputs_for):
        outputs = grid_of(REFERENCES, outputs_for, beam_size=range(1, 21))
        return describe_selection(View(summarize(ScoredSweep(outputs, AnalysisOptions()))))

    assert "flatters" in selection(lambda s: spoil(REFERENCES, 0.3, seed=width(s)))
    assert not selection(lambda s: spoil(REFERENCES, 0.1 if width(s) == 7 else 0.4, seed=width(s)))


def test_search_diagnostics_are_shown(closing):
    measures = {"search_error_rate": 0.125, "proved_share": 0.5, "distinct_ngrams": 0.25, "cut": 3}
    text, _ = closing(sweep_of(REFERENCES, [CellOutputs("a", {}, REFERENCES, measures=measures)]))
    assert all(fact in text for fact in ("12.5%", "50.0%", "25.0%", "3 outputs cut off"))


def test_models_in_one_folder_go_by_their_own_names(closing):
    grid = grid_of(REFERENCES, outputs_for, beam_size=[1, 2])
    cells = [
        replace(cell, name=f"model={path} {cell.name}", settings=cell.settings | {"model": path})
        for path in ("/checkpoints/en-de/small", "/checkpoints/en-de/smaller")
        for cell in grid.cells
    ]
    text, _ = closing(replace(grid, cells=cells, axes=["model", "beam_size"]))
    assert " small 1 " in text and " smaller 2 " in text


@pytest.mark.parametrize(
    "texts",
    [
        [f"{'long ' * 30}{middle} {'tail ' * 30}" for middle in "abc"],
        [f"{a}{'x' * 50}{b}{'y' * 50}{a}" for a in "ab" for b in "cd"],
        ["a/" * 20, "a/" * 21],
    ],
)
def test_long_values_stay_distinct(texts):
    short = shortened(texts)
    assert len(set(short)) == len(texts) and all(0 < len(text) <= 24 for text in short)


def test_a_long_path_among_other_values_is_labelled_by_its_name():
    texts = ["null", "examples/prompts/chat.yaml", "Translate this into German: {source}"]
    assert shortened(texts) == ["null", "chat.yaml", "Translate this into…"]


def test_a_requested_pair_keeps_its_figures_however_long_its_names(closing):
    outputs = grid_of(REFERENCES, outputs_for, **ALPHA_GRID)
    text, _ = closing(outputs, compare=[("cell 11", "cell 19")])
    pair = re.search(r"alpha=0.6 finished=refill against .*?identical\.", text)
    assert re.search(r"BLEU \(\S+ to \S+\), identical\.$", pair[0])


def test_a_users_metric_that_never_varies_still_gets_an_answer(closing, tmp_path):
    (tmp_path / "own.py").write_text("def valid(hypothesis, references, source):\n    return 1\n")
    outputs = grid_of(REFERENCES, outputs_for, beam_size=[1, 2])
    text, answer = closing(outputs, metrics=(f"{tmp_path / 'own.py'}:valid",))
    assert "beam_size=1." in answer[0] and "valid" in answer[1] and "Matters" not in text


def test_overshooting_at_a_large_alpha_does_not_hide_blunting(closing):
    def outputs(search):
        if search.normalize == "pruning" and search.alpha > 2:
            return [line + " und" * 20 for line in REFERENCES]
        return shortened_by(REFERENCES, 0.8 if search.normalize == "pruning" else 1)

    text, _ = closing(grid_of(REFERENCES, outputs, **ALPHA_GRID | {"finished": ["stay"]}))
    assert "? Blunted by pruning." in text and "it shortens them" in text


def test_pruning_is_cleared_only_at_the_alphas_that_were_compared(closing, monkeypatch):
    def outputs(search):
        is_lost = search.normalize == "pruning" and search.alpha > 2
        return shortened_by(REFERENCES, 0.5 if is_lost else 1)

    monkeypatch.setattr("sweeps.analysis.scored.MOST_COMPARISONS", 10)
    grid = grid_of(REFERENCES, outputs, alpha=[0.6, 1, 2.5], normalize=["final", "pruning"])
    assert "showed no effect on BLEU there." in closing(grid)[0]
