"""The closing text: which cells, figures and verdicts it shows, and that it fits a screen."""

import itertools
import re
from dataclasses import replace
from typing import NamedTuple

import pytest

from sweeps.display import shortened
from sweeps.records.outputs import CellOutputs
from sweeps.report.terminal import answer_lines, result_lines
from sweeps.report.text.advice import describe_selection, remarks
from sweeps.report.text.alpha_answer import (
    answer_alpha,
    judge_placement,
    judge_strength,
    leading_finding,
)
from sweeps.report.view import View
from tests.sweeps.analysis.synthetic import grid_of, sentences, spoil, sweep_of, width
from tests.sweeps.report.samples import view_of

REFERENCES = sentences(200)
RULES = ["stay", "retire", "shrink", "refill", "collect"]
ALPHA_GRID = {"alpha": [0, 0.6, 1, 2.5], "normalize": ["final", "pruning"], "finished": ["stay"]}


class Closing(NamedTuple):
    view: View
    lines: list[str]
    answer: list[str]

    @property
    def text(self):
        return " ".join(" ".join(self.lines).split())

    @property
    def use(self):
        return settings_in(self.answer[0])

    def row(self, *names):
        (found,) = (row for row in map(str.split, self.lines) if row[: len(names)] == list(names))
        return found


def settings_in(text):
    return dict(re.findall(r"(\w+)=(\S*[^\s.,])", text))


def figures_in(text):
    return [float(each) for each in re.findall(r"(?<![=\w.])[+-]?\d+\.\d+", text)]


def printed(*values):
    return pytest.approx(values, abs=0.0051)


def closing(outputs, **options):
    view = view_of(outputs, **options)
    lines, answer = result_lines(view, outputs), answer_lines(view)
    assert max(map(len, lines + answer[1:])) <= 100
    assert len(answer) <= 4
    assert len(lines + answer) <= 40  # the files and MLflow's links need the rest of 50
    return Closing(view, lines, answer)


def outputs_for(search):
    return spoil(REFERENCES, 0.2 + 0.2 / min(width(search), 2) + abs(search.alpha - 1) / 10)


def test_the_headline_sweep():
    outputs = grid_of(REFERENCES, outputs_for, "transformers", beam_size=[1, 2, 3, 5, 10])
    shown = closing(outputs)
    for fact in ("toy", "200", REFERENCES[0], outputs.cells[1].hypotheses[0]):
        assert fact in shown.text
    assert settings_in(shown.text).items() >= {"preset": "transformers", "alpha": "0.6"}.items()
    assert shown.row("1")[-1] == "baseline" and shown.row("2")[-3:] == ["better", "<-", "use"]

    first, gain, loss = shown.answer
    change = shown.view.change(shown.view.use)
    assert settings_in(first) == {"beam_size": "2"} and settings_in(gain) == {"beam_size": "1"}
    assert figures_in(gain) == printed(change.delta, change.joint_low, change.joint_high, 2)
    assert "model rows" in gain
    assert figures_in(loss) == printed(shown.view.recommendation.shortfall)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_cost": 2.0}, "max_cost"),
        ({"margin": 27}, "27"),
        ({"margin": 15, "baseline": "beam_size=2"}, "baseline"),
    ],
)
def test_a_higher_score_that_is_passed_over_is_explained(options, cause):
    outputs = grid_of(REFERENCES, lambda s: spoil(REFERENCES, 0.5 / width(s)), beam_size=[1, 2, 4])
    shown = closing(outputs, **options)
    view, (remark,) = shown.view, remarks(shown.view)
    assert remark in shown.text and cause in remark
    assert settings_in(remark) == {"beam_size": "4"} and shown.use["beam_size"] != "4"
    assert figures_in(remark)[:1] == printed(view.merit(view.best) - view.merit(view.use))
    assert ("max_cost" in shown.answer[2]) == ("max_cost" in options)


def test_every_edge_is_named_whether_or_not_its_key_is_shown_to_matter():
    def outputs(search):
        lines = spoil(REFERENCES, 0.5 / width(search))
        return REFERENCES[:3] + lines[3:] if search.alpha == 1 else lines

    last = closing(grid_of(REFERENCES, outputs, beam_size=[1, 2], alpha=[0.6, 1])).answer[3]
    assert re.findall(r"(\w+) above (\d)", last) == [("beam_size", "2"), ("alpha", "1")]


