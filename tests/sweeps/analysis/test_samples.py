"""Cells with several samples for each input: their mean, and the best of k."""

import json
import math
import random
from dataclasses import replace
from itertools import combinations
from statistics import fmean

import pytest
from sacrebleu import corpus_bleu, corpus_ter, sentence_ter

from decoding import InputError
from sweeps.analysis import check_options
from sweeps.analysis.best_of_k import check_planned
from sweeps.analysis.join import pair_up, with_files
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.study import score
from sweeps.analysis.summarize import summarize
from sweeps.analyze import analyze
from sweeps.folder import read_folder, read_summary, texts_key
from sweeps.metrics import full_names
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs, Replicate, Study
from sweeps.records.scorers import Scorer
from tests.sweeps.analysis.synthetic import grid_of, publish, sentences, spoil, sweep_of

REFERENCES = sentences(30)


def drawn(rate, count, seed=0):
    columns = (spoil(REFERENCES, rate, seed=100 * seed + each) for each in range(count))
    return list(map(list, zip(*columns, strict=True)))


def cell(name, samples, **settings):
    return CellOutputs(name, settings, []).with_samples(samples)


def scored(metrics, *cells):
    return ScoredSweep(sweep_of(REFERENCES, list(cells)), AnalysisOptions(metrics=tuple(metrics)))


@pytest.mark.parametrize(("fewest", "most", "k"), [(4, 4, 4), (5, 12, 3), (1_500, 1_500, 700)])
def test_pass_at_k_is_the_closed_formula(fewest, most, k):
    stream = random.Random(0)
    sizes = [stream.randint(fewest, most) for _ in REFERENCES]
    right = [stream.randint(0, 4) for _ in REFERENCES]
    samples = [
        stream.sample([text] * c + [f"wrong {each % 3}" for each in range(n - c)], n)
        for text, n, c in zip(REFERENCES, sizes, right, strict=True)
    ]
    found = scored([f"pass@{k}", f"exact_match@{k}", "exact_match"], cell("a", samples)).scores
    counts = list(zip(sizes, right, strict=True))
    expected = 100 * fmean(1 - math.comb(n - c, k) / math.comb(n, k) for n, c in counts)
    assert found[f"pass@{k}"].whole[0] == pytest.approx(expected, abs=1e-8)
    assert found[f"exact_match@{k}"].whole[0] == found[f"pass@{k}"].whole[0]
    assert found["exact_match"].whole[0] == pytest.approx(100 * fmean(c / n for n, c in counts))


def test_the_mean_is_the_corpus_score_of_all_samples():
    samples = drawn(0.3, 4)
    found = scored(["bleu", "bleu@1"], cell("a", samples)).scores
    texts, references = sum(samples, []), [text for text in REFERENCES for _ in range(4)]  # noqa: RUF017
    assert found["bleu"].whole[0] == pytest.approx(corpus_bleu(texts, [references]).score)
    assert found["bleu@1"].whole[0] == pytest.approx(found["bleu"].whole[0])
    assert found["mean_length"].whole[0] == pytest.approx(
        corpus_bleu(texts, [references]).sys_len / len(texts)
    )


def test_where_lower_is_better_the_best_of_every_pair_is_the_lowest():
    samples = drawn(0.3, 3)
    best = [
        (min(pair, key=lambda text, r=reference: sentence_ter(text, [r]).score), reference)
        for own, reference in zip(samples, REFERENCES, strict=True)
        for pair in combinations(own, 2)
    ]
    texts, references = map(list, zip(*best, strict=True))
    found = scored(["ter@2", "ter"], cell("a", samples)).scores
    assert found["ter@2"].whole[0] == pytest.approx(corpus_ter(texts, [references]).score)
    assert found["ter@2"].whole[0] < found["ter"].whole[0]


def test_neither_the_order_of_samples_nor_other_cells_change_a_score():
    samples, metrics = drawn(0.6, 6), ["bleu@3"]  # many tie, with no match at all
    alone = scored(metrics, cell("a", samples))
    backwards = cell("b", [own[::-1] for own in samples])
    beside = scored(metrics, backwards, cell("a", samples))
    assert beside.main.whole.tolist() == pytest.approx([alone.main.whole[0]] * 2, abs=1e-10)
    assert beside.compare([(0, 1)])[0].verdict == "identical outputs"


def test_a_cell_with_one_output_keeps_its_score_and_its_cost():
    one = CellOutputs("greedy", {}, spoil(REFERENCES, 0.1), measures={"work": 10})
    several = replace(cell("sample", drawn(0.1, 8)), measures={"work": 10})
    by_best = summarize(scored(["pass@4", "exact_match"], one, several))
    greedy, sample = by_best.cells
    assert greedy.metrics["pass@4"] == greedy.metrics["exact_match"]
    assert (greedy.cost, sample.cost) == (1, 4)
    assert (greedy.best_of, list(sample.best_of)) == ({}, [1, 2, 4, 8])
    assert sample.best_of[1] == pytest.approx(sample.metrics["exact_match"])
    assert sample.best_of[4] == pytest.approx(sample.metrics["pass@4"])
    assert by_best.units.count == len(REFERENCES)


def test_counts_cover_every_sample():
    samples = [[text, "", " ", text + " and so on" * 20] for text in REFERENCES]
    (found,) = summarize(scored(["chrf"], cell("a", samples))).cells
    assert (found.outputs, found.metrics["empty"], found.metrics["looping"]) == (120, 60, 30)


