"""Each operation's CPU form and any-device form, against the obvious computation."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from decoding.kernels import attention, linear, shortlist
from decoding.kernels.norm import rms_norm
from decoding.kernels.sparse import AfterRelu


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("select", [shortlist._select_on_cpu, shortlist._select_on_any_device])
@pytest.mark.parametrize(("vocabulary", "size"), [(5, 5), (64, 3), (700, 4), (2500, 50)])
def test_the_shortlist_is_a_stable_sort_of_the_log_softmax(select, vocabulary, size):
    scores = torch.cat([torch.randn(4, vocabulary) * 9, torch.randn(8, vocabulary).round()]) - 2
    scores[torch.rand(scores.shape) < 0.2] = -torch.inf
    tokens, logprobs = select(scores, False, size, (1,))
    best, order = scores.double().log_softmax(dim=1).sort(descending=True, stable=True)
    possible = (best[:, :size] > -torch.inf).numpy()
    assert (tokens[:, :size] == order[:, :size].numpy())[possible].all()
    np.testing.assert_allclose(logprobs[:, :size], best[:, :size], atol=2e-6)
    np.testing.assert_allclose(logprobs[:, size], scores.double().log_softmax(1)[:, 1], atol=2e-6)


@pytest.mark.parametrize("attend", [attention._attend_on_cpu, attention._attend_on_any_device])
def test_each_row_attends_to_its_own_entries(attend):
    heads, width, lengths = 2, 16, torch.tensor([1, 9, 4, 6], dtype=torch.int32)
    queries, cache = torch.randn(4, 3 * heads * width), torch.randn(30, 2, heads, width)
    entries, bias = torch.randint(30, (4, 9), dtype=torch.int32), torch.randn(5, heads)
    mixed = attend(queries, cache, attention.Reach(entries, lengths), bias)
    for row, length in enumerate(lengths.tolist()):
        keys, values = cache[entries[row, :length]].permute(1, 2, 0, 3)
        mask = bias[torch.arange(length).flip(0).clamp(max=4)].T[:, None]
        query = queries[row, : heads * width].view(heads, 1, width)
        expected = functional.scaled_dot_product_attention(query, keys, values, mask, scale=1)
        torch.testing.assert_close(mixed[row], expected.flatten(), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("features", [(), ("avx512_f",)])
@pytest.mark.parametrize("onednn", [True, False])
@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-6), ("bf16", 0.01), ("int8", 0.03)])
def test_linear_layers(monkeypatch, features, onednn, precision, error):
    if not onednn:
        monkeypatch.setattr(linear, "_has_onednn", lambda: False)
    monkeypatch.setattr(linear, "_cpu_has", lambda *names: bool(set(names) & set(features)))
    weight, bias, inputs = torch.randn(2100, 48), torch.randn(2100), torch.randn(13, 48)
    inputs[0] *= 1000  # must not coarsen the other rows
    expected = functional.linear(inputs, weight, bias)
    written = torch.empty_like(expected)
    linear.Wide(weight, bias, "cpu", precision).write(inputs, written)
    for found in written, linear.make_linear(weight, bias, "cpu", precision)(inputs):
        assert ((found - expected).norm(dim=1) / expected.norm(dim=1)).max() < error


@pytest.mark.parametrize("shift", [0, -1.7, -9])
def test_skipping_inactive_inputs_changes_nothing(shift):
    weight, bias, inputs = torch.randn(8, 200), torch.randn(8), torch.randn(7, 200) + shift
    expected = functional.linear(inputs.relu(), weight, bias)
    torch.testing.assert_close(AfterRelu(weight, bias)(inputs), expected, atol=1e-4, rtol=1e-5)


def test_rms_norm():
    hidden, weight = torch.randn(5, 37) * 100, torch.randn(37)
    expected = functional.rms_norm(hidden, [37], weight, 1e-6)
    torch.testing.assert_close(rms_norm(hidden, weight, 1e-6), expected)
