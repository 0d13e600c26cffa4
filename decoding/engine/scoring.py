"""Asking the model for no more than the walkers need: which rows, and how much of each."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from decoding.engine.beam import BeamWalker
from decoding.engine.scores import Scores
from decoding.engine.walker import Walker
from decoding.errors import InputError
from decoding.kernels.devices import kernels_for
from decoding.kernels.memory import large_buffer
from decoding.kernels.summary import blank_summary
from decoding.protocol import Deferred, Indices, Network, TokenRules
from decoding.settings import Settings

# On a CPU: with more rows in one run of the model, its activations would leave the cache.
_ROWS_A_RUN = 1_024
# With fewer doubtful rows, running the model again costs more than is spared.
_WORTH_A_SECOND_RUN = 96
_MOST_SPECIAL = 64  # a long list of banned tokens is cheaper to apply to whole scores


def summary_suffices(cell: Settings, rules: TokenRules) -> bool:
    is_beam = cell.strategy not in ("sample", "exact")
    return is_beam and not cell.reads_history and len(rules.special) <= _MOST_SPECIAL


class Scorer:
    def __init__(self, network: Network, walkers: Sequence[Walker]) -> None:
        self.network, self.kernels = network, kernels_for(network.device)
        self.beams = [walker for walker in walkers if isinstance(walker, BeamWalker)]
        self.special = walkers[0].constraints.rules.special
        self.summarizes = all(
            summary_suffices(cell, walker.constraints.rules)
            for walker in walkers
            for cell in walker.cells.values()
        )
        self._buffer = torch.zeros(0)  # reused: fresh scores would cost a tenth in page faults

    def score(self, step: Tensor | Deferred) -> tuple[Scores, Indices]:
        """Every row's scores, and the rows that the model was spared: theirs are minus infinity."""
        if unknown := [token for token in self.special if not 0 <= token < step.shape[1]]:
            raise InputError(
                f"The model ends on, forces or bans token {unknown[0]}, "
                f"but it scores only tokens 0 to {step.shape[1] - 1:,}."
            )
        if self.summarizes:
            scores, spared = self._summary(step)
        else:
            whole = step if isinstance(step, Tensor) else self._whole(step)
            scores, spared = Scores(whole, self.network.returns_logprobs), np.zeros(0, np.int64)
        if scores.values[:, 0].isnan().any():  # a NaN anywhere inside a model reaches every token
            raise InputError("The model's scores are NaN: damaged weights, or too low a precision.")
        return scores, spared

    def _whole(self, step: Deferred) -> Tensor:
        rows, vocabulary = step.shape
        if rows > len(self._buffer):
            self._buffer = large_buffer((rows + rows // 4, vocabulary), self.network.device)
        for run, tiles in self._runs(step, np.arange(rows)):
            start = 0
            for tile in tiles:
                self._buffer[run[0] : run[-1] + 1, start : start + tile.shape[1]] = tile
                start += tile.shape[1]
        return self._buffer[:rows]

    def _summary(self, step: Tensor | Deferred) -> tuple[Scores, Indices]:
        """Scores only fall, so a row already below all of its beams' next members is not needed.

        The rows at the bottom of their beams wait until the others have shown whether that is so.
        """
        (rows, vocabulary), special = step.shape, self.special
        size = min(max(beam.shortlist for beam in self.beams), vocabulary)
        tokens, values = blank_summary(rows, special, size)
        scores = Scores(torch.from_numpy(values), self.network.returns_logprobs, tokens)

        def fill(chosen: Indices) -> None:
            for run, tiles in self._runs(step, chosen):
                tokens[run], values[run] = self.kernels.summarize(tiles, len(run), special, size)

        waiting = np.zeros(rows, bool)
        if self.kernels.is_cpu and not isinstance(step, Tensor):  # a GPU would synchronize again
            waiting = ~np.any([beam.likely_needs() for beam in self.beams], axis=0)
            waiting &= waiting.sum() >= _WORTH_A_SECOND_RUN
        fill(np.flatnonzero(~waiting))
        if waiting.any():
            needed = np.any([beam.could_need(scores) for beam in self.beams], axis=0)
            fill(np.flatnonzero(waiting & needed))
            waiting &= ~needed
        return scores, np.flatnonzero(waiting)

    def _runs(
        self, step: Tensor | Deferred, rows: Indices
    ) -> Iterator[tuple[Indices, Iterator[Tensor]]]:
        """Some of the rows at a time, and their tiles of scores."""
        if isinstance(step, Tensor):
            yield rows, iter([step])
        elif len(rows):
            count = -(-len(rows) // _ROWS_A_RUN) if self.kernels.is_cpu else 1
            yield from ((run, step.tiles(run)) for run in np.array_split(rows, count))