def test_a_k_above_the_number_drawn_is_refused():
    def planned(metric, *settings):
        check_planned([metric], [(f"cell{n}", each) for n, each in enumerate(settings)])

    four, vote = {"strategy": "sample", "samples": 4}, {"strategy": "vote", "samples": 8}
    planned("pass@4", {"strategy": "greedy"}, four, vote, {"strategy": "sample", "n_best": 4})
    with pytest.raises(InputError, match=r"pass@5 .* cell1 .* 4"):
        planned("pass@5", vote, four)
    with pytest.raises(InputError, match="strategy=sample samples=2"):
        planned("chrf@2", {"strategy": "beam", "n_best": 5}, vote)
    with pytest.raises(InputError, match=r"log .* 2"):
        scored(["pass@3"], cell("log", [["a", "b"], *drawn(0.1, 4)[1:]]))


@pytest.mark.parametrize("name", ["pass", "pass@0", "pass@k", "chrf@2@2", "mean_length@2", "x@2"])
def test_a_name_that_means_nothing_is_refused(name):
    corpus = sweep_of(REFERENCES, {}).corpus
    with pytest.raises(InputError, match="is not one of"):
        check_options(AnalysisOptions(metrics=(name,)), corpus, [])


def test_names_are_spelled_out():
    assert full_names(["Pass@2", "chrF++@2"]) == ["pass@2", "chrf++@2"]
    assert full_names(["rouge@2"]) == [f"{name}@2" for name in full_names(["rouge"])]


def test_a_study_averages_its_replicates_best_of_k():
    options = AnalysisOptions(metrics=("chrf@2", "chrf"))
    sweeps = [
        sweep_of(
            REFERENCES,
            [CellOutputs("one", {}, spoil(REFERENCES, 0.2)), cell("many", drawn(0.3, 3 + n, n))],
        )
        for n in range(2)
    ]
    study = Study([Replicate(f"m{n}", f"m{n}", f"m{n}", "", s) for n, s in enumerate(sweeps)])
    mean, alone = score(study, options), [ScoredSweep(each, options) for each in sweeps]
    for name in options.metrics:
        expected = (alone[0].scores[name].whole + alone[1].scores[name].whole) / 2
        assert mean.scores[name].whole == pytest.approx(expected)
    many = summarize(mean).cells[1]
    assert (many.outputs, list(many.best_of)) == (210, [1, 2, 3])
    assert many.best_of[2] == pytest.approx(many.metrics["chrf@2"])


def test_joining_keeps_the_samples():
    samples = drawn(0.3, 4)
    few, many = (sweep_of(REFERENCES, [cell("a", [s[:n] for s in samples])]) for n in (2, 4))
    assert [each.fewest_samples for each in pair_up([few, many, many])[0].cells] == [2, 4]
    assert texts_key(few) != texts_key(many)
    assert with_files(few, many).cells[1].samples == samples


def test_a_folder_keeps_the_samples_and_a_users_scores_of_them(tmp_path):
    samples = [own[: 2 + line % 2] for line, own in enumerate(drawn(0.3, 3))]
    raw = [[f"{text}\nand more" for text in own] for own in samples]
    outputs = sweep_of(REFERENCES, [cell("a", samples).with_samples(samples, raw)])
    calls = []

    def shortness(judged):
        calls.append(judged)
        return [float(len(each.hypothesis)) for each in judged]

    scorers = {"mine:short": Scorer("mine:short", "short", "v1", -1, shortness)}
    outputs = replace(outputs, corpus=replace(outputs.corpus, scorers=scorers))
    options = AnalysisOptions(metrics=("mine:short@2", "mine:short@1"), report=False)
    publish(outputs, options, tmp_path)
    assert len(calls) == 1

    again, (stored,) = read_folder(tmp_path), read_summary(tmp_path).cells
    assert (again.cells[0].samples, again.cells[0].raw_samples) == (samples, raw)
    assert (tmp_path / stored.hypotheses).read_text().splitlines() == [s[0] for s in samples]
    other = ScoredSweep(again, AnalysisOptions(metrics=("mine:short", "mine:short@2")))
    assert other.main.metric.label == "short"
    assert other.main.whole[0] == pytest.approx(stored.best_of[1])
    assert other.scores["mine:short@2"].whole[0] == stored.metrics["mine:short@2"]

    (tmp_path / stored.samples).write_text((json.dumps({"text": []}) + "\n") * len(samples))
    with pytest.raises(InputError, match="damaged"):
        read_folder(tmp_path)


def test_the_analyzer_does_not_replace_other_samples_that_begin_alike(tmp_path):
    samples = drawn(0.3, 4)
    for count in (2, 4):
        outputs = sweep_of(REFERENCES, [cell("a", [own[:count] for own in samples])])
        publish(outputs, AnalysisOptions(report=False), tmp_path / str(count))
    with pytest.raises(InputError):
        analyze(tmp_path / "2", out=tmp_path / "4")
    assert read_folder(tmp_path / "4").cells[0].samples == samples


def test_keys_that_an_older_folder_lacks_are_no_axes_when_it_is_joined(tmp_path):
    for name, widths in (("old", [2, 3]), ("new", [4, 5])):
        outputs = grid_of(
            REFERENCES, lambda s: spoil(REFERENCES, 1 / s.beam_size), beam_size=widths
        )
        publish(outputs, AnalysisOptions(report=False), tmp_path / name)
    summary = json.loads((path := tmp_path / "old/summary.json").read_text())
    for settings in (each["settings"] for each in summary["cells"]):
        del settings["candidates"], settings["utility"]
        settings["samples"] = 16
    del summary["options"]["extract"]
    path.write_text(json.dumps(summary))
    (tmp_path / "config.yaml").touch()  # as if they were subfolders of one sweep
    (joined,) = analyze(tmp_path / "old", tmp_path / "new").summaries.values()
    assert joined.axes == ["beam_size"]
