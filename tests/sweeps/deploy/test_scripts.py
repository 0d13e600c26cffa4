"""The scripts, run in the real toolkits on small random models."""

import io
import json
import os
import runpy
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from unittest import mock

import pytest
import torch
import transformers

from sweeps.deploy import caveat, write_deployment
from tests.decoding.models import test_torchlingo
from tests.decoding.models.tiny import SENTENCES, save_adapter, save_tiny_model

pytestmark = pytest.mark.slow

RELATIVE = ("max_len_ratio=0.3", "max_len_extra=4")
BOTH = "preset=transformers,ctranslate2"


def run(script, sources):
    """In this process, which spares importing the toolkit anew."""
    stdin = io.TextIOWrapper(io.BytesIO("\n".join(sources).encode()))
    stdout = io.TextIOWrapper(io.BytesIO())
    with mock.patch("sys.stdin", stdin), redirect_stdout(stdout):
        runpy.run_path(str(script), run_name="__main__")
    stdout.seek(0)
    return stdout.read().split("\n")[:-1]


def as_lines(cell):
    """A script writes one line for each input, as the cell's text file has it."""
    return [" ".join(text.splitlines()) for text in cell.hypotheses]


def assert_reproduced(summary, outputs, folder):
    for cell, decoded in zip(summary.cells, outputs.cells, strict=True):
        assert caveat(summary, cell) == ""
        script = write_deployment(summary, cell, folder)
        assert run(script, outputs.corpus.sources) == as_lines(decoded), cell.name
    assert any(cell.measures["cut"] for cell in summary.cells)
    assert all(len(set(cell.hypotheses)) > 1 for cell in outputs.cells)


def save_marian(folder):
    """With its padding token last, as in opus-mt, and with an embedding that is not zero."""
    save_tiny_model(folder, "marian")
    vocab = json.loads((folder / "vocab.json").read_text())
    last = max(vocab, key=vocab.get)
    vocab["<pad>"], vocab[last] = pad, _ = vocab[last], vocab["<pad>"]
    (folder / "vocab.json").write_text(json.dumps(vocab))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "MarianTokenizer"}')
    for name in ("config.json", "generation_config.json"):
        stated = json.loads((folder / name).read_text())
        stated |= {"pad_token_id": pad, "decoder_start_token_id": pad}
        stated |= {"bad_words_ids": [[pad]]} if "bad_words_ids" in stated else {}
        (folder / name).write_text(json.dumps(stated))
    return folder


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("t5", ["prompt='say: {source}'", "min_len_ratio=0.2"]),
        ("marian", []),
        ("bart", ["min_len=2", "no_repeat_ngram_size=2", "repetition_penalty=1.3"]),
        ("nllb", ["langs=en-de", "min_len=2"]),
        ("mbart", ["langs=en-de"]),
        # Only transformers counts the prompt's tokens as repeats.
        ("llama", ["langs=en-de", "no_repeat_ngram_size=1", "repetition_penalty=2"]),
    ],
)
def test_a_script_gives_its_cells_outputs(sweep, tmp_path, family, overrides):
    folder = tmp_path / "model"
    if family == "marian":
        save_marian(folder)
    else:
        save_tiny_model(folder, family, **{"num_heads": 2} if family == "t5" else {})
    summary, outputs = sweep(folder, BOTH, "beam_size=1,3", "alpha=1.5", *RELATIVE, *overrides)
    assert_reproduced(summary, outputs, tmp_path)


@pytest.mark.parametrize("kind", ["pre-norm", "lstm-dot"])
def test_torchlingo_scripts_give_their_cells_outputs(sweep, tmp_path, kind):
    test_torchlingo.save(tmp_path / "model.pt", kind)
    assert_reproduced(*sweep("model.pt", "beam_size=1,3", *RELATIVE), tmp_path)


