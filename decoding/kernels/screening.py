"""A `Summary` from 8-bit scores, with float32 for every token that a search can see.

The likeliest tokens of a row are computed again in float32: enough of them to hold its best ones,
and to leave only a small error in the sum over the others. Nothing depends on another row.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels import int8
from decoding.kernels.compiled import compiled, exp, vectorized, widened
from decoding.kernels.linear import Wide
from decoding.kernels.memory import as_array
from decoding.kernels.summary import Summary, blank_summary, summarize
from decoding.kernels.whitening import TILE, Whitened
from decoding.protocol import Indices

# The standard deviation allowed in the logarithm of the softmax's sum, were the tokens' errors
# independent. They are not quite, and this keeps the real error under 1e-4.
_TOLERANCE = 1.5e-5
_MARGIN = 7  # standard deviations of the least exact token: so far below the best, none is missed
_FEWEST = 16  # best tokens, so that a row's sum is the same in all grids of narrower beams
_MOST = 1 / 6  # of the vocabulary: with more to compute again, the plain product is faster
_SMALLEST = 4_096  # tokens in a vocabulary that is worth it
_BYTES = 2**24  # of rough scores at a time


def pays(weight: Tensor) -> bool:
    return len(weight) >= _SMALLEST and int8.is_fast()


class Screened:
    """A float32 product with the vocabulary, on a CPU."""

    tile = TILE

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """`weight` is kept as it is, and may be 16 bits wide."""
        self.weight, self.whitened = weight, Whitened(weight)
        self.bias = torch.zeros(len(weight)) if bias is None else bias.float().clone()
        self.middle_bias = float(self.bias.median())

    @cached_property
    def plain(self) -> Wide:
        """Packed only if some row needs it."""
        return Wide(self.weight, self.bias, "fp32")

    def tiles(self, hidden: Tensor) -> Iterator[Tensor]:
        return self.plain.tiles(hidden)

    def summarize(self, hidden: Tensor, named: Indices, size: int) -> Summary:
        tokens, values = blank_summary(named, size)
        vouched = np.zeros(len(hidden), bool)
        at_a_time = max(_BYTES // (2 * len(self.weight)), 64)
        if 2 * size < _MOST * len(self.weight):
            for rows in np.array_split(np.arange(len(hidden)), -(-len(hidden) // at_a_time)):
                own = slice(rows[0], rows[-1] + 1)
                found, vouched[own] = self._screen(hidden[own], named[own], size)
                tokens[own], values[own] = found
        if len(rows := np.flatnonzero(~vouched)):
            tokens[rows], values[rows] = summarize(self.tiles(hidden[rows]), named[rows], size)
        return Summary(tokens, values)

    def _screen(self, hidden: Tensor, named: Indices, size: int) -> tuple[Summary, NDArray]:
        (rows, first), vocabulary = named.shape, len(self.weight)
        rounded, bias = self.whitened.round(hidden), self.bias.numpy()
        # The best scores lie several deviations above the mean, and e^80 either way is in range.
        zeros = 4 * rounded.spreads + np.float32(self.middle_bias)
        masses = np.empty((rows, vocabulary + -vocabulary % 64), np.int16)  # bfloat16
        masses[:, vocabulary:] = start = 0
        for tile in self.whitened.tiles(rounded):
            _exponentiate(tile.numpy(), bias[start:], zeros, masses, start)
            start += tile.shape[1]

        chosen = np.empty((rows, first + int(_MOST * vocabulary) + 64), np.int32)
        counts, rest = np.zeros(rows, np.int64), np.zeros(rows)
        errors, flags = rounded.errors.astype(float), np.zeros(masses.shape[1], np.uint8)
        margins = np.exp(np.fmin(_MARGIN * self.whitened.worst * errors, 80))
        allowed = (_TOLERANCE / np.fmax(errors, 1e-30)) ** 2
        wanted = max(size, _FEWEST)
        _choose(
            masses, named, wanted, margins, allowed, chosen, counts, rest, flags, flags.view("u8")
        )

        exact = np.full((rows, max(counts.max(), first + 1)), -np.inf, np.float32)
        pairs = np.empty((counts.sum(), 3), np.int32)
        _by_token(chosen, counts, np.zeros(vocabulary + 1, np.int32), pairs)
        _recompute(hidden.numpy(), as_array(self.weight), bias, pairs, exact)
        in_front = np.where(named < 0, -1, np.arange(first))
        columns, values = summarize([torch.from_numpy(exact)], in_front, size)
        tokens = np.take_along_axis(chosen, columns, axis=1)
        tokens[:, :first] = named
        with np.errstate(all="ignore"):  # in rows that are not vouched for
            # Errors that average zero in a score raise its exponential.
            others = np.log(rest) + zeros + rounded.means - errors**2 / 2
            values[:, -1] = np.logaddexp(values[:, -1], others)
        return Summary(tokens, values), counts > 0


@vectorized
def _exponentiate(tile: NDArray, bias: NDArray, zeros: NDArray, out: NDArray, start: int) -> None:
    for row in range(len(tile)):
        scores, zero, masses = tile[row], zeros[row], out[row, start:]
        for i in range(len(scores)):
            mass = exp(min(scores[i] + bias[i] - zero, np.float32(80)))
            masses[i] = np.int32(np.float32(mass).view(np.int32) + np.int32(0x8000)) >> 16


@compiled
def _choose(
    masses: NDArray,
    named: NDArray,
    wanted: int,
    margins: NDArray,
    allowed: NDArray,
    chosen: NDArray,
    counts: NDArray,
    rest: NDArray,
    flags: NDArray,
    eight_flags: NDArray,
) -> None:
    """Fills `chosen` with the named tokens, then the others to recompute in order.

    A count stays 0 if the row cannot be vouched for. `rest` is the mass of all that is not chosen.
    """
    first = named.shape[1]
    for row in range(len(masses)):
        own, tokens = masses[row], chosen[row]
        for place, token in enumerate(named[row]):
            tokens[place] = max(token, 0)
            if token >= 0:  # it may be banned, and then the others' sum must stand alone
                own[token] = 0
        floor = _floor(own, wanted, margins[row], allowed[row], len(tokens) - first - 64)
        if not floor:
            continue
        rest[row], count = _flag(own, floor, flags), first
        for word in range(len(eight_flags)):
            if eight_flags[word]:
                for token in range(8 * word, 8 * word + 8):  # no branch: it would be mispredicted
                    tokens[count] = token
                    count += flags[token]
        counts[row] = count


@compiled
def _floor(masses: NDArray, wanted: int, margin: float, allowed: float, most: int) -> np.float32:
    """The mass from which on tokens are recomputed, or 0 if that would be more than `most`."""
    total = _sum_below(masses, np.float32(np.inf))
    if not 1e-15 < total < 1e30:  # also NaN
        return np.float32(0)
    floor = min(math.sqrt(allowed), 1.0) / 8
    while floor > 1e-15:
        above, clear, squares = _tally(masses, np.float32(floor * total), margin, floor)
        if above > most:
            break
        if clear >= wanted and squares * floor**2 <= allowed:
            return np.float32(floor * total)
        # The sum of squares falls at least as fast as the floor does, in all but flat rows.
        by_sum = 0.85 * (allowed / (squares * floor**2 + 1e-300)) ** 0.85
        floor *= min(by_sum, 1.0 if clear >= wanted else 0.7 * ((clear + 1) / (wanted + 1)) ** 1.5)
    return np.float32(0)


@vectorized
def _tally(
    masses: NDArray, floor: np.float32, margin: float, share: float
) -> tuple[int, int, float]:
    """How many masses reach `floor`, how many `margin` times it, and the others' (m / floor)²."""
    above = clear = np.int32(0)
    squares, scale, high = np.float32(0), np.float32(1) / floor, np.float32(floor * margin)
    least = floor * np.float32(1e-9)  # smaller ones would square to slow denormal numbers
    for i in range(len(masses)):
        mass = widened(masses[i])
        above, clear = np.int32(above + (mass >= floor)), np.int32(clear + (mass >= high))
        part = (max(mass, least) if mass < floor else np.float32(0)) * scale
        squares += part * part
    return int(above), int(clear), float(squares)


