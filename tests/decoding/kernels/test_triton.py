"""The Triton kernels, on a GPU if there is one and else under Triton's interpreter."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch

from decoding import Settings, decode
from decoding.kernels.devices import REHEARSAL, kernels_for
from decoding.kernels.gpu import plain
from decoding.kernels.gpu.checked import checked_on
from tests.decoding.kernels.triton_calls import calls
from tests.decoding.models.stepping import load
from tests.decoding.models.tiny import save_tiny_model
from tests.decoding.toys import tokens_of

fused = pytest.importorskip("decoding.kernels.gpu.fused", reason="needs Triton")
DEVICE = REHEARSAL if os.environ.get("TRITON_INTERPRET") else "cuda:0"
if DEVICE != REHEARSAL and not torch.cuda.is_available():
    pytest.skip("needs a PyTorch for this GPU, or TRITON_INTERPRET=1", allow_module_level=True)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gpu_kernels")]
TOLERANCES = {torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
BEAM = Settings(beam_size=2, n_best=2, max_len=3)


@pytest.mark.parametrize("name", fused.__all__)
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        (torch.float32, (3, 3, 24)),
        (torch.float16, (6, 2, 80, 11, 1.5)),
        (torch.bfloat16, (2, 1, 8, 11)),
    ],
)
def test_a_kernel_equals_its_plain_form(name, dtype, shape):
    if (DEVICE, dtype) == (REHEARSAL, torch.bfloat16) and name.startswith("attend_"):
        dtype = torch.float32  # the interpreter multiplies the bits of bfloat16 as integers
    first, *others = calls(dtype, DEVICE, *shape)[name]
    expected = getattr(plain, name)(first.clone(), *others)
    tolerance = 1e-5 if name == "best_tokens" else TOLERANCES[dtype]
    found = getattr(fused, name)(first, *others)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


def test_the_kernels_compile_for_three_generations_of_gpus(tmp_path):
    command = [sys.executable, "-m", "tests.decoding.kernels.triton_compiling", "--quick"]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output(command, env=environment, text=True)
    assert all(f"attend, sm_{capability}," in printed for capability in (75, 80, 90))
    assert all(f"{name}, sm_" in printed for name in fused.__all__)


@pytest.mark.filterwarnings("error:.*Triton")
@pytest.mark.parametrize(("family", "precision"), [("t5", "fp16"), ("gemma2", "fp32")])
def test_a_model_passes_the_check_and_gives_the_cpus_outputs(tmp_path, family, precision):
    folder, sentences = save_tiny_model(tmp_path, family), ["A dog", "A"]
    [expected] = decode(load(folder), sentences, [BEAM]).outputs
    [found] = decode(load(folder, device=DEVICE, precision=precision), sentences, [BEAM]).outputs
    assert list(map(tokens_of, found)) == list(map(tokens_of, expected))
    assert checked_on(DEVICE).uses_triton
    assert checked_on(DEVICE).comparisons >= 4


def with_a_wrong_row(form):
    def wrong(*arguments):
        result = form(*arguments)
        (result if isinstance(result, torch.Tensor) else result.mixed)[-1] += 0.05
        return result

    return wrong


@pytest.mark.parametrize("name", fused.__all__)
@pytest.mark.parametrize(
    ("spoil", "said"), [(with_a_wrong_row, "disagreed"), (lambda _: None, "failed")]
)
def test_a_kernel_that_fails_or_disagrees_gives_way_for_good(monkeypatch, name, spoil, said):
    monkeypatch.setattr(fused, name, spoil(getattr(plain, name)))
    first, *others = calls(torch.float32, DEVICE, 2, 2, 8)[name]
    expected, kernel = getattr(plain, name)(first.clone(), *others), checked_on(DEVICE).kernel(name)
    with pytest.warns(UserWarning, match=f"`{name}` {said}.*plain PyTorch") as warned:
        for _ in range(2):
            torch.testing.assert_close(kernel(first.clone(), *others), expected)
    assert len(warned) == 1


def test_a_kernel_that_is_wrong_only_for_many_rows_changes_no_output(monkeypatch, tiny_model):
    def attend(queries, *others):
        form = with_a_wrong_row(plain.attend) if len(queries) > 8 else plain.attend
        return form(queries, *others)

    for name in fused.__all__:
        monkeypatch.setattr(fused, name, attend if name == "attend" else getattr(plain, name))
    model, wide = load(tiny_model, device=DEVICE), Settings(beam_size=12, n_best=12, max_len=4)
    [[expected]] = decode(load(tiny_model), ["A dog"], [wide]).outputs
    with pytest.warns(UserWarning, match="`attend` disagreed"):
        [[found]] = decode(model, ["A dog"], [wide]).outputs
    assert [h.score for h in found.n_best] == pytest.approx(
        [h.score for h in expected.n_best], abs=1e-4
    )


def test_a_kernel_is_launched_on_the_device_of_its_tensors(monkeypatch):
    """int8 runs the model as it loads, and a trace runs it, with any device as the current one."""
    current, launched_on = [], []

    @contextmanager
    def device_of(tensor):
        current.append(tensor.device)
        yield
        current.pop()

    def normalize(*arguments):
        launched_on.extend(current)
        return plain.normalize(*arguments)

    monkeypatch.setattr(torch.cuda, "device_of", device_of)
    monkeypatch.setattr(fused, "normalize", normalize)
    hidden, norm = calls(torch.float32, DEVICE, 2, 2, 8)["normalize"]
    for _ in "checked", "trusted":
        kernels_for(DEVICE).normalize(hidden, norm)
    assert launched_on == [hidden.device] * 2


def test_neither_a_full_device_nor_a_damaged_model_is_blamed_on_a_kernel(monkeypatch):
    hidden, norm = calls(torch.float32, DEVICE, 2, 2, 8)["normalize"]
    hidden[0] = torch.nan
    assert kernels_for(DEVICE).normalize(hidden, norm)[0].isnan().all()

    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(fused, "normalize", full)
    with pytest.raises(torch.OutOfMemoryError):
        kernels_for(DEVICE).normalize(hidden, norm)
    assert checked_on(DEVICE).uses_triton
