"""Linear layers on a CPU, against float64."""

import os
import runpy
import subprocess
import sys
from itertools import product

import pytest
import torch
from torch.nn import functional

from decoding.kernels.compiled import cpu_has
from decoding.kernels.cpu import int8, linear, products, threads, winograd
from decoding.kernels.cpu.sparse import AfterRelu

QUANTIZERS = "balanced-127", "balanced-63", "balanced-symmetric"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=[False, True], ids=["plain", "winograd"])
def each_kernel(request, monkeypatch):
    monkeypatch.setattr(winograd, "PAYS", request.param)


def error(found, inputs, weight, bias):
    expected = functional.linear(inputs.double(), weight.double(), bias.double())
    return ((found - expected).norm(dim=1) / expected.norm(dim=1)).max()


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize(("outputs", "depth"), [(128, 600), (77, 3), (520, 1100)])
@pytest.mark.parametrize(
    ("saved_as", "scale"), [(torch.float32, 1), (torch.float16, 1), (torch.bfloat16, 2**-30)]
)
def test_float32_loses_nothing_however_the_weights_were_saved(outputs, depth, saved_as, scale):
    weight, bias = torch.randn(outputs, depth).to(saved_as).float(), torch.randn(outputs)
    weight, bias = weight * scale, bias * scale
    assert products.narrowest(weight).dtype == saved_as
    layer = linear.make_linear(weight, bias, "fp32")
    for rows, count in product([1, 2, 5, 6, 9, 200, 391], [1, 3]):
        torch.set_num_threads(count)
        inputs = torch.randn(depth, rows).T * 1e3
        found = layer(inputs)
        assert error(found, inputs, weight, bias) < 1e-6
        assert error(layer.add_to(found, inputs) / 2, inputs, weight, bias) < 1e-6
    assert layer(inputs[:0]).shape == (0, outputs)


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("depth", [1, 577, 1730])
def test_float32_loses_nothing_whatever_the_sizes_and_signs(depth):
    sizes = torch.tensor([0, 1e-9, 1e-3, 1, 1e4, 1e9])[:, None]
    weight, inputs = torch.randn(6, depth) * sizes, torch.rand(6, depth) * sizes
    found = linear.make_linear(weight, None, "fp32")(inputs)
    allowed = 1e-6 * inputs.norm(dim=1, keepdim=True) * weight.norm(dim=1) * 3 / depth**0.5
    assert ((found - inputs.double() @ weight.double().T).abs() <= allowed).all()


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.skipif(not cpu_has("avx2"), reason="PyTorch's own product is used")
@pytest.mark.parametrize("precision", ["fp32", "int8", "bf16"])
@pytest.mark.parametrize("openmp", [True, False])
def test_no_bit_depends_on_the_other_rows_or_the_threads(monkeypatch, precision, openmp):
    if precision == "bf16" and cpu_has("amx-bf16"):
        pytest.skip("PyTorch's own product is used")
    if not openmp:
        monkeypatch.setattr(threads.ctypes, "CDLL", lambda _: None)
        fresh = runpy.run_path(threads.__file__)["in_threads"]
        monkeypatch.setattr("decoding.kernels.cpu.panels.in_threads", fresh)
    layer = linear.make_linear(torch.randn(700, 1300), torch.randn(700), precision)
    inputs = torch.randn(250, 1300)
    torch.set_num_threads(1)
    alone = torch.cat([layer(row) for row in inputs.split(1)])
    torch.set_num_threads(3)
    assert layer(inputs).equal(alone)


@pytest.mark.parametrize("depth", [48, 49, 2100])
def test_bfloat16_rounds_its_inputs_and_each_result_once(depth):
    weight, bias, inputs = torch.randn(70, depth), torch.randn(70), torch.randn(13, depth)
    exact = functional.linear(*(each.bfloat16().double() for each in (inputs, weight, bias)))
    found = linear.make_linear(weight, bias, "bf16")(inputs)
    assert (found == exact.bfloat16()).float().mean() > 0.99


