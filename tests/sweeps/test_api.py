"""`sweeps.sweep`, as a program or a notebook calls it."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hydra
import numpy as np
import pytest
import torch
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import decoding
import sweeps
from examples.own_model import build
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analyze import analyze
from sweeps.cli.hydra_app import main
from sweeps.folder import read_folder
from tests.decoding.models import test_torchlingo

# Model-written.
SOURCES = [
    f"{subject} {verb} {place}."
    for subject in ("A dog", "The father", "Two children", "A cook")
    for verb in ("runs", "watches", "walks")
    for place in ("in the garden", "to Berlin")
]
REFERENCES = SOURCES[::-1]
GRID = {"beam_size": [1, 2]}
QUIET = {"seeds": 2, "max_len": 8, "workers": 1, "tracking": False, "report": False}
slow = pytest.mark.slow


@pytest.fixture
def sweep(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = QUIET | {"model": tiny_model, "sources": SOURCES, "references": REFERENCES}
    return lambda grid=GRID, **keys: sweeps.sweep(grid, **usual | keys)


@pytest.fixture
def in_memory(tiny_model):
    return {
        "model": AutoModelForSeq2SeqLM.from_pretrained(tiny_model),
        "tokenizer": AutoTokenizer.from_pretrained(tiny_model),
    }


def texts(result):
    return {cell.name: cell.hypotheses for cell in read_folder(result.folder).cells}


def rows(result):
    return read_folder(result.folder).model_rows


def length(hypothesis, references, source):
    return len(hypothesis)


def write_test_set(name, sources):
    Path(name).write_text("src\tref\n" + "".join(f"{text}\t{text[::-1]}\n" for text in sources))


@slow
def test_importing_the_package_imports_nothing_else():
    code = "import sys, sweeps; print(*sys.modules)"
    root = Path(sweeps.__file__).parents[1]
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).split()
    assert not {"torch", "numpy", "hydra", "decoding"} & set(modules)


@slow
def test_it_does_what_the_command_does(sweep, tiny_model, capsys):
    write_test_set("test.tsv", SOURCES)
    grid = {"beam_size": np.arange(1, 3), "preset": [None, "textbook"]}
    keys = {"data": Path("test.tsv"), "stop_at": "${seeds}"}
    result = sweep(grid, sources=None, references=None, **keys)
    assert capsys.readouterr().out.rstrip().endswith(result.answer)
    assert result.folder.parent == Path("results")

    words = [f"{key}={value}" for key, value in (QUIET | keys).items()]
    main(["beam_size=1,2", "preset=none,textbook", f"model={tiny_model}", *words, "out=typed"])
    assert read_folder("typed").model_rows == 0  # they share the store
    assert Path("typed/config.yaml").read_text() == (result.folder / "config.yaml").read_text()
    again = analyze("typed")
    assert again.table.equals(result.table) and again.answer == result.answer
    assert list(result.table["beam_size"]) == [1, 1, 2, 2] and "bleu" in result.table


@slow
def test_the_recommendation_is_keywords_for_the_next_sweep(sweep, monkeypatch):
    monkeypatch.setattr(ScoredSweep, "count", lambda *_: 0)  # a random model ends no output
    result = sweep({"min_len": [0, 7], "preset": [None]}, metrics=length, beam_size=2)
    assert result.use["beam_size"] == 2 and result.use["preset"] is None
    (alone,) = texts(again := sweep({}, **result.use)).values()
    assert alone == texts(result)[f"min_len={result.use['min_len']} preset=none"]
    assert rows(again) == 0


@slow
def test_a_model_in_memory_is_known_by_its_weights(sweep, in_memory):
    first = sweep(**in_memory)
    assert texts(first) == texts(sweep())
    assert rows(sweep(**in_memory)) == 0
    with torch.no_grad():
        next(in_memory["model"].decoder.block.parameters()).add_(1e-3)
    assert rows(sweep(**in_memory)) > 0


@slow
def test_ones_own_model_in_memory(sweep):
    model = build().train()
    assert texts(sweep(model=model)) == texts(sweep(model="examples.own_model:build"))
    assert model.training


@slow
def test_a_torchlingo_model_in_memory(sweep):
    model, *vocabularies = test_torchlingo.save(Path("model.pt"), "lstm")
    assert texts(sweep(model=model, tokenizer=vocabularies)) == texts(sweep(model="model.pt"))


@slow
def test_the_callers_state_stays(sweep, in_memory):
    model = in_memory["model"].train()

    def state():
        return (
            (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
            (torch.get_num_threads(), torch.is_grad_enabled()),
            (dict(os.environ), list(sys.path), Path.cwd(), sys.stdout),
            [module.training for module in model.modules()],
            [(each.requires_grad, each.tolist()) for each in model.parameters()],
            model.generation_config.to_dict(),
        )

    before = state()
    sweep({"strategy": ["beam", "sample"]}, report=True, **in_memory)._repr_html_()
    assert state() == before


@slow
def test_the_callers_mlflow_run_stays_active_and_empty(sweep, tmp_path):
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{tmp_path / 'own.db'}")
    try:
        with mlflow.start_run() as own:
            sweep(tracking=True)
            assert mlflow.active_run().info.run_id == own.info.run_id
            assert not mlflow.get_run(own.info.run_id).data.metrics
        assert len(mlflow.search_runs(experiment_names=["decoding-sweep"])) == 2
    finally:
        mlflow.set_tracking_uri(None)


@slow
def test_it_runs_in_a_thread_and_inside_a_hydra_app(sweep, monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        results = [pool.submit(sweep).result()]

    @hydra.main(config_path=str(Path.cwd()), version_base="1.3")
    def app(config):
        own = GlobalHydra.instance().hydra, HydraConfig.get()
        results.append(sweep(reuse=False))
        assert (GlobalHydra.instance().hydra, HydraConfig.get()) == own

    monkeypatch.setattr(sys, "argv", ["app", "+beam_size=7", "hydra/job_logging=none"])
    app()
    assert texts(results[0]) == texts(results[1])


@slow
def test_several_test_sets_share_a_table_and_each_has_its_own_result(sweep):
    write_test_set("a.tsv", SOURCES[:12])
    write_test_set("b.tsv", SOURCES[12:])
    result = sweep(GRID | {"data": ["a.tsv", "b.tsv"]}, sources=None, references=None)
    assert list(result.table["test_set"]) == ["data=a.tsv"] * 2 + ["data=b.tsv"] * 2
    for name, own in result.test_sets.items():
        assert len(own.table) == 2 and f"== {name} ==\n{own.answer}" in result.answer


@slow
def test_ctrl_c_is_passed_on_with_what_was_finished(sweep, monkeypatch):
    decode = decoding.decode_sources

    def interrupted(*arguments, **keys):
        stream = decode(*arguments, **keys)
        yield from (next(stream) for _ in SOURCES[1:])
        stream.close()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr(decoding, "decode_sources", interrupted)
        sweep()
    (summary,) = caught.value.result.summaries.values()
    assert 0 < summary.unfinished < len(SOURCES)
    assert 0 < rows(sweep()) < summary.model_rows


@pytest.mark.parametrize(
    ("grid", "keys", "message"),
    [
        ({"beam_sise": [1]}, {}, "Did you mean beam_size?"),
        ({}, {"alhpa": 1}, "Did you mean alpha?"),
        (["beam_size"], {}, "must map"),
        ({"prompt": "{source}"}, {}, "list of values"),
        ({"alpha": []}, {}, "no values"),
        ({"alpha": [1]}, {"alpha": 1}, "also a keyword"),
        ({"sampling_seed": range(10**12)}, {}, "limit"),
        ({"out": ["a", "b"]}, {}, "cannot be swept"),
        ({}, {"beam_size": [1, 2]}, "in the grid"),
        ({}, {"model": ["one", "two"]}, "in the grid"),
        ({}, {"metrics": [lambda *_: 0]}, "top of its module"),
        ({}, {"tokenizer": object()}, "model object"),
        ({}, {"references": None}, "give both"),
        ({}, {"references": REFERENCES[1:]}, "23"),
        ({}, {"sources": SOURCES[:1], "references": SOURCES[:1]}, "seeds"),
        ({}, {"data": "test.tsv"}, "not both"),
        ({}, {"shards": 2}, "launcher"),
    ],
)
def test_bad_input_raises_before_anything_is_written(sweep, grid, keys, message):
    with pytest.raises(sweeps.InputError, match=message):
        sweep(grid, **keys)
    assert not list(Path().iterdir())


def test_another_toolkits_outputs_have_no_settings_to_use(tmp_path):
    files = {"ref": REFERENCES, "worse": SOURCES, "better": REFERENCES}
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    result = analyze(ref=tmp_path / "ref", hyp=[tmp_path / "worse", tmp_path / "better"])
    assert "better" in result.answer and result.use is None
