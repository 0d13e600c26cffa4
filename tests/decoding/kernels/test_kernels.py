"""Each operation's CPU form and any-device form, against the obvious computation."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from decoding.kernels.cpu import attention
from decoding.kernels.cpu.activations import ACTIVATIONS
from decoding.kernels.cpu.attention import Heads
from decoding.kernels.cpu.block_attention import Spans
from decoding.kernels.cpu.norm import Norm
from decoding.kernels.cpu.sparse import AfterRelu
from decoding.kernels.cpu.threads import own_cores
from decoding.kernels.devices import REHEARSAL, kernels_for
from decoding.kernels.gpu import plain
from decoding.kernels.top_tokens import ranked


@pytest.fixture(autouse=True)
def seeded(plain_forms):
    torch.manual_seed(0)


@pytest.mark.parametrize(("device", "tile"), [("cpu", 300), ("cpu", 5000), (REHEARSAL, 5000)])
@pytest.mark.parametrize(("vocabulary", "size"), [(5, 5), (64, 3), (700, 4), (2500, 50), (900, 80)])
def test_a_summary_ranks_as_a_stable_sort_and_keeps_the_softmax(device, tile, vocabulary, size):
    scores = torch.cat([torch.randn(4, vocabulary) * 9, torch.randn(8, vocabulary).round()]) - 2
    scores[torch.rand(scores.shape) < 0.2] = -torch.inf
    scores[0, 1], scores[1, : vocabulary - 2] = 60, -torch.inf
    special = (1, vocabulary - 1)
    tiles = [each.clone() for each in scores.split(tile, dim=1)]
    tokens, values = kernels_for(device).summarize(tiles, np.tile(special, (12, 1)), size)
    assert (values[:, :2] == scores[:, special].numpy()).all()

    best, order = scores.sort(descending=True, stable=True)
    found_tokens, found = ranked(tokens, values)
    assert (found[:, :size] == best[:, :size].numpy()).all()
    assert (found_tokens[:, :size] == order[:, :size].numpy())[found[:, :size] > -np.inf].all()
    for banned in 0, 1:  # the sum stays exact even without a token that had all the mass
        scores[:, special[:banned]] = -torch.inf
        total = torch.from_numpy(values[:, banned:]).logsumexp(dim=1)
        np.testing.assert_allclose(total, scores.double().logsumexp(dim=1), atol=2e-6)


def plain_attention(query, keys, values, heads, bias=0):
    """One row's result and log sums. `keys` and `values` are [tokens, key heads, width]."""
    keys, values = (x.double().repeat_interleave(4 // x.shape[1], dim=1) for x in (keys, values))
    scores = (query[: keys[0].numel()].view(4, -1) * keys).sum(dim=2) * heads.scale
    scores = (heads.cap * (scores / heads.cap).tanh() if heads.cap else scores) + bias
    mixed = (scores.softmax(dim=0)[..., None] * values).sum(dim=0)
    return mixed.flatten().float(), scores.logsumexp(dim=0).float()


@pytest.mark.parametrize("device", ["cpu", REHEARSAL])
@pytest.mark.parametrize(
    ("key_heads", "dtype", "window", "cap"),
    [(4, torch.float32, None, None), (2, torch.float32, 5, 50), (2, torch.bfloat16, 3, 1.5)],
)
@pytest.mark.parametrize("width", [6, 48])
def test_each_row_attends_to_its_own_entries(
    monkeypatch, device, key_heads, dtype, window, cap, width
):
    monkeypatch.setattr(plain, "scratch_bytes", lambda: 5_000)
    heads, lengths = Heads(4, 0.4, window, cap), torch.tensor([1, 37, 16, 6], dtype=torch.int32)
    queries, cache = torch.randn(4, 200), torch.randn(30, 2, key_heads, width).to(dtype)
    entries, bias = torch.randint(30, (4, 37), dtype=torch.int32), torch.randn(5, 4)
    found = kernels_for(device).attend(
        queries, cache, attention.Reach(entries, lengths), bias, heads
    )
    for row, length in enumerate(lengths.tolist()):
        seen = cache[entries[row, :length][-(window or 37) :]]
        by_distance = bias[torch.arange(len(seen)).flip(0).clamp(max=4)]
        expected = plain_attention(queries[row], *seen.unbind(dim=1), heads, by_distance)
        torch.testing.assert_close(tuple(x[row] for x in found), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("device", ["cpu", REHEARSAL])
@pytest.mark.parametrize("cap", [None, 2.0])
def test_attention_to_two_blocks_equals_attention_to_both(monkeypatch, device, cap):
    attend_to_block = kernels_for(device).attend_to_block
    monkeypatch.setattr(plain, "scratch_bytes", lambda: 100_000)
    queries, block, heads = torch.randn(120, 96), torch.randn(2, 2, 90, 8), Heads(4, 0.4, cap=cap)
    firsts = torch.randint(80, (120,)).sort().values.numpy()  # many see nothing of the older block
    spans = np.stack([firsts, torch.randint(81, 91, (120,)).numpy()], axis=1)
    found = attend_to_block(
        queries, block[:, :, 40:], Spans((spans - 40).clip(min=0), device), heads
    )
    older = Spans(np.stack([firsts, np.full(120, 40)], axis=1), device)
    found.absorb(attend_to_block(queries, block[:, :, :40], older, heads))
    for row, (first, end) in enumerate(spans):
        expected = plain_attention(queries[row], *block[:, :, first:end].transpose(1, 2), heads)
        torch.testing.assert_close(tuple(x[row] for x in found), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("held", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("count", "key_heads", "width"), [(9, 3, 64), (2, 2, 5), (4, 4, 32)])
def test_attention_to_a_block_is_the_same_among_any_rows_and_threads(count, key_heads, width, held):
    attend_to_block, heads = kernels_for("cpu").attend_to_block, Heads(count, 0.3)
    queries, block = torch.randn(37, count * width), torch.randn(2, key_heads, 203, width).to(held)
    bounds = torch.randint(204, (37, 2)).numpy()  # half are empty
    alone = [
        attend_to_block(queries[[i]], block, Spans(bounds[[i]], "cpu"), heads) for i in range(37)
    ]
    token = own_cores.set(3)
    found = attend_to_block(queries, block, Spans(bounds, "cpu"), heads)
    own_cores.reset(token)
    assert all(map(torch.equal, found, map(torch.cat, zip(*alone, strict=True))))
    expected = plain.attend_to_block(queries, block.float(), Spans(bounds, "cpu"), heads)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("shift", [0, -1.7, -9])
def test_skipping_inactive_inputs_changes_nothing(shift):
    weight, bias, inputs = torch.randn(8, 200), torch.randn(8), torch.randn(7, 200) + shift
    expected = functional.linear(inputs.relu(), weight, bias)
    torch.testing.assert_close(AfterRelu(weight, bias)(inputs), expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("device", ["cpu", REHEARSAL])
def test_normalization(device):
    normalize = kernels_for(device).normalize
    hidden, weight, bias = torch.randn(5, 37) * 100 + 300, torch.randn(37), torch.randn(37)
    expected = functional.rms_norm(hidden, [37], weight, 1e-6)
    torch.testing.assert_close(normalize(hidden, Norm(weight, 0 * bias, 1e-6, False)), expected)
    expected = functional.layer_norm(hidden, [37], weight, bias, 1e-6)
    torch.testing.assert_close(normalize(hidden, Norm(weight, bias, 1e-6, True)), expected)


def test_activations():
    inputs = torch.cat([torch.linspace(-12, 12, 997), torch.tensor([-1e4, 1e4, torch.nan])])
    obvious = {
        "silu": functional.silu(inputs),
        "gelu_tanh": functional.gelu(inputs, approximate="tanh"),
    }
    for name, expected in obvious.items():
        found = ACTIVATIONS[name](inputs.clone().view(2, -1)).flatten()
        torch.testing.assert_close(found, expected, atol=1e-6, rtol=1e-6, equal_nan=True)
