"""Sampling's filters. Each is a floor on the score, so that tied tokens stay or go together."""

import math
from collections.abc import Collection

import torch
from torch import Tensor

from decoding.kernels.devices import Kernels
from decoding.settings import Settings

_LOWEST = torch.finfo(torch.float32).min  # only a banned token lies below
_USUAL_NUCLEUS = 256  # tokens


class Filters:
    """On one step's scores. A token's weight is e^((score - its row's highest) / temperature)."""

    def __init__(
        self, scores: Tensor, rows: Tensor, cells: Collection[Settings], kernels: Kernels
    ) -> None:
        """Only `rows` are read, and their best scores are found once for all the cells."""
        self.scores, self.kernels = scores, kernels
        size = max(self._top_k(cell) or (_USUAL_NUCLEUS if cell.top_p < 1 else 1) for cell in cells)
        best = self._best(rows, size)
        self.best = scores.new_empty(len(scores), best.shape[1]).index_copy_(0, rows, best)
        self.highest = self.best[:, 0].clamp(min=_LOWEST)  # even if every token is banned

    def floors(self, rows: Tensor, cell: Settings) -> Tensor:
        """For each row, the lowest score that the cell may draw."""
        temperature = 1.0 if cell.filter_order == "temperature_last" else cell.temperature
        highest = self.highest[rows]
        min_p = highest + temperature * (math.log(cell.min_p) if cell.min_p else -math.inf)
        floors = torch.full_like(highest, _LOWEST)
        if cell.filter_order == "min_p_first":
            floors = floors.maximum(min_p)
        if top_k := self._top_k(cell):
            floors = floors.maximum(self.best[rows, top_k - 1])
        if cell.top_p < 1:
            mass = cell.top_p * self.chunk_weights(rows, floors, temperature).sum(dim=1)
            floors = self._nucleus(rows, floors, self.best[rows], mass, temperature)
        floors = floors.maximum(min_p)
        if cell.epsilon:
            least = cell.epsilon * self.chunk_weights(rows, floors, temperature).sum(dim=1)
            floors = floors.maximum(highest + temperature * least.clamp(max=1).log())
        return floors

    def weights(self, rows: Tensor, tokens: Tensor, floors: Tensor, temperature: float) -> Tensor:
        """Of `tokens`, which are [rows, any number]. 0 below the floor or past the vocabulary."""
        vocabulary = self.scores.shape[1]
        scores = self.scores[rows[:, None], tokens.clamp(max=vocabulary - 1)]
        allowed = (scores >= floors[:, None]) & (tokens < vocabulary)
        return self._weigh(rows, scores, temperature) * allowed

    def chunk_weights(self, rows: Tensor, floors: Tensor, temperature: float) -> Tensor:
        """[rows, chunks of the vocabulary]: the sums of `weights`."""
        highest = self.highest[rows]
        return self.kernels.chunk_weights(self.scores, rows, highest, floors, temperature)

    def log_totals(self, rows: Tensor) -> Tensor:
        """What the softmax takes from each of a row's scores."""
        highest = self.highest[rows]
        totals = self.chunk_weights(rows, torch.full_like(highest, _LOWEST), 1.0).sum(dim=1)
        return highest.double() + totals.clamp(min=1).double().log()

    def _nucleus(
        self, rows: Tensor, floors: Tensor, best: Tensor, mass: Tensor, temperature: float
    ) -> Tensor:
        """`floors`, raised to where the best tokens reach `mass`. Few rows need a long sort."""
        size = best.shape[1]
        short = (self._weigh(rows, best, temperature).cumsum(dim=1) < mass[:, None]).sum(dim=1)
        found = floors.maximum(best.gather(1, short.clamp(max=size - 1)[:, None])[:, 0])
        again = (short == size) & (found > floors)
        if size < self.scores.shape[1] and again.any():
            more = self._best(rows[again], size * 16)
            found[again] = self._nucleus(rows[again], floors[again], more, mass[again], temperature)
        return found

    def _weigh(self, rows: Tensor, scores: Tensor, temperature: float) -> Tensor:
        # Denormal numbers are slow, and such a token would never be drawn.
        return ((scores - self.highest[rows, None]) / temperature).clamp_(min=-80).exp_()

    def _best(self, rows: Tensor, size: int) -> Tensor:
        return self.kernels.best_scores(self.scores, rows, min(size, self.scores.shape[1]))

    def _top_k(self, cell: Settings) -> int:
        return cell.top_k if cell.top_k < self.scores.shape[1] else 0