@pytest.mark.parametrize("is_beside", [False, True])
def test_an_adapter_is_applied(sweep, tmp_path, is_beside):
    base = save_tiny_model(tmp_path / "base", "t5", num_heads=2)
    adapter = save_adapter(base, base if is_beside else tmp_path / "adapter")
    assert_reproduced(*sweep(adapter, BOTH, "beam_size=2", "max_len=8"), tmp_path)


@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
def test_an_adapter_on_tied_embeddings_changes_only_its_own_side(sweep, tmp_path):
    base = save_tiny_model(tmp_path / "base", "llama", tie_word_embeddings=True)
    adapter = save_adapter(base, tmp_path / "adapter", target_modules=["embed_tokens", "lm_head"])
    assert_reproduced(*sweep(adapter, BOTH, "langs=en-de", "beam_size=2", "max_len=8"), tmp_path)


def test_long_sources_are_cut_or_refused_as_in_the_sweep(sweep, tmp_path):
    folder = save_tiny_model(tmp_path / "model", "gpt2", max_position_embeddings=48)
    keys = (BOTH, "beam_size=2", "prompt='In: {source} Out:'")  # the positions limit the outputs
    assert_reproduced(*sweep(folder, *keys, "truncate=true"), tmp_path)
    summary, _ = sweep(folder, *keys, sources=["Hello", "A dog runs."])
    with pytest.raises(ValueError, match="over the model's 42 tokens"):
        run(write_deployment(summary, summary.cells[0], tmp_path), SENTENCES)


