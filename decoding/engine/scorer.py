"""Asking the model for no more than the walkers need: which rows, and how much of each."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.engine.sampling import SampleWalker
from decoding.engine.step_scores import Scores
from decoding.engine.walker import Walker
from decoding.errors import InputError
from decoding.kernels.devices import kernels_for
from decoding.kernels.memory import large_buffer
from decoding.kernels.top_tokens import Summary, blank_summary, padded
from decoding.protocol import Deferred, Indices, Network, Summarizing

# On a CPU: with more rows in one run of the model, its activations would leave the cache.
ROWS_A_RUN = 1_024
# Of fewer doubtful rows, only a tenth are spared: too few to pay for running the model again.
WORTH_A_SECOND_RUN = 256


class Scorer:
    def __init__(self, network: Network, walkers: Sequence[Walker]) -> None:
        self.network, self.kernels = network, kernels_for(network.device)
        self.walkers, self.special = walkers, walkers[0].constraints.rules.special
        self.summarizes = all(walker.shortlist for walker in walkers)
        self.may_ask_again = any(isinstance(walker, SampleWalker) for walker in walkers)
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
        if not scores.values.amax() < torch.inf:  # one such score would end its row's softmax
            raise InputError(
                "The model's scores are NaN or infinite: damaged weights, or too low a precision."
            )
        return scores, spared

    def _whole(self, step: Deferred) -> Tensor:
        rows, vocabulary = step.shape
        if rows > len(self._buffer):
            self._buffer = large_buffer((rows + rows // 4, vocabulary), self.network.device)
        for run in self._runs(np.arange(rows)):
            start = 0
            for tile in step.tiles(run):
                self._buffer[run[0] : run[-1] + 1, start : start + tile.shape[1]] = tile
                start += tile.shape[1]
        return self._buffer[:rows]

    def _summary(self, step: Tensor | Deferred) -> tuple[Scores, Indices]:
        """Scores only fall, so a row already below all of its beams' next members is not needed.

        The rows at the bottom of their beams wait until the others have shown whether that is so.
        In the same way, a wide beam reads far down only the few rows that turn out to deserve it.
        """
        (rows, vocabulary), walkers = step.shape, self.walkers
        named, waiting = self._named(rows, vocabulary), np.zeros(rows, bool)
        size = full_size = min(max(each.shortlist for each in walkers), vocabulary)
        if self.kernels.is_cpu and not isinstance(step, Tensor):  # a GPU would synchronize again
            size = min(max(each.first_shortlist for each in walkers), vocabulary)
            if rows > WORTH_A_SECOND_RUN:
                waiting = ~np.any([each.likely_needs() for each in walkers], axis=0)
                waiting &= waiting.sum() >= WORTH_A_SECOND_RUN
        summary = blank_summary(named, size)
        scores = self._fill(summary, step, named, ~waiting)
        if waiting.any():
            needed = waiting & np.any([each.could_need(scores) for each in walkers], axis=0)
            scores, waiting = self._fill(summary, step, named, needed), waiting & ~needed
        while size < vocabulary:
            needed = np.any([each.needs_more(scores, size) for each in walkers], axis=0)
            if not needed.any():
                break
            more = (full_size if size < full_size else min(4 * size, vocabulary)) - size
            summary, size = padded(summary, more), size + more
            scores = self._fill(summary, step, named, needed)
        return scores, np.flatnonzero(waiting)

    def _fill(
        self, summary: Summary, step: Tensor | Deferred, named: Indices, chosen: NDArray[np.bool_]
    ) -> Scores:
        tokens, values = summary
        size = tokens.shape[1] - named.shape[1]
        if isinstance(step, Tensor):
            spare = step.clone() if self.may_ask_again else step  # summarizing overwrites it
            tokens, values = self.kernels.summarize([spare], named, size)
        else:
            keeps_eos = np.all([each.constraints.keeps_eos() for each in self.walkers], axis=0)
            for run in self._runs(np.flatnonzero(chosen)):
                tokens[run], values[run] = (
                    step.summarize(run, named[run], keeps_eos[run], size)
                    if isinstance(step, Summarizing)
                    else self.kernels.summarize(step.tiles(run), named[run], size)
                )
        return Scores(torch.from_numpy(values), self.network.returns_logprobs, tokens)

    def _named(self, rows: int, vocabulary: int) -> Indices:
        """For each row, the special tokens and then any that would be a repeat. -1 fills it up."""
        special = np.broadcast_to(self.special, (rows, len(self.special)))
        repeats = [
            each.constraints.repeats()
            for each in self.walkers
            if each.constraints.settings.reads_history
        ]
        if not repeats:
            return special.copy()
        owners, tokens = map(np.concatenate, zip(*repeats, strict=True))
        others = ~np.isin(tokens, self.special)
        owners, tokens = np.divmod(np.unique((owners * vocabulary + tokens)[others]), vocabulary)
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        own = np.full((rows, places.max(initial=-1) + 1), -1)
        own[owners, places] = tokens
        return np.hstack([special, own])

    def _runs(self, rows: Indices) -> list[Indices]:
        count = -(-len(rows) // ROWS_A_RUN) if self.kernels.is_cpu else 1
        return np.array_split(rows, count) if len(rows) else []
