import itertools

import pytest

from sweeps.cli.hydra_app import main
from sweeps.folder import read_folder, read_summary
from tests.decoding.models.tiny import SENTENCES

SOURCES = [*SENTENCES[:2], "", *SENTENCES[2:], "A dog runs.", "Two balls.", "Ein Ball."]


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def sweep(tmp_path):
    """Runs a sweep, and returns its summary and its outputs."""
    numbers = itertools.count()

    def run(model, *overrides, sources=SOURCES):
        (tmp_path / "src.txt").write_text("\n".join(sources), "utf-8")
        (tmp_path / "ref.txt").write_text("Ein Hund.\n" * len(sources))
        out = tmp_path / f"out{next(numbers)}"
        usual = f"src=src.txt ref=ref.txt seeds=1 tracking=false report=false workers=1 out={out}"
        main(["-m", f"model={model}", *usual.split(), *overrides])
        return read_summary(out), read_folder(out)

    return run
