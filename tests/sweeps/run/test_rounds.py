"""Sweeps that are cut short by the clock, by Ctrl-C or, cell by cell, by a race."""

import csv
import json
import math
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

import decoding
from decoding import InputError
from sweeps.analyze import main as analyze
from sweeps.data.seeds import split_seeds
from sweeps.folder import read_folder, read_summary
from sweeps.plan.keys import checked
from sweeps.reanalysis.inputs import read_subjects
from sweeps.run import pace, shards
from sweeps.tracking.runs import cell_runs
from tests.decoding.models.tiny import save_tiny_model

COUNT = 80
GRID = "strategy=beam,sample beam_size=2 max_len=4"
AT_ONCE = "time_limit=0.001"


@pytest.fixture(autouse=True)
def _more_sentences(sweep, sources):
    lines = [f"{sources[n % 12]} {sources[n // 12][: 20 + n % 3]}" for n in range(COUNT)]
    Path("src.txt").write_text("\n".join(lines))
    Path("ref.txt").write_text("\n".join(reversed(lines)))


def stored(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def press_ctrl_c(patch, after, skipping=None):
    """Sentences end in the order given, but for the one that is skipped."""
    decode_sources = decoding.decode_sources

    def interrupted(*arguments, **options):
        for finished in sorted(decode_sources(*arguments, **options)):
            if finished.index == after:
                signal.raise_signal(signal.SIGINT)
            if finished.index != skipping:
                yield finished

    patch.setattr(decoding, "decode_sources", interrupted, False)


def test_a_timed_sweep_is_a_smaller_one_and_repeats_end_as_an_untimed_one(sweep, capsys):
    first = sweep(f"{GRID} {AT_ONCE} out=out")
    assert "Provisional, on 10 of 80 sentences." in "".join(
        capsys.readouterr().out.split("\n")[-5:]
    )
    smaller = sweep(f"{GRID} sentences=5 store=null")
    assert (first.cells, first.corpus) == (smaller.cells, smaller.corpus)
    assert first.seed_lines == smaller.seed_lines
    assert stored("out")["complete"] is False
    assert {run.tags["complete"] for run in cell_runs(read_summary("out"), Path("out"))} == {
        "false"
    }
    analyze(["out", "--out", "again", "--no-report"])
    assert stored("again")["complete"] is False

    assert len(sweep(f"{GRID} {AT_ONCE}").lines) == 20
    assert sweep(f"{GRID} time_limit=1h out=out").cells == sweep(f"{GRID} store=null").cells
    assert stored("out")["complete"] is True


def test_ctrl_c_analyses_only_the_whole_documents_that_ended_in_turn(sweep, monkeypatch):
    docs = [str(line // 4) for line in range(COUNT)]
    Path("docs.txt").write_text("\n".join(docs))
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        press_ctrl_c(patch, after=30, skipping=18)
        sweep(f"{GRID} docs=docs.txt out=out")
    assert read_folder("out").seed_lines == split_seeds(COUNT, 2, 8, docs)
    assert stored("out")["complete"] is False
    assert sweep(f"{GRID} docs=docs.txt").cells == sweep(f"{GRID} store=null").cells


def test_ctrl_c_before_any_sentence_leaves_no_folder(sweep, monkeypatch, capsys):
    press_ctrl_c(monkeypatch, after=0)
    with pytest.raises(SystemExit, match="130"):
        sweep("out=out")
    assert "Repeat the command" in capsys.readouterr().err
    assert not Path("out").exists()


def test_every_model_and_test_set_gets_the_same_share(sweep, tiny_model):
    save_tiny_model("other", seed=1)
    Path("lower.txt").write_text(Path("src.txt").read_text().lower())
    line = f"model={tiny_model},other src=src.txt,lower.txt max_len=3"
    sweep(f"{line} {AT_ONCE} out=out", read=False)
    sweep(f"{line} out=all", read=False)
    for name in ("src=src.txt", "src=lower.txt"):
        some, whole = read_folder(f"out/{name}"), read_folder(f"all/{name}")
        assert (len(some.lines), len(whole.lines)) == (10, COUNT)
        for cell, full in zip(some.cells, whole.cells, strict=True):
            assert cell.hypotheses == [full.hypotheses[line - 1] for line in some.lines]


def test_a_launcher_refuses_a_time_limit_and_answers_on_ctrl_c(sweep, monkeypatch, capsys):
    line = f"{GRID} hydra/launcher=joblib hydra.launcher.n_jobs=1 shards=2 out=out"
    with pytest.raises(SystemExit, match="1"):
        sweep(f"{line} {AT_ONCE}")
    assert "time_limit cannot be used with a launcher" in capsys.readouterr().err

    decode_shard = shards.decode_shard

    def halfway(folder):
        if folder.name == "1":
            press_ctrl_c(monkeypatch, after=20)
        decode_shard(folder)

    monkeypatch.setattr(shards, "decode_shard", halfway)
    with pytest.raises(SystemExit, match="130"):
        sweep(line)
    assert 30 < len(stored("out")["lines"]) < 50


def test_turns_end_near_the_limit_and_lose_little_to_loading(monkeypatch):
    def run(limit, sentences, loading=2.0, each=0.1, takers=3):
        clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
        monkeypatch.setattr(pace, "time", clock)
        timer, finished = pace.Pace(limit), 0
        while finished < sentences:
            more = min(int(timer.next_sentences(finished, takers, loading)), sentences - finished)
            clock.now += takers * (loading + more * each)
            if timer.is_up():
                break
            finished += more
            timer.record(more, more * each)
        return finished * each * takers, clock.now

    useful, _ = run(600, math.inf)
    assert useful > 0.93 * 600
    useful, spent = run(None, 20_000)
    assert useful > 0.97 * spent


@pytest.mark.parametrize(
    ("given", "seconds"), [(90, 90), (0.5, 0.5), ("90s", 90), ("1.5m", 90), ("1h30m", 5_400)]
)
def test_time_limits(given, seconds):
    assert checked("time_limit", given) == seconds


@pytest.mark.parametrize("given", [0, -5, "0s", "", "m", "10 min", "1h30", "1:30", True, math.inf])
def test_unclear_time_limits_are_refused(given):
    with pytest.raises(InputError, match="such as 90s"):
        checked("time_limit", given)


def test_a_dry_run_estimates_only_what_is_left(sweep, capsys):
    sweep(f"{GRID} dry_run=true", read=False)
    assert "Decoding would take about" in capsys.readouterr().out
    sweep(GRID)
    sweep(f"{GRID} dry_run=true", read=False)
    assert "Nothing is left to decode" in capsys.readouterr().out


def test_a_race_stops_decoding_the_losers_and_decides_alike_when_resumed(sweep, monkeypatch):
    monkeypatch.setattr(
        "sweeps.analysis.race_rule.is_broken", lambda *_: False
    )  # as a random model is
    Path("long.py").write_text("def letters(text, references, source):\n    return len(text)\n")
    grid = "max_len=1,2,3,4,20 beam_size=2 metrics=[long.py:letters] baseline=max_len=3"
    raced = sweep(f"{grid} race=true store=null out=raced")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        press_ctrl_c(patch, after=40)
        sweep(f"{grid} race=true out=resumed")
    sweep(f"{grid} race=true out=resumed")
    full = sweep(grid)
    cells = stored("raced")["cells"]
    assert {cell["name"]: cell["dropped_after"] for cell in cells} == {
        "max_len=1": None,  # the cheapest
        "max_len=2": 50,
        "max_len=3": None,  # the baseline
        "max_len=4": 50,
        "max_len=20": None,
    }
    assert stored("resumed")["cells"] == cells
    assert raced.cells == full.cells[::2]
    assert 0 < full.model_rows < raced.model_rows  # the rest of the dropped cells

    with Path("raced/tables/dropped.csv").open() as file:
        assert [row["max_len"] for row in csv.DictReader(file)] == ["2", "4"]
    assert "| max\\_len=2 | 50 | max\\_len=20 |" in Path("raced/tables/dropped.md").read_text()
    assert "race: true" in Path("raced/config.yaml").read_text()
    analyze(["raced", "--out", "again", "--no-report"])
    assert stored("again")["cells"] == cells
    with pytest.raises(InputError, match="The race dropped max_len=4"):
        read_subjects(["raced"], baseline="max_len=4")