def test_a_sweep_that_cannot_decide_still_names_a_cell():
    few = REFERENCES[:8]
    outputs = grid_of(few, lambda s: spoil(few, 0.3 - width(s) / 100), seeds=1, beam_size=[1, 5])
    shown = closing(outputs)
    assert shown.use["beam_size"] == "5" and "unclear" in shown.row("5")
    assert figures_in(shown.answer[2])[0] > 1 and "SE" not in shown.row("beam_size")


def test_ter_is_read_the_right_way_round():
    shown = closing(grid_of(REFERENCES, outputs_for, beam_size=[1, 2]), metrics=("ter",))
    assert shown.use["beam_size"] == "2" and "better" in shown.row("2")
    assert figures_in(shown.answer[1])[0] < 0 and "TER" in shown.answer[1]


@pytest.mark.slow
def test_a_grid_of_many_keys_fits_and_spells_out_its_cells():
    few = REFERENCES[:40]
    keys = ["min_len", "no_repeat_ngram_size", "length_offset", "max_len_extra"]
    axes = {"beam_size": [2, 4], "alpha": [0.6, 1], "finished": RULES} | {k: [0, 1] for k in keys}
    outputs = grid_of(few, lambda s: spoil(few, 0.5 / s.beam_size - s.min_len / 10), **axes)
    shown = closing(outputs, compare=list(itertools.pairwise(c.name for c in outputs.cells[:9])))
    assert shown.use.keys() >= axes.keys() and shown.use["beam_size"] == "4"
    assert "comparisons.csv" in shown.text and not re.search(r"cell \d|keys differ", shown.text)


@pytest.mark.parametrize(
    ("best", "keys"),
    [
        ("greedy", {}),
        ("sample", {"top_k": "5", "temperature": "0.5", "sampling_seed": "3", "samples": "4"}),
        ("mbr", {"top_k": "5", "temperature": "0.5", "sampling_seed": "3", "samples": "4"}),
    ],
)
def test_the_answer_has_every_key_that_matters_and_no_other(best, keys):
    def outputs(search):
        return spoil(REFERENCES, 0.2 * (search.strategy != best) + search.temperature / 10)

    given = {"top_k": [5], "samples": [4], "alpha": [0.6], "sampling_seed": [3]}
    swept = {"strategy": ["sample", "greedy", "mbr"], "temperature": [0.5, 1]}
    grid = grid_of(REFERENCES, outputs, "transformers", **swept, **given)
    grid = replace(grid, axes=list(swept), provenance=grid.provenance | {"given": list(given)})
    shown = closing(grid)
    assert shown.use == {"strategy": best} | keys
    assert settings_in(shown.text).items() >= {"top_k": "5", "top_p": "1", "samples": "4"}.items()


def shortened_by(lines, share):
    return [" ".join(words[: round(len(words) * share)]) for words in map(str.split, lines)]


def alpha_verdict(shown):
    """The words between the question and the evidence."""
    paragraph = answer_alpha(shown.view)
    assert paragraph in shown.text
    return paragraph.partition("? ")[2].partition(". ")[0].lower()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "strength", "blunts", "word"),
    [
        (lambda s: 0.6 + s.alpha / 10, "too weak", False, "too weak"),
        (lambda s: 0.3 if s.alpha > 2 else 1, "unclear", False, "neither"),
        (lambda s: 0.7 if s.normalize == "pruning" else 1, "unclear", True, "blunted"),
        (lambda s: 0.6 + s.alpha / 10 * (s.normalize == "final"), "too weak", True, "both"),
        (lambda s: 1 - s.alpha / 10, "too strong", False, "too strong"),
    ],
)
@pytest.mark.parametrize("placements", [["final", "pruning"], ["pruning", "final"]])
def test_the_alpha_question_is_answered_in_its_own_terms(share, strength, blunts, word, placements):
    axes = ALPHA_GRID | {"normalize": placements, "finished": RULES}
    grid = grid_of(REFERENCES, lambda s: shortened_by(REFERENCES, share(s)), **axes)
    shown = closing(grid, baseline="alpha=0.6 normalize=final")
    finding, verdict = leading_finding(shown.view), alpha_verdict(shown)
    assert finding.finished == "stay" and judge_strength(shown.view, finding) == strength
    assert (judge_placement(shown.view, finding) == "blunts") == blunts
    assert word in verdict and ("undecided" in verdict) == (word == "neither")
    assert re.search(r"\b23\b\D+\b40\b", shown.text)  # searches among cells


