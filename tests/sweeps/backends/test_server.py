"""Sweeps through a server of the tests' own, and through llama.cpp's where it is installed."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import sweeps
from decoding import InputError
from sweeps.backends.server import client
from sweeps.folder import read_summary
from tests.sweeps.backends.llama_server import serving, write_gguf
from tests.sweeps.backends.mock_server import MockServer, finished, prompt_of

pytestmark = pytest.mark.slow

LINES = [f"line {number} of the test set says little" for number in range(12)]
GRID = {"strategy": ["greedy", "sample"]}
KEY = "sk-not-a-real-key"
LLAMA_SERVER = shutil.which("llama-server")


@pytest.fixture(autouse=True)
def _surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(tmp_path / "cache"))
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.001)


@pytest.fixture
def start():
    started = []
    yield lambda: started.append(MockServer()) or started[-1]
    for each in started:
        each.stop()


@pytest.fixture
def server(start):
    return start()


def sweep(server, grid=GRID, **keys):
    usual = {"sources": LINES, "references": LINES, "prompt": "{source}", "model": "parrot"}
    usual |= {"server": getattr(server, "address", server), "tracking": False, "report": False}
    return sweeps.sweep(grid, **usual | {"out": "out", "concurrency": 4, "seeds": 1} | keys)


def texts(folder="out"):
    return [path.read_text().splitlines() for path in sorted(Path(folder).glob("hyp*/*.txt"))]


def of_the_sweep(bodies):
    return [body for body in bodies if "test set" in prompt_of(body)]


def deployed(folder="out"):
    command = [sys.executable, f"{folder}/deploy/run.py"]
    return subprocess.check_output(command, input=LINES[0], text=True)


@pytest.mark.parametrize("endpoint", ["chat", "completions"])
def test_it_is_scored_costed_stored_and_deployed(server, endpoint):
    sweep(server, endpoint=endpoint, stop_at=" says")
    greedy, hot = texts()
    assert greedy == [line.removesuffix(" says little") for line in LINES] != hot
    assert read_summary(Path("out")).model_rows == 2 * 12 * 8
    assert json.loads(Path("out/deploy/request.json").read_text())["stop"] == [" says"]
    sent = of_the_sweep(server.bodies)
    assert len(sent) == 24 and all(("prompt" in b) == (endpoint == "completions") for b in sent)
    sweep(server, endpoint=endpoint, stop_at=" says")
    assert of_the_sweep(server.bodies) == sent
    assert deployed() == f"{greedy[0]}\n"


def test_the_better_of_two_servers_is_deployed(server, start):
    server.weights, better = 1, start()
    grid = {"server": [server.address, better.address]}
    keys = {"model": "parrot", "prompt": "{source}", "strategy": "greedy", "out": "out"}
    sweeps.sweep(grid, sources=LINES, references=LINES, tracking=False, report=False, **keys)
    assert deployed() == f"{LINES[0]}\n"


def test_more_samples_and_a_vote_ask_only_for_what_is_new(server):
    sweep(server, {"temperature": [0.5, 1]}, samples=2)
    sweep(server, {"temperature": [0.5, 1], "strategy": ["sample", "vote"]}, samples=3)
    sent = of_the_sweep(server.bodies)
    assert len(sent) == len({json.dumps(body) for body in sent}) == 12 * 2 * 3
    assert set(Counter(body["seed"] for body in sent).values()) == {2}  # shared only by the cells


@pytest.mark.parametrize("strategy", ["vote", "mbr"])
def test_the_deployed_script_chooses_as_the_cell_does(server, strategy):
    sweep(server, {"temperature": [0.1, 2]}, strategy=strategy, samples=3)
    replies = ["an odd one", "what most say", "what most say"]
    server.fault = lambda body: (200, finished(replies.pop(0), 3))
    assert deployed() == "what most say\n"


def test_an_inputs_requests_go_together_and_fill_the_server(server):
    barrier = threading.Barrier(4, timeout=20)
    server.fault = lambda body: of_the_sweep([body]) and (lambda: barrier.wait() and None)
    sweep(server, {"temperature": [0.5, 1]}, samples=2)
    prompts = list(map(prompt_of, of_the_sweep(server.bodies)))
    assert len(prompts) == 48 and all(len({*prompts[i : i + 4]}) == 1 for i in range(0, 48, 4))


@pytest.mark.parametrize(
    ("owner", "fields"),
    [
        ("llamacpp", {"repeat_penalty": 1.0, "top_k": 0, "min_p": 0.0}),
        ("vllm", {"repetition_penalty": 1.0, "top_k": -1, "min_p": 0.0}),
        ("someone", {}),
    ],
)
def test_every_field_that_a_server_knows_is_sent_by_its_own_name(server, owner, fields):
    server.owner = owner
    sweep(server)
    body, varying = server.bodies[-1], {"repeat_penalty", "repetition_penalty", "top_k", "min_p"}
    assert {name: body[name] for name in varying & body.keys()} == fields and body["top_p"] == 1


def test_faults_are_retried_and_are_no_outputs(server, start, monkeypatch):
    sweep(start(), out="clean")
    monkeypatch.setattr(client, "REPLY_TIMEOUT", 0.5)
    faults = [
        (429, {}, {"Retry-After": "0.01"}),
        *((status, {}) for status in (500, 503)),
        "drop",
        lambda: threading.Event().wait(1) or (200, finished("late", 1)),
        *((200, reply) for reply in (b"", b"<html>", {}, {"choices": []}, {"error": "busy"})),
        *((200, finished("half", 1, ending)) for ending in ("abort", "content_filter", None)),
        *((200, finished(*empty)) for empty in [("", 0), (None, 3), ("", 8)]),
    ]
    server.fault = lambda body: of_the_sweep([body]) and faults and faults.pop()
    sweep(server)
    assert not faults and texts() == texts("clean")


def test_a_model_may_end_at_once(server):
    server.fault = lambda body: prompt_of(body) == LINES[3] and (200, finished("", 1))
    sweep(server)
    assert texts()[0][2:5] == [LINES[2], "", LINES[4]]


@pytest.mark.parametrize("end", ["death", "refusal", "ctrl-c"])
def test_a_sweep_that_ends_early_resumes_and_repeats_nothing(server, monkeypatch, end):
    monkeypatch.setattr(client, "PATIENCE", 0.05)
    count = iter(range(1_000))

    def fault(body):
        number = next(count) if of_the_sweep([body]) else 0
        if end == "ctrl-c":
            return number == 40 and signal.pthread_kill(threading.main_thread().ident, 2)
        return number >= 40 and ("drop" if end == "death" else (400, {"error": "too long"}))

    server.fault = fault
    with pytest.raises(KeyboardInterrupt if end == "ctrl-c" else InputError):
        sweep(server, samples=6)
    server.fault = lambda body: None
    sweep(server, samples=6)
    assert 0 <= len(of_the_sweep(server.answered)) - 12 * 7 <= 4 * (end == "ctrl-c")


def test_a_server_that_is_down_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        with pytest.raises(InputError, match=f"{address} does not answer"):
            sweep(address)


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("temperature", [0.5, 1]),
        ("top_k", [0, 5]),
        ("top_p", [0.9, 1]),
        ("min_p", [0, 0.1]),
        ("repetition_penalty", [1, 1.2]),
        ("presence_penalty", [0, 1]),
        ("frequency_penalty", [0, 1]),
        ("max_len", [8, 9]),
        ("extra.shout", [False, True]),
    ],
)
def test_a_key_is_refused_if_and_only_if_it_is_ignored(server, key, values):
    server.reads.remove("seed")  # then noise could pass for an effect
    sweep(server, {key: values}, dry_run=True)
    server.reads.remove(key.removeprefix("extra.").replace("_len", "_tokens"))
    with pytest.raises(InputError, match=key):
        sweep(server, {key: values})


@pytest.mark.parametrize("has_logprobs", [True, False])
def test_other_weights_under_one_name_are_decoded_anew(server, capsys, has_logprobs):
    server.reads -= set() if has_logprobs else {"logprobs"}
    sweep(server)
    assert ("reuse=false" in capsys.readouterr().out) != has_logprobs
    server.weights = 0.001  # as rounding does
    sweep(server)
    assert len(of_the_sweep(server.bodies)) == 24
    server.weights = 0.05 if has_logprobs else 1  # the first changes no text
    sweep(server)
    assert len(of_the_sweep(server.bodies)) == 48 and "has changed" in capsys.readouterr().out


@pytest.mark.parametrize("by", [None, "drop"])
def test_weights_that_change_during_a_sweep_are_never_mixed(server, by):
    def swap(body):
        if len(of_the_sweep(server.bodies)) == 10 and not server.weights:
            server.weights = 1
            return by
        return None

    server.fault = swap
    with pytest.raises(InputError, match="changed during"):
        sweep(server)
    server.fault, server.weights = lambda body: None, 0
    sweep(server)
    assert texts()[0] == LINES and "retrained" not in str(texts())


def test_the_key_goes_only_where_it_belongs(server, start, monkeypatch):
    other = start()
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}")
    sweep(other)
    monkeypatch.setenv("OPENAI_BASE_URL", server.address)
    for each in (other, server):
        sweep(each, report=each is server)
        assert deployed()
    assert all(f"Bearer {KEY}" in each for each in server.headers)
    assert KEY not in str(other.headers)
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]

    other.headers.clear()
    moved = {"Location": f"{other.address}/chat/completions"}
    for status in (400, 401, 307):
        server.fault = lambda body, status=status: (status, {"error": f"bad {KEY}"}, moved)
        with pytest.raises(InputError) as caught:
            sweep(server)
        assert KEY not in "".join(traceback.format_exception(caught.value))
    assert not other.headers


def test_a_dry_run_counts_requests_and_sends_none(server, capsys):
    sweep(server, samples=3, max_len=10, dry_run=True)
    said = capsys.readouterr().out
    assert " 48 requests" in said and " 480 tokens to write" in said
    assert not of_the_sweep(server.bodies)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"strategy": "beam"}, "cannot do"),
        ({"beam_size": 4}, "does not apply"),
        ({"strategy": "vote", "candidates": "beams"}, "beam"),
        ({"precision": "int8"}, "precision"),
        ({"model": "owl"}, "parrot"),
        ({"prompt": None}, "needs a prompt"),
        ({"extra": {"n": 3}}, "samples="),
    ],
)
def test_what_a_server_cannot_do_is_refused(server, keys, cause):
    with pytest.raises(InputError, match=cause):
        sweep(server, {}, **keys)
    assert not server.bodies


def test_a_password_in_the_address_is_refused_and_not_shown(server):
    for address in (server.address.replace("//", f"//me:{KEY}@"), f"{server.address}?key={KEY}"):
        with pytest.raises(InputError, match="OPENAI_API_KEY") as caught:
            sweep(address)
        assert KEY not in str(caught.value) and not server.headers


def random_gguf(path, seed):
    from tokenizers.pre_tokenizers import ByteLevel

    tokens, width = ["<s>", "</s>", "ab", *sorted(ByteLevel.alphabet())], 32
    config = {
        **{"hidden_size": width, "intermediate_size": width, "num_hidden_layers": 1},
        **{"num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 512},
        **{"rms_norm_eps": 1e-5, "rope_theta": 1e4, "bos_token_id": 0, "eos_token_id": 1},
    }
    draw, layer = np.random.default_rng(seed), "model.layers.0"
    maps = [f"self_attn.{n}" for n in "qkvo"] + [f"mlp.{n}" for n in ("up", "down", "gate")]
    weights = {f"{layer}.{n}_proj.weight": draw.normal(0, 0.3, (width, width)) for n in maps}
    norms = ["model.norm", f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"]
    weights |= {f"{name}.weight": np.ones(width) for name in norms}
    weights["model.embed_tokens.weight"] = draw.normal(0, 1, (len(tokens), width))
    # Only letters are drawn, since other bytes would seldom form UTF-8.
    is_letter = np.array([[token.isascii() and token.isalpha()] for token in tokens])
    weights["lm_head.weight"] = draw.normal(0, 1.5, (len(tokens), width)) * is_letter
    vocabulary = {"vocab": {token: i for i, token in enumerate(tokens)}, "merges": ["a b"]}
    tokenizer = {"model": vocabulary, "added_tokens": [{"id": 0}, {"id": 1}]}
    template = "{% for m in messages %}<s>{{ m['content'] }}</s>{% endfor %}<s>"
    write_gguf(path, config, weights, tokenizer, template)
    return path


@pytest.mark.skipif(not LLAMA_SERVER, reason="llama-server is not on the PATH")
def test_with_llama_cpp(capsys):
    keys = {"model": "tiny.gguf", "max_len": 16, "concurrency": None}
    with serving(LLAMA_SERVER, random_gguf("tiny.gguf", 0), "-np", "2") as address:
        sweep(address, GRID | {"top_k": [1, 20]}, temperature=2, min_p=0.01, samples=3, **keys)
        greedy, also_greedy, only_the_best, drawn = texts()
        assert greedy == also_greedy == only_the_best != drawn
        assert "llama.cpp at" in capsys.readouterr().out

        keys["strategy"] = "greedy"
        sweep(address, {"repetition_penalty": [1, 5]}, endpoint="completions", **keys)
        assert len({str(each) for each in texts()}) == 2
        sweep(address, {"extra.dry_multiplier": [0, 1]}, **keys)
        ended = {"stop_at": [greedy[0][4]], "references": [greedy[0][:4]], "sources": LINES[:1]}
        sweep(address, {"top_k": [1, 2]}, metrics=["chrf"], **keys | ended)
        assert deployed() == f"{texts()[0][0]}\n"
        with pytest.raises(InputError, match="use_beam_search"):
            sweep(address, {"extra.use_beam_search": [False, True]}, **keys)

    port = int(address.removesuffix("/v1").rpartition(":")[2])
    for seed, said in [(0, "12 of 12 outputs come from the store"), (1, "has changed")]:
        with serving(LLAMA_SERVER, random_gguf("tiny.gguf", seed), "-np", "2", port=port):
            capsys.readouterr()
            sweep(address, {}, **keys)
            assert said in capsys.readouterr().out and (texts() == [greedy]) == (seed == 0)
