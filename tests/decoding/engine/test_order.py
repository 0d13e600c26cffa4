"""Decoding that may be cut short."""

import random

import pytest

from decoding import Settings, decode_sources
from decoding.engine.order import starting_order
from tests.decoding.toys import random_toy

MODEL = random_toy(1).model
SOURCES = MODEL.tokenizer.encode([str(7**n) for n in random.Random(0).choices(range(9), k=300)])
MANY_CELLS = [Settings(beam_size=9, alpha=alpha / 100, max_len=4) for alpha in range(300)]


@pytest.mark.parametrize(("admits_midway", "share"), [(True, 1 / 8), (False, 3)])
def test_a_sentence_starts_near_its_place(admits_midway, share):
    order = starting_order(SOURCES, True, admits_midway)
    assert sorted(order) == list(range(len(SOURCES)))
    assert all(
        abs(place - index) <= max(16, share * min(place, index))
        for place, index in enumerate(order)
    )


def test_the_order_changes_no_output():
    def outputs(**options):
        finished = decode_sources(MODEL, SOURCES[:40], MANY_CELLS[::2], workers=2, **options)
        return {index: outputs for index, outputs, _ in finished}

    assert outputs(in_order=True) == outputs()


def test_a_large_grid_ends_its_first_sentences_before_it_starts_the_rest():
    steps = iter(range(1, 100))
    finished = decode_sources(
        MODEL, SOURCES, MANY_CELLS, workers=1, in_order=True, until=lambda: next(steps) > 4
    )
    indices = [each.index for each in finished]
    assert indices and max(indices) < 16
