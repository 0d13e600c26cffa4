"""A `Summary` from 8-bit scores, with float32 for every token that a search can see.

The likeliest tokens of a row are computed again in float32: enough of them to hold its best ones,
and to leave only a small error in the sum over the others. No other row has a say in that.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import vectorized, widened
from decoding.kernels.cpu import int8
from decoding.kernels.cpu.int8_vocabulary import Whitened
from decoding.kernels.cpu.linear import TILE, Wide
from decoding.kernels.cpu.products import Packed
from decoding.kernels.cpu.shortlist import Shortlists, shortlists
from decoding.kernels.cpu.unpacked import Unpacked
from decoding.kernels.memory import as_array
from decoding.kernels.top_tokens import Summary, blank_summary, summarize
from decoding.protocol import Indices

_SMALLEST = 4_096  # tokens in a vocabulary that is worth it
MOST_RECOMPUTED = (
    1 / 4
)  # of the vocabulary: with more to compute again, the plain product is faster
_WORTH_PACKING = 48  # rows that have needed the plain product
ROUGH_BYTES = 2**24  # of rough scores at a time
_CACHED = 2**18  # bytes of weights at a time


def pays(weight: Tensor) -> bool:
    return len(weight) >= _SMALLEST and int8.highest_level() > 0


class Screened:
    """A float32 product with the vocabulary, on a CPU."""

    tile = TILE

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """`weight` is kept as it is, and may be 16 bits wide."""
        self.weight = weight.contiguous()
        self.bias = torch.zeros(len(weight)) if bias is None else bias.float().clone()
        self.rough, self._plain_rows = Whitened(weight, self.bias), 0

    @cached_property
    def plain(self) -> Wide:
        return Wide(Packed, self.weight, self.bias)

    def tiles(self, hidden: Tensor) -> Iterator[Tensor]:
        """Packing takes the weights' memory again, which a few stray rows are not worth.

        The two forms agree in every bit, so it does not matter which thread counts first.
        """
        self._plain_rows += len(hidden)
        is_stray = self._plain_rows <= _WORTH_PACKING
        return (Wide(Unpacked, self.weight, self.bias) if is_stray else self.plain).tiles(hidden)

    def summarize(self, hidden: Tensor, named: Indices, keeps_first: NDArray, size: int) -> Summary:
        tokens, values = blank_summary(named, size)
        rows, vocabulary = len(named), len(self.weight)
        vouched, most = np.zeros(rows, bool), int(MOST_RECOMPUTED * vocabulary)
        parts = -(-rows // max(ROUGH_BYTES // (2 * vocabulary), 64))
        for part in range(parts if 2 * size < most else 0):
            own = slice(rows * part // parts, rows * (part + 1) // parts)
            rough = self.rough(hidden[own])
            chosen = shortlists(rough, vocabulary, named[own], keeps_first[own], size, most)
            tokens[own], values[own] = self._exact(hidden[own], named[own], size, chosen)
            vouched[own] = chosen.counts > 0
        if not vouched.all():
            others = np.flatnonzero(~vouched)
            tiles = self.tiles(hidden[others])
            tokens[others], values[others] = summarize(tiles, named[others], size)
        return Summary(tokens, values)

    def _exact(self, hidden: Tensor, named: Indices, size: int, chosen: Shortlists) -> Summary:
        rows, first = named.shape
        # In whole vectors, so that the longest row does not change how the others are summed.
        room = (max(chosen.counts.max(), first) // 128 + 1) * 128
        exact = np.full((rows, room), -np.inf, np.float32)
        weight, bias = as_array(self.weight), self.bias.numpy()
        done = np.zeros(rows, np.int64)
        _recompute(hidden.numpy(), chosen.tokens, chosen.counts, done, exact, weight, bias, first)
        in_front = np.where(named < 0, -1, np.arange(first))
        exact[:, :first][named < 0] = -np.inf
        columns, values = summarize([torch.from_numpy(exact)], in_front, size)
        tokens = chosen.tokens[np.arange(rows)[:, None], columns].astype(np.int64)
        tokens[:, :first], values[:, -1] = named, np.logaddexp(values[:, -1], chosen.rest)
        return Summary(tokens, values)


@vectorized
def _recompute(
    hidden: NDArray,
    tokens: NDArray,
    counts: NDArray,
    done: NDArray,
    out: NDArray,
    weight: NDArray,
    bias: NDArray,
    first: int,
) -> None:
    """A stretch of the vocabulary at a time, whose weights stay in the cache from row to row."""
    stretch = max(_CACHED // (weight.shape[1] * weight.itemsize), 1)
    for end in range(stretch, len(weight) + stretch, stretch):
        for row in range(len(hidden)):
            state, place = hidden[row], done[row]
            while place < counts[row] and (place < first or tokens[row, place] < end):
                own, product = weight[tokens[row, place]], np.float32(0)
                for i in range(len(state)):
                    product += state[i] * widened(own[i])
                out[row, place] = product + bias[tokens[row, place]]
                place += 1
            done[row] = place
