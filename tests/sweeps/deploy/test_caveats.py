"""Which cells get a script, and what is said of the others. No model is loaded."""

import ast
import json
import random
from dataclasses import asdict
from pathlib import Path

import msgspec
import pytest

from decoding import resolve
from sweeps.deploy import caveat, write_deployment
from sweeps.folder import read_summary

RELEASED = Path(__file__).parents[1] / "analysis/format-1"
PLACE = {"name": "owner/model", "revision": "abc"}
T5 = {
    **{"kind": "huggingface", "model": PLACE, "tokenizer": PLACE, "adapter": None, "hidden": []},
    **{"architecture": "t5", "vocabulary_size": 100, "pad": 0, "bos": None, "has_encoder": True},
    **{"template": "{source}", "before": [], "after": [1], "start": 0, "eos": [1], "banned": []},
    **{"forced_first": [], "forced_last": None, "source_limit": 512, "positions": None},
}
MARIAN = T5 | {"architecture": "marian", "start": 99, "banned": [99], "forced_last": 1}
LM = T5 | {"architecture": "llama", "has_encoder": False, "start": None, "positions": 600}
LSTM = T5 | {"kind": "torchlingo", "model": "m.pt", "architecture": "lstm", "vocabulary_files": []}


def summary_of(model, preset, name="", precision="fp32", **keys):
    """A summary and its one cell."""
    search = resolve(None if preset == "none" else preset, **keys)
    settings = {"model": "m", "prompt": None, "preset": preset, "precision": precision}
    settings |= {"truncate": False, "device": "auto", **asdict(search)}
    own = {"huggingface": "transformers", "torchlingo": "torchlingo"}.get(model["kind"])
    record = {"name": "m", "fingerprint": "f", "preset": own, "prompt": None, "framing": model}
    summary = read_summary(RELEASED)
    cell = msgspec.structs.replace(summary.cells[0], name=name, settings=settings)
    return msgspec.structs.replace(summary, cells=[cell], provenance={"models": [record]}), cell


@pytest.mark.parametrize(
    ("model", "preset", "keys"),
    [
        (T5, "transformers", {"stop": "safe", "normalize": "pruning", "n_best": 3}),
        (T5, "transformers", {"beam_size": 1, "finished": "stay", "expand_top": 2}),
        (T5, "transformers", {"strategy": "diverse", "groups": 1}),
        (T5, "transformers", {"alpha": 0, "penalty": "gnmt", "forced_eos": "scored"}),
        (MARIAN, "transformers", {"constrain": "logits", "blank_source": "skip"}),
        (MARIAN, "transformers", {"strategy": "greedy", "forced_eos": "scored"}),
        (MARIAN, "ctranslate2", {"patience": 2, "renormalize": True}),
        (LM, "ctranslate2", {"blank_source": "decode"}),
        (LSTM, "torchlingo", {"normalize": "final", "expand_top": 5, "renormalize": True}),
    ],
)
def test_an_equal_search_counts_as_the_toolkits(tmp_path, model, preset, keys):
    summary, cell = summary_of(model, preset, **keys)
    assert caveat(summary, cell) == ""
    assert write_deployment(summary, cell, tmp_path) == tmp_path / "deploy/run.py"
    assert (tmp_path / "deploy/generation_config.json").exists() == (preset == "transformers")


@pytest.mark.parametrize(
    ("model", "preset", "keys", "reason"),
    [
        (T5, "none", {}, "preset=none is no toolkit's search. Tune under preset=transformers."),
        (T5, "textbook", {}, "preset=textbook"),
        ({"kind": "custom"}, "transformers", {}, "a model of your own"),
        (T5, "torchlingo", {}, "TorchLingo cannot load this model"),
        (LSTM, "ctranslate2", {}, "cannot load this model. Tune under preset=torchlingo."),
        (LM | {"architecture": "mamba"}, "ctranslate2", {}, "cannot load"),
        (MARIAN | {"start": 0}, "ctranslate2", {}, "cannot load"),
        (T5, "transformers", {"strategy": "mbr", "utility": "bleu"}, "bleu is neither"),
        (T5, "transformers", {"strategy": "rerank", "judge": "logprob"}, "judge=logprob"),
        (T5, "ctranslate2", {"strategy": "vote", "candidates": "beams"}, "one candidate"),
        (T5, "transformers", {"strategy": "exact"}, "strategy=exact"),
        (T5, "transformers", {"strategy": "diverse"}, "strategy=diverse"),
        (T5, "transformers", {"expand_top": 2}, "expand_top=2"),
        (T5, "transformers", {"precision": "int8"}, "precision=int8"),
        (T5, "transformers", {"finished": "stay"}, "finished=stay"),
        (T5, "transformers", {"stop": "count", "patience": 2}, "patience=2"),
        (T5, "transformers", {"beam_size": 1, "width_one": "beam"}, "width_one=beam"),
        (T5, "transformers", {"constrain": "logits", "repetition_penalty": 2}, "constrain=logits"),
        (MARIAN, "transformers", {"forced_eos": "scored"}, "forced_eos=scored"),
        (MARIAN, "ctranslate2", {"blank_source": "decode"}, "blank_source=decode"),
        (T5, "ctranslate2", {"strategy": "sample", "epsilon": 0.02}, "epsilon=0.02"),
        (LM, "ctranslate2", {"repetition_penalty": 2, "repeat_scope": "context"}, "repeat_scope"),
        (LSTM, "torchlingo", {"min_len": 1, "prune_margin": 1 / 3, "stop": "count"}, "and more"),
    ],
)
def test_a_cell_without_a_script_says_why_and_leaves_no_stale_one(
    tmp_path, model, preset, keys, reason
):
    write_deployment(*summary_of(T5, "transformers"), tmp_path)
    summary, cell = summary_of(model, preset, **keys)
    assert reason in caveat(summary, cell)
    assert len(caveat(summary, cell)) < 130
    assert write_deployment(summary, cell, tmp_path) is None
    assert not (tmp_path / "deploy").exists()


