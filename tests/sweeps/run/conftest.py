import itertools
from pathlib import Path

import pytest

from sweeps.cli.hydra_app import main
from sweeps.folder import read_folder

# Model-written.
SOURCES = [
    f"{subject} {verb} {place}."
    for subject in ("A dog", "The father", "Two children")
    for verb in ("runs", "watches")
    for place in ("in the garden", "to Berlin")
]


@pytest.fixture
def sources():
    return SOURCES


@pytest.fixture
def sweep(tiny_model, tmp_path, monkeypatch):
    """Runs a sweep of the tiny model in an empty folder, and returns its outputs."""
    monkeypatch.chdir(tmp_path)
    Path("src.txt").write_text("\n".join(SOURCES))
    Path("ref.txt").write_text("\n".join(reversed(SOURCES)))
    numbers = itertools.count()

    def run(line="", read=True):
        out = f"out{next(numbers)}"
        usual = f"src=src.txt ref=ref.txt seeds=2 max_len=8 tracking=false report=false out={out}"
        keys = {word.split("=")[0]: word for word in f"{usual} workers=1 {line}".split()}
        main([f"model={tiny_model}", *(word for word in keys.values() if word != "out=null")])
        return read_folder(keys["out"].removeprefix("out=")) if read else None

    return run


def pytest_itemcollected(item):
    if "sweep" in item.fixturenames:
        item.add_marker(pytest.mark.slow)
