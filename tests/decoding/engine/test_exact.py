from itertools import product

import pytest

from decoding import Settings, decode
from tests.decoding.toys import Toy, by_engine, enumerated, random_toy


@pytest.mark.parametrize("penalty", ["gnmt", "power", "reward"])
@pytest.mark.parametrize("ties", [False, True])
def test_exact_search_equals_enumeration(penalty, ties):
    beam_errors = 0
    for seed, alpha, at_limit in product(range(5), [0, 0.6, 2], ["fallback", "compete"]):
        toy = random_toy(seed, vocabulary=4, ties=ties)
        keys = {"alpha": alpha, "penalty": penalty, "at_limit": at_limit, "min_len": seed % 3}
        grid = [Settings(name, beam_size=1, max_len=5, **keys) for name in ("exact", "beam")]
        [exact], [beam] = decode(toy.model, ["1"], grid).outputs
        for best in enumerated(toy, grid[0])[:1]:
            assert exact.proved
            assert (exact.best.normalized, exact.best.tokens) == best
            beam_errors += beam.best.tokens != exact.best.tokens
    assert beam_errors > 0


@pytest.mark.parametrize("stop_at", ["b", ("ab", "c", "bbbb"), "z"])
def test_with_stop_strings_it_equals_enumeration(stop_at):
    for seed, alpha in product(range(6), [0, 2]):
        toy = random_toy(seed, vocabulary=4, ties=seed % 2)
        cell = Settings("exact", beam_size=1, max_len=5, alpha=alpha, stop_at=stop_at)
        found = by_engine(toy, cell)
        assert (found.best.normalized, found.best.tokens) == enumerated(toy, cell)[0]


def test_over_its_budget_it_proves_nothing_and_is_no_worse_than_the_beam():
    toy, keys = random_toy(0, vocabulary=8), {"alpha": 2, "penalty": "power", "max_len": 12}
    exact = by_engine(toy, Settings("exact", exact_budget=30, **keys))
    beam = by_engine(toy, Settings(**keys))
    assert not exact.proved
    assert exact.best.normalized >= beam.best.normalized
    assert beam.rows < exact.rows <= beam.rows + 30


def test_giving_up_does_not_trade_a_cut_answer_for_an_empty_one():
    toy = Toy(lambda *_: [-20.0] + [-2.2] * 9)
    assert by_engine(toy, Settings("exact", max_len=3, exact_budget=5)).best.tokens == (1, 1, 1)
