"""Attention for one query per row, over entries scattered through a shared cache."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import capped, exp, inlined, vectorized
from decoding.kernels.cpu import lookahead
from decoding.kernels.cpu.vectors import (
    LANES,
    add_products,
    folded,
    load,
    maximum,
    reduced,
    store,
    zeros,
)
from decoding.kernels.memory import as_array, empty


class Reach(NamedTuple):
    """Which cache entries each row attends to."""

    entries: Tensor  # int32 [rows, longest], oldest first; past a row's length, any valid entry
    lengths: Tensor  # int32 [rows]


@dataclass(frozen=True)
class Heads:
    """How a layer's heads turn products into weights."""

    count: int  # of queries; keys and values may have fewer, each serving several in a row
    scale: float = 1.0
    window: int | None = None  # only this many of the newest entries are seen
    cap: float | None = None

    def logits(self, products: Tensor) -> Tensor:
        if self.cap:
            return (products * (self.scale / self.cap)).tanh_().mul_(self.cap)
        return products * self.scale


class Attended(NamedTuple):
    mixed: Tensor  # [rows, heads * width]
    log_sums: Tensor  # [rows, heads]: the logarithm of each softmax's denominator

    def absorb(self, other: "Attended") -> None:
        """Become the attention to both one's own keys and the other's."""
        share = (other.log_sums - self.log_sums).sigmoid_().to(self.mixed.dtype)[:, :, None]
        shape = *self.log_sums.shape, -1
        self.mixed.view(shape).lerp_(other.mixed.view(shape), share)
        torch.logaddexp(self.log_sums, other.log_sums, out=self.log_sums)


def attend(queries: Tensor, cache: Tensor, reach: Reach, bias: Tensor, heads: Heads) -> Attended:
    """The cache may be float32 or 16 bits wide. The arithmetic is float32.

    queries  [rows, at least heads * width]; further columns are not read
    cache    [entries, key or value, key heads, width]
    bias     [distances, heads], by how far back an entry is; the last row serves all beyond
    """
    key_heads, width = cache.shape[2:]
    rows, longest = reach.entries.shape
    window = min(heads.window or longest, longest)
    mixed, log_sums = empty(rows, heads.count * width), empty(rows, heads.count)
    _kernel(heads.count, key_heads, width, cache.itemsize)(
        queries.contiguous().numpy(),
        as_array(cache).reshape(-1),
        reach.entries.numpy(),
        reach.lengths.numpy(),
        bias.numpy(),
        np.float32(heads.scale),
        window,
        np.float32(heads.cap or 0),
        np.zeros(heads.count * (LANES**2 + width + 2 * (window + LANES)) + 16, np.float32),
        np.empty(rows * (window + 1), np.int32),
        mixed.numpy(),
        log_sums.numpy(),
    )
    return Attended(mixed, log_sums)