def test_weights_and_inputs_may_lie_column_by_column():
    weight, bias, inputs = torch.rand(32, 1).T, torch.ones(1), torch.randn(32, 9).T - 1.5
    assert error(linear.make_linear(weight, bias, "int8")(inputs), inputs, weight, bias) < 0.03
    assert error(AfterRelu(weight, bias)(inputs), inputs.relu(), weight, bias) < 1e-6


def test_inputs_of_another_shape_or_type_are_refused():
    layer = products.Packed(torch.randn(8, 6), None)
    for inputs in torch.randn(3, 5), torch.randn(3, 6).half():
        with pytest.raises(ValueError, match="Cannot multiply"):
            layer(inputs)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(("precision", "most"), [("fp32", 1e-6), ("bf16", 0.01), ("int8", 0.03)])
def test_each_precision_on_this_processor_and_on_an_unknown_one(
    monkeypatch, known, precision, most
):
    if not known:
        monkeypatch.setattr(int8, "highest_level", lambda: 0)
        for module in linear, products:
            monkeypatch.setattr(module, "cpu_has", lambda _: False)
    weight, bias, inputs = torch.randn(2100, 49), torch.randn(2100), torch.randn(13, 49)
    inputs[0] *= 1000  # must not coarsen the other rows
    assert error(linear.make_linear(weight, bias, precision)(inputs), inputs, weight, bias) < most
    tiled = torch.cat(list(linear.make_wide(weight, bias, precision).tiles(inputs)), dim=1)
    assert error(tiled, inputs, weight, bias) < most


def test_any_cpu_can_round_as_any_other(monkeypatch):
    # The largest weights and inputs, all of one sign, would show an overflow.
    weight = torch.cat([torch.randn(70, 48), torch.ones(1, 48)])
    inputs, bias = torch.cat([torch.randn(13, 48), torch.ones(1, 48)]), torch.randn(71)

    def outputs(name):
        with int8.rounding_as(name):
            return linear.make_linear(weight, bias, "int8")(inputs)

    here = {name: outputs(name) for name in QUANTIZERS}
    assert outputs(None).equal(here[int8.quantizer("cpu")])
    monkeypatch.setattr(int8, "highest_level", lambda: 0)
    for name, other in product(here, here):
        assert outputs(name).allclose(here[other], atol=1e-4) == (name == other)


@pytest.mark.parametrize("name", QUANTIZERS)
def test_centring_and_balancing_tame_outlying_inputs(name):
    spreads, means = torch.ones(64), torch.zeros(64)
    spreads[3], means[5] = 200, 300
    weight, bias = torch.randn(40, 64) / (spreads + means), torch.randn(40)
    sample, inputs = torch.randn(2, 50, 64) * spreads + means
    with int8.rounding_as(name):
        plain = int8.make_layer(weight, bias, "cpu")
        calibrated = int8.Calibrated(lambda: (weight, bias), "cpu")
        assert error(calibrated(sample), sample, weight, bias) < 1e-5
    errors = [error(layer(inputs), inputs, weight, bias) for layer in (calibrated, plain)]
    assert 1e-4 < errors[0] < errors[1] / 4


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_nan_is_passed_on(precision):
    inputs = torch.randn(3, 20)
    inputs[1, 7], inputs[2, 3] = torch.nan, -torch.nan
    found = linear.make_linear(torch.randn(9, 20), None, precision)(inputs)
    assert found.isnan().all(dim=1).tolist() == [False, True, True]


@pytest.mark.skipif(not cpu_has("avx512f"), reason="the other tests already run on these vectors")
@pytest.mark.slow
def test_the_kernels_for_avx2():
    features = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "loses or any_cpu or no_bit"]
    done = subprocess.run(command, env=os.environ | features, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
