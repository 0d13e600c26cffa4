"""A swept `sampling_seed` gives replicates, in sweeps, races and the analyzer."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from decoding import InputError
from sweeps.analysis.join import pair_up
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analyze import main as analyze
from sweeps.cli.hydra_app import main
from sweeps.folder import read_folder, read_summary
from sweeps.reanalysis.inputs import read_subjects
from sweeps.records.options import AnalysisOptions
from tests.sweeps.analysis.synthetic import publish

# The tiny model's BLEU is zero, so a metric of the test's own decides.
METRICS = """
def liked(hypothesis, references, source):
    return 1 + sum(map(ord, hypothesis)) % 7

def letters(hypothesis, references, source):
    return len(hypothesis)
"""
DIES = """
import sys
rows = list(sys.stdin)
print("1\\n2\\n3") if len(rows) == 3 else sys.exit("out of order")  # it passes the first check
"""
GRID = "strategy=greedy,sample sampling_seed=0,1,2"
ROWS = ["strategy=greedy", "strategy=sample"]
SEEDS = [f"sampling_seed={seed}" for seed in range(3)]


@pytest.fixture
def study(sweep, monkeypatch):
    """Runs a sweep into the folder "o", and returns its summary."""
    monkeypatch.delitem(sys.modules, "judge", raising=False)  # an earlier test's
    monkeypatch.setattr(ScoredSweep, "count", lambda *_: 0)  # nor does the model end an output
    Path("judge.py").write_text(METRICS)

    def run(line, out="o"):
        sweep(f"metrics=[judge.py:liked] top_k=50 out={out} {line}", read=False)
        return read_summary(out)

    return run


@pytest.fixture
def many_sentences(sweep, sources):
    lines = [f"{sources[n % 12]} {sources[n // 12][: 20 + n % 3]}" for n in range(80)]
    Path("src.txt").write_text("\n".join(lines))
    Path("ref.txt").write_text("\n".join(reversed(lines)))


def names(cells):
    return [cell.name for cell in cells]


def scores(summary):
    return [cell.metrics[summary.main] for cell in summary.cells]


def test_each_row_is_the_mean_over_seeds_that_were_decoded_together(study):
    summary = study(f"{GRID} store=null")
    assert (names(summary.cells), names(summary.replicates)) == (ROWS, SEEDS)
    assert len({(each.model, each.data) for each in summary.replicates}) == 1
    assert summary.recommendation.use in ROWS and summary.test_sentences == 12
    alone = [study(f"strategy=greedy,sample {seed} store=null", seed) for seed in SEEDS]
    assert [each.scores for each in summary.replicates] == list(map(scores, alone))
    assert scores(summary)[1] == pytest.approx(sum(scores(each)[1] for each in alone) / 3)
    greedy = alone[0].cells[0].measures["rows_alone"]
    assert summary.model_rows <= sum(each.model_rows for each in alone) - greedy

    analyze(["o", "--out", "o", "--no-report"])
    assert read_summary("o").comparisons == summary.comparisons
    assert not list(Path("o").glob("*/tables"))


@pytest.mark.parametrize(
    ("line", "rows", "replicates"),
    [
        ("strategy=sample sampling_seed=0,1", ["strategy=sample"], 2),
        ("beam_size=1,2 sampling_seed=0,1", ["beam_size=1", "beam_size=2"], 0),
        ("cells=[{strategy:greedy},{strategy:sample}] sampling_seed=4,5", ROWS, 2),
        (
            "cells=[{strategy:greedy},{strategy:sample},{strategy:sample,sampling_seed:7}]",
            ROWS,
            2,
        ),
        (
            "strategy=sample top_k=2,3 top_p=0.5,1 together=[top_k,top_p] sampling_seed=0,1",
            ["top_k=2 top_p=0.5", "top_k=3 top_p=1"],
            2,
        ),
        ("strategy=sample top_k=range(2,9) sampling_seed=0,1,2 random_cells=1", ["top_k=2"], 3),
        (
            "strategy=sample top_k=2,3 sampling_seed=0,1 together=[top_k,sampling_seed]",
            ["top_k=2 sampling_seed=0", "top_k=3 sampling_seed=1"],
            0,
        ),
    ],
)
def test_any_grid_with_every_seed_is_averaged_and_its_config_repeats_it(
    study, line, rows, replicates
):
    summary = study(line)
    assert (names(summary.cells), len(summary.replicates)) == (rows, replicates)
    for number, folder in enumerate(["", *(each.folder for each in summary.replicates[-1:])]):
        shutil.copy(Path("o", folder, "config.yaml"), "again.yaml")
        main(["-cd", ".", "-cn", "again", f"out=r{number}", "tracking=false", "report=false"])
        assert scores(read_summary(f"r{number}")) == scores(read_summary(Path("o", folder)))


def test_each_seed_has_its_own_n_best_lists(study):
    study("strategy=sample n_best=2 sampling_seed=0,1")
    for seed in SEEDS[:2]:
        (path,) = Path("o", seed).glob("hypotheses/*.nbest.jsonl")
        best = [row["text"] for row in map(json.loads, path.open()) if row["rank"] == 1]
        (cell,) = read_folder(Path("o", seed)).cells
        assert best == (cell.raw or cell.hypotheses)


def test_seeds_go_with_average_over_and_confirm(study, tiny_model, sources):
    for name in ("m1", "m2"):
        shutil.copytree(tiny_model, name)
    Path("b.tsv").write_text("src\tref\n" + "".join(f"{s}!\t{s}\n" for s in sources[:6]))
    line = f"{GRID} model=m1,m2 average_over=model"
    use = study(line).recommendation.use
    baseline = next(row for row in ROWS if row != use)
    summary = study(f"{line} confirm=b.tsv baseline={baseline}")
    assert names(summary.replicates) == [f"model={m} {s}" for m in ("m1", "m2") for s in SEEDS]
    whole = study(f"{line} src=null ref=null data=b.tsv baseline={baseline}", "b")
    assert summary.confirmation.delta == whole.against_baseline()[use][whole.main].delta

    (subject,) = read_subjects(["o"], average_over="none")
    assert (len(subject.study.cells), names(subject.study.replicates)) == (4, SEEDS)
    (subject,) = read_subjects(["o"], average_over="model")
    assert (names(subject.study.cells), len(subject.study.replicates)) == (ROWS, 6)


def test_a_second_seed_does_not_widen_an_interval_as_a_second_model_would(study):
    def width(seeds):
        row = study(f"strategy=greedy,sample sampling_seed={seeds}").comparisons[0]
        return row.ci_high - row.ci_low

    assert all(width(f"{a},{a + 1}") < 1.2 * max(width(a), width(a + 1)) for a in (0, 2, 4))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("baseline=sampling_seed=1", "names a seed"),
        ("compare=[[sampling_seed=0,sampling_seed=1]]", "names a seed"),
        ("baseline=cell 3", "No cell matches"),
    ],
)
def test_a_seed_cannot_be_named(study, tiny_model, line, message, capsys):
    words = [f"model={tiny_model}", *GRID.split(), line]
    with pytest.raises(SystemExit, match="1"):
        main(words)
    assert message in capsys.readouterr().err
    assert not Path("results/store.db").exists()


def test_the_analyzer_averages_folders_that_differ_in_their_seed(study):
    expected = scores(study(GRID))
    for seed in SEEDS:
        study(f"strategy=sample {seed}", seed)
    study("strategy=greedy", "greedy")
    study("strategy=sample sampling_seed=0,1", "two")
    for number, folders in enumerate([SEEDS, ["two", SEEDS[2]]]):
        analyze(["greedy", *folders, "--out", f"joined{number}", "--no-report"])
        joined = read_summary(f"joined{number}")
        assert (names(joined.cells), names(joined.replicates)) == (ROWS, SEEDS)
        assert scores(joined) == pytest.approx(expected)


def test_the_analyzer_averages_a_folder_whose_seeds_were_cells(study):
    expected = scores(study(GRID))
    (flat,) = pair_up([read_folder(Path("o", seed)) for seed in SEEDS])
    options = AnalysisOptions(("judge.py:liked",), baseline=f"{ROWS[1]} {SEEDS[1]}", report=False)
    publish(flat, options, Path("flat"))
    analyze(["flat", "--out", "again", "--no-report"])
    again = read_summary("again")
    assert (again.baseline, scores(again)) == (ROWS[1], pytest.approx(expected))
    with pytest.raises(InputError, match="names a seed"):
        read_subjects(["flat"], baseline=SEEDS[1])


def test_seeds_with_equal_outputs_stay_one_study(study):
    study("strategy=sample top_k=1 sampling_seed=0,1")
    (subject,) = read_subjects(["o"])
    seeds = [each.outputs.cells[0].settings["sampling_seed"] for each in subject.study.replicates]
    assert seeds == [0, 1]


@pytest.mark.parametrize(
    "replicates",
    [
        "sampling_seed=0,1",
        "model=m1,m2 average_over=model",
        "src=src.txt,ref.txt average_over=data sampling_seed=0,1",
    ],
)
def test_a_race_drops_a_cell_from_every_replicate(study, many_sentences, tiny_model, replicates):
    for name in ("m1", "m2"):
        shutil.copytree(tiny_model, name)
    line = f"strategy=sample max_len=1,2,20 min_len=1 metrics=[judge.py:letters] {replicates}"
    raced, full = study(f"{line} race=true"), study(line, "full")
    assert [(cell.name, cell.dropped_after) for cell in raced.dropped] == [("max_len=2", 50)]
    assert scores(raced) == scores(full)[::2] and full.model_rows > 0
    assert raced.recommendation.use == full.recommendation.use
    analyze(["o", "--out", "again", "--no-report"])
    assert read_summary("again").dropped == raced.dropped


def test_a_metric_that_dies_in_a_race_costs_no_outputs(sweep, many_sentences, capsys):
    Path("dies.py").write_text(DIES)
    Path("dies.yaml").write_text(f"command: {sys.executable} dies.py\n")
    with pytest.raises(SystemExit, match="1"):
        sweep("max_len=2,3 metrics=[dies.yaml] race=true out=o")
    assert "out of order" in capsys.readouterr().err
    assert [len(cell.hypotheses) for cell in read_folder("o").cells] == [80, 80]


@pytest.mark.parametrize(
    "key", ["max_cost=1,5", "tokenize=13a,char", "cost=auto,work", "seeds=2,3", "langs=en-de,en-fr"]
)
def test_the_analyzer_keeps_apart_what_the_sweep_did(sweep, key):
    sweep(f"beam_size=1,2 {key} out=o", read=False)
    name, values = key.split("=")
    apart = [f"{name}={value}" for value in values.split(",")]
    analyze(["o", "--out", "again", "--no-report"])
    for folder in ("o", "again"):
        subjects = read_subjects([folder])
        assert [each.apart for each in subjects] == apart
    for subject, folder in zip(subjects, sorted(Path("o").glob("*=*")), strict=True):
        assert replace(subject.options, report=False) == read_summary(folder).options


def test_studies_stay_apart_unless_the_analyzer_is_given_their_key(sweep):
    sweep("strategy=greedy top_k=50 out=more")
    sweep("strategy=sample sampling_seed=0,1 max_cost=1,5 out=o", read=False)
    subjects = read_subjects(["o", "more"])
    found = [(s.options.max_cost, names(s.study.cells)) for s in subjects]
    assert found == [(1, ROWS[::-1]), (5, ROWS[::-1])]
    (subject,) = read_subjects(["o"], max_cost=2, cost="work")
    assert (subject.options.cost, len(subject.study.replicates)) == ("work", 2)
