import os
from dataclasses import asdict

import pytest

from decoding import Settings
from sweeps.analysis.scored import ScoredSweep
from sweeps.analysis.summary import summarize
from sweeps.folder import REPORT, write_summary, write_texts
from sweeps.options import AnalysisOptions
from sweeps.records import CellOutputs, Corpus, SweepOutputs
from sweeps.tracking import process
from sweeps.tracking.address import sqlite_uri

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

REFERENCES = [f"Satz {n} hat viele schöne Wörter , die alle zählen sollen ." for n in range(12)]


@pytest.fixture
def sweep(tmp_path):
    """Makes a finished sweep's folder, in which wider beams lose fewer words."""

    def sweep(widths=(1, 2, 5), *, seeds=3, name="sweep", ending="", device="auto", **options):
        cells = []
        for width in widths:
            search = Settings(beam_size=width)
            hypotheses = [
                " ".join(line.split()[: 5 + width + n % 3]) + ending
                for n, line in enumerate(REFERENCES)
            ]
            settings = {"model": "tiny", "device": device, "preset": None} | asdict(search)
            cells.append(CellOutputs(f"beam_size={width}", settings, hypotheses, search))
        lines = list(range(1, len(REFERENCES) + 1))
        outputs = SweepOutputs(
            Corpus("set", [f"Sentence {n}." for n in lines], [REFERENCES], None, "en-de"),
            lines,
            [lines[seed::seeds] for seed in range(seeds)],
            cells,
            ["beam_size"],
            provenance={"models": [{"name": "tiny", "fingerprint": "abc"}]},
        )
        folder = tmp_path / name
        write_texts(outputs, folder)
        write_summary(summarize(ScoredSweep(outputs, AnalysisOptions(**options))), folder)
        (folder / REPORT).write_text(f"<h1>{name}</h1>")
        return folder

    return sweep


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    """A store that the tests share, each with an experiment of its own."""
    from mlflow import MlflowClient

    uri = sqlite_uri(tmp_path_factory.mktemp("store 100%") / "mlflow.db")
    process.ask(process.Address.of(uri), action="connect")
    yield uri, MlflowClient(uri)
    process.stop_all()
