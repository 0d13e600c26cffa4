import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from decoding import InputError
from sweeps import log
from sweeps.analyze import analyze
from sweeps.folder import read_folder, read_summary
from sweeps.records.options import AnalysisOptions
from sweeps.tracking import log_sweep, read_experiment
from tests.sweeps.analysis.synthetic import publish

pytestmark = pytest.mark.slow


def contents(runs):
    return [run.to_dictionary() for run in runs]


def failing(*_, **__):
    raise RuntimeError("out of order")


def files_of(store, run):
    return Path(store.client.download_artifacts(run.info.run_id, ""))


def test_each_cell_is_a_finished_run(store, sweep):
    folder = sweep(metrics=("bleu", "chrf++"))
    store.log(folder)
    runs, summary = store.runs(), read_summary(folder)
    assert list(runs) == ["beam_size=1", "beam_size=2", "beam_size=5"]
    assert {run.info.status for run in runs.values()} == {"FINISHED"}

    run, cell = runs["beam_size=2"], summary.cells[1]
    params, metrics = run.data.params, run.data.metrics
    assert (params["beam_size"], params["alpha"], params["preset"]) == ("2", "0.6", "null")
    assert "max_len" not in params
    assert (metrics["bleu"], metrics["chrfpp"]) == (cell.metrics["bleu"], cell.metrics["chrf++"])
    assert metrics["cost"] == cell.cost
    for metric in ("bleu", "mean_length"):
        assert [metrics[f"{metric}_seed_{n}"] for n in (1, 2, 3)] == cell.per_seed[metric]
    comparison = summary.against_baseline()[cell.name]["bleu"]
    for part in ("delta", "se", "seed_se", "ci_low", "joint_low", "joint_high", "p", "p_holm"):
        assert metrics[f"bleu_{part}"] == getattr(comparison, part)
    assert run.data.tags["model_fingerprint"] == "abc"
    outputs = files_of(store, run) / "hypotheses.txt"
    assert outputs.read_bytes() == (folder / cell.hypotheses).read_bytes()


def test_samples_come_back_and_other_ones_make_another_sweep(store, sweep, tmp_path):
    first = read_folder(sweep())
    for other in ("one", "another"):
        cells = [c.with_samples([[text, other] for text in c.hypotheses]) for c in first.cells]
        options = AnalysisOptions(metrics=("chrf@2",), report=False)
        publish(replace(first, cells=cells), options, tmp_path / other)
        store.log(tmp_path / other)
    found = {cell.samples[0][1] for each in store.read() for cell in each.cells}
    assert found == {"one", "another"}


def test_every_run_leads_to_the_report_without_holding_it(store, sweep):
    folder = sweep()
    runs = store.log(folder)
    for run in runs:
        link = re.search(r"/runs/(\w+)/artifacts/(.*?)\?", run.data.tags["mlflow.note.content"])
        report = Path(store.client.download_artifacts(*link.groups()))
        assert report.read_bytes() == (folder / "report.html").read_bytes()
    assert (files_of(store, runs[0]) / link[2]).with_name("deploy").joinpath("run.py").exists()
    assert [path.name for path in files_of(store, runs[1]).iterdir()] == ["hypotheses.txt"]


def test_the_deciding_metric_decides(store, sweep):
    folder = sweep(range(9, 0, -1), metrics=("ter", "bleu"), baseline="beam_size=1", max_cost=2)
    runs, summary = store.log(folder), read_summary(folder)
    cells = {cell.name: cell for cell in summary.cells}
    assert [run.data.metrics["ter"] for run in runs] == sorted(
        cell.metrics["ter"] for cell in summary.cells
    )
    columns = set(store.view["selectedColumns"])
    assert {"metrics.`ter_delta`", "params.`beam_size`", "tags.`verdict`"} <= columns
    assert "bleu" not in str(columns)
    for run in runs[:-1]:
        name, data = run.info.run_name, run.data
        assert data.tags["verdict"] == summary.against_baseline()[name]["ter"].verdict
        assert data.metrics["ter_seed_2"] == cells[name].per_seed["ter"][1]
    marked = [run.info.run_name for run in runs if "recommended" in run.data.tags]
    assert marked == [summary.recommendation.use] == ["beam_size=2"]
    assert store.compared() == [f"beam_size={width}" for width in (9, 8, 7, 6, 2, 1)]


def test_a_repeat_adds_nothing_and_another_sweep_changes_nothing(store, sweep):
    first = store.log(sweep())
    others = [
        store.log(sweep((1, 2), name="smaller")),
        store.log(sweep(name="split otherwise", seeds=2)),
        store.log(sweep(name="another baseline", baseline="beam_size=5")),
        store.log(sweep(name="another metric", metrics=("ter",))),
        store.log(sweep(name="other outputs", ending=" !")),
    ]
    assert len({run.info.run_id for runs in (first, *others) for run in runs}) == 17
    assert contents(store.log(sweep(name="again", device="cpu", report=False))) == contents(first)
    assert "logged before" in store.printed


def test_a_repeat_completes_interrupted_logging(store, sweep):
    folder = sweep()
    (folder / "deploy/generation_config.json").mkdir()  # fails once the first run exists
    assert not log_sweep(folder, experiment=store.name, uri=store.uri).ok
    (begun,) = store.runs().values()
    (folder / "deploy/generation_config.json").rmdir()
    runs = store.log(folder)
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    assert runs[-1].info.run_id == begun.info.run_id
    assert store.read() == [read_folder(folder)]


