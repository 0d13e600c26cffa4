"""The engine on whole grids and many sentences."""

import random
import threading
from dataclasses import replace

import pytest
import torch

from decoding import InputError, Settings, decode, decode_sources
from decoding.protocol import TokenRules
from tests.decoding.toys import (
    Toy,
    ToyBatch,
    by_reference,
    random_settings,
    random_toy,
    tokens_of,
)

SENTENCES = ["1", "22", "3141", "5", "926535", "89", "793", "2384"]
EVERY_STRATEGY = [
    Settings(strategy=strategy, beam_size=3, samples=4, max_len=6)
    for strategy in ("greedy", "beam", "diverse", "sample", "mbr", "exact")
]


@pytest.mark.parametrize("seed", range(40))
def test_each_cell_of_a_random_grid_equals_the_reference(seed):
    rng, ties = random.Random(seed), seed % 2 == 0
    rules = TokenRules(
        eos=rng.choice([(0,), (0,), (2,), (0, 3)]),
        forced_first=rng.choice([(), (), (1,)]),
        banned=rng.choice([(), (), (4,)]),
    )
    rules = replace(rules, banned_first=(0, 2) * (seed % 3 == 0))
    rules = replace(rules, forced_last=rng.choice([None, rules.eos[0]]))
    toy = random_toy(seed, rng.choice([5, 6, 9]), ties, rules=rules, admits_midway=seed % 5 > 0)
    grid = [random_settings(rng, exact_arithmetic=ties) for _ in range(8)]
    # Cells that share a search, and differ in when they stop and what they choose.
    grid += [replace(cell, alpha=1.5, stop="count", n_best=3) for cell in grid]
    stops = ["b", "ab", "ccca", ("a", "b", "c", "dd"), ("aaaa", "ba", "e"), tuple("abcdefg")]
    scope = rng.choice(["output", "context"])
    toy.start = rng.choice([0, 1])
    grid += [replace(cell, stop_at=rng.choice(stops), stop_scope=scope) for cell in grid[:8]]
    sentences = rng.sample(SENTENCES, 5)
    decoded = decode(toy.model, sentences, grid, memory_mb=rng.choice([0.02, 100]))

    for cell, outputs in zip(grid, decoded.outputs, strict=True):
        for sentence, output in zip(sentences, outputs, strict=True):
            expected = by_reference(toy, cell, sentence)
            assert (tokens_of(output), output.rows) == (tokens_of(expected), expected.rows), cell
            for ours, theirs in zip(output.n_best, expected.n_best, strict=True):
                assert ours.cut == theirs.cut
                assert ours[1:3] == pytest.approx(theirs[1:3], abs=1e-4)


def test_outputs_depend_on_neither_batch_nor_order_nor_grid():
    model = random_toy(1).model
    together = decode(model, SENTENCES * 4, EVERY_STRATEGY, workers=2).outputs
    backwards = decode(model, SENTENCES[::-1], EVERY_STRATEGY, memory_mb=0.01).outputs
    for cell, all_at_once, reverse in zip(EVERY_STRATEGY, together, backwards, strict=True):
        alone = [decode(model, [sentence], [cell]).outputs[0][0] for sentence in SENTENCES]
        assert all_at_once == alone * 4
        assert reverse == alone[::-1]


def test_each_distinct_prefix_is_scored_once():
    asked, inner = [], random_toy(2)
    toy = Toy(lambda *row: asked.append(row) or inner.logprobs(*row))
    grid = [Settings(beam_size=width, alpha=alpha) for width in (1, 2, 5) for alpha in (0, 1)]
    decoded = decode(toy.model, SENTENCES, grid)
    assert len(asked) == len(set(asked)) == decoded.model_rows
    assert decoded.model_rows < sum(output.rows for cell in decoded.outputs for output in cell) / 2


def test_running_out_of_memory_shrinks_the_batch(monkeypatch):
    toy, step, room = random_toy(3), ToyBatch.step, 12
    expected = decode(toy.model, SENTENCES, [Settings()]).outputs

    def cramped(self, parents, tokens, admitted):
        if len(parents) + len(admitted) > room:
            raise torch.OutOfMemoryError
        return step(self, parents, tokens, admitted)

    monkeypatch.setattr(ToyBatch, "step", cramped)
    assert decode(toy.model, SENTENCES, [Settings()]).outputs == expected
    room = 2
    with pytest.raises(InputError, match="too little memory"):
        decode(toy.model, SENTENCES, [Settings()])


