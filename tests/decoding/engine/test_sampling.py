import math
import random
from collections import Counter

import numpy as np
import pytest
import torch
from sacrebleu.metrics import CHRF
from scipy.stats import chisquare

from decoding import Settings, decode, reference, resolve
from decoding.engine import sampling
from decoding.engine.filters import Filters
from decoding.kernels.devices import REHEARSAL, kernels_for
from decoding.protocol import TokenRules
from tests.decoding.toys import by_engine, enumerated, random_toy, table_toy, tokens_of


def frequencies(toy, **keys):
    settings = Settings("sample", n_best=1000, **keys)
    [outputs] = decode(toy.model, list("123456"), [settings]).outputs
    return Counter(tokens for output in outputs for tokens in tokens_of(output))


def probabilities(scores, cell, device="cpu"):
    """[rows, vocabulary], as the engine draws from them."""
    rows, tokens = torch.arange(len(scores)), torch.arange(scores.shape[1]).expand_as(scores)
    filters = Filters(scores, rows, [cell], kernels_for(device))
    floors = filters.floors(rows, cell)
    totals = filters.chunk_weights(rows, floors, cell.temperature).sum(dim=1, keepdim=True)
    return filters.weights(rows, tokens, floors, cell.temperature) / totals


def assert_fits(counts, weights):
    assert set(counts) <= set(weights)
    expected = np.array(list(weights.values()))
    observed = [counts[key] for key in weights]
    assert chisquare(observed, expected * sum(observed) / expected.sum()).pvalue > 0.001


@pytest.mark.parametrize("stop_at", [None, ("ab", "c")])
def test_whole_sequences_follow_the_model(stop_at):
    row = {0: 0.3, 1: 0.45, 2: 0.25}
    toy = table_toy({(): row, (1,): {0: 0.2, 1: 0.1, 3: 0.7}, (2,): row, (1, 3): row})
    every = enumerated(toy, Settings(alpha=0, max_len=4, stop_at=stop_at))
    assert_fits(
        frequencies(toy, stop_at=stop_at), {tokens: math.exp(score) for score, tokens in every}
    )


@pytest.mark.parametrize(
    ("keys", "weights"),
    [
        ({}, [0.4, 0.3, 0.15, 0.1, 0.05]),
        ({"temperature": 0.5}, [0.16, 0.09, 0.0225, 0.01, 0.0025]),
        ({"top_k": 2}, [0.4, 0.3]),
        ({"top_p": 0.8}, [0.4, 0.3, 0.15]),
        ({"epsilon": 0.07}, [0.4, 0.3, 0.15, 0.1]),
        ({"min_p": 0.3}, [0.4, 0.3, 0.15]),
        ({"min_p": 0.3, "temperature": 0.5}, [0.16, 0.09]),
        ({"top_k": 3, "top_p": 0.8}, [0.4, 0.3]),
        ({"min_p": 0.3, "top_p": 0.8}, [0.4, 0.3, 0.15]),
        ({"min_p": 0.3, "top_p": 0.8, "filter_order": "min_p_first"}, [0.4, 0.3]),
        (
            {"min_p": 0.3, "temperature": 0.5, "filter_order": "temperature_last"},
            [0.16, 0.09, 0.0225],
        ),
    ],
)
def test_filters_shape_the_distribution(keys, weights):
    tokens = [299, 7, 130, 8, 135]  # across and within the sampler's chunks
    toy = table_toy({(): dict(zip(tokens, [0.4, 0.3, 0.15, 0.1, 0.05], strict=True))}, 300)
    expected = {(token,): weight for token, weight in zip(tokens, weights, strict=False)}
    assert_fits(frequencies(toy, max_len=1, **keys), expected)


@pytest.mark.parametrize("device", ["cpu", REHEARSAL])
def test_filters_equal_the_reference_in_any_combination(device):
    rng = random.Random(0)
    choices = {"temperature": [1e-9, 0.5, 1, 2], "top_k": [0, 4, 20], "top_p": [1, 0.9, 0.53]}
    choices |= {"min_p": [0, 0.1, 0.4, 1], "epsilon": [0, 0.11, 0.9]}
    choices |= {"filter_order": ["min_p_last", "min_p_first", "temperature_last"]}
    for seed in range(300):
        cell = Settings(**{key: rng.choice(values) for key, values in choices.items()})
        logprobs = random_toy(seed, vocabulary=9, ties=seed % 3 == 0).logprobs((), ())
        [found] = probabilities(torch.tensor([logprobs]), cell, device)
        expected = reference.sampling_probabilities(logprobs, cell)
        assert found.tolist() == pytest.approx(expected, abs=1e-5), cell


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", REHEARSAL])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"top_k": 0, "top_p": 0.9, "temperature": 1.5},
        {"top_k": 700, "top_p": 0.8, "min_p": 0.02, "temperature": 0.7},
    ],
)
def test_the_transformers_preset_filters_as_its_processors_do(keys, device):
    from transformers import generation

    cell = resolve("transformers", strategy="sample", **keys)
    spreads = torch.tensor([0.3, 1, 2, 4])[:, None]  # nuclei from a few tokens to thousands
    logits = theirs = spreads * torch.randn(4, 6_000, generator=torch.Generator().manual_seed(0))
    for processor in (
        generation.TemperatureLogitsWarper(cell.temperature),
        generation.TopKLogitsWarper(cell.top_k or logits.shape[1]),
        generation.TopPLogitsWarper(cell.top_p),
        generation.MinPLogitsWarper(cell.min_p),
    ):
        theirs = processor(None, theirs)
    assert torch.allclose(probabilities(logits, cell, device), theirs.softmax(dim=1), atol=1e-6)


