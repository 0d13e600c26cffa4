"""The code for other devices, run on a stand-in that is as strict as a GPU about where data is."""

from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.utils._pytree import tree_leaves

from decoding import Settings, decode, load_model
from decoding.engine.walk import Walk
from decoding.models.options import checked_options
from tests.decoding.models.stepping import load
from tests.decoding.models.tiny import SENTENCES, save_tiny_model
from tests.decoding.toys import tokens_of

pytestmark = pytest.mark.slow

CUDA = torch.device("cuda:0")
WAITS = {"cpu", "item", "tolist", "nonzero", "__bool__", "__int__", "__float__"}
INDEXING = {"__getitem__", "__setitem__"}  # whose indices may be on the host


class OnDevice(torch.Tensor):
    device, is_cpu, is_cuda, synchronizations = CUDA, False, True, 0

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        assert name not in ("numpy", "__array__"), "a GPU's tensor has no array"
        operands = [args[0], args[2:]] if name in INDEXING else [args, kwargs]
        tensors = [each for each in tree_leaves(operands) if isinstance(each, torch.Tensor)]
        assert all(isinstance(each, cls) or not each.ndim for each in tensors), (
            f"{name} mixes devices"
        )
        cls.synchronizations += name in WAITS
        result = super().__torch_function__(function, types, args, kwargs)
        return result.as_subclass(torch.Tensor).clone() if name == "cpu" else result


@pytest.fixture
def stand_in(monkeypatch, plain_forms):
    def is_cuda(place):
        return isinstance(place, OnDevice) or place in ("cuda:0", CUDA)

    def creating(original):
        def create(*args, device=None, **kwargs):
            made = original(*args, **kwargs)
            return made.as_subclass(OnDevice) if is_cuda(device) else made

        return create

    def to(tensor, place=None, *args, original=torch.Tensor.to, **kwargs):
        if isinstance(tensor, OnDevice) and place == "cpu":
            OnDevice.synchronizations += not kwargs.get("non_blocking")
            return tensor.as_subclass(torch.Tensor).clone()
        if not is_cuda(place):
            return original(tensor, place, *args, **kwargs)
        dtype = place.dtype if isinstance(place, OnDevice) else [*args, tensor.dtype][0]
        return original(tensor.as_subclass(torch.Tensor), dtype, copy=True).as_subclass(OnDevice)

    def synchronize():
        OnDevice.synchronizations += 1

    stream = SimpleNamespace(record_event=lambda: SimpleNamespace(synchronize=synchronize))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    for name in "zeros", "empty", "arange", "tensor":
        monkeypatch.setattr(torch, name, creating(getattr(torch, name)))
    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))


BEAM = Settings(beam_size=4, n_best=2, max_len=8, min_len=2)
GRIDS = {
    "beams": [BEAM, replace(BEAM, strategy="greedy"), replace(BEAM, strategy="diverse")],
    "history": [replace(BEAM, no_repeat_ngram_size=2, repetition_penalty=1.5, presence_penalty=1)],
    "others": [
        replace(BEAM, strategy="sample", top_p=0.9, frequency_penalty=0.5),
        Settings("exact", max_len=3),
    ],
}


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("family", ["t5", "marian", "bart", "gemma2"])
def test_outputs_equal_the_cpus(tmp_path, request, family, grid):
    folder = save_tiny_model(tmp_path, family)
    expected = decode(load(folder), SENTENCES, GRIDS[grid]).outputs
    request.getfixturevalue("stand_in")
    found = decode(load(folder, device="cuda"), SENTENCES, GRIDS[grid]).outputs
    for ours, theirs in zip(found, expected, strict=True):
        assert list(map(tokens_of, ours)) == list(map(tokens_of, theirs))


def test_a_beam_sweep_waits_for_the_device_once_a_step(tmp_path, request, monkeypatch):
    folder, step, steps = save_tiny_model(tmp_path, "marian"), Walk.step, []
    request.getfixturevalue("stand_in")
    model = load_model(folder, device="cuda")
    monkeypatch.setattr(Walk, "step", lambda *args: steps.append(1) or step(*args))
    monkeypatch.setattr(OnDevice, "synchronizations", 0)
    decode(model, SENTENCES, GRIDS["beams"])
    assert OnDevice.synchronizations == len(steps) > 0


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_the_current_gpu_is_named_at_load(stand_in, monkeypatch, name):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 2)
    assert checked_options(None, None, name, "fp16", False).device == "cuda:2"
