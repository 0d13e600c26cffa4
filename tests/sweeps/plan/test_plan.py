import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from decoding import Settings
from sweeps.backends import resolve_search
from sweeps.cli.hydra_app import main
from sweeps.plan.keys import ALL_KEYS, CONF


def cells(plan):
    (replicate,) = plan.replicates
    return replicate.cells


def names(plan):
    return [cell.name for cell in cells(plan)]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_cells_keep_the_grids_order_wherever_the_flag_stands(plan):
    assert names(plan("beam_size=5,1", "-m", "alpha=0,0.6")) == [
        "beam_size=5 alpha=0",
        "beam_size=5 alpha=0.6",
        "beam_size=1 alpha=0",
        "beam_size=1 alpha=0.6",
    ]


def test_without_the_flag_one_cell_takes_the_same_path(plan):
    assert names(plan("beam_size=3")) == ["beam_size=3"]
    assert cells(plan())[0].search() == Settings()


def test_equal_values_are_one_cell_and_ranges_are_decimal(plan):
    assert names(plan("alpha=0,0.0,1")) == ["alpha=0", "alpha=1"]
    assert names(plan("alpha=range(0,1,0.1)"))[7] == "alpha=0.7"
    assert names(plan("alpha=range(0,0.9,0.3)")) == ["alpha=0", "alpha=0.3", "alpha=0.6"]


def test_a_key_beats_the_preset_which_beats_the_checkpoint(plan):
    checkpoint = {"min_len": 7, "finished": "collect", "no_repeat_ngram_size": 3}
    plain, preset = cells(plan("preset=null,ctranslate2", "penalty=gnmt"))
    plain, search = (
        resolve_search(cell.point.values, cell.preset(), defaults=checkpoint)
        for cell in (plain, preset)
    )
    assert plain == Settings(**checkpoint)
    assert (search.penalty, search.min_len, search.no_repeat_ngram_size) == ("gnmt", 1, 3)


@pytest.mark.parametrize(
    ("line", "preset"),
    [
        ("alpha=1 min_len=2", "torchlingo"),
        ("+experiment=beam", "torchlingo"),
        ("preset=none", None),
        ("penalty=gnmt", None),
        ("preset=auto stop=safe,count", None),
        ("+experiment=alpha", None),
        ("preset=textbook finished=stay", "textbook"),
    ],
)
def test_the_models_own_preset_applies_unless_a_rule_is_given(plan, line, preset):
    assert {cell.preset("torchlingo") for cell in cells(plan(*line.split()))} == {preset}


def test_the_alpha_experiment_yields_to_the_users_keys(plan):
    whole = plan("-m", "+experiment=alpha")
    assert len(cells(whole)) == 7 * 2 * 5
    assert whole.replicates[0].analysis.baseline == "alpha=0.6 normalize=final finished=stay"

    own = plan("experiment=alpha", "alpha=1,2", "finished=retire")
    assert names(own)[:2] == ["alpha=1 normalize=final", "alpha=1 normalize=pruning"]
    assert [cell.search().finished for cell in cells(own)] == ["retire"] * 4
    assert own.replicates[0].analysis.baseline == "normalize=final"


def test_a_users_experiment(plan, refusal):
    grid = "hydra: {sweeper: {params: {alpha: '0,1', beam_size: 2}}}"
    write("mine/experiment/x.yaml", f"# @package _global_\npreset: torchlingo\n{grid}")
    first, _ = cells(plan("-cd", "mine", "+experiment=x"))
    assert (first.search().beam_size, first.search().finished) == (2, "retire")
    first, _ = cells(plan("-cd", "mine", "+experiment=x", "preset=textbook"))
    assert first.search().finished == "collect"
    assert "one at a time" in refusal("+experiment=alpha,beam")


