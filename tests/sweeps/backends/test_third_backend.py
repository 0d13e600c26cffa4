"""`speller.py` is a whole backend that nothing else knows of. It fails if torch is loaded."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps.folder import read_summary

pytestmark = pytest.mark.slow

WORDS = ["garden", "window", "bicycle", "morning", "kitchen", "yellow", "village", "mountain"]
LINES = 200


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw = random.Random(0)
    meant = [draw.choices(WORDS, k=6) for _ in range(LINES)]
    typed = [[word[: -1 if draw.random() < 0.4 else None] for word in line] for line in meant]
    for name, lines in {"words": [WORDS], "meant": meant, "typed": typed}.items():
        Path(f"{name}.txt").write_text("\n".join(map(" ".join, lines)))

    def run(line, status=0):
        usual = "-m src=typed.txt ref=meant.txt tracking=false workers=1"
        command = [
            sys.executable,
            Path(__file__).with_name("speller.py"),
            *f"{usual} {line}".split(),
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        assert bool(done.returncode) == bool(status), done.stderr
        return done.stdout + done.stderr

    return run


def test_it_is_raced_reported_deployed_and_stored(sweep):
    grid = "words=words.txt cutoff=0.92,0.6,1 baseline='cutoff=0.92' race=true"
    assert "Use cutoff=0.6" in sweep(f"{grid} out=first")
    first = read_summary(Path("first"))
    assert [cell.name for cell in first.dropped] == ["cutoff=1"]
    assert first.cells[1].metrics["bleu"] == pytest.approx(100) and first.model_rows > 0
    assert "cutoff=0.6" in Path("first/report.html").read_text()
    assert Path("first/deploy/spell.py").read_text() == "CUTOFF = 0.6\n"

    sweep(f"{grid} out=again report=false")
    again = read_summary(Path("again"))
    assert again.model_rows == 0 and again.recommendation == first.recommendation

    Path("words.txt").write_text("garden")
    assert f"outputs to decode {3 * LINES}" in sweep(f"{grid} dry_run=true")


def test_it_is_timed_and_averaged_over_in_a_study(sweep):
    grid = "words=words.txt cutoff=0.92,0.6 seeds=2 report=false cost=latency"
    Path("other.txt").write_text(Path("typed.txt").read_text().replace("villag ", "vilage "))
    sweep(f"{grid} src=typed.txt,other.txt average_over=data out=study")
    study = read_summary(Path("study"))
    assert len(study.replicates) == 2 and study.cost_kind == "latency"
    assert study.recommendation.use == "cutoff=0.6"


def test_each_backend_refuses_the_keys_of_another(sweep):
    assert "words=" in sweep("cutoff=0.5", status=1)
    assert "It takes strategy, cutoff" in sweep("words=words.txt alpha=1", status=1)
