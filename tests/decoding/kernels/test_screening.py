"""The screened product with the vocabulary, against the plain one."""

import numpy as np
import pytest
import torch

from decoding import Settings, decode, load_model
from decoding.kernels.cpu import int8
from decoding.kernels.cpu import int8_screen as screening
from decoding.kernels.cpu.int8_screen import Screened
from decoding.kernels.top_tokens import ranked, summarize
from tests.decoding.models.tiny import SENTENCES, save_tiny_model
from tests.decoding.toys import tokens_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not int8.highest_level(), reason="this CPU does not screen"),
]
VOCABULARY, WIDTH = 9_001, 98


def layer(spread, seed=0):
    """Like a trained one: a large mean, uneven dimensions, and tokens of uneven length."""
    torch.manual_seed(seed)
    uneven = torch.randn(WIDTH).exp()
    weight = torch.randn(VOCABULARY, WIDTH) * torch.randn(VOCABULARY, 1).mul(0.2).exp() + 0.5
    hidden = torch.randn(150, WIDTH) * spread / WIDTH**0.5
    return weight * uneven, torch.randn(VOCABULARY) * spread / 4, hidden / uneven


def logprobs(summary, without=0):
    values = torch.from_numpy(summary.values[:, without:]).log_softmax(dim=1).numpy()
    return ranked(summary.tokens[:, without:], values)


def summary_of(screened, hidden, named, size, keeps_first=False):
    return screened.summarize(hidden, named, np.full(len(named), keeps_first), size)


def plain_rows(monkeypatch):
    rows, tiles = [], Screened.tiles
    monkeypatch.setattr(Screened, "tiles", lambda s, h: rows.append(len(h)) or tiles(s, h))
    return rows


def assert_as_plain(screened, hidden, named, size):
    found = summary_of(screened, hidden, named, size)
    expected = summarize(screened.plain.tiles(hidden), named, size)
    for without in 0, named.shape[1]:  # the named tokens may all be banned before the softmax
        (tokens, values), (wanted, exact) = logprobs(found, without), logprobs(expected, without)
        assert (np.sort(tokens) == np.sort(wanted)).all()
        np.testing.assert_allclose(values, exact, atol=1e-4, rtol=0)


@pytest.mark.parametrize("level", {63, int8.highest_level()})
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("spread", "size"), [(4, 2), (4, 11), (6, 40)])
def test_it_gives_the_plain_products_tokens_and_probabilities(
    monkeypatch, level, dtype, spread, size
):
    monkeypatch.setattr(int8, "highest_level", lambda: level)
    monkeypatch.setattr(screening, "ROUGH_BYTES", 1)
    weight, bias, hidden = layer(spread)
    best = (hidden @ weight.T + bias).argmax(dim=1).numpy()
    named = np.stack([best * 0, np.where(best, best, -1), best * 0 - 1], axis=1)
    rows = plain_rows(monkeypatch)
    assert_as_plain(Screened(weight.to(dtype), bias), hidden, named, size)
    assert sum(rows) < 15


@pytest.mark.parametrize("spread", [0, 0.001, 1.2, 40])
def test_rows_that_are_too_flat_or_too_steep_take_the_plain_product(monkeypatch, spread):
    weight, bias, hidden = layer(spread)
    rows = plain_rows(monkeypatch)
    assert_as_plain(Screened(weight, bias), hidden, np.zeros((150, 1), np.int64), 5)
    assert sum(rows) > 100


@pytest.mark.parametrize("noise", [0, 0.01])
def test_the_errors_of_tokens_that_are_nearly_one_vector_do_not_add_up(noise):
    """Training leaves the tokens that it never saw like that."""
    weight, bias, hidden = layer(4)
    weight[-1500:], bias[-1500:] = weight[7] + noise * torch.randn(1500, WIDTH), 6
    assert_as_plain(Screened(weight, bias), hidden, np.zeros((150, 1), np.int64), 5)


def test_a_flat_tail_does_not_matter_below_an_eos_that_cannot_be_banned(monkeypatch):
    weight, bias, hidden = layer(1.2)
    bias[0] = 14
    screened, named = Screened(weight, bias), np.zeros((150, 1), np.int64)
    rows = plain_rows(monkeypatch)
    found = logprobs(summary_of(screened, hidden, named, 5, keeps_first=True))
    assert not rows
    expected = logprobs(summarize(screened.tiles(hidden), named, 5))
    np.testing.assert_allclose(found[1][:, :-1], expected[1][:, :-1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("rows", "copies"), [(1, 1), (19, 1), (3, 23)])
def test_a_few_plain_rows_do_not_pack_the_weights_and_get_the_same_bits(dtype, rows, copies):
    weight, bias, hidden = layer(4)
    weight, hidden = weight[:4_099].repeat(1, copies).to(dtype), hidden.repeat(1, copies)
    screened = Screened(weight, bias[:4_099])
    few = torch.cat(list(screened.tiles(hidden[:rows])), dim=1)
    assert "plain" not in vars(screened)
    assert few.equal(torch.cat(list(screened.tiles(hidden)), dim=1)[:rows])
    assert "plain" in vars(screened)


def test_masked_tokens_and_nan():
    weight, bias, hidden = layer(4)
    bias[100:300], bias[400] = -torch.inf, -1e9
    screened, named = Screened(weight, bias), np.full((150, 1), 400)
    assert summary_of(screened, hidden, named, 5).values[:, 0] == pytest.approx(-1e9)
    assert_as_plain(screened, hidden, named * 0, 5)
    hidden[3, 5] = torch.nan
    assert np.flatnonzero(np.isnan(summary_of(screened, hidden, named, 5).values[:, 0])) == [3]


def test_no_bit_depends_on_the_other_rows():
    weight, bias, hidden = layer(3)
    screened, named = Screened(weight, bias), np.zeros((150, 1), np.int64)
    together = logprobs(summary_of(screened, hidden, named, 11))[1]
    for row in range(0, 150, 7):
        alone = logprobs(summary_of(screened, hidden[row : row + 1], named[:1], 11))[1]
        np.testing.assert_allclose(alone[0], together[row], atol=1e-12, rtol=0)


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_a_model_decodes_as_without_it(tmp_path, monkeypatch, family):
    folder, decoded = save_tiny_model(tmp_path, family), []
    grid = [
        Settings(beam_size=3, n_best=3, max_len=10, **keys)
        for keys in ({}, {"no_repeat_ngram_size": 2}, {"repetition_penalty": 1.5})
    ]
    monkeypatch.setattr(screening, "MOST_RECOMPUTED", 1)
    for pays in False, True:
        monkeypatch.setattr(screening, "pays", lambda _, pays=pays: pays)
        model = load_model(folder, device="cpu")
        rows = plain_rows(monkeypatch)
        decoded.append(decode(model, SENTENCES, grid))
    assert isinstance(model.network.projection, Screened) and sum(rows) < decoded[1].model_rows / 2
    for plain, screened in zip(*(each.outputs for each in decoded), strict=True):
        assert list(map(tokens_of, plain)) == list(map(tokens_of, screened))
