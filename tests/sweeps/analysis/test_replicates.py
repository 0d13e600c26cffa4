import json
import statistics
from dataclasses import replace

import pytest

from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.study import ScoredStudy
from sweeps.analysis.summarize import summarize
from sweeps.analyze import analyze, main
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import Replicate, Study
from sweeps.report.text.advice import answer, remarks
from sweeps.report.view import View
from tests.sweeps.analysis import replicate_coverage
from tests.sweeps.analysis.synthetic import grid_of, publish, sentences, spoil, stored, width

OPTIONS = AnalysisOptions(average_over=("model", "data"), report=False)


def replicate(model, gain, data=0, size=150, noise=None):
    """Width 2 spoils `gain` less of the words than greedy search does."""
    references, noise = sentences(size, seed=data), model if noise is None else noise
    outputs = grid_of(
        references,
        lambda search: spoil(references, 0.3 - gain * (width(search) - 1), seed=noise),
        beam_size=[1, 2],
    )
    outputs = replace(
        outputs,
        corpus=replace(outputs.corpus, name=f"set{data}", sources=sentences(size, seed=50 + data)),
        cells=[replace(c, settings=c.settings | {"model": f"m{model}"}) for c in outputs.cells],
        provenance={"models": [{"name": f"m{model}", "description": "made up"}]},
    )
    return Replicate(
        f"model=m{model} data={data}", f"m{model}-{data}", f"m{model}", str(data), outputs
    )


def alone(each, **options):
    return ScoredSweep(each.outputs, AnalysisOptions(**options)).compare([(0, 1)])[0]


def mean_of(*replicates, **options):
    return ScoredStudy(Study(list(replicates)), replace(OPTIONS, **options)).compare([(0, 1)])[0]


def summary_of(*replicates, **options):
    return summarize(ScoredStudy(Study(list(replicates)), replace(OPTIONS, **options)))


@pytest.mark.parametrize("metric", ["bleu", "wer"])
def test_the_difference_is_the_mean_of_each_replicates_whatever_its_size(metric):
    replicates = [replicate(m, 0.03 * (m + 1), d, 60 + 90 * d) for m in range(3) for d in range(2)]
    deltas = [alone(each, metrics=(metric,)).delta for each in replicates]
    found = mean_of(*replicates, metrics=(metric,))
    assert found.delta == pytest.approx(statistics.fmean(deltas))
    assert found.replicate_se == pytest.approx(statistics.stdev(deltas) / 6**0.5)
    assert (found.verdict == "better") == (found.p_holm < 0.05)
    assert (found.ci_low * found.ci_high > 0) == (found.p < 0.05)


def test_copies_of_a_model_bring_no_evidence_and_other_sentences_do():
    one = alone(replicate(0, 0.03))
    copies = mean_of(*(replicate(m, 0.03, noise=0) for m in range(5)))
    assert (copies.ci_low, copies.ci_high) == pytest.approx((one.ci_low, one.ci_high))
    assert copies.replicate_se == pytest.approx(0)
    assert mean_of(*(replicate(0, 0.03, d, noise=d) for d in range(8))).se < 0.6 * one.se


def test_one_lucky_seed_shows_nothing():
    replicates = [replicate(m, gain) for m, gain in enumerate([0.25, 0, 0])]
    assert alone(replicates[0]).verdict == "better"
    assert mean_of(*replicates).verdict == "not distinguishable"
    found = summary_of(*replicates)
    assert not found.recommendation.decided
    assert "in 1 of 3 replicates" in " ".join(remarks(View(found)))


@pytest.mark.parametrize("metric", ["bleu", "wer"])
def test_a_lead_in_every_replicate_is_used_even_if_they_are_too_few_to_show_it(metric):
    summary = summary_of(replicate(0, 0.05), replicate(1, 0.2), metrics=(metric,))
    assert summary.comparisons[0].verdict == "not distinguishable"
    assert summary.recommendation.use == "beam_size=2"
    assert "in both replicates, too few to show" in " ".join(remarks(View(summary)))


def test_each_language_keeps_its_tokenizer():
    german, other = replicate(0, 0.1), replicate(0, 0.1, data=1)

    def chinese(lines):
        return ["".join(chr(0x4E00 + ord(c)) for c in line if c != " ") for line in lines]

    corpus = other.outputs.corpus
    outputs = replace(
        other.outputs,
        corpus=replace(corpus, references=[chinese(corpus.references[0])] * 2, langs="en-zh"),
        cells=[replace(c, hypotheses=chinese(c.hypotheses)) for c in other.outputs.cells],
    )
    other = replace(other, outputs=outputs)
    summary = summary_of(german, other)
    assert summary.comparisons[0].delta == pytest.approx(
        (alone(german).delta + alone(other).delta) / 2
    )
    assert all(f"tok:{name}" in summary.metrics["bleu"].signature for name in ("13a", "zh"))


