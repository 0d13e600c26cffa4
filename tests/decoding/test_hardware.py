"""Cards that torch cannot use, a GPU's errors, scarce memory and a container's cores."""

import threading
import time

import joblib.externals.loky.backend.context as loky
import pytest
import torch

from decoding import InputError, Settings, decode, load_model
from decoding.kernels.gpu import linear
from decoding.models import forward_pass as general
from decoding.transformer.network import TransformerNetwork
from tests.decoding.models.tiny import SENTENCES, save_tiny_model
from tests.decoding.toys import Toy, ToyBatch

GPU = "cpu:0"  # runs the GPU's code
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nMore advice"
CUBLAS = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
SHORT = [Settings("greedy", max_len=3)]
NUMBERS = [str(number) for number in range(100, 700)]


def raising(message):
    def fail(*_, **__):
        raise RuntimeError(message)

    return fail


def endless():
    return Toy(lambda *_: [-9.0, -0.1]).model


@pytest.fixture
def card(monkeypatch):
    def install(capability):
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        answers = {"is_available": True, "device_count": 1, "current_device": 0}
        answers |= {"get_arch_list": ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"]}
        answers |= {"get_device_capability": capability, "get_device_name": "Some Card"}
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return install


@pytest.mark.parametrize("capability", [(6, 1), (7, 0), (10, 0)])
def test_a_card_without_kernels_is_passed_over_or_refused(tiny_model, card, capability):
    card(capability)
    with pytest.warns(match="no kernels for the Some Card"):
        assert load_model(tiny_model).network.device == "cpu"
    with pytest.raises(InputError, match=r"no kernels for the Some Card.*device=cpu"):
        load_model(tiny_model, device="cuda")


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (13, 0)])
def test_a_card_with_kernels_is_used(card, capability):
    from decoding.hardware import auto_device

    card(capability)
    assert auto_device() == "cuda"


def test_a_gpu_error_while_building_is_no_disagreement(tiny_model, monkeypatch, plain_forms):
    monkeypatch.setattr(linear.Whole, "__init__", raising(NO_KERNEL))
    with pytest.raises(InputError, match=r"no kernel image.*PyTorch build.*device=cpu"):
        load_model(tiny_model, device=GPU)


def test_a_gpu_error_is_not_blamed_on_the_model(tmp_path, monkeypatch):
    folder = save_tiny_model(tmp_path, "pegasus")
    monkeypatch.setattr(general, "padded", raising(NO_KERNEL))
    with pytest.raises(InputError, match=r"no kernel image.*device=cpu") as refusal:
        load_model(folder, device=GPU)
    assert "factory" not in str(refusal.value)


def test_a_gpu_error_while_decoding_names_the_way_out(tiny_model, monkeypatch, plain_forms):
    model = load_model(tiny_model, device=GPU)
    crash = raising("CUDA error: an illegal memory access was encountered")
    monkeypatch.setattr(torch, "mm", crash)
    with pytest.raises(InputError, match=r"illegal memory.*DECODING_SWEEP_TRITON=0.*device=cpu"):
        decode(model, SENTENCES, SHORT)
    monkeypatch.setattr(torch, "mm", raising("a fault of our own"))
    with pytest.raises(RuntimeError, match="our own"):
        decode(model, SENTENCES, SHORT)


def test_a_batch_survives_cublas_running_out_and_grows_again(monkeypatch):
    step, sizes = ToyBatch.step, []
    expected = decode(endless(), NUMBERS, SHORT).outputs

    def cramped_at_first(self, parents, tokens, admitted):
        sizes.append(len(parents) + len(admitted))
        if sizes[-1] > 1 and 1 not in sizes:
            raise RuntimeError(CUBLAS)
        return step(self, parents, tokens, admitted)

    monkeypatch.setattr(ToyBatch, "step", cramped_at_first)
    assert decode(endless(), NUMBERS, SHORT, workers=1).outputs == expected
    assert max(sizes[sizes.index(1) :]) > 32


def test_a_batch_that_another_crowds_out_waits_for_it(monkeypatch):
    step, holders = ToyBatch.step, []
    expected = decode(endless(), NUMBERS, SHORT).outputs
    refused = threading.Event()

    def one_at_a_time(self, parents, tokens, admitted):
        holders.append(own := threading.current_thread())
        if own is not holders[0] and len(set(holders)) == 2:
            if len(admitted) == 1:
                refused.set()
            raise torch.OutOfMemoryError
        refused.wait(30)
        return step(self, parents, tokens, admitted)

    monkeypatch.setattr(ToyBatch, "step", one_at_a_time)
    assert decode(endless(), NUMBERS, SHORT, workers=2).outputs == expected


def test_memory_that_runs_out_on_the_shared_prompt(tiny_model, monkeypatch):
    model, prepare = load_model(tiny_model), TransformerNetwork.for_sources
    expected, turns = decode(model, SENTENCES, SHORT), [prepare, raising(CUBLAS)]
    monkeypatch.setattr(TransformerNetwork, "for_sources", lambda *a: turns.pop()(*a))
    assert decode(model, SENTENCES, SHORT) == expected
    monkeypatch.setattr(TransformerNetwork, "for_sources", raising(CUBLAS))
    with pytest.raises(InputError, match=r"too little memory.*prompt"):
        decode(model, SENTENCES, SHORT)


def test_a_containers_quota_limits_the_workers(monkeypatch):
    step, threads = ToyBatch.step, set()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(loky, "_cpu_count_cgroup", lambda _: 1)
    monkeypatch.setattr(
        ToyBatch, "step", lambda *a: threads.add(threading.current_thread()) or step(*a)
    )
    decode(endless(), NUMBERS, SHORT)
    assert len(threads) == 1


def test_torch_keeps_its_threads_when_another_worker_ends(monkeypatch):
    """The last bits of its products depend on their number."""
    step, counts, threads = ToyBatch.step, set(), []

    def outlasting(*arguments):
        threads.append(own := threading.current_thread())
        if own is threads[0]:
            while len(set(threads)) < 2 or any(t.is_alive() for t in set(threads) - {own}):
                time.sleep(0.01)
        counts.add(torch.get_num_threads())
        return step(*arguments)

    monkeypatch.setattr(ToyBatch, "step", outlasting)
    decode(endless(), NUMBERS[:8], [Settings(beam_size=8, max_len=40)], workers=2)
    assert counts == {1}