def test_an_undecided_alpha_question_says_which_way_it_leans():
    def outputs(search):
        lines = shortened_by(REFERENCES, 0.7)
        return REFERENCES[:3] + lines[3:] if search.alpha > 2 else lines

    verdict = alpha_verdict(closing(grid_of(REFERENCES, outputs, **ALPHA_GRID)))
    assert "undecided" in verdict and "too weak" in verdict


def test_overshooting_at_a_large_alpha_does_not_hide_blunting():
    def outputs(search):
        if search.normalize == "pruning" and search.alpha > 2:
            return [line + " und" * 20 for line in REFERENCES]
        return shortened_by(REFERENCES, 0.8 if search.normalize == "pruning" else 1)

    shown = closing(grid_of(REFERENCES, outputs, **ALPHA_GRID))
    assert "blunted" in alpha_verdict(shown) and "shortens" in shown.text


@pytest.mark.parametrize("is_all_compared", [False, True])
def test_pruning_is_cleared_only_at_the_alphas_that_were_compared(is_all_compared):
    def outputs(search):
        lines = shortened_by(REFERENCES, 0.9)
        return [REFERENCES[0], *lines[1:]] if search.normalize == "pruning" else lines

    view = view_of(grid_of(REFERENCES, outputs, **ALPHA_GRID))
    if not is_all_compared:  # as in a very large grid
        rows = view.summary.comparisons
        rows[:] = [row for row in rows if row.axis != "normalize" or "alpha=2.5" not in row.cell]
    assert ("any alpha" in answer_alpha(view)) == is_all_compared


def test_flattery_is_reported_only_where_it_happened():
    def selection(outputs_for):
        return describe_selection(view_of(grid_of(REFERENCES, outputs_for, beam_size=range(1, 21))))

    picked, held_out = figures_in(selection(lambda s: spoil(REFERENCES, 0.3, seed=width(s))))
    assert picked > held_out
    clear = selection(lambda s: spoil(REFERENCES, 0.1 if width(s) == 7 else 0.4, seed=width(s)))
    assert len(figures_in(clear)) == 1


def test_search_diagnostics_are_shown():
    measures = {"search_error_rate": 0.125, "proved_share": 0.5, "distinct_ngrams": 0.25, "cut": 37}
    shown = closing(sweep_of(REFERENCES, [CellOutputs("a", {}, REFERENCES, measures=measures)]))
    assert {"12.5%", "50.0%", "25.0%", "37"} <= set(shown.text.split())


def test_models_in_one_folder_go_by_their_own_names():
    grid = grid_of(REFERENCES, outputs_for, beam_size=[1, 2])
    cells = [
        replace(cell, name=f"model={path} {cell.name}", settings=cell.settings | {"model": path})
        for path in ("/checkpoints/en-de/small", "/checkpoints/en-de/smaller")
        for cell in grid.cells
    ]
    shown = closing(replace(grid, cells=cells, axes=["model", "beam_size"]))
    assert shown.row("small", "1") and shown.row("smaller", "2")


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


def test_a_requested_pair_keeps_its_figures_however_long_its_names():
    outputs = grid_of(REFERENCES, outputs_for, **ALPHA_GRID | {"finished": RULES})
    shown = closing(outputs, compare=[("cell 11", "cell 19")])
    row = next(row for row in shown.view.summary.comparisons if row.requested)
    pair = re.search(r"alpha=0.6 finished=refill .*? identical", shown.text)[0]
    assert figures_in(pair) == printed(row.delta, row.joint_low, row.joint_high)


def test_a_users_metric_that_never_varies_still_gets_an_answer(tmp_path):
    (tmp_path / "own.py").write_text("def valid(hypothesis, references, source):\n    return 1\n")
    outputs = grid_of(REFERENCES, outputs_for, beam_size=[1, 2])
    shown = closing(outputs, metrics=(f"{tmp_path / 'own.py'}:valid",))
    assert shown.use["beam_size"] == "1" and "valid" in shown.answer[1]
    assert "Matters" not in shown.text
