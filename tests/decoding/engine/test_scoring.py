"""Sparing the model the rows that cannot matter."""

import random

import pytest

from decoding import Settings, decode, load_model
from decoding.engine import beam
from decoding.engine import scorer as scoring
from decoding.protocol import TokenRules
from tests.decoding.models.tiny import SENTENCES, save_tiny_model
from tests.decoding.toys import Toy, ToyBatch, by_reference, random_settings, random_toy, tokens_of


class DeferringBatch(ToyBatch):
    """Holds the search to its side of `Deferred`."""

    requested = ()

    def step(self, parents, tokens, admitted):
        assert set(parents) <= set(self.requested)
        self.scores, self.requested = super().step(parents, tokens, admitted), []
        self.shape = self.scores.shape
        return self

    def tiles(self, rows):
        self.toy.scored.extend(self.rows[row] for row in rows if row not in self.requested)
        self.requested += list(rows)
        return iter(self.scores[list(rows)].split(4, dim=1))


@pytest.fixture(autouse=True)
def always_in_two_runs(monkeypatch):
    monkeypatch.setattr(scoring, "WORTH_A_SECOND_RUN", 1)
    monkeypatch.setattr(scoring, "ROWS_A_RUN", 5)
    monkeypatch.setattr(Toy, "new_batch", lambda toy: DeferringBatch(toy))
    monkeypatch.setattr(Toy, "scored", [], raising=False)


@pytest.mark.parametrize("seed", range(120))
def test_random_grids_still_equal_the_reference(monkeypatch, seed):
    monkeypatch.setattr(beam, "FIRST_SHORTLIST", 1 + seed % 3)
    rng, ties = random.Random(seed), seed % 2 == 0
    eos = rng.choice([(0,), (0,), (0, 3)])
    rules = TokenRules(eos, rng.choice([(), (1,)]), rng.choice([None, 0]), rng.choice([(), (4,)]))
    toy = random_toy(seed, rng.choice([6, 9, 14]), ties, rules=rules)
    grid = [random_settings(rng, exact_arithmetic=ties) for _ in range(rng.choice([1, 1, 3]))]
    sentences = ["1", "22", "3141", "5", "89"]
    decoded = decode(toy.model, sentences, grid, memory_mb=rng.choice([0.02, 100]))
    assert decoded.model_rows == len(toy.scored)
    for cell, outputs in zip(grid, decoded.outputs, strict=True):
        for sentence, output in zip(sentences, outputs, strict=True):
            expected = by_reference(toy, cell, sentence)
            assert (tokens_of(output), output.rows) == (tokens_of(expected), expected.rows), cell
            for ours, theirs in zip(output.n_best, expected.n_best, strict=True):
                assert ours[1:3] == pytest.approx(theirs[1:3], abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_samples_beside_beams_are_those_drawn_alone(seed):
    toy, sample = random_toy(seed, 60, ties=True), Settings("sample", top_k=2, n_best=5, max_len=4)
    [alone] = decode(toy.model, ["1", "22"], [sample]).outputs
    beside, _ = decode(toy.model, ["1", "22"], [sample, Settings(beam_size=4, max_len=4)]).outputs
    assert list(map(tokens_of, beside)) == list(map(tokens_of, alone))


@pytest.mark.parametrize("finished", ["stay", "retire", "shrink", "refill", "collect"])
def test_a_row_below_all_the_next_beam_is_never_scored(finished):
    def logprobs(_sentence, prefix):
        return [-20, -0.7, -0.7] if prefix else [-20, -0.1, -5]

    toy = Toy(logprobs)
    decode(toy.model, ["1"], [Settings(beam_size=2, finished=finished, max_len=3)])
    assert (((1,), (2,)) in toy.scored) == (finished == "collect")


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_a_transformer_gives_the_same_outputs_from_fewer_rows(tmp_path, monkeypatch, family):
    model = load_model(save_tiny_model(tmp_path, family), device="cpu")
    model.network.projection_scale *= 10  # random weights alone are too evenly unsure
    grid = [Settings(beam_size=width, n_best=2, max_len=12) for width in (2, 7)]
    in_two_runs = decode(model, SENTENCES, grid)
    monkeypatch.setattr(scoring, "WORTH_A_SECOND_RUN", 10**9)
    in_one = decode(model, SENTENCES, grid)
    assert in_two_runs.model_rows < in_one.model_rows
    for ours, theirs in zip(in_two_runs.outputs, in_one.outputs, strict=True):
        assert list(map(tokens_of, ours)) == list(map(tokens_of, theirs))