def test_a_users_config_file(plan, refusal):
    write("mine/config.yaml", "defaults: [config, _self_]\nalpha: 2")
    assert "-cn mine" in refusal("-cd", "mine")
    assert "-cn mine" in refusal("-cd", "mine", "-cn", "config")
    Path("mine/config.yaml").rename("mine/own.yaml")
    assert cells(plan("-cd", "mine", "-cn", "own"))[0].search().alpha == 2
    for line, message in [("alhpa: 1", "Did you mean alpha?"), ("out: no", "quote words")]:
        write("mine/own.yaml", f"defaults: [config, _self_]\n{line}")
        assert message in refusal("-cd", "mine", "-cn", "own")


def test_keys_of_the_test_set_make_replicates_and_keys_of_the_model_make_cells(plan):
    replicates = plan("precision=fp32,int8", "data=a.tsv,b.tsv", "columns.src=1,données").replicates
    assert [(replicate.data.data, replicate.data.columns["src"]) for replicate in replicates] == [
        ("a.tsv", 1),
        ("a.tsv", "données"),
        ("b.tsv", 1),
        ("b.tsv", "données"),
    ]
    assert [cell.model.precision for cell in replicates[3].cells] == ["fp32", "int8"]


def test_interpolations_follow_the_swept_value(plan):
    swept = plan("beam_size=2,3", "n_best=${beam_size}", "out=${hydra:runtime.cwd}/x")
    assert [cell.search().n_best for cell in cells(swept)] == [2, 3]
    assert swept.run.out == str(Path.cwd() / "x")


@pytest.mark.parametrize("text", ["${x} ", "${beam_size} ", "${ ", "$", "\\\\${a}"])
def test_a_prompt_is_never_interpolated(plan, text):
    prompt = text + "{source}"
    assert cells(plan(f"prompt={prompt}"))[0].model.prompt == prompt
    assert cells(plan(f"prompt='{prompt}'"))[0].model.prompt == prompt
    assert names(plan(f"prompt={prompt},B:{{source}}"))[0] == f"prompt={prompt}"


def test_a_path_is_interpolated_only_if_it_names_a_key_and_no_file(plan, monkeypatch):
    monkeypatch.setenv("FOLDER", "sets")
    write("${seeds}.de", "")
    own = ["src: ${oc.env:FOLDER}/${seeds}.en", "ref: ${seeds}.de", "prompt: ${a} {source}"]
    write("own.yaml", "\n".join(["defaults: [config, _self_]", *own]))
    (replicate,) = plan("-cd", ".", "-cn", "own").replicates
    assert (replicate.data.src, replicate.data.ref) == ("sets/5.en", ("${seeds}.de",))
    assert replicate.cells[0].model.prompt == "${a} {source}"


@pytest.mark.parametrize(
    "name",
    [
        *("données.txt", "epoch=3.pt", "a(1).txt", "2024.10", "a b's.txt", "true", "c:\\a\\"),
        *("${x}.txt", "a${.txt", "caf\udce9.txt"),
    ],
)
def test_file_names_need_no_quotes(plan, name):
    (replicate,) = plan(f"model={name},other", f"ref={name}", f"docs={name}").replicates
    assert [cell.model.model for cell in replicate.cells] == [name, "other"]
    assert (replicate.data.ref, replicate.data.docs) == ((name,), name)


