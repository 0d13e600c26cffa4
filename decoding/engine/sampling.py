"""Ancestral sampling whose draws depend on the seed and the sentence, never on the batch."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from decoding.engine.constraints import Constraints
from decoding.engine.step_scores import Scores
from decoding.engine.walker import Cells, Job, Walker
from decoding.outputs import DEAD_END, Hypothesis, Output
from decoding.protocol import Indices
from decoding.settings import DRAW_KEYS, Settings

_CHUNK = 128
_DRAW = np.dtype(
    [
        ("score", float),
        ("row", int),
        ("node", int),
        ("token", int),
        ("rows", int),  # prefixes that no earlier draw of the sentence needed
        ("live", bool),
        ("cut", bool),
    ]
)


def stream_of(cell: Settings) -> tuple[Settings, Settings]:
    """Equal for cells that draw the same samples."""
    return cell.constraints(), cell.only(*DRAW_KEYS)


class SampleWalker(Walker):
    """Cells of one stream. Each takes the first `n_best` of the same draws."""

    def __init__(self, cells: Cells, constraints: Constraints) -> None:
        super().__init__(cells, constraints)
        self.settings = next(iter(cells.values()))
        slots = len(self.tree.sizes)
        self.draws = np.zeros((slots, max(cell.n_best for cell in cells.values())), _DRAW)
        self.streams = np.zeros(slots, np.int64)

    def start(self, slots: Indices, rows: Indices, jobs: Sequence[Job]) -> None:
        self.draws[slots] = 0
        self.draws["row"][slots], self.draws["live"][slots] = rows[:, None], True
        for slot, job in zip(slots, jobs, strict=True):
            key = self.settings.sampling_seed.to_bytes(8, "little") + job.source.seed
            self.streams[slot] = int.from_bytes(hashlib.sha256(key).digest()[:8], signed=True)

    def live_rows(self) -> Indices:
        return self.draws["row"][self.draws["live"]]

    def advance(self, scores: Scores, score_of_row: Indices) -> tuple[Indices, Indices]:
        slots, numbers = places = np.nonzero(self.draws["live"])
        draws, depths = self.draws[places], self.tree.depths[slots]
        logprobs = scores.logprobs()
        scored = torch.from_numpy(score_of_row[draws["row"]]).to(logprobs.device)
        counters = torch.from_numpy(self.streams[slots] + (numbers << 40) + (depths << 20))
        tokens = _draw(
            sampling_weights(logprobs, self.settings), scored, counters.to(logprobs.device)
        )

        draws["score"] += logprobs[scored, tokens].cpu().numpy()
        draws["token"], draws["node"] = tokens.cpu().numpy(), self.tree.node_of_row[draws["row"]]
        draws["rows"][np.unique(draws["row"], return_index=True)[1]] += 1
        ended = self.endings.ends(draws["row"], draws["token"])
        at_limit = depths + 1 == self.constraints.longest[slots]
        draws["cut"] = at_limit & (self.constraints.forces_last | ~ended)
        draws["live"] = ~ended & ~at_limit & (draws["score"] > -np.inf)
        self.draws[places] = draws
        return draws["row"][draws["live"]], draws["token"][draws["live"]]

    def place(self, rows: Indices) -> None:
        self.draws["row"][self.draws["live"]] = rows

    def outputs(self, slot: int) -> dict[int, Output]:
        draws = self.draws[slot]
        spelled = self.tree.spell(slot, draws[["node", "token"]].tolist())
        samples = tuple(
            Hypothesis(tokens, score, score, cut) if score > -np.inf else DEAD_END
            for tokens, (score, cut) in zip(spelled, draws[["score", "cut"]].tolist(), strict=True)
        )
        return {
            index: Output(samples[: cell.n_best], int(draws["rows"][: cell.n_best].sum()))
            for index, cell in self.cells.items()
        }


def sampling_weights(logprobs: Tensor, settings: Settings) -> Tensor:
    """Unnormalized probabilities after temperature, top-k, top-p, min-p and epsilon, in that order.

    Each filter is a floor on the weight, so equally likely tokens stay or go together.
    """
    weights = (logprobs - logprobs.amax(dim=1, keepdim=True)).div_(settings.temperature)
    # Denormal numbers are slow, and such a token would never be drawn.
    weights = torch.threshold_(weights.nan_to_num_(nan=-torch.inf), -80.0, -torch.inf).exp_()
    if 0 < settings.top_k < weights.shape[1]:
        weights *= weights >= weights.topk(settings.top_k).values[:, -1:]
    if settings.top_p < 1:
        weights *= weights >= _nucleus_floor(weights, settings.top_p * weights.sum(1, keepdim=True))
    if settings.min_p > 0:
        weights *= weights >= settings.min_p  # the likeliest token's weight is 1
    if settings.epsilon > 0:
        weights *= weights >= (settings.epsilon * weights.sum(1, keepdim=True)).clamp(max=1)
    return weights


def _nucleus_floor(weights: Tensor, mass: Tensor, size: int = 64) -> Tensor:
    """[rows, 1]: the weight at which the best tokens reach `mass`. Few rows need a long sort."""
    best = weights.topk(min(size, weights.shape[1])).values
    short = best.cumsum(dim=1) < mass
    floor = best.gather(1, short.sum(dim=1, keepdim=True).clamp(max=best.shape[1] - 1))
    if size < weights.shape[1] and (again := short[:, -1]).any():
        floor[again] = _nucleus_floor(weights[again], mass[again], size * 16)
    return floor


def _draw(weights: Tensor, rows: Tensor, counters: Tensor) -> Tensor:
    """One token for each of `rows`: first a chunk of the vocabulary, then a token in it.

    Each is won in an exponential race (the Gumbel-max trick). Rounding changes a race only at a
    near-tie, where it would shift every boundary of a cumulative distribution.
    """
    vocabulary = weights.shape[1]
    chunks = functional.pad(weights, (0, -vocabulary % _CHUNK)).view(len(weights), -1, _CHUNK)
    offsets = torch.arange(_CHUNK + chunks.shape[1], device=weights.device)
    waits = -_uniform(counters[:, None] + offsets).log()
    chunk = (chunks.sum(dim=2)[rows] / waits[:, _CHUNK:]).argmax(dim=1)
    return chunk * _CHUNK + (chunks[rows, chunk] / waits[:, :_CHUNK]).argmax(dim=1)


def _uniform(counters: Tensor) -> Tensor:
    """A number strictly between 0 and 1 for each counter, by the SplitMix64 generator."""
    bits = counters * (0x9E3779B97F4A7C15 - 2**64)
    bits = (bits ^ _shifted(bits, 30)) * (0xBF58476D1CE4E5B9 - 2**64)
    bits = (bits ^ _shifted(bits, 27)) * (0x94D049BB133111EB - 2**64)
    return (_shifted(bits ^ _shifted(bits, 31), 12).double() + 0.5) / 2**52


def _shifted(bits: Tensor, places: int) -> Tensor:
    return (bits >> places) & (2 ** (64 - places) - 1)  # as if unsigned