def test_one_seed_has_no_standard_error(store, sweep):
    assert not any("bleu_seed_se" in run.data.metrics for run in store.log(sweep(seeds=1)))


def test_a_sweep_that_cannot_decide_recommends_no_run(store, sweep):
    folder = sweep(metrics=("tests.sweeps.tracking.test_runs:failing", "ter"))
    assert read_summary(folder).recommendation is None
    assert not any("recommended" in run.data.tags for run in store.log(folder))
    assert len(store.compared()) == 3


def test_without_texts_the_summary_is_shown_as_it_was(store, sweep):
    folder = sweep(metrics=("ter",))
    run, *_ = store.log(folder, log_texts=False)
    assert {path.name for path in files_of(store, run).rglob("*.*")} == {"summary.json", "run.py"}
    shown = analyze(experiment=store.name, tracking_uri=store.uri)
    assert shown["comparisons"].equals(analyze(folder)["comparisons"])


def test_long_and_undecodable_names(store, sweep):
    odd = os.fsdecode(b"caf\xe9")
    folder = sweep(name=odd, data=odd, label=f"prompt={odd * 100}{{}}{'x' * 300}")
    assert len({run.info.run_name for run in store.log(folder)}) == 3
    assert store.read() == [read_folder(folder)]


def test_a_deleted_experiment_gets_a_successor(store, sweep):
    store.client.delete_experiment(store.log(sweep())[0].info.experiment_id)
    assert len(store.log(sweep((1, 2)))) == len(store.read()[0].cells) == 2
    assert f"{store.name}-2" in store.printed


def test_an_experiment_is_read_back_without_the_folders(store, sweep):
    store.log(sweep((1, 2), name="contained"))
    store.log(sweep(seeds=2, name="split otherwise"))
    folders = [sweep(), sweep(name="other", ending=" !")]
    expected = [read_folder(folder) for folder in folders]
    for folder in folders:
        store.log(folder)
        shutil.rmtree(folder)
    assert store.read() == expected


@pytest.mark.parametrize(("width", "purged"), [(1, True), (5, True), (1, False)])
def test_analysis_survives_a_deleted_run(store, sweep, width, purged):
    store.log(sweep(baseline=f"beam_size={width}"))
    runs = store.runs()
    gone = [runs.pop(f"beam_size={each}") for each in ([width] if purged else [1, 5])]
    for run in gone:
        store.client.delete_run(run.info.run_id)
        if purged:
            shutil.rmtree(files_of(store, run))
    assert list(analyze(experiment=store.name, tracking_uri=store.uri)["cells"].name) == list(runs)


def test_runs_that_the_first_release_shared_between_sweeps(store, tmp_path):
    """The tags and files that 0.1.0 logged for beam_size=1,2, then 1,2,3, then 3,5.

    The sentences are model-written.
    """
    recorded = Path(__file__).with_name("runs_0.1.0.jsonl").read_text("utf-8")
    experiment = store.client.create_experiment(store.name, tmp_path.as_uri())
    for run in map(json.loads, recorded.splitlines()):
        created = store.client.create_run(experiment, run["start"], run["tags"])
        recorded = recorded.replace(run["id"], created.info.run_id)
    runs = list(map(json.loads, recorded.splitlines()))
    for run in runs:
        for tag in run["tags"].items():
            store.client.set_tag(run["id"], *tag)
        for name, text in run["files"].items():
            store.client.log_text(run["id"], text, name)
        store.client.set_terminated(run["id"])

    assert [[cell.hypotheses for cell in sweep.cells] for sweep in store.read()] == [
        [run["files"]["hypotheses.txt"].splitlines() for run in some]
        for some in (runs[:3], runs[2:])
    ]
    cells = analyze(experiment=store.name, tracking_uri=store.uri)["cells"]
    assert list(cells.name) == [f"beam_size={width}" for width in (1, 2, 3, 5)]
    assert list(cells.bleu.round(2)) == [48.41, 42.47, 42.47, 42.47]  # as 0.1.0 printed them


def test_reading_what_is_not_there(store, tmp_path):
    with pytest.raises(InputError, match="no experiment"):
        store.read()
    with pytest.raises(InputError, match="no MLflow database"):
        read_experiment("any", f"sqlite:///{tmp_path}/absent.db")


def test_a_summary_cannot_make_other_files_be_uploaded(store, sweep, tmp_path):
    summary = sweep() / "summary.json"
    (tmp_path / "private.txt").write_text("mine")
    summary.write_text(summary.read_text().replace("test_set/sources.txt", "../private.txt"))
    logged = log_sweep(summary.parent, experiment=store.name, uri=store.uri)
    assert not logged.ok and "outside its folder" in logged.lines[0]


def test_the_command_logs_each_test_set(store, sweep, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", store.name)
    sweep((3,), name="all/earlier")  # displaced from this folder, and no part of its sweep
    _, folder = sweep((1,), name="all/a"), sweep((2,), name="all/b")
    log.main([str(folder.parent), "--log-texts=false"])
    assert store.runs().keys() == {"beam_size=1", "beam_size=2"}
    assert capsys.readouterr().out.count("Open:") == 2
    with pytest.raises(InputError, match="without its outputs"):
        store.read()
    with pytest.raises(SystemExit, match="1"):
        log.main([str(folder / "hypotheses")])
    assert "not a finished sweep" in capsys.readouterr().err
