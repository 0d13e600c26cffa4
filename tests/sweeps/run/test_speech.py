"""A sweep of a small random Whisper, from a manifest to the script that deploys it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sweeps.cli.hydra_app import main
from sweeps.deploy import caveat, write_deployment
from sweeps.folder import read_folder, read_summary
from tests.decoding.models.tiny_whisper import save_recordings
from tests.sweeps.deploy.test_scripts import run


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return save_recordings(tmp_path, 3)


@pytest.fixture
def sweep(tiny_whisper):
    def run(paths, line="", out="out"):
        rows = (json.dumps({"audio_filepath": str(path), "text": "a b"}) for path in paths)
        Path("test.jsonl").write_text("\n".join(rows))
        usual = f"model={tiny_whisper} data=test.jsonl langs=en seeds=1 tracking=false report=false"
        keys = {word.split("=")[0]: word for word in f"{usual} workers=1 out={out} {line}".split()}
        main(["-m", *keys.values()])
        return read_summary(out), read_folder(out)

    return run


def test_outputs_are_stored_by_the_audios_content(sweep, paths, capsys):
    summary, first = sweep(paths, "beam_size=1,2")
    assert summary.main == "wer"
    moved = shutil.move(paths[0], "moved.wav")
    shutil.copy(paths[2], paths[0])
    soundfile.write(paths[1], np.zeros(800), 8_000)
    _, second = sweep([moved, *paths], "beam_size=1,2", "again")
    assert "4 of 6 outputs come from the store" in capsys.readouterr().out
    for before, after in zip(first.cells, second.cells, strict=True):
        assert [after.hypotheses[i] for i in (0, 1, 3)] == [before.hypotheses[i] for i in (0, 2, 2)]


def test_misfits_are_refused_before_any_decoding(sweep, paths, tiny_model, capsys, monkeypatch):
    monkeypatch.setattr("decoding.api.run", None)
    soundfile.write("long.flac", np.zeros(31 * 8_000), 8_000)
    for files, line, message in [
        ([*paths, "long.flac"], "", "long.flac lasts 31.00 s and the model takes 30 s"),
        ([*paths, "absent.wav"], "", "absent.wav: No such file"),
        (paths, f"model={tiny_model} langs=null", "test.jsonl lists recordings"),
        (paths, "data=sample langs=de-en", "reads audio, and sample was read as text"),
    ]:
        with pytest.raises(SystemExit) as ending:
            sweep(files, line)
        assert message in f"{ending.value}{capsys.readouterr().err}"


@pytest.mark.parametrize(
    "line", ["beam_size=1,3", "beam_size=2 langs=de-en max_len_ratio=0.05 max_len_extra=1"]
)
def test_the_scripts_give_the_sweeps_outputs(sweep, paths, line):
    summary, outputs = sweep(paths, f"preset=transformers,ctranslate2 {line}")
    for cell, decoded in zip(summary.cells, outputs.cells, strict=True):
        assert caveat(summary, cell) == ""
        assert run(write_deployment(summary, cell, Path("out")), paths) == decoded.hypotheses
        assert len(set(decoded.hypotheses)) > 1


def test_what_ctranslate2_lacks_for_whisper_gets_no_script(sweep, paths):
    summary, _ = sweep(paths[:1], "preset=ctranslate2 min_len=3")
    assert "no setting for min_len=3" in caveat(summary, summary.cells[0])


def test_no_module_imports_an_audio_package_by_itself():
    """They are imported only through `speech_package`, so a text sweep needs none."""
    code = "import sys, sweeps.cli.hydra_app, sweeps.run, decoding.api, decoding.models"
    code += "; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"soundfile", "soxr", "rapidfuzz", "whisper_normalizer"} & set(imported)
