import json
import os
from dataclasses import asdict
from urllib.parse import parse_qs

import pytest

from decoding import Settings
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.folder import REPORT, write_file, write_summary, write_texts
from sweeps.records.corpus import Corpus
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs, SweepOutputs
from sweeps.tracking import log_sweep, read_experiment
from sweeps.tracking import worker_client as process
from sweeps.tracking.address import sqlite_uri

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

REFERENCES = [f"Satz {n} hat viele schöne Wörter, die alle zählen sollen." for n in range(12)]


@pytest.fixture
def sweep(tmp_path):
    """Makes a finished sweep's folder, in which wider beams lose fewer words."""

    def sweep(widths=(1, 2, 5), *, seeds=3, name="sweep", ending="", device="auto", **options):
        label, data = options.pop("label", "beam_size={}"), options.pop("data", "set")
        cells = []
        for width in widths:
            search = Settings(beam_size=width)
            hypotheses = [
                " ".join(line.split()[: 3 + width + n % 3]) + ending
                for n, line in enumerate(REFERENCES)
            ]
            settings = {"model": "tiny", "device": device, "preset": None} | asdict(search)
            measures = {"rows_alone": 100 * width}
            cells.append(
                CellOutputs(label.format(width), settings, hypotheses, search, None, measures)
            )
        lines = list(range(1, len(REFERENCES) + 1))
        outputs = SweepOutputs(
            Corpus(data, [f"Source {n}." for n in lines], [REFERENCES], None, "en-de"),
            lines,
            [lines[seed::seeds] for seed in range(seeds)],
            cells,
            ["beam_size"],
            decode_seconds=len(name),
            provenance={"models": [{"name": "tiny", "fingerprint": "abc"}]},
        )
        folder = tmp_path / name
        write_texts(outputs, folder)
        write_summary(summarize(ScoredSweep(outputs, AnalysisOptions(**options))), folder)
        write_file(folder / REPORT, f"<p>{REFERENCES[0]}</p>")
        write_file(folder / "deploy/run.py", "print()")
        return folder

    return sweep


class Store:
    """One experiment, as a user sees it."""

    def __init__(self, uri, name):
        from mlflow import MlflowClient

        self.uri, self.name, self.client = uri, name, MlflowClient(uri)

    def log(self, folder, **options):
        """The runs that the printed list shows, in its order."""
        logged = log_sweep(folder, experiment=self.name, uri=self.uri, **options)
        assert logged.ok and len(logged.lines) <= 5, logged.lines
        self.printed = "\n".join(logged.lines)
        experiment = self.client.get_experiment(
            self.printed.split("/experiments/")[1].split("/")[0]
        )
        key = self.printed.split("viewStateShareKey=")[1].split("&")[0]
        self.view = view = json.loads(experiment.tags[f"mlflow.sharedViewState.{key}"])
        order = [f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"]
        return self.client.search_runs(
            [experiment.experiment_id], view["searchFilter"], order_by=order
        )

    def compared(self):
        ids = json.loads(parse_qs(self.printed.split("compare-runs?")[1].split()[0])["runs"][0])
        return [self.client.get_run(run_id).info.run_name for run_id in ids]

    def runs(self):
        experiment = self.client.get_experiment_by_name(self.name)
        return {r.info.run_name: r for r in self.client.search_runs([experiment.experiment_id])}

    def read(self):
        return read_experiment(self.name, self.uri)


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    """A store that the tests share, each with an experiment of its own."""
    uri = sqlite_uri(tmp_path_factory.mktemp("store 100%") / "mlflow.db")
    process.ask(process.Address.of(uri), "connect")
    yield uri
    process.stop_all()


@pytest.fixture
def store_at(request):
    return lambda uri: Store(uri, request.node.name)


@pytest.fixture
def store(database, store_at):
    return store_at(database)