def test_no_setting_falls_back_to_the_checkpoints(sweep, tmp_path):
    own = {"repetition_penalty": 3.0, "no_repeat_ngram_size": 1, "min_length": 7, "num_beams": 4}
    own |= {"do_sample": True, "length_penalty": -2.0, "early_stopping": True, "max_length": 3}
    folder = save_tiny_model(tmp_path / "model", "bart", generation=own)
    plain = ("repetition_penalty=1", "no_repeat_ngram_size=0", "min_len=0", "max_len=9")
    summary, outputs = sweep(folder, "beam_size=1,3", "forced_eos=free,ignored", *plain)
    assert_reproduced(summary, outputs, tmp_path)

    # The last cell's generation_config.json, in place of the checkpoint's own.
    shutil.copy(tmp_path / "deploy/generation_config.json", folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = model.generate(**tokenizer(outputs.corpus.sources, padding=True, return_tensors="pt"))
    texts = tokenizer.batch_decode(rows, skip_special_tokens=True)
    assert texts == outputs.cells[-1].hypotheses
    model.generation_config.save_pretrained(tmp_path / "again")  # which validates strictly


@pytest.mark.parametrize("preset", ["transformers", "ctranslate2", "torchlingo"])
def test_sampling_scripts_sample(sweep, tmp_path, preset):
    model = tmp_path / "model"
    if preset == "torchlingo":
        test_torchlingo.save(model, "lstm")
    else:
        save_tiny_model(model, "t5", num_heads=2)
    summary, outputs = sweep(model, f"preset={preset}", "strategy=sample", "top_k=1,0", "max_len=8")
    narrow, wide = summary.cells
    assert "draws its own samples" in caveat(summary, wide)
    torch.manual_seed(0)
    script = write_deployment(summary, narrow, tmp_path)
    assert run(script, outputs.corpus.sources) == as_lines(outputs.cells[0])
    assert len(set(run(write_deployment(summary, wide, tmp_path), ["Hello"] * 20))) > 1


def test_a_script_runs_as_it_stands_without_this_project(sweep, tmp_path):
    test_torchlingo.save(tmp_path / "model.pt", "lstm")
    summary, outputs = sweep("model.pt", "beam_size=2", "max_len=6")
    script = write_deployment(summary, summary.cells[0], tmp_path)
    for ours in ("decoding", "sweeps"):
        script.with_name(f"{ours}.py").write_text("raise ImportError")
    as_windows_saves_it = "\r\n".join(outputs.corpus.sources).encode("utf-8-sig")
    done = subprocess.run(
        [sys.executable, script],
        input=as_windows_saves_it,
        stdout=subprocess.PIPE,
        cwd=tmp_path.parent,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        check=True,
    )
    assert done.stdout.decode().splitlines() == as_lines(outputs.cells[0])


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_stop_strings_columns_messages_and_postprocess_reach_the_script(sweep, tmp_path, family):
    folder = save_tiny_model(
        tmp_path / "model", family, **{"num_heads": 2} if family == "t5" else {}
    )
    prompt = "chat.yaml" if family == "llama" else "{{x}} {passage} {source}"
    chat = [
        {"role": "system", "content": "{{x}} {passage}"},
        {"role": "user", "content": "{source}"},
    ]
    (tmp_path / "chat.yaml").write_text(json.dumps(chat))
    (tmp_path / f"for_{family}.py").write_text("def marked(text): return f'<{text}>'")
    passages = [*SENTENCES[:5], "A dog\nruns. " * 99]
    rows = [json.dumps({"source": "{passage}?", "passage": p, "ref": "a"}) for p in passages]
    (tmp_path / "qa.jsonl").write_text("\n".join(rows))
    keys = ("src=qa.jsonl", "ref=qa.jsonl", "truncate=true", f"postprocess=for_{family}:marked")
    summary, outputs = sweep(
        folder,
        BOTH,
        "beam_size=1,3",
        f"prompt={prompt}",
        "stop_at=[e,n,u,ar,Z,k]",
        *keys,
        *RELATIVE,
    )
    *expressible, wide_in_ctranslate2 = zip(summary.cells, outputs.cells, strict=True)
    assert "no setting for stop_at" in caveat(summary, wide_in_ctranslate2[0])
    inputs = (tmp_path / "out0" / summary.data.columns).read_text().splitlines()
    for cell, decoded in expressible:
        assert caveat(summary, cell) == ""
        assert cell.measures["cut"] < len(rows)
        assert run(write_deployment(summary, cell, tmp_path), inputs) == as_lines(decoded)


def test_min_p_is_deployed_or_named(sweep, tmp_path):
    folder = save_tiny_model(tmp_path / "model", "t5", num_heads=2)
    summary, outputs = sweep(folder, BOTH, "strategy=sample", "min_p=1", "max_len=6", r"stop_at=\n")
    script = write_deployment(summary, summary.cells[0], tmp_path)
    assert run(script, outputs.corpus.sources) == as_lines(outputs.cells[0])
    assert "no setting for min_p=1" in caveat(summary, summary.cells[1])


def test_sources_with_line_breaks_are_read_as_records(sweep, tiny_model, tmp_path):
    rows = [json.dumps({"source": text, "ref": "a"}) for text in ("A dog\nruns.", *SENTENCES[:2])]
    (tmp_path / "a.jsonl").write_text("\n".join(rows))
    summary, outputs = sweep(tiny_model, "src=a.jsonl", "ref=a.jsonl", "max_len=8")
    script = write_deployment(summary, summary.cells[0], tmp_path)
    assert run(script, rows) == as_lines(outputs.cells[0])


def test_a_script_chooses_as_its_cell_does(sweep, tiny_model, tmp_path):
    (tmp_path / "choosing.py").write_text(
        "def judge(text, references, source): return text.count('e')\n"
        "def near(text, references, source): return abs(len(text) - len(references[0]))\n"
        "judge.needs_references, near.lower_is_better = False, True\n"
    )
    ways = "strategy=vote,rerank,mbr", "judge=choosing:judge", "utility=chrf,choosing:near"
    summary, outputs = sweep(tiny_model, *ways, "candidates=beams", "samples=4", "max_len=6")
    assert_reproduced(summary, outputs, tmp_path)
    assert len({tuple(cell.hypotheses) for cell in outputs.cells}) > 2

    summary, outputs = sweep(
        tiny_model, "strategy=vote", "samples=3", "top_k=1", "extract='(\\S+)'"
    )
    assert "own samples" in caveat(summary, summary.cells[0])
    script = write_deployment(summary, summary.cells[0], tmp_path)
    assert run(script, outputs.corpus.sources) == as_lines(outputs.cells[0])
