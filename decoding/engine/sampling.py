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
from decoding.kernels.devices import Kernels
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

_WIDEST_SHORTLIST = 256  # a larger top_k is as cheap to find in whole scores


def shortlist_of(cell: Settings, kernels: Kernels) -> int:
    """How many of a row's best tokens will do, with room for ties, or 0 if it needs them all."""
    if kernels.is_cpu and 0 < cell.top_k <= _WIDEST_SHORTLIST:
        return cell.top_k + cell.top_k // 2 + 4
    return 0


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
        shortlists = [shortlist_of(cell, constraints.kernels) for cell in self.streams]
        self.first_shortlist = self.shortlist = max(shortlists) if all(shortlists) else 0

    def start(self, slots: Indices, rows: Indices, jobs: Sequence[Job]) -> None:
        self.draws[slots] = 0
        self.draws["row"][slots], self.draws["live"][slots] = rows[:, None], True
        for slot, job in zip(slots, jobs, strict=True):
            self.counters[slot] = np.concatenate([_counters(cell, job) for cell in self.streams])

    def live_rows(self) -> Indices:
        return self.draws["row"][self.draws["live"]]

    def needs_more(self, scores: Scores, size: int) -> NDArray[np.bool_]:
        """Tokens that tie with the last of the top k may go on past the list."""
        best = scores.values.numpy()[:, -1 - size : -1]
        lowest, top_k = best.min(axis=1), max(cell.top_k for cell in self.streams)
        is_tied = (best > lowest[:, None]).sum(axis=1) < top_k
        return is_tied & (lowest > -np.inf) & self.likely_needs()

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
        values, listed = scores.values, None
        if scores.tokens is not None:
            scores, listed = Scores(scores.logprobs(), True), torch.from_numpy(scores.tokens)
            values = scores.values[:, :-1].float()
        filters = Filters(values, distinct, cells.values(), self.constraints.kernels)
        columns = torch.empty_like(places)
        for stream, cell in cells.items():
            own = np.flatnonzero(streams == stream)
            own_rows, own_places = map(on_device, np.unique(rows[own], return_inverse=True))
            race = _Race(filters, own_rows, own_places, cell, on_device(counters[own]))
            columns[own] = race.of_all() if listed is None else race.among(listed)
        chosen = distinct[places], columns
        logprobs = scores.values[chosen].double()
        if not scores.normalized:
            logprobs -= filters.log_totals(distinct)[places]
        tokens = columns if listed is None else listed[chosen]
        return tokens.cpu().numpy(), logprobs.cpu().numpy()


class _Race:
    """One draw for each of `rows[places]`: first a chunk of the vocabulary, then a token in it.

    Each is won in an exponential race (the Gumbel-max trick). Rounding changes a race only at a
    near-tie, where it would shift every boundary of a cumulative distribution.
    """

    def __init__(
        self, filters: Filters, rows: Tensor, places: Tensor, cell: Settings, counters: Tensor
    ) -> None:
        self.filters, self.rows, self.places, self.counters = filters, rows, places, counters
        self.floors, self.temperature = filters.floors(rows, cell), cell.temperature

    def of_all(self) -> Tensor:
        """The tokens, if the scores are whole."""
        totals = self.filters.chunk_weights(self.rows, self.floors, self.temperature)
        offsets = torch.arange(CHUNK + totals.shape[1], device=totals.device)
        first = CHUNK * self._winners(totals[self.places], offsets[CHUNK:])
        return first + self._winners(
            self._weights(first[:, None] + offsets[:CHUNK]), offsets[:CHUNK]
        )

    def among(self, listed: Tensor) -> Tensor:
        """The same tokens' columns, if the scores are those of the `listed` ones."""
        tokens = listed[self.rows[self.places]].clamp(min=0)
        chunks, weights = tokens // CHUNK, self._weights(torch.arange(tokens.shape[1])[None])
        totals = weights.new_zeros(len(chunks), int(chunks.max()) + 1).scatter_add_(
            1, chunks, weights
        )
        won = chunks.gather(1, self._winners(totals.gather(1, chunks), CHUNK + chunks)[:, None])
        return self._winners(weights * (chunks == won), tokens % CHUNK)

    def _weights(self, columns: Tensor) -> Tensor:
        rows, floors = self.rows[self.places], self.floors[self.places]
        return self.filters.weights(rows, columns, floors, self.temperature)

    def _winners(self, weights: Tensor, runners: Tensor) -> Tensor:
        return (weights / -_uniform(self.counters[:, None] + runners).log()).argmax(dim=1)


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
