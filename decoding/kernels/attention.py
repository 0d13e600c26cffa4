"""Attention for one query per row, over entries scattered through a shared cache."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import compiled, exp, vectorized_allocating


class Reach(NamedTuple):
    """Which cache entries each row attends to."""

    entries: Tensor  # int32 [rows, longest], oldest first; past a row's length, any valid entry
    lengths: Tensor  # int32 [rows]


def attend(
    queries: Tensor, cache: Tensor, reach: Reach, bias: Tensor, scale: float = 1.0
) -> Tensor:
    """[rows, heads * width].

    queries  [rows, at least heads * width]; further columns are not read
    cache    [entries, key or value, heads, width]
    bias     [distances, heads], by how far back an entry is; the last row serves all beyond
    """
    run = _attend_on_cpu if queries.is_cpu else _attend_on_any_device
    return run(queries, cache, reach, bias, scale)


def _attend_on_any_device(
    queries: Tensor, cache: Tensor, reach: Reach, bias: Tensor, scale: float
) -> Tensor:
    heads, width = cache.shape[2:]
    queries = queries[:, : heads * width].view(-1, 1, heads, width)
    keys, values = cache[reach.entries].unbind(dim=2)  # [rows, longest, heads, width]
    positions = torch.arange(keys.shape[1], device=keys.device)
    distances = reach.lengths[:, None] - 1 - positions  # [rows, longest]
    scores = (queries * keys).sum(dim=3) * scale + bias[distances.clamp(0, len(bias) - 1)]
    weights = scores.masked_fill(distances[:, :, None] < 0, -torch.inf).softmax(dim=1)
    return (weights[..., None] * values).sum(dim=1).flatten(1)


def _attend_on_cpu(
    queries: Tensor, cache: Tensor, reach: Reach, bias: Tensor, scale: float
) -> Tensor:
    heads, width = cache.shape[2:]
    mixed = torch.empty(len(queries), heads * width)
    _kernel(heads, width)(
        queries.numpy(),
        cache.flatten(1).numpy(),
        reach.entries.numpy(),
        reach.lengths.numpy(),
        bias.numpy(),
        np.float32(scale),
        mixed.numpy(),
    )
    return mixed


@cache
def _kernel(heads: int, width: int) -> Callable[..., None]:
    """Compiled per shape: with constant bounds the inner loops become straight vector code.

    It takes four entries at a time, to load the query and store the sums a quarter as often.
    """
    inner = heads * width

    @vectorized_allocating
    def kernel(
        queries: NDArray,
        cache: NDArray,
        entries: NDArray,
        lengths: NDArray,
        bias: NDArray,
        scale: np.float32,
        mixed: NDArray,
    ) -> None:
        flat = np.zeros((entries.shape[1] + 32) * heads, np.float32)
        weights = flat.reshape(-1, heads)  # [position, head]
        highest, sums = np.empty(heads, np.float32), np.empty(inner, np.float32)
        for row in range(len(queries)):
            length = lengths[row]
            for position in range(0, length, 4):
                a, b, c, d = _four_entries(entries, row, position, length)
                for head in range(heads):
                    of_a = of_b = of_c = of_d = np.float32(0)
                    for i in range(width):
                        at = head * width + i
                        of_a += queries[row, at] * cache[a, at]
                        of_b += queries[row, at] * cache[b, at]
                        of_c += queries[row, at] * cache[c, at]
                        of_d += queries[row, at] * cache[d, at]
                    weights[position, head], weights[position + 1, head] = of_a, of_b
                    weights[position + 2, head], weights[position + 3, head] = of_c, of_d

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
                a, b, c, d = _four_entries(entries, row, position, length)
                for head in range(heads):
                    of_a, of_b = weights[position, head], weights[position + 1, head]
                    of_c, of_d = weights[position + 2, head], weights[position + 3, head]
                    for i in range(width):
                        at = inner + head * width + i
                        sums[head * width + i] += (
                            of_a * cache[a, at]
                            + of_b * cache[b, at]
                            + of_c * cache[c, at]
                            + of_d * cache[d, at]
                        )
            for head in range(heads):
                total = np.float32(0)
                for position in range(length):
                    total += weights[position, head]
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
