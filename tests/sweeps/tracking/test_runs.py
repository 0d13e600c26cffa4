import json
import math
import shutil
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from decoding import InputError
from sweeps import log
from sweeps.folder import read_folder
from sweeps.tracking import log_sweep, read_experiment
from tests.sweeps.analysis.synthetic import stored


@pytest.fixture
def store(database, request):
    class Store:
        uri, client = database
        name = request.node.name

        def log(self, folder):
            logged = log_sweep(folder, experiment=self.name, uri=self.uri)
            assert logged.run_ids, logged.message
            return logged

        def runs(self, suffix=""):
            experiment = self.client.get_experiment_by_name(self.name + suffix)
            return {r.info.run_name: r for r in self.client.search_runs([experiment.experiment_id])}

        def read(self):
            return read_experiment(self.name, self.uri)

    return Store()


def compared(message):
    return json.loads(parse_qs(message.split("compare-runs?")[1].split()[0])["runs"][0])


def test_each_cell_is_a_finished_run(store, sweep):
    folder = sweep(metrics=("bleu", "chrf++"))
    logged = store.log(folder)
    runs, summary = store.runs(), stored(folder)
    assert list(runs) == ["beam_size=1", "beam_size=2", "beam_size=5"]
    assert compared(logged.message) == [run.info.run_id for run in runs.values()]
    assert {run.info.status for run in runs.values()} == {"FINISHED"}

    run, cell = runs["beam_size=2"], summary["cells"][1]
    params, metrics = run.data.params, run.data.metrics
    assert (params["beam_size"], params["alpha"], params["preset"]) == ("2", "0.6", "null")
    assert cell["settings"].keys() - params.keys() == {"max_len", "expand_top", "prune_margin"}
    assert metrics["bleu"] == cell["metrics"]["bleu"]
    assert metrics["chrfpp"] == cell["metrics"]["chrf++"]
    for metric in ("bleu", "mean_length"):
        assert [metrics[f"{metric}_seed_{n}"] for n in (1, 2, 3)] == cell["per_seed"][metric]
    comparison = summary["comparisons"][0]
    assert all(metrics[f"bleu_{key}"] == comparison[key] for key in ("delta", "seed_se", "p"))
    assert run.data.tags["model_fingerprint"] == "abc"

    files = Path(store.client.download_artifacts(run.info.run_id, ""))
    assert (files / "hypotheses.txt").read_bytes() == (folder / cell["hypotheses"]).read_bytes()
    assert (files / "report.html").read_text() == "<h1>sweep</h1>"


def test_a_rerun_updates_its_runs(store, sweep):
    first = store.log(sweep(metrics=("bleu", "chrf++")))
    options = {"metrics": ("bleu", "ter"), "baseline": "beam_size=5"}
    second = store.log(sweep((1, 2, 5, 10), seeds=2, name="again", device="cpu", **options))
    assert second.run_ids[:3] == first.run_ids
    assert len(store.runs()) == 4

    data = store.runs()["beam_size=2"].data
    assert data.tags["baseline"] == "beam_size=5"
    assert data.metrics["bleu_delta"] < 0 < data.metrics["ter_delta"]
    assert data.metrics["chrfpp"] > 0  # still true
    assert math.isnan(data.metrics["chrfpp_delta"])  # was against another baseline
    assert math.isnan(data.metrics["bleu_seed_3"])


def test_other_outputs_never_overwrite_a_run(store, sweep):
    first = store.log(sweep())
    assert not set(first.run_ids) & set(store.log(sweep(ending=" !")).run_ids)


def test_one_seed_has_no_standard_error(store, sweep):
    store.log(sweep(seeds=1))
    assert not any("bleu_seed_se" in run.data.metrics for run in store.runs().values())


def test_a_deleted_experiment_gets_a_successor(store, sweep):
    store.log(sweep())
    store.client.delete_experiment(store.runs()["beam_size=1"].info.experiment_id)
    assert f"{store.name}-2" in store.log(sweep((1, 2))).message
    assert len(store.runs("-2")) == len(store.read()[0].cells) == 2


def test_a_large_sweep_links_to_its_leaders_and_to_a_view_of_all(store, sweep):
    logged = store.log(sweep(range(1, 13)))
    assert compared(logged.message) == [logged.run_ids[i] for i in (0, 6, 7, 8, 9)]
    experiment = store.client.get_experiment_by_name(store.name)
    key = logged.message.split("viewStateShareKey=")[1].split("&")[0]
    condition = json.loads(experiment.tags[f"mlflow.sharedViewState.{key}"])["searchFilter"]
    store.log(sweep((1, 20)))
    found = store.client.search_runs([experiment.experiment_id], condition)
    assert [run.info.run_id for run in found] == logged.run_ids


def test_an_experiment_is_read_back_without_the_folders(store, sweep):
    store.log(sweep((1, 2), name="contained"))
    store.log(sweep(seeds=2, name="split otherwise"))
    folders = [sweep(), sweep(name="other", ending=" !")]
    expected = [read_folder(folder) for folder in folders]
    for folder in folders:
        first_run, *_ = store.log(folder).run_ids
        shutil.rmtree(folder)
    assert store.read() == expected

    store.client.delete_run(first_run)
    assert store.read()[1].cells == expected[1].cells[1:]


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
    assert "outside its folder" in logged.message
    assert not logged.run_ids


def test_the_command_logs_each_test_set_to_the_sweeps_experiment(store, sweep, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    sweep((3,), name="all/earlier")  # displaced from this folder, and no part of its sweep
    for folder in (sweep((1,), name="all/a"), sweep((2,), name="all/b")):
        (folder / "config.yaml").write_text(f"mlflow_experiment: {store.name}")
    log.main([str(folder.parent)])
    assert store.runs().keys() == {"beam_size=1", "beam_size=2"}
    printed = capsys.readouterr().out
    assert (printed.count("mlflow ui"), printed.count("Open the run")) == (1, 2)
    with pytest.raises(SystemExit, match="1"):
        log.main([str(folder / "hypotheses")])
    assert "not a finished sweep" in capsys.readouterr().err
