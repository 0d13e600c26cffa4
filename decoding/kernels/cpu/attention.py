"""Attention for one query per row, over entries scattered through a shared cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import capped, compiled, exp, vectorized_allocating, widened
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
    mixed = empty(queries.shape[0], heads.count * width)
    log_sums = empty(queries.shape[0], heads.count)
    _kernel(heads.count, key_heads, width)(
        queries.numpy(),
        as_array(cache).reshape(-1, 2 * key_heads * width),
        reach.entries.numpy(),
        reach.lengths.numpy(),
        bias.numpy(),
        np.float32(heads.scale),
        heads.window or reach.entries.shape[1],
        np.float32(heads.cap or 0),
        mixed.numpy(),
        log_sums.numpy(),
    )
    return Attended(mixed, log_sums)


@cache
def _kernel(heads: int, key_heads: int, width: int) -> Callable[..., None]:
    """Compiled per shape: with constant bounds the inner loops become straight vector code.

    It takes four entries at a time, to load the query and store the sums a quarter as often.
    """
    inner, group, values_at = heads * width, heads // key_heads, key_heads * width

    @vectorized_allocating
    def kernel(
        queries: NDArray,
        cache: NDArray,
        entries: NDArray,
        lengths: NDArray,
        bias: NDArray,
        scale: np.float32,
        window: int,
        cap: np.float32,
        mixed: NDArray,
        log_sums: NDArray,
    ) -> None:
        flat = np.zeros((entries.shape[1] + 32) * heads, np.float32)
        weights = flat.reshape(-1, heads)  # [position, head]
        highest, sums = np.empty(heads, np.float32), np.empty(inner, np.float32)
        for row in range(len(queries)):
            end = lengths[row]
            length = min(end, window)
            first = end - length
            for position in range(0, length, 4):
                a, b, c, d = _four_entries(entries, row, first + position, end)
                for head in range(heads):
                    of_a = of_b = of_c = of_d = np.float32(0)
                    for i in range(width):
                        query, at = queries[row, head * width + i], head // group * width + i
                        of_a += query * widened(cache[a, at])
                        of_b += query * widened(cache[b, at])
                        of_c += query * widened(cache[c, at])
                        of_d += query * widened(cache[d, at])
                    weights[position, head], weights[position + 1, head] = of_a, of_b
                    weights[position + 2, head], weights[position + 3, head] = of_c, of_d

            for i in range(length * heads if cap else 0):
                flat[i] = capped(flat[i] * scale, cap) / scale
            highest[:] = -np.inf
            for position in range(length):
                distance = np.uint32(min(length - 1 - position, len(bias) - 1))
                for head in range(heads):
                    weights[position, head] = weights[position, head] * scale + bias[distance, head]
                    highest[head] = max(highest[head], weights[position, head])
            for position in range(length):
                for head in range(heads):
                    weights[position, head] -= highest[head]
            for i in range((length * heads + 31) // 32 * 32):  # whole vectors only
                flat[i] = exp(min(flat[i], np.float32(0)))
            weights[length : length + 3] = 0

            sums[:] = 0
            for position in range(0, length, 4):
                a, b, c, d = _four_entries(entries, row, first + position, end)
                for head in range(heads):
                    of_a, of_b = weights[position, head], weights[position + 1, head]
                    of_c, of_d = weights[position + 2, head], weights[position + 3, head]
                    for i in range(width):
                        at = values_at + head // group * width + i
                        sums[head * width + i] += (
                            of_a * widened(cache[a, at])
                            + of_b * widened(cache[b, at])
                            + of_c * widened(cache[c, at])
                            + of_d * widened(cache[d, at])
                        )
            for head in range(heads):
                total = np.float32(0)
                for position in range(length):
                    total += weights[position, head]
                log_sums[row, head] = highest[head] + np.log(total)
                for i in range(width):
                    mixed[row, head * width + i] = sums[head * width + i] / total

    return kernel


@compiled
def _four_entries(entries: NDArray, row: int, position: int, length: int) -> tuple[np.uint32, ...]:
    """Past the row's length, its last again."""
    return (
        np.uint32(entries[row, position]),
        np.uint32(entries[row, min(position + 1, length - 1)]),
        np.uint32(entries[row, min(position + 2, length - 1)]),
        np.uint32(entries[row, min(position + 3, length - 1)]),
    )
