"""A repeat finds its stored outputs without the model, unless anything could have changed them."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import decoding
from sweeps.plan.keys import CONF
from sweeps.store import freshness as unchanged
from tests.decoding.models.tiny import save_tiny_model

pytestmark = pytest.mark.slow

GRID = "model=latest beam_size=1,2"


@pytest.fixture
def loads(sweep, tiny_model, monkeypatch):
    """Runs a sweep of a copy of the model, and tells whether it was loaded and whether it ran."""
    shutil.copytree(tiny_model, "first")
    Path("latest").symlink_to("first")
    load, calls = decoding.load_model, []
    monkeypatch.setattr(decoding, "load_model", lambda *a, **k: calls.append(a) or load(*a, **k))

    def run(line=""):
        time.sleep(0.06)  # files that are any newer are not trusted
        calls.clear()
        rows = sweep(f"{GRID} {line}").model_rows
        return bool(calls), rows > 0

    assert run() == (True, True)
    return run


def test_a_repeat_imports_no_torch_and_writes_the_same(loads):
    line = f"{GRID} src=src.txt ref=ref.txt seeds=2 max_len=8 tracking=false report=false out=again"
    command = [sys.executable, "-X", "importtime", CONF.parent / "sweep.py", *line.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "sacrebleu" in imported and not imported & {"torch", "transformers", "numba"}
    first, again = (json.loads(Path(out, "summary.json").read_text()) for out in ("out0", "again"))
    assert again == first | {"decode_seconds": 0, "model_rows": 0}


def test_any_change_is_seen_and_what_is_new_is_decoded(loads, monkeypatch):
    assert loads() == (False, False)
    for line in ("beam_size=1,3", "prompt=Say:{source}", "precision=bf16", "reuse=false"):
        assert loads(line) == (True, True)
    assert loads("langs=en-fr")[0] and loads("store=other.db") == (True, True)
    assert loads() == (False, False)

    Path("first/notes.txt").touch()
    assert [loads(), loads()] == [(True, False), (False, False)]

    weights = Path("first/model.safetensors")  # the same size and date, as after `cp -p`
    before, content = weights.stat(), weights.read_bytes()
    weights.write_bytes(content[:-4] + bytes(4))
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert loads() == (True, True)

    Path("latest").unlink()
    Path("latest").symlink_to(save_tiny_model(Path("second"), seed=1))
    assert loads() == (True, True)

    Path("src.txt").write_text(Path("src.txt").read_text().replace("dog", "father"))
    assert loads() == (True, True)

    hashed = unchanged.file_hash  # as if our code had been upgraded
    monkeypatch.setattr(unchanged, "file_hash", lambda path: hashed(path) + "new")
    assert loads()[0]


def test_a_model_that_is_replaced_while_it_loads_is_not_remembered(loads, monkeypatch):
    def replacing(*arguments, **keys):
        model = load(*arguments, **keys)
        Path("latest").unlink()
        Path("latest").symlink_to("second")
        return model

    load = decoding.load_model
    save_tiny_model(Path("second"), seed=1)
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "load_model", replacing)
        assert loads("beam_size=3") == (True, True)
    assert loads() == (True, True)
