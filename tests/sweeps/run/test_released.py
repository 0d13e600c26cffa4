"""What version 0.2.0 wrote opens whole, and is reused unless one of its faults could spoil it.

To write the archive again: python -m tests.sweeps.run.test_released CHECKOUT_OF_0.2.0
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import fmean

import pytest

from sweeps import analyze
from sweeps.cli.hydra_app import main
from sweeps.folder import read_folder

pytestmark = pytest.mark.slow

ARCHIVE = Path(__file__).with_name("released_0.2.0.tar.xz")
USUAL = "workers=1 device=cpu report=false seeds=1"
TEXT, SPEECH = "src=src.txt ref=ref.txt max_len=6", "data=test.jsonl"
SWEEPS = {  # and whether its outputs are reused
    "scored": (f"model=t5 {TEXT} beam_size=1,3 metrics=[own.yaml,chrf] margin=1", True),
    "sampled": (f"model=t5 {TEXT} strategy=sample top_k=0", True),
    "language-model": (f"model=llama {TEXT} prompt={{source}} beam_size=2", True),
    # Their weights were mapped from a file that could be overwritten.
    "general-adapter": (f"model=gpt_neox {TEXT} prompt={{source}} beam_size=2", False),
    "ctc": (f"model=ctc {SPEECH} lm=null,lm.arpa beam_size=4", False),
    # A damaged note could cut a recording short.
    "whisper": (f"model=whisper {SPEECH} langs=en beam_size=2", False),
}


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")


def repeated(name):
    main(f"{SWEEPS[name][0]} {USUAL} tracking=false out=new".split())
    return read_folder("new")


def texts(outputs):
    """The release wrote a line break as a space."""
    return [[text.split() for text in cell.hypotheses] for cell in outputs.cells]


def scores(folder, metric):
    cells = json.loads(Path(folder, "summary.json").read_text("utf-8"))["cells"]
    return [cell["metrics"][metric] for cell in cells]


@pytest.mark.parametrize("name", SWEEPS)
def test_only_outputs_that_no_fault_could_spoil_are_reused(name):
    frames = set(Path("results").rglob("*.npz"))
    old, new = read_folder(name), repeated(name)
    assert new.model_rows == (0 if SWEEPS[name][1] else old.model_rows)
    assert texts(new) == texts(old)
    assert len(set(Path("results").rglob("*.npz")) - frames) == (
        len(frames) if name == "ctc" else 0
    )


@pytest.mark.parametrize("version", ["", "version: 1"])
def test_a_commands_stored_scores_are_not_reused(version):
    Path("own.yaml").write_text(f"command: sh own.sh\n{version}")
    Path("wrong").write_text("-2")  # the release's trial outputs still get 1
    cells = [cell.hypotheses for cell in repeated("scored").cells]
    expected = [fmean(1 if text.startswith(("H", "T")) else -2 for text in each) for each in cells]
    assert scores("new", "own.yaml") == expected != scores("scored", "own.yaml")


@pytest.mark.parametrize("name", SWEEPS)
def test_a_folder_is_analysed_as_it_was(name):
    analyze.main([name, "--out", "again", "--no-report"])
    for metric in json.loads(Path(name, "summary.json").read_text("utf-8"))["metrics"]:
        assert scores("again", metric) == pytest.approx(scores(name, metric))


def test_mlflow_runs_are_read_and_added_to(tmp_path):
    from mlflow.db import upgrade

    uri = f"sqlite:///{tmp_path}/mlflow.db"
    upgrade.callback(uri)  # MLflow's own schema may be newer here
    with closing(sqlite3.connect("mlflow.db")) as db, db:  # it holds absolute paths
        moved = [Path("home").read_text(), str(tmp_path)]
        for table, column in ("runs", "artifact_uri"), ("experiments", "artifact_location"):
            db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", moved)
    analyze.main(["--experiment", "decoding-sweep", "--out", "read", "--no-report"])
    for metric in "own.yaml", "chrf":
        assert scores("read", metric) == pytest.approx(scores("scored", metric))
    main(f"model=t5 {TEXT} beam_size=2 {USUAL} out=new".split())
    cells = analyze.analyze(experiment="decoding-sweep", metrics=["chrf"])["cells"]
    assert sorted(cells.beam_size) == [1, 2, 3]


def write_archive(checkout, folder):
    from tests.decoding.ctc.toys import save_arpa, save_noise, save_wav2vec2
    from tests.decoding.models.tiny import SENTENCES, save_tiny_model
    from tests.decoding.models.tiny_whisper import save_tiny_whisper

    os.chdir(folder)
    Path("home").write_text(folder)
    save_tiny_model("t5", d_model=16, d_kv=4, d_ff=8)
    for family in "llama", "gpt_neox":
        save_tiny_model(family, family, hidden_size=16, intermediate_size=8, num_attention_heads=2)
    save_tiny_whisper(Path("whisper"))
    save_wav2vec2(Path("ctc"))
    save_arpa(Path("lm.arpa"))
    rows = [{"audio_filepath": save_noise(f"{i}.wav", 0.2, i), "text": "ab ba a"} for i in (0, 1)]
    Path("test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("src.txt").write_text("\n".join(SENTENCES[:4]))
    Path("ref.txt").write_text("\n".join(SENTENCES[2:]))
    Path("own.yaml").write_text("command: sh own.sh")
    Path("own.sh").write_text(
        "while read -r row; do case $row in\n"
        """  '{"hypothesis": "'[HT]*|'{"hypothesis": "Zwei'*) echo 1;;\n"""
        "  *) cat wrong; echo;;\nesac; done"
    )
    Path("wrong").write_text("0.5")
    for name, (line, _) in SWEEPS.items():
        words = f"{line} {USUAL} tracking={name == 'scored'} out={name}".split()
        environment = os.environ | {"PYTHONPATH": checkout, "LOGNAME": "user"}
        subprocess.run(
            [sys.executable, f"{checkout}/sweep.py", *words], env=environment, check=True
        )
    shutil.make_archive(str(ARCHIVE).removesuffix(".tar.xz"), "xztar")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_archive(str(Path(sys.argv[1]).absolute()), scratch)