def test_lists_homes_and_prompts(plan):
    (replicate,) = plan(
        "ref=[é.txt, b.txt]",
        "src=~/a.txt",
        "prompt=In German, please:\n{source}",
        "compare=[[alpha=0,alpha=1]]",
    ).replicates
    assert (replicate.data.ref, replicate.data.src) == (
        ("é.txt", "b.txt"),
        str(Path.home() / "a.txt"),
    )
    assert replicate.cells[0].model.prompt == "In German, please:\n{source}"
    assert replicate.analysis.compare == (("alpha=0", "alpha=1"),)
    assert names(plan("prompt=A: {source},B: {source}")) == [
        "prompt=A: {source}",
        "prompt=B: {source}",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("beam_sise=1", "Did you mean beam_size?"),
        ("+beam_sise=1", "Did you mean beam_size?"),
        ("beam_sise=1,2", "Did you mean beam_size?"),
        ("beam_size=5,0", "whole number from 1"),
        ("min_len=1,9 max_len=5", "above max_len"),
        ("beam_size=range(3,1)", "no values"),
        ("alpha=interval(0,1)", "no steps"),
        ("precision=fp8", "not one of"),
        ("preset=fairseq", "torchlingo"),
        ("seeds=0", "whole number"),
        ("max_cost=0.5", "from 1 up"),
        ("margin=inf", "from 0 up"),
        ("prompt={source}{source}", "once"),
        ("columns.rf=1", "Did you mean columns.ref?"),
        ("~model", "needs a value"),
        ("metrics=bleu,chrf", "metrics=[bleu,chrf]"),
        ("out=a,b", "cannot be swept"),
        ("alpha=0,1 out=a${alpha}", "cannot differ"),
        ("alpha=0,,1", "Cannot read"),
        ("hydra.sweep.dir=x", "with out="),
        ("hydra.launcher.n_jobs=2", "Choose one with hydra/launcher="),
        ("shards=2", "needs a launcher"),
        ("sampling_seed=range(0,1000000000000)", "limit is 10,000"),
        ("beam_size=range(1,1001) top_k=range(0,1000)", "1,000,000 cells"),
    ],
)
def test_refusals(refusal, line, message):
    assert message in refusal(*line.split())


def test_a_refusal_prints_no_terminal_escapes(refusal):
    assert "precision=\ufffd[2J\ufffd is not" in refusal("precision=\x1b[2J\udce9")


@pytest.mark.slow
@pytest.mark.parametrize("command", [["sweep.py"], ["-m", "sweeps.trace"]])
def test_ctrl_c_during_imports_gives_no_traceback(tmp_path, command):
    write(tmp_path / "hydra.py", "import signal; signal.raise_signal(signal.SIGINT)")
    result = subprocess.run(
        [sys.executable, *command],
        cwd=CONF.parent,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.strip()) == (130, "Interrupted.")


@pytest.mark.slow
def test_help_shows_every_key_and_needs_no_heavy_library():
    command = [sys.executable, "-X", "importtime", CONF.parent / "sweep.py", "alpha=0,1", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(f"{key}=" in result.stdout for key in ALL_KEYS)
    assert re.search(r"^beam_size=5 +Hypotheses kept", result.stdout, re.MULTILINE)
    assert max(map(len, result.stdout.splitlines())) <= 100
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "hydra" in imported
    assert not imported & {"torch", "mlflow", "numpy", "sacrebleu"}


def test_help_shows_what_the_config_file_says(tmp_path, monkeypatch, capsys):
    conf = shutil.copytree(CONF, tmp_path / "conf")
    with (conf / "config.yaml").open("a") as file:
        file.write("  sweeper:\n    params:\n      alpha: 0,1\n")
        file.write("beam_size: 7\nprompt: 'For $5: {source}'\n")
    monkeypatch.setattr("sweeps.cli.hydra_app.CONF", conf)
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    shown = {line.split("  ")[0] for line in capsys.readouterr().out.splitlines()}
    assert {"prompt=For $5: {source}", "alpha=0,1", "beam_size=7"} <= shown


def test_an_unknown_preset_is_answered_with_a_plain_list(refusal):
    assert {"auto", "transformers"} <= set(re.findall(r"\w+", refusal("preset=nothing")))


def test_sources_are_not_crossed_with_other_sets_references(refusal):
    assert "data=one.yaml,two.yaml" in refusal("src=a.en,b.en", "ref=a.de,b.de")


@pytest.mark.parametrize("written", ["extra.x: 1", "extra: {x: 1}"])
@pytest.mark.parametrize(("typed", "value"), [("extra.y=2", 1), ("extra.x=2", 2)])
def test_a_typed_entry_beats_a_files(plan, tmp_path, written, typed, value):
    (tmp_path / "mine.yaml").write_text(f"defaults: [config, _self_]\ndecoder: a:b\n{written}")
    [cell] = cells(plan("-cd", str(tmp_path), "-cn", "mine", typed))
    assert cell.search().extra["x"] == value