@vectorized
def _sum_below(masses: NDArray, floor: np.float32) -> float:
    total = np.float32(0)
    for i in range(len(masses)):
        mass = widened(masses[i])
        total += mass if not mass >= floor else np.float32(0)
    return float(total)


@vectorized
def _flag(masses: NDArray, floor: np.float32, flags: NDArray) -> float:
    total = np.float32(0)
    for i in range(len(masses)):
        mass = widened(masses[i])
        flags[i] = mass >= floor
        total += mass if mass < floor else np.float32(0)
    return float(total)


@compiled
def _by_token(chosen: NDArray, counts: NDArray, starts: NDArray, pairs: NDArray) -> None:
    """Sorts (token, row, place) by counting, so that a token's weights are fetched only once."""
    for row, count in enumerate(counts):
        for token in chosen[row, :count]:
            starts[token + 1] += 1
    for token in range(1, len(starts)):
        starts[token] += starts[token - 1]
    for row, count in enumerate(counts):
        for place, token in enumerate(chosen[row, :count]):
            pair = pairs[starts[token]]
            pair[0], pair[1], pair[2] = token, row, place
            starts[token] += 1


@vectorized
def _recompute(
    hidden: NDArray, weight: NDArray, bias: NDArray, pairs: NDArray, out: NDArray
) -> None:
    for pair in range(len(pairs)):
        token, row, place = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
        state, own, product = hidden[row], weight[token], np.float32(0)
        for i in range(len(state)):
            product += state[i] * widened(own[i])
        out[row, place] = product + bias[token]
