"""How cells with several samples, and those that choose among them, are shown."""

from dataclasses import replace

import pytest

from sweeps.analysis.join import pair_up
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.records.options import AnalysisOptions
from sweeps.report.plots.samples import curves_of, samples_plot
from sweeps.report.tables.details import formatted_tables
from sweeps.report.terminal import answer_lines, result_lines
from sweeps.report.view import View
from tests.sweeps.analysis.synthetic import grid_of, sentences, spoil

REFERENCES = sentences(40)


def grid(preset=None, **axes):
    outputs = grid_of(
        REFERENCES, lambda s: spoil(REFERENCES, 0.2 / (s.samples or 1)), preset, **axes
    )
    cells = [
        cell.with_samples(
            list(zip(*(spoil(REFERENCES, 0.2, n) for n in range(count)), strict=True))
        )
        if (count := cell.search.scored_samples) > 1
        else cell
        for cell in outputs.cells
    ]
    return replace(outputs, cells=cells)


def view_of(outputs, *metrics, **options):
    return View(summarize(ScoredSweep(outputs, AnalysisOptions(metrics=metrics, **options))))


def test_each_setting_is_one_curve_of_score_against_k_and_cost():
    view = view_of(grid(strategy=["greedy", "sample", "vote"], samples=[2, 8]), "pass@2")
    curves = {curve.name.split(",")[0]: curve.points for curve in curves_of(view)}
    assert curves["strategy=greedy"][0].tolist() == [1]
    assert curves["strategy=vote"][0].tolist() == [2, 8]
    ks, costs, scores = curves["strategy=sample"]
    largest = view.cell("strategy=sample samples=8")
    assert ks.tolist() == costs.tolist() == [1, 2, 4, 8]
    assert (costs[1], scores[1]) == (largest.cost, pytest.approx(largest.metrics["pass@2"]))
    assert [len(panel.lines) for panel in samples_plot(view, curves_of(view)).figure.axes] == [3, 3]
    assert not curves_of(view_of(grid(beam_size=[1, 2])))


def test_the_best_of_k_stands_beside_the_mean_however_many_keys_are_swept():
    keys = {"temperature": [0.5, 1], "top_p": [0.9, 1], "min_p": [0, 0.1], "top_k": [5, 50]}
    view = view_of(grid(strategy=["sample", "vote"], samples=[4], **keys), "exact_match", "pass@4")
    lines = result_lines(view, None)
    assert any({"EM", "pass@4", "verdict"} <= {*line.split()} for line in lines)
    assert max(map(len, lines)) <= 100


def test_more_samples_are_not_advised_for_a_mean():
    view = view_of(grid(strategy=["sample"], samples=[2, 3, 4]), "chrf")
    assert not view.recommendation.edges


@pytest.mark.parametrize(("metric", "is_said"), [("chrf", True), ("bleu", False)])
def test_the_answer_says_when_the_utility_decides(metric, is_said):
    view = view_of(grid(strategy=["greedy", "mbr"]), metric)
    assert any("flatters" in line for line in answer_lines(view)) == is_said


def test_outputs_with_no_answer_and_loops_are_counted_over_all_samples():
    outputs = grid(strategy=["sample"], samples=[4])
    numbers = [str(line) for line in range(40)]
    samples = [[f"It is {n}.", n, "No idea.", f"{n}" + " and so on" * 20] for n in numbers]
    corpus = replace(outputs.corpus, references=[numbers])
    outputs = replace(outputs, corpus=corpus, cells=[outputs.cells[0].with_samples(samples)])
    view = view_of(outputs, "exact_match", extract="number")
    assert view.best.metrics["exact_match"] == 75
    text = " ".join(result_lines(view, None))
    assert "40 outputs with no answer" in text
    assert "25.0%" in text
    counts = {each.heading: each.values[0] for each in formatted_tables(view)["cells"].columns}
    assert (counts["outputs"], counts["no answer"], counts["looping"]) == ("160", "40", "25.0%")


def test_a_value_that_a_search_ignores_is_not_listed():
    view = view_of(grid("transformers", strategy=["greedy", "sample"]))
    assert "top_k=50" in " ".join(result_lines(view, None)).split()


def test_the_answer_tells_joined_sweeps_with_equal_settings_apart():
    before, after = (
        grid_of(REFERENCES, lambda _, rate=rate: spoil(REFERENCES, rate), beam_size=[2, 4])
        for rate in (0.4, 0.1)
    )
    assert "number 2" in answer_lines(view_of(pair_up([before, after])[0]))[-1]
