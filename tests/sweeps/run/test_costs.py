"""Counting a sweep's work, and timing its cells. No test depends on how long anything takes."""

import json
from pathlib import Path

import pytest

import decoding
from sweeps.analyze import main as analyze
from sweeps.backends.scripts.tree_script import TreeScript
from sweeps.cli.hydra_app import main
from sweeps.deploy import stopwatch
from sweeps.deploy.script_timer import ScriptTimer
from sweeps.folder import read_summary
from tests.decoding.ctc.toys import save_noise, save_wav2vec2

pytestmark = pytest.mark.slow


@pytest.fixture
def timed(monkeypatch):
    """The scripts that were timed, each of which takes a second longer than the one before."""
    scripts = []
    monkeypatch.setattr(
        ScriptTimer, "seconds", lambda _, script, **__: scripts.append(script) or len(scripts)
    )
    return scripts


def times(outputs, measure="seconds_in_batches"):
    return [cell.measures.get(measure) for cell in outputs.cells]


def test_work_is_each_source_once_and_each_row(sweep, tiny_model, sources):
    outputs = sweep("-m beam_size=1,3 prompt='Say:{source}'")
    model = decoding.load_model(tiny_model, prompt="Say:{source}")
    needs = list(map(model.size.work, model.tokenizer.encode(sources)))
    for cell in outputs.cells:
        [alone] = decoding.decode(model, sources, [cell.search]).outputs
        work = sum(once + row * own.rows for (once, row), own in zip(needs, alone, strict=True))
        assert cell.measures["work"] == work
    assert read_summary(Path("out0")).cost_kind == "work"


def test_a_model_of_unknown_size_claims_only_rows(sweep):
    outputs = sweep("-m model=examples.own_model:build beam_size=1,2")
    assert times(outputs, "work") == [None, None]
    assert read_summary(Path("out0")).cost_kind == "rows"


def test_the_real_scripts_are_timed_on_a_prompts_columns(sweep, sources):
    rows = (json.dumps({"source": text, "reference": text, "hint": "dog"}) for text in sources)
    Path("a.jsonl").write_text("\n".join(rows))
    data = "src=null ref=null data=a.jsonl prompt='{hint}:{source}'"
    outputs = sweep(f"-m {data} beam_size=1,2 cost=throughput")
    assert all(seconds > 0 for seconds in times(outputs))
    assert "scripts" in outputs.provenance["timed_in"]


def test_the_real_scripts_are_timed_on_parts_of_recordings(sweep, tmp_path):
    pytest.importorskip("pyctcdecode")
    clip = {"audio_filepath": save_noise("a.wav", 1, 0, 16_000), "text": "Ab ba.", "duration": 0.3}
    Path("a.jsonl").write_text("\n".join(json.dumps(clip | {"offset": at}) for at in (0, 0.5)))
    data = f"model={save_wav2vec2(tmp_path / 'model')} data=a.jsonl out=out"
    main(f"-m {data} seeds=1 tracking=false report=false workers=1 beam_size=2,8".split())
    summary = read_summary(Path("out"))
    assert summary.cost_kind == "throughput" and "scripts" in summary.provenance["timed_in"]


def test_times_are_kept_as_outputs_are(sweep, timed):
    line = "-m beam_size=1,2 cost=throughput"
    assert times(sweep(line)) == times(sweep(line)) == [1, 2]
    assert times(sweep(f"{line} store=null")) == [3, 4]
    assert times(sweep(f"{line} reuse=false")) == times(sweep(line)) == [5, 6]
    assert times(sweep(f"{line} workers=2")) == [5, 6]  # a small model gets one thread anyway
    assert times(sweep(f"{line} memory_mb=900")) == [7, 8]
    assert times(sweep(f"{line} cost=latency"), "seconds_alone") == [9, 10]
    analyze(["out0", "--out", "again", "--no-report"])
    assert [cell.cost for cell in read_summary(Path("again")).cells] == [1, 2]