def test_the_last_sentence_of_a_batch_is_tried_in_a_fresh_one_before_giving_up(monkeypatch):
    toy, step, failed = Toy(lambda *_: [-9.0, -0.1]), ToyBatch.step, []
    sentences, grid = ["1", "123"], [Settings("greedy")]
    expected = decode(toy.model, sentences, grid).outputs

    def full_once(self, parents, tokens, admitted):
        if len(parents) == 1 and not failed:
            failed.append(self)
            raise torch.OutOfMemoryError
        return step(self, parents, tokens, admitted)

    monkeypatch.setattr(ToyBatch, "step", full_once)
    assert decode(toy.model, sentences, grid, workers=1).outputs == expected and failed


@pytest.mark.parametrize("cell", EVERY_STRATEGY, ids=lambda cell: cell.strategy)
def test_one_score_that_overflows_is_an_error_and_not_a_blank_output(cell):
    with pytest.raises(InputError, match="infinite"):
        decode(Toy(lambda *_: [-1.0, -1.0, float("inf"), -1.0]).model, ["1"], [cell])


@pytest.mark.parametrize("cell", EVERY_STRATEGY, ids=lambda cell: cell.strategy)
def test_a_model_that_returns_nan_is_an_error(cell):
    with pytest.raises(InputError, match="NaN"):
        decode(Toy(lambda *_: [float("nan")] * 4).model, ["1"], [cell])


def test_closing_the_stream_ends_the_workers_and_restores_the_threads():
    toy, before = random_toy(4), (threading.active_count(), torch.get_num_threads())
    stream = decode_sources(toy.model, toy.encode(SENTENCES * 50), [Settings()], workers=2)
    next(stream)
    stream.close()
    assert (threading.active_count(), torch.get_num_threads()) == before


def test_nothing_to_decode():
    assert decode(random_toy(0).model, [], [Settings()]) == ([[]], 0)


def test_independent_streams_of_samples_count_against_the_memory_budget(monkeypatch):
    step, rows = ToyBatch.step, []
    monkeypatch.setattr(ToyBatch, "step", lambda *a: rows.append(len(out := step(*a))) or out)
    toy = Toy(lambda *_: [-9.0] + [-3.9] * 50)
    grid = [Settings("sample", sampling_seed=seed, max_len=4) for seed in range(20)]
    decode(toy.model, SENTENCES * 5, grid, workers=1, memory_mb=100 / 1024)  # a row takes 1 KB
    assert 50 < max(rows) <= 120


def test_nan_after_a_hypothesis_has_finished_is_still_an_error():
    toy = Toy(lambda _, prefix: [float("nan")] * 2 if prefix else [-2.3, -0.1])
    with pytest.raises(InputError, match="NaN"):
        decode(toy.model, ["1"], [Settings()])


@pytest.mark.parametrize("seed", range(28, 40))
def test_exact_cells_whose_rows_interleave_equal_their_lone_runs(seed):
    cell = Settings(strategy="exact", beam_size=1, penalty="power", alpha=1, max_len=5)
    grid, model = [cell, replace(cell, no_repeat_ngram_size=1)], random_toy(seed).model
    assert decode(model, ["1"], grid).outputs == [
        decode(model, ["1"], [c]).outputs[0] for c in grid
    ]


@pytest.mark.parametrize("rule", [{"banned": (-1,)}, {"forced_first": (5,)}, {"forced_last": 7}])
def test_a_rule_about_a_token_that_the_model_lacks_is_an_error(rule):
    with pytest.raises(InputError, match="only tokens 0 to 4"):
        decode(random_toy(0, rules=TokenRules((0,), **rule)).model, ["1"], [Settings()])


def test_a_long_list_of_banned_tokens():
    toy = random_toy(5, vocabulary=120, rules=TokenRules((0,), banned=tuple(range(9, 110))))
    [[output]] = decode(toy.model, ["1"], [cell := Settings(max_len=4, n_best=3)]).outputs
    assert tokens_of(output) == tokens_of(by_reference(toy, cell))
