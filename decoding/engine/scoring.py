"""Asking the model for no more than the walkers need: which rows, and how much of each."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.engine.beam import BeamWalker
from decoding.engine.scores import Scores
from decoding.engine.walker import Walker
from decoding.errors import InputError
from decoding.kernels.summary import summarize
from decoding.protocol import Deferred, Indices, Network

# Running the model a second time costs as much as the rows that this many doubtful ones spare.
_WORTH_A_SECOND_RUN = 96


def score(
    step: Tensor | Deferred, network: Network, walkers: Sequence[Walker]
) -> tuple[Scores, Indices]:
    """Every row's scores, and the rows that the model was spared: theirs are minus infinity."""
    beams = [walker for walker in walkers if isinstance(walker, BeamWalker)]
    spared = np.zeros(0, np.int64)
    if len(beams) < len(walkers) or any(beam.constraints.settings.reads_history for beam in beams):
        whole = step if isinstance(step, Tensor) else step.whole()
        scores = Scores(whole, network.returns_logprobs)
    else:
        scores, spared = _summary(step, network, beams)
    if scores.values[:, 0].isnan().any():  # a NaN anywhere inside a model reaches every token
        raise InputError("The model's scores are NaN: damaged weights, or too low a precision.")
    return scores, spared


def _summary(
    step: Tensor | Deferred, network: Network, beams: Sequence[BeamWalker]
) -> tuple[Scores, Indices]:
    """A score only falls, so a row that is already below its beams' next members is not needed.

    The rows at the bottom of their beams wait until the others have shown whether that is so.
    """
    rows, vocabulary = step.shape
    special = beams[0].constraints.rules.special
    size = min(max(beam.shortlist for beam in beams), vocabulary)
    tokens = np.zeros((rows, len(special) + size), np.int64)
    tokens[:, : len(special)] = special
    values = np.full((rows, len(special) + size + 1), -np.inf)
    scores = Scores(torch.from_numpy(values), network.returns_logprobs, tokens)

    def fill(chosen: NDArray[np.bool_]) -> None:
        if len(own := np.flatnonzero(chosen)):
            tiles = _tiles(step, own)
            tokens[own], values[own] = summarize(tiles, len(own), special, size, network.device)

    waiting = np.zeros(rows, bool)
    if not isinstance(step, Tensor) and network.device == "cpu":
        waiting = ~np.any([beam.likely_needs() for beam in beams], axis=0)
        waiting &= waiting.sum() >= _WORTH_A_SECOND_RUN
    fill(~waiting)
    if waiting.any():
        needed = np.any([beam.could_need(scores) for beam in beams], axis=0)
        fill(waiting & needed)
        waiting &= ~needed
    return scores, np.flatnonzero(waiting)


def _tiles(step: Tensor | Deferred, rows: Indices) -> Iterator[Tensor]:
    return iter([step]) if isinstance(step, Tensor) else step.tiles(rows)