def test_one_cell_without_a_script_has_all_timed_in_the_library(sweep, timed):
    outputs = sweep("-m precision=fp32,int8")  # transformers has no int8
    assert not timed and all(seconds > 0 for seconds in times(outputs))
    assert "own decoder" in outputs.provenance["timed_in"]


def test_a_model_of_ones_own_is_timed_in_the_library(sweep):
    outputs = sweep("-m model=examples.own_model:build beam_size=1,2 cost=latency")
    assert all(seconds > 0 for seconds in times(outputs, "seconds_alone"))


def test_seeds_are_timed_once_and_test_sets_are_averaged(sweep, timed, sources):
    sweep("-m strategy=sample sampling_seed=0,1,2 cost=throughput", read=False)
    assert len(timed) == 1
    for name, own in ("a", sources[:6]), ("b", sources[6:]):
        rows = (json.dumps({"source": text, "reference": text}) for text in own)
        Path(f"{name}.jsonl").write_text("\n".join(rows))
    line = "-m src=null ref=null data=a.jsonl,b.jsonl average_over=data cost=throughput"
    sweep(line, read=False)
    assert times(read_summary(Path("out1"))) == [2.5]


def test_a_confirmation_times_nothing_more(sweep, timed, sources):
    heard = sweep("beam_size=2 min_len=3 max_len=200").cells[0].hypotheses
    rows = (json.dumps({"source": s, "reference": r}) for s, r in zip(sources, heard, strict=True))
    Path("a.jsonl").write_text("\n".join(rows))
    data = "src=null ref=null data=a.jsonl confirm=a.jsonl min_len=3 max_len=200"
    sweep(f"-m {data} beam_size=1,2 cost=throughput race=true time_limit=1h", read=False)
    summary = read_summary(Path("out1"))
    assert summary.confirmation and summary.cost_kind == "throughput" and len(timed) == 2


def test_a_script_that_fails_costs_no_result_and_leaves_no_time(sweep, monkeypatch, capsys):
    broken = {"run.py": "raise ImportError('no such toolkit')"}
    monkeypatch.setattr(TreeScript, "files", lambda *_: broken)
    outputs = sweep("-m beam_size=1,2 cost=throughput")
    assert times(outputs) == [None, None] and all(cell.hypotheses for cell in outputs.cells)
    assert "no such toolkit" in capsys.readouterr().err
    assert read_summary(Path("out0")).cost_kind is None


def test_ctrl_c_while_timing_saves_the_results(sweep, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(ScriptTimer, "seconds", interrupt)
    with pytest.raises(SystemExit, match="130"):
        sweep("-m beam_size=1,2 cost=throughput")
    assert times(read_summary(Path("out0"))) == [None, None]


def test_a_model_is_loaded_again_only_if_what_it_is_made_from_changes():
    text = "loads = []\nKIND = {!r}\nWIDTH = {}\ndef load(): loads.append(KIND)\nmodel = load()"
    scripts = stopwatch.Scripts()
    for kind, width in ("a", 1), ("a", 2), ("b", 2), ("a", 5):
        scripts.load(text.format(kind, width))
    assert (scripts.names["loads"], scripts.names["WIDTH"]) == (["a", "b", "a"], 5)


def test_a_sample_is_timed_in_the_batches_that_all_inputs_would_form(monkeypatch):
    script = """
DEVICE, clock = "cpu", [0]
def generate(batch, shortest, longest):
    clock[0] += 100 + len(batch)
    return batch
def decode(lines):
    return [generate(lines[start : start + 20], 0, 9) for start in range(0, len(lines), 20)]
"""
    scripts = stopwatch.Scripts()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for clock in ("process_time", "perf_counter"):
        monkeypatch.setattr(stopwatch.time, clock, lambda: scripts.names["clock"][0])
    assert stopwatch.time_script(scripts, script, "cpu", ["a"] * 400, 10) == 120 / 20
    assert scripts.names["clock"][0] < 400 / 20 * 120 / 4
    assert stopwatch.time_script(scripts, script, "cpu", ["a"] * 4, None) == 101
    with pytest.raises(RuntimeError, match="cuda"):
        stopwatch.time_script(scripts, script, "cuda", ["a"], None)
