import pytest

from decoding import InputError, Settings, trace
from tests.decoding.toys import by_engine, random_toy, table_toy


def test_a_trace_shows_each_candidates_fate_and_where_greedy_leaves():
    toy = table_toy({(): {1: 0.5, 2: 0.4, 3: 0.1}, (1,): {1: 0.6, 3: 0.4}})
    traced = trace(toy.model, "1", Settings(beam_size=2))
    fates = [[(each.tokens, each.status) for each in step] for step in traced.steps]
    assert fates == [
        [((1,), "kept"), ((2,), "kept"), ((3,), "pruned")],
        [((2, 0), "finished"), ((1, 1), "kept"), ((1, 3), "pruned")],
        [((2, 0), "carried"), ((1, 1, 0), "finished")],
    ]
    assert (traced.winner.tokens, traced.greedy_leaves_at) == ((2, 0), 1)
    assert "Step 1: greedy leaves" in traced.render()


@pytest.mark.parametrize("finished", ["stay", "retire", "shrink", "refill", "collect"])
def test_the_traced_winner_is_the_decoded_one_and_is_never_pruned(finished):
    toy, settings = random_toy(1), Settings("diverse", finished=finished, alpha=1.5, min_len=2)
    traced = trace(toy.model, "1", settings)
    assert traced.winner == by_engine(toy, settings).best
    for length, step in enumerate(traced.steps[: len(traced.winner.tokens)], start=1):
        [on_path] = [each for each in step if each.tokens == traced.winner.tokens[:length]]
        assert on_path.status != "pruned"


def test_only_beams_are_traced():
    with pytest.raises(InputError, match="sample"):
        trace(random_toy(0).model, "1", Settings("sample"))