def test_replicates_may_differ_in_their_documents_and_seeds():
    whole, cut = replicate(0, 0.1), replicate(0, 0.1, data=1, size=6)
    corpus = replace(cut.outputs.corpus, docs=list("aaabbb"))
    outputs = replace(cut.outputs, corpus=corpus, seed_lines=[[1, 2, 3], [4, 5, 6]])
    summary = summary_of(whole, replace(cut, outputs=outputs))
    assert len(summary.seed_lines) == len(summary.cells[0].per_seed["bleu"]) == 2
    assert summary.units.count == 152


def test_a_replicate_with_meaningless_scores_is_named():
    sound, broken = replicate(0, 0.1), replicate(1, 0.1)
    cells = [replace(cell, hypotheses=[""] * 150) for cell in broken.outputs.cells]
    summary = summary_of(sound, replace(broken, outputs=replace(broken.outputs, cells=cells)))
    assert summary.recommendation is None
    assert summary.no_recommendation.startswith("With model=m1 data=0:")


@pytest.mark.parametrize(("models", "sets"), [(3, 1), (1, 5), (5, 2)])
@pytest.mark.slow
def test_intervals_hold_the_truth(models, sets):
    real = [replicate(m, gain, size=300) for m, gain in enumerate([0.15, 0.2, 0.25])]
    population = replicate_coverage.Population(Study(real))
    rows, _ = replicate_coverage.coverage(population, models, sets, 100, trials=200)
    assert 0.9 <= rows <= 0.99


@pytest.mark.slow
def test_a_study_is_analysed_again_from_its_folder(tmp_path, capsys):
    study, folder = (
        Study([replicate(m, 0.1, d) for m in range(2) for d in range(2)]),
        tmp_path / "s",
    )
    publish(study, OPTIONS, folder)
    before = stored(folder)
    assert stored(folder / "m1-0")["recommendation"] is None
    assert stored(folder / "m1-0")["comparisons"][0]["delta"] == alone(study.replicates[2]).delta

    main([str(folder), "--out", str(folder), "--no-report"])
    assert stored(folder) == before
    tables = analyze(folder, metrics="chrf")
    assert tables["comparisons"].delta[0] == mean_of(*study.replicates, metrics=("chrf",)).delta
    assert len(tables["replicates"]) == 8
    assert analyze(folder / "m1-0")["comparisons"].delta[0] == alone(study.replicates[2]).delta

    (tmp_path / "summary.json").write_text(json.dumps(before))
    capsys.readouterr()
    main([str(tmp_path / "summary.json"), "--out", str(tmp_path / "shown")])
    assert "m1, 0" in (tmp_path / "shown/plots/replicates.svg").read_text()
    assert "in all 4 replicates" in capsys.readouterr().out


@pytest.mark.slow
def test_finished_sweeps_compete_with_a_warning_or_are_averaged(tmp_path, capsys):
    replicates, plain = [replicate(m, 0.03 * m) for m in range(3)], AnalysisOptions(report=False)
    folders = [str(tmp_path / each.folder) for each in replicates]
    for each in replicates:
        publish(each.outputs, plain, tmp_path / each.folder)
    capsys.readouterr()
    main([*folders, "--out", str(tmp_path / "rivals"), "--no-report"])
    assert "set average_over=model" in " ".join(capsys.readouterr().out.splitlines()[-4:])
    for given in (folders, [tmp_path / "rivals"]):
        found = analyze(*given, average_over="model")["comparisons"].iloc[0]
        assert (found.delta, found.ci_low) == (
            mean_of(*replicates).delta,
            mean_of(*replicates).ci_low,
        )


@pytest.mark.parametrize(("is_speech", "units"), [(True, 10), (False, 20)])
def test_test_sets_share_their_speakers_and_not_their_documents(is_speech, units):
    def grouped(each):
        docs = [str(line // 15) for line in range(150)]
        corpus = replace(each.outputs.corpus, docs=docs, is_speech=is_speech)
        return replace(each, outputs=replace(each.outputs, corpus=corpus))

    assert summary_of(*(grouped(replicate(0, 0.03, d)) for d in range(2))).units.count == units


def test_a_provisional_study_counts_shared_sentences_once():
    def cut_short(model, data):
        size = 60 + 10 * model
        each = replicate(model, 0.03, data, size)
        return replace(each, outputs=replace(each.outputs, unfinished=100 - size))

    summary = summary_of(*(cut_short(model, data) for model in range(2) for data in range(2)))
    assert answer(View(summary))[0].startswith("Provisional, on 120 of 200 sentences.")
