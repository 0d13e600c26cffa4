import shutil
import sys
from pathlib import Path

import pytest

from sweeps import analyze
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.folder import read_folder, read_summary
from sweeps.report.text.advice import answer
from sweeps.report.view import View
from sweeps.run.pace import Pace
from sweeps.run.scheduler import Scheduler
from sweeps.tracking import experiment_folders

# The tiny model's BLEU is zero, so a metric that prefers the wider beam's outputs decides.
METRIC = """
def liked(hypothesis, references, source):
    return 1 + sum(map(ord, hypothesis)) % 7
"""
GRID = "beam_size=1,2,3 metrics=[judge.py:liked] src=null ref=null"


@pytest.fixture
def study(sweep, sources, tiny_model, monkeypatch):
    """Runs a sweep on tables made of the sources, and returns its summary."""
    monkeypatch.delitem(sys.modules, "judge", raising=False)  # an earlier test's
    monkeypatch.setattr(ScoredSweep, "count", lambda *_: 0)  # nor does it ever end an output
    Path("judge.py").write_text(METRIC)
    for name, lines in {"a": sources[:6], "b": sources[4:]}.items():
        Path(f"{name}.tsv").write_text("src\tref\n" + "".join(f"{s}\t{s}\n" for s in lines))
    for name in ("m1", "m2"):
        shutil.copytree(tiny_model, name)

    def run(line):
        sweep(f"{GRID} out=o {line}", read=False)
        return read_summary("o")

    return run


def test_a_study_has_one_table_and_mlflow_has_every_replicate(study):
    summary = study("model=m1,m2 data=a.tsv,b.tsv average_over=[model,data] tracking=true")
    assert [cell.name for cell in summary.cells] == ["beam_size=1", "beam_size=2", "beam_size=3"]
    own = [read_summary(Path("o", each.folder)) for each in summary.replicates]
    assert [(s.cells[0].settings["model"], s.data.name) for s in own] == [
        (model, data) for model in ("m1", "m2") for data in ("a.tsv", "b.tsv")
    ]
    mean = sum(each.comparisons[0].delta for each in own) / 4
    assert summary.comparisons[0].delta == pytest.approx(mean)
    assert summary.units.count == 12  # the two test sets share two sources
    with experiment_folders("decoding-sweep") as folders:
        assert len(folders) == 5
    again = analyze.analyze(experiment="decoding-sweep")["comparisons"]
    assert list(again.joint_low) == [row.joint_low for row in summary.comparisons]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("data=a.tsv average_over=model", "only one value"),
        ("data=a.tsv average_over=seed", "not one of model, data"),
        (
            "data=a.tsv,b.tsv average_over=data beam_size=1,2 together=[data,beam_size]",
            "same cells",
        ),
        ("data=a.tsv confirm=missing.tsv", "confirm=missing.tsv"),
    ],
)
def test_what_cannot_work_is_refused_before_decoding(study, line, message, capsys):
    with pytest.raises(SystemExit, match="1"):
        study(line)
    assert message in capsys.readouterr().err
    assert not Path("results/store.db").exists()


def test_confirming_runs_two_cells_and_never_chooses(study, capsys):
    use = study("data=a.tsv").recommendation.use
    baseline = next(name for name in ("beam_size=1", "beam_size=2") if name != use)
    summary = study(f"data=a.tsv confirm=b.tsv baseline={baseline}")
    found, second = summary.confirmation, read_summary("o/confirm")
    assert summary.recommendation.use == use
    assert [cell.name for cell in second.cells] == [baseline, use] == [found.baseline, found.cell]
    assert (found.sentences, found.shared, second.recommendation) == (8, 2, None)
    assert "2 of its sentences were tuned on" in " ".join(capsys.readouterr().out.split())
    _, confirmed, following, *others = answer(View(summary))
    assert "b.tsv" in confirmed and following.startswith("In tuning, ")
    assert "In tuning" not in " ".join(others)
    caption = Path("o/tables/paper.md").read_text()
    assert "of b.tsv, 2 of them tuned on" in caption and "Publish" not in caption

    analyze.main(["o", "--out", "again", "--no-report"])
    assert read_summary("again").confirmation == found
    outputs = read_folder("o/confirm").cells[1].hypotheses
    whole = study(f"data=b.tsv baseline={baseline}")
    assert whole.against_baseline()[use][whole.main].delta == found.delta
    assert outputs in [cell.hypotheses for cell in read_folder("o").cells]
    assert Path("o/earlier_2/confirm").exists() and not Path("o/confirm").exists()


def test_an_unfinished_study_is_provisional_and_spends_no_second_test_set(study, monkeypatch):
    line = "model=m1,m2 average_over=model data=src.tsv confirm=b.tsv"
    Path("src.tsv").write_text(
        Path("a.tsv").read_text() + Path("b.tsv").read_text().partition("\n")[2]
    )
    monkeypatch.setattr(Pace, "next_sentences", lambda *_: 4)
    summary = study(f"{line} time_limit=0.001")
    assert not summary.complete and summary.confirmation is None
    assert summary.unfinished + len(summary.lines) == 28 and not Path("o/confirm").exists()

    decode = Scheduler.decode

    def interrupt_the_second(scheduler, queue, *races):
        if any(replicate.corpus.name == "b.tsv" for replicate in queue.values()):
            raise KeyboardInterrupt
        decode(scheduler, queue, *races)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Scheduler, "decode", interrupt_the_second)
        study(line)
    summary = read_summary("o")
    assert summary.recommendation and not summary.complete and "repeat" in summary.no_confirmation
    analyze.main(["o", "--out", "o", "--no-report"])
    again = read_summary("o")
    assert not again.complete and again.no_confirmation == summary.no_confirmation
    summary = study(line)
    assert summary.complete and summary.confirmation.replicate_se == 0