@cache
def _kernel(heads: int, key_heads: int, width: int, itemsize: int) -> Callable[..., None]:
    """Compiled per shape, so that a head's numbers stay in registers.

    It reads four entries at a time from end to end, which is the order that memory serves best.
    """
    group, inner, values_at = heads // key_heads, heads * width, key_heads * width
    lanes = math.gcd(width, LANES)  # a product's terms are summed down to so many, and then across
    block = lanes * LANES

    @vectorized
    def kernel(
        queries: NDArray,
        cache: NDArray,
        entries: NDArray,
        lengths: NDArray,
        bias: NDArray,
        scale: np.float32,
        window: int,
        cap: np.float32,
        scratch: NDArray,
        lists: NDArray,
        mixed: NDArray,
        log_sums: NDArray,
    ) -> None:
        room = window + LANES
        terms = scratch[-np.int64(scratch.ctypes.data) // 4 % 16 :]  # [head, LANES places, lanes]
        own, weights = terms[heads * block :], terms[heads * block + inner :]  # [head, place]
        biases = weights[heads * room :]  # [head, place], for a row that ends at `window`
        biases[:] = -np.inf
        for head in range(heads):
            for place in range(window):
                biases[head * room + place] = bias[min(window - 1 - place, len(bias) - 1), head]
        ahead = lookahead.plan(entries, lengths, window, 2 * values_at, 64 // itemsize, lists)
        fetched = 0

        for row in range(len(queries)):
            end, length = lengths[row], min(lengths[row], window)
            padded = -(-length // LANES) * LANES
            for at in range(0, inner, width):
                store(own, at, load(queries, row * queries.shape[1] + at, width) * scale)
            for first in range(0, length, LANES):
                for four in range(first, min(first + LANES, length), 4):
                    fetched = lookahead.fetch(ahead, cache, row, fetched)
                    starts = _four_starts(entries, row, end - length + four, end, ahead.size)
                    for head in range(heads):
                        query = load(own, head * width, width)
                        for place, start in enumerate(starts):
                            key = load(cache, start + head // group * width, width)
                            to = head * block + (four - first + place) * lanes
                            store(terms, to, folded(query * key, lanes))
                for head in range(heads):
                    products = reduced(load(terms, head * block, block), LANES, "sum")
                    store(weights, head * padded + first, products)

            for head in range(heads):
                logits = weights[head * padded : (head + 1) * padded]
                log_sums[row, head] = _lower(logits, cap, biases[head * room + window - length :])
            exponentiate(weights[: heads * padded])

            own[:inner] = 0
            for four in range(0, length, 4):
                fetched = lookahead.fetch(ahead, cache, row, fetched)
                starts = _four_starts(entries, row, end - length + four, end, ahead.size)
                for head in range(heads):
                    total = load(own, head * width, width)
                    for place, start in enumerate(starts):
                        value = load(cache, start + values_at + head // group * width, width)
                        weight = weights[np.uint64(head * padded + four + place)]
                        total = add_products(total, weight, value)
                    store(own, head * width, total)
            for head in range(heads):
                denominator = _sum(weights[head * padded : (head + 1) * padded])
                log_sums[row, head] += np.log(denominator)
                result = load(own, head * width, width) * (1 / denominator)
                store(mixed, row * inner + head * width, result)

    return kernel


@inlined
def _four_starts(entries: NDArray, row: int, place: int, end: int, size: int) -> tuple[int, ...]:
    """Past the row's end, its last entry's again."""
    return (
        entries[row, np.uint64(place)] * size,
        entries[row, np.uint64(min(place + 1, end - 1))] * size,
        entries[row, np.uint64(min(place + 2, end - 1))] * size,
        entries[row, np.uint64(min(place + 3, end - 1))] * size,
    )


@inlined
def _lower(logits: NDArray, cap: np.float32, biases: NDArray) -> np.float32:
    """Caps them, adds the biases and takes off the highest, which it returns."""
    if cap:
        apply_cap(logits, cap)
    best = zeros(LANES, np.float32) + -np.inf
    for at in range(0, len(logits), LANES):
        store(logits, at, load(logits, at, LANES) + load(biases, at, LANES))
        best = maximum(best, load(logits, at, LANES))
    highest = reduced(best, 1, "max")
    for at in range(0, len(logits), LANES):
        store(logits, at, load(logits, at, LANES) + -highest)
    return highest


@inlined
def _sum(weights: NDArray) -> np.float32:
    totals = zeros(LANES, np.float32)
    for at in range(0, len(weights), LANES):
        totals += load(weights, at, LANES)
    return reduced(totals, 1, "sum")


@vectorized
def apply_cap(logits: NDArray, cap: np.float32) -> None:
    for i in range(len(logits)):
        logits[i] = capped(logits[i], cap)


@vectorized
def exponentiate(logits: NDArray) -> None:
    for i in range(len(logits)):
        logits[i] = np.float32(0) if logits[i] < -80 else exp(logits[i])
