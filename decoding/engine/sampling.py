"""Ancestral sampling whose draws depend on the seed and the sentence, never on the batch."""

import hashlib
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.engine.constraints import Constraints
from decoding.engine.filters import Filters
from decoding.engine.step_scores import Scores
from decoding.engine.walker import Cells, Job, Walker
from decoding.kernels.cpu.token_weights import CHUNK
from decoding.outputs import DEAD_END, Hypothesis, Output
from decoding.protocol import Indices
from decoding.settings import DRAW_KEYS, Settings

_DRAW = np.dtype(
    [
        ("score", float),
        ("row", int),
        ("node", int),
        ("token", int),
        ("rows", int),  # prefixes that no earlier draw of its stream needed
        ("live", bool),
        ("cut", bool),
    ]
)


def stream_of(cell: Settings) -> tuple[Settings, Settings]:
    """Equal for cells that draw the same samples."""
    return cell.constraints(), cell.only(*DRAW_KEYS)


class SampleWalker(Walker):
    """Cells with equal draw keys share a stream, and each takes its first `n_best` draws."""

    def __init__(self, cells: Cells, constraints: Constraints) -> None:
        super().__init__(cells, constraints)
        by_size = sorted(cells.values(), key=lambda cell: cell.n_best)
        largest = {stream_of(cell): cell for cell in by_size}
        self.streams, sizes = list(largest.values()), [cell.n_best for cell in largest.values()]
        firsts = dict(zip(largest, np.cumsum([0, *sizes]).tolist(), strict=False))
        self.first_draw = {index: firsts[stream_of(cell)] for index, cell in cells.items()}
        self.stream_of_draw = np.arange(len(sizes)).repeat(sizes)
        self.draws = np.zeros((len(self.tree.sizes), sum(sizes)), _DRAW)  # stream after stream
        self.counters = np.zeros(self.draws.shape, np.int64)  # of each one's first random number

    def start(self, slots: Indices, rows: Indices, jobs: Sequence[Job]) -> None:
        self.draws[slots] = 0
        self.draws["row"][slots], self.draws["live"][slots] = rows[:, None], True
        for slot, job in zip(slots, jobs, strict=True):
            self.counters[slot] = np.concatenate([_counters(cell, job) for cell in self.streams])

    def live_rows(self) -> Indices:
        return self.draws["row"][self.draws["live"]]

    def advance(self, scores: Scores, score_of_row: Indices) -> tuple[Indices, Indices]:
        slots, columns = places = np.nonzero(self.draws["live"])
        draws, depths = self.draws[places], self.tree.depths[slots]
        streams, rows = self.stream_of_draw[columns], score_of_row[draws["row"]]
        counters = self.counters[places] + (depths << 20)
        draws["token"], logprobs = self._choose(scores, streams, rows, counters)

        draws["score"] += logprobs
        draws["node"] = self.tree.node_of_row[draws["row"]]
        draws["rows"][np.unique(rows * len(self.streams) + streams, return_index=True)[1]] += 1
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
        outputs = {}
        for index, first in self.first_draw.items():
            own = slice(first, first + self.cells[index].n_best)
            outputs[index] = Output(samples[own], int(draws["rows"][own].sum()))
        return outputs

    def _choose(
        self, scores: Scores, streams: Indices, rows: Indices, counters: Indices
    ) -> tuple[Indices, NDArray]:
        """The next token of each draw, and its log-probability."""
        on_device = partial(torch.tensor, device=scores.values.device)
        cells = {stream: self.streams[stream] for stream in np.unique(streams).tolist()}
        distinct, places = map(on_device, np.unique(rows, return_inverse=True))
        filters = Filters(scores.values, distinct, cells.values(), self.constraints.kernels)
        tokens = torch.empty_like(places)
        for stream, cell in cells.items():
            own = np.flatnonzero(streams == stream)
            own_rows, own_places = map(on_device, np.unique(rows[own], return_inverse=True))
            tokens[own] = _draw(filters, cell, own_rows, own_places, on_device(counters[own]))
        logprobs = scores.values[distinct[places], tokens].double()
        if not scores.normalized:
            logprobs -= filters.log_totals(distinct)[places]
        return tokens.cpu().numpy(), logprobs.cpu().numpy()


def _draw(
    filters: Filters, cell: Settings, rows: Tensor, places: Tensor, counters: Tensor
) -> Tensor:
    """One token for each of `rows[places]`: first a chunk of the vocabulary, then a token in it.

    Each is won in an exponential race (the Gumbel-max trick). Rounding changes a race only at a
    near-tie, where it would shift every boundary of a cumulative distribution.
    """
    floors = filters.floors(rows, cell)
    chunks = filters.chunk_weights(rows, floors, cell.temperature)
    offsets = torch.arange(CHUNK + chunks.shape[1], device=rows.device)
    waits = -_uniform(counters[:, None] + offsets).log()
    first = CHUNK * (chunks[places] / waits[:, CHUNK:]).argmax(dim=1)
    members = first[:, None] + offsets[:CHUNK]
    weights = filters.weights(rows[places], members, floors[places], cell.temperature)
    return first + (weights / waits[:, :CHUNK]).argmax(dim=1)


def _counters(stream: Settings, job: Job) -> Indices:
    digest = hashlib.sha256(stream.sampling_seed.to_bytes(8, "little") + job.source.seed).digest()
    return int.from_bytes(digest[:8], signed=True) + (np.arange(stream.n_best) << 40)


def _uniform(counters: Tensor) -> Tensor:
    """A number strictly between 0 and 1 for each counter, by the SplitMix64 generator."""
    bits = counters * (0x9E3779B97F4A7C15 - 2**64)
    bits = (bits ^ _shifted(bits, 30)) * (0xBF58476D1CE4E5B9 - 2**64)
    bits = (bits ^ _shifted(bits, 27)) * (0x94D049BB133111EB - 2**64)
    return (_shifted(bits ^ _shifted(bits, 31), 12).double() + 0.5) / 2**52


def _shifted(bits: Tensor, places: int) -> Tensor:
    return (bits >> places) & (2 ** (64 - places) - 1)  # as if unsigned
