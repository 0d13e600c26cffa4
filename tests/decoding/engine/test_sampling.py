import math
import random
from collections import Counter

import numpy as np
import pytest
import torch
from sacrebleu.metrics import CHRF
from scipy.stats import chisquare

from decoding import Settings, decode, reference
from decoding.engine.sampling import sampling_weights
from tests.decoding.toys import by_engine, enumerated, random_toy, table_toy, tokens_of


def frequencies(toy, **keys):
    settings = Settings("sample", n_best=1000, **keys)
    [outputs] = decode(toy.model, list("123456"), [settings]).outputs
    return Counter(tokens for output in outputs for tokens in tokens_of(output))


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
    ],
)
def test_filters_shape_the_distribution(keys, weights):
    tokens = [299, 7, 130, 8, 135]  # across and within the sampler's chunks
    toy = table_toy({(): dict(zip(tokens, [0.4, 0.3, 0.15, 0.1, 0.05], strict=True))}, 300)
    expected = {(token,): weight for token, weight in zip(tokens, weights, strict=False)}
    assert_fits(frequencies(toy, max_len=1, **keys), expected)


def test_filters_equal_the_reference_in_any_combination():
    rng = random.Random(0)
    choices = {"temperature": [0.5, 1, 2], "top_k": [0, 4, 20], "top_p": [1, 0.9, 0.5]}
    choices |= {"min_p": [0, 0.1, 0.4, 1], "epsilon": [0, 0.1, 0.9]}
    for seed in range(200):
        cell = Settings(**{key: rng.choice(values) for key, values in choices.items()})
        logprobs = random_toy(seed, vocabulary=9).logprobs((), ())
        [weights] = sampling_weights(torch.tensor([logprobs]), cell)
        expected = reference.sampling_probabilities(logprobs, cell)
        assert (weights / weights.sum()).tolist() == pytest.approx(expected, abs=1e-5), cell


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