@pytest.mark.parametrize(
    ("model", "preset", "keys", "reason"),
    [
        (T5, "transformers", {"strategy": "sample"}, "its own samples"),
        (T5, "transformers", {"precision": "bf16"}, "precision=bf16"),
        (T5, "ctranslate2", {"precision": "int8"}, "precision=int8"),
        (MARIAN | {"banned": []}, "ctranslate2", {}, "padding token"),
        (T5 | {"forced_first": [7]}, "ctranslate2", {}, "min_len=2"),
    ],
)
def test_a_script_that_is_not_exact_says_so(tmp_path, model, preset, keys, reason):
    summary, cell = summary_of(model, preset, **keys)
    assert reason in caveat(summary, cell)
    assert len(caveat(summary, cell)) < 130
    assert caveat(summary, cell) in write_deployment(summary, cell, tmp_path).read_text()


def test_summaries_without_the_facts(tmp_path):
    summary = read_summary(RELEASED)
    cell = summary.cells[0]
    assert "preset=none" in caveat(summary, cell)
    cell.settings["preset"] = "transformers"
    assert "Repeat it" in caveat(summary, cell)
    cell.settings = {}  # another toolkit's file
    assert caveat(summary, cell) == ""
    assert write_deployment(summary, cell, tmp_path) is None


def test_clearing_spares_the_users_files(tmp_path):
    summary, cell = summary_of(T5, "transformers")
    write_deployment(summary, cell, tmp_path).with_name("mine.py").touch()
    assert write_deployment(summary, None, tmp_path) is None
    assert [path.name for path in (tmp_path / "deploy").iterdir()] == ["mine.py"]


@pytest.mark.parametrize("text", ['a"""\n1/0 # \\', "it's {{ 1 }} {x}\r\0\u202e\udc80", "größe\\"])
def test_users_text_stays_text(tmp_path, text):
    def constants(text):
        place = {"name": text, "revision": text}
        model = T5 | {"template": text + "{source}", "model": place, "tokenizer": place}
        script = write_deployment(*summary_of(model, "transformers", name=text), tmp_path)
        nodes = list(ast.walk(ast.parse(script.read_bytes())))
        return [node.value for node in nodes if isinstance(node, ast.Constant)]

    expected = [str(value).replace("PLAIN", text) for value in constants("PLAIN")]
    assert list(map(str, constants(text))) == expected


def test_a_scripts_length_limits_are_the_searchs(tmp_path):
    choose = random.Random(0).choice
    for _ in range(40):
        model = choose([T5, T5 | {"positions": 512}, LM, LM | {"positions": 10_000}])
        keys = {"max_len": choose([None, None, 30, 8_000]), "min_len": choose([0, 1, 20])}
        keys |= {"max_len_ratio": choose([0, 0.7, 3, 50]), "max_len_extra": choose([0, 10])}
        keys |= {"min_len_ratio": choose([0, 0, 0.7, 1])}
        script = write_deployment(*summary_of(model, "transformers", **keys), tmp_path)
        (prepare,) = (
            node
            for node in ast.parse(script.read_text()).body
            if "def prepare" in ast.unparse(node)
        )
        names = {"split": list, "AFTER": [1], "MOST_TOKENS": 511}
        exec(ast.unparse(prepare), names)
        for length in (0, 1, 90, 511):
            context = 1 if model["has_encoder"] else length + 1
            room = model["positions"] and model["positions"] - context + 1
            expected = resolve(**keys).length_limits(length, room)
            assert names["prepare"]("x" * length)[1:] == expected, keys


@pytest.mark.parametrize(
    ("model", "max_len", "limit"),
    [
        (T5, 40, {"max_new_tokens": 40}),
        (T5, None, {"max_new_tokens": 3 * 511 + 10}),
        (T5 | {"positions": 512}, None, {"max_new_tokens": 512}),
        (LM, None, {"max_length": 601}),
    ],
)
def test_the_generation_config_has_the_loosest_limit(tmp_path, model, max_len, limit):
    write_deployment(*summary_of(model, "transformers", max_len=max_len), tmp_path)
    config = json.loads((tmp_path / "deploy/generation_config.json").read_text())
    assert {key: value for key, value in config.items() if key.startswith("max_")} == limit
    assert ("_note" in config) == (max_len is None)
