"""The shared decoder's cache, under everything that a walk does to a batch."""

from dataclasses import replace

import pytest

from decoding import Settings, decode, load_model
from tests.decoding.models.tiny import SENTENCES, save_tiny_model
from tests.decoding.toys import tokens_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("family", "precision"), [("t5", "fp32"), ("marian", "fp32"), ("t5", "int8")]
)
def test_outputs_are_the_same_beside_long_neighbours_that_come_and_go(tmp_path, family, precision):
    model = load_model(save_tiny_model(tmp_path, family), device="cpu", precision=precision)
    beam = Settings(beam_size=4, n_best=3, max_len=15)
    grid = [beam, replace(beam, strategy="greedy"), replace(beam, strategy="sample")]
    sentences = [*SENTENCES, "", " ".join(SENTENCES[:4])] * 2
    together = decode(model, sentences, grid, memory_mb=1.5).outputs
    for cell, outputs in zip(grid, together, strict=True):
        for sentence, output in zip(sentences[8:], outputs[8:], strict=True):
            [[alone]] = decode(model, [sentence], [cell]).outputs
            assert tokens_of(output) == tokens_of(alone)
            assert output.best.score == pytest.approx(alone.best.score, abs=1e-3)