def assert_same_draws(one, other):
    assert (tokens_of(one), one.rows) == (tokens_of(other), other.rows)
    scores = [[sample.score for sample in output.n_best] for output in (one, other)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_a_list_of_the_best_tokens_gives_the_draws_of_whole_scores(monkeypatch, seed):
    rng, ties = random.Random(seed), seed % 2 == 0
    rules = TokenRules((0,), rng.choice([(), (1,)]), rng.choice([None, 0]), rng.choice([(), (4,)]))
    toy = random_toy(seed, rng.choice([7, 300]), ties, rules=rules)
    choices = {"top_k": [1, 3, 40], "top_p": [1, 0.83], "epsilon": [0, 0.0123], "min_len": [0, 3]}
    choices |= {"temperature": [0.5, 2], "no_repeat_ngram_size": [0, 1]}
    choices |= {"repetition_penalty": [1, 0.5, 2], "constrain": ["logits", "logprobs"]}
    keys = [{key: rng.choice(values) for key, values in choices.items()} for _ in range(2)]
    grid = [Settings("sample", n_best=6, max_len=4, **each) for each in keys]
    grid += [Settings(beam_size=3, max_len=4)] * (seed % 3 == 0)
    listed = decode(toy.model, ["1"], grid).outputs
    monkeypatch.setattr(sampling, "_WIDEST_SHORTLIST", 0)
    for [one], [other] in zip(listed, decode(toy.model, ["1"], grid).outputs, strict=True):
        assert_same_draws(one, other)


def test_all_tokens_that_tie_with_the_last_of_the_top_k_can_be_drawn():
    weights = {1: 0.2} | dict.fromkeys(range(100, 200), 0.008)
    counts = frequencies(table_toy({(): weights}, 300), max_len=1, top_k=2)
    assert_fits(counts, {(token,): weight for token, weight in weights.items()})


def test_cells_draw_together_what_each_draws_alone():
    toy = random_toy(0, vocabulary=150, rules=TokenRules(eos=(0,), banned=(7,)))
    toy.returns_logprobs = False
    keys = [{}, {"top_k": 3}, {"top_k": 99, "top_p": 0.5}, {"sampling_seed": 1}, {"min_p": 0.5}]
    grid = [Settings("sample", n_best=n, max_len=3, **each) for each in keys for n in (4, 2)]
    together = decode(toy.model, ["1"], grid).outputs
    for cell, [output] in zip(grid, together, strict=True):
        assert_same_draws(output, by_engine(toy, cell))
    for sample in together[0][0].n_best:
        rows = [toy.logprobs((1,), sample.tokens[:at]) for at in range(len(sample.tokens))]
        assert sample.score == pytest.approx(sum(map(list.__getitem__, rows, sample.tokens)))


def test_a_draw_with_no_token_left_is_a_dead_end():
    toy = table_toy({(): {1: 1}, (1,): {1: 1}})
    cell = Settings("sample", top_p=0.9, epsilon=0.1, no_repeat_ngram_size=1, constrain="logits")
    assert by_engine(toy, cell).best.score == -math.inf


def test_a_wide_nucleus_and_an_epsilon_above_every_token():
    total = sum(range(1, 201))
    toy = table_toy({(): {token: token / total for token in range(1, 201)}}, 201)
    assert min(frequencies(toy, max_len=1, top_p=0.75)) == (100,)  # 101 to 200 hold 74.9%
    assert set(frequencies(toy, max_len=1, epsilon=0.5)) == {(200,)}


def test_fewer_samples_are_the_first_of_more_and_cost_no_further_rows():
    toy = random_toy(0)
    few, many = Settings("sample", n_best=3), Settings("sample", n_best=20)
    both = decode(toy.model, ["12"], [few, many, Settings("mbr", samples=8)])
    assert tokens_of(both.outputs[0][0]) == tokens_of(both.outputs[1][0])[:3]
    assert both.model_rows == both.outputs[1][0].rows
    reseeded = by_engine(toy, Settings("sample", n_best=20, sampling_seed=1), "12")
    assert tokens_of(reseeded) != tokens_of(both.outputs[1][0])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("stop_at", [None, "cd"])
def test_mbr_picks_the_sample_with_the_best_expected_chrf(seed, stop_at):
    grid = [Settings("sample", n_best=12, stop_at=stop_at)]
    grid += [Settings("mbr", samples=count, stop_at=stop_at) for count in (12, 5)]
    [drawn], *chosen = decode(random_toy(seed).model, ["1"], grid).outputs
    assert not (stop_at and any(stop_at in sample.text for sample in drawn.n_best))
    for cell, [output] in zip(grid[1:], chosen, strict=True):
        texts = [sample.text for sample in drawn.n_best[: cell.samples]]
        gain = {a: sum(CHRF().sentence_score(a, [b]).score for b in texts) for a in texts}
        assert gain[output.best.text] == pytest.approx(max(gain.values()))
