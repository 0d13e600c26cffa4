"""The code for GPUs, rehearsed on the CPU: its types, its turns, its memory and its benchmark."""

import runpy
import sys
import threading
import time
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch

from benchmarks.gpu import counts
from benchmarks.gpu.__main__ import main
from decoding import Settings, choice, decode
from decoding.kernels.cpu.attention import Heads, Reach
from decoding.kernels.cpu.block_attention import Spans
from decoding.kernels.devices import REHEARSAL
from decoding.kernels.gpu import linear, plain
from decoding.kernels.gpu import top_tokens as summary
from decoding.kernels.gpu.turns import Turns, library_settings
from decoding.transformer.kv_cache import Cache
from tests.decoding.models import tiny_whisper
from tests.decoding.models.stepping import load
from tests.decoding.models.tiny import SENTENCES, save_tiny_model
from tests.decoding.toys import tokens_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plain_forms")]
BEAM = Settings(beam_size=4, n_best=2, max_len=6)


def spy(monkeypatch, owner, name, observe):
    seen, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: seen.append(observe(*args)) or original(*args))
    return seen


@pytest.mark.parametrize(
    ("family", "precision", "stream"),
    [("marian", "fp16", torch.float16), ("t5", "bf16", torch.float32)],
)
def test_half_precision_runs_through_all_but_a_stream_that_grows(
    tmp_path, monkeypatch, family, precision, stream
):
    folder = save_tiny_model(tmp_path, family)
    [expected] = decode(load(folder), SENTENCES, [BEAM]).outputs
    layer = linear.make_linear(REHEARSAL, torch.eye(1), None, precision)
    inputs = spy(monkeypatch, type(layer), "convert", lambda _, inputs: inputs.dtype)
    pools = spy(monkeypatch, Cache, "write", lambda cache, *_: cache.layers[0].dtype)
    scores = spy(monkeypatch, plain, "best_tokens", lambda scores, _: scores.dtype)
    streams = spy(monkeypatch, plain, "normalize", lambda hidden, _: hidden.dtype)
    [found] = decode(load(folder, device=REHEARSAL, precision=precision), SENTENCES, [BEAM]).outputs
    assert set(inputs) == set(pools) == set(scores) == {linear.HALVES[precision]}
    assert set(streams) == {stream}
    errors = [abs(a.best.score - b.best.score) for a, b in zip(found, expected, strict=True)]
    assert np.median(errors) < 0.1


def test_float32_is_true_float32_whatever_the_program_has_set(request, monkeypatch, tiny_model):
    libraries = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    for library in libraries:
        request.addfinalizer(partial(setattr, library, "fp32_precision", library.fp32_precision))
        library.fp32_precision = "tf32"

    def precisions(*_):
        return {library.fp32_precision for library in libraries}

    during = spy(monkeypatch, torch, "mm", precisions)
    decode(load(tiny_model, device=REHEARSAL), SENTENCES[:1], [BEAM])
    assert set.union(*during) == {"ieee"} and precisions() == {"tf32"}


def test_pytorchs_switches_can_be_read_during_a_sweep_and_are_as_before_after_it(monkeypatch):
    with library_settings(), torch.backends.cudnn.flags(enabled=False):
        assert not torch.backends.cuda.matmul.allow_tf32
    assert torch.backends.cudnn.allow_tf32

    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    with library_settings():
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    torch.backends.fp32_precision = "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "ieee"


def test_one_batch_chooses_its_beams_while_the_other_waits_for_the_device(monkeypatch, tiny_model):
    take, deadline = Turns.take, time.monotonic() + 30

    def take_when_the_device_is_done(turns):
        """This device is done only once the other batch has given it a step."""
        while 0 < len(steps) < 12 and steps[-1] == threading.get_ident():
            assert time.monotonic() < deadline, "no other batch went on meanwhile"
            time.sleep(0.001)
        take(turns)

    monkeypatch.setattr(Turns, "take", take_when_the_device_is_done)
    steps = spy(monkeypatch, summary, "to_host", lambda _: threading.get_ident())
    cell = Settings(beam_size=200, n_best=2, min_len=6, max_len=6)  # rows enough for two batches
    [found] = decode(load(tiny_model, device=REHEARSAL), SENTENCES, [cell]).outputs
    assert len(steps) == 12 and all(a != b for a, b in pairwise(steps))
    [expected] = decode(load(tiny_model), SENTENCES, [cell]).outputs
    assert list(map(tokens_of, found)) == list(map(tokens_of, expected))


@pytest.mark.parametrize(("shape", "operators"), [("opus-mt", 120), ("Llama-1B", 350)])
def test_what_a_step_launches_waits_for_and_holds(monkeypatch, shape, operators):
    monkeypatch.setattr(counts, "SENTENCES", 20)
    step = counts.count(shape, "bf16", fused=True)
    assert step.operators <= operators and step.synchronizations == 1
    assert step.peak < step.budgeted


@pytest.mark.parametrize("name", ["attend", "attend_to_block", "best_tokens"])
def test_plain_forms_work_in_pieces_that_fit_the_budget(name):
    def empty(*shape, dtype=torch.bfloat16):
        return torch.empty(shape, dtype=dtype, device="meta")

    queries, heads, tokens = empty(60, 256), Heads(4), 4_000
    reach = Reach(empty(60, tokens, dtype=torch.int32), empty(60, dtype=torch.int32))
    arguments = {
        "attend": (
            queries,
            empty(tokens, 2, 1, 64),
            reach,
            empty(1, 4, dtype=torch.float32),
            heads,
        ),
        "attend_to_block": (
            queries,
            empty(2, 1, tokens, 64),
            Spans(np.array([[0, tokens]] * 60), "meta"),
            heads,
        ),
        "best_tokens": (empty(60, 250_000), 11),
    }
    turns = Turns("meta", memory_mb=16 * {"attend_to_block": 8}.get(name, 40))
    with torch.inference_mode(), turns.taken(), counts.Counter() as counter:
        getattr(plain, name)(*arguments[name])
    assert turns.scratch / 8 < counter.peak < turns.scratch


def test_the_command_runs_at_toy_size_and_fails_on_a_wrong_output(
    tmp_path, tiny_model, capsys, monkeypatch
):
    (sources := tmp_path / "sources").write_text("A dog runs.\n\nHello\n")
    command = [str(tiny_model), str(sources), "--toy", "--max-len=2"]
    assert main([*command, "--families", "llama", "--shapes", "Llama-1B"]) == 0
    printed = capsys.readouterr().out.splitlines()
    assert sum(line.endswith("| right |") for line in printed) == 2
    assert sum(line.endswith("× |") for line in printed) == 4
    assert printed[-1].startswith("Five widths beside transformers: ")

    for package in "fastchrf", "soundfile":  # as on a machine that has only PyTorch's usual company
        monkeypatch.setitem(sys.modules, package, None)
    for module in choice, tiny_whisper:
        runpy.run_path(module.__file__)
    monkeypatch.setitem(plain.ACTIVATIONS, "relu", torch.abs)
    assert main([*command, "--families", "whisper", "--shapes"]) == 1
    printed = capsys.readouterr().out
    assert "gave wrong outputs" in printed
    assert "mbr, for lack of fastchrf" in printed and "whisper, for lack of soundfile" in printed
