"""Attention for one query per row, over entries scattered through a shared cache."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import exp, vectorized


class Reach(NamedTuple):
    """Which cache entries each row attends to."""

    entries: Tensor  # int32 [rows, longest], oldest first; past a row's length, any valid entry
    lengths: Tensor  # int32 [rows]


def attend(queries: Tensor, cache: Tensor, reach: Reach, bias: Tensor) -> Tensor:
    """[rows, heads * width]. Queries are scaled already.

    queries  [rows, at least heads * width]; further columns are not read
    cache    [entries, key or value, heads, width]
    bias     [distances, heads], by how far back an entry is; the last row serves all beyond
    """
    run = _attend_on_cpu if queries.is_cpu else _attend_on_any_device
    return run(queries, cache, reach, bias)


def _attend_on_any_device(queries: Tensor, cache: Tensor, reach: Reach, bias: Tensor) -> Tensor:
    heads, width = cache.shape[2:]
    queries = queries[:, : heads * width].view(-1, 1, heads, width)
    keys, values = cache[reach.entries].unbind(dim=2)  # [rows, longest, heads, width]
    positions = torch.arange(keys.shape[1], device=keys.device)
    distances = reach.lengths[:, None] - 1 - positions  # [rows, longest]
    scores = (queries * keys).sum(dim=3) + bias[distances.clamp(0, len(bias) - 1)]
    weights = scores.masked_fill(distances[:, :, None] < 0, -torch.inf).softmax(dim=1)
    return (weights[..., None] * values).sum(dim=1).flatten(1)


def _attend_on_cpu(queries: Tensor, cache: Tensor, reach: Reach, bias: Tensor) -> Tensor:
    heads, width = cache.shape[2:]
    mixed = torch.zeros(len(queries), heads * width)
    _kernel(heads, width)(
        queries.numpy(),
        cache.flatten(1).numpy(),
        reach.entries.numpy(),
        reach.lengths.numpy(),
        bias.numpy(),
        mixed.numpy(),
    )
    return mixed


@cache
def _kernel(heads: int, width: int) -> Callable[..., None]:
    """Compiled per shape: with constant bounds the inner loops become straight vector code."""
    inner = heads * width

    @vectorized
    def kernel(
        queries: NDArray,
        cache: NDArray,
        entries: NDArray,
        lengths: NDArray,
        bias: NDArray,
        mixed: NDArray,
    ) -> None:
        weights = np.zeros((heads, entries.shape[1] + 3), np.float32)
        for row in range(len(queries)):
            length = lengths[row]
            for position in range(length):
                entry = np.uint32(entries[row, position])
                distance = np.uint32(min(length - 1 - position, len(bias) - 1))
                for head in range(heads):
                    score = np.float32(0)
                    for i in range(width):
                        score += queries[row, head * width + i] * cache[entry, head * width + i]
                    weights[head, position] = score + bias[distance, head]

            for head in range(heads):
                highest, total = weights[head, 0], np.float32(0)
                for position in range(length):
                    highest = max(highest, weights[head, position])
                for position in range(length):
                    weights[head, position] = exp(weights[head, position] - highest)
                    total += weights[head, position]
                for position in range(length):
                    weights[head, position] /= total
                for position in range(length, length + 3):
                    weights[head, position] = 0

            # Four entries at a time, to load and store the sums a quarter as often.
            for position in range(0, length, 4):
                a = np.uint32(entries[row, position])
                b = np.uint32(entries[row, min(position + 1, length - 1)])
                c = np.uint32(entries[row, min(position + 2, length - 1)])
                d = np.uint32(entries[row, min(position + 3, length - 1)])
                for head in range(heads):
                    of_a, of_b = weights[head, position], weights[head, position + 1]
                    of_c, of_d = weights[head, position + 2], weights[head, position + 3]
                    for i in range(width):
                        at = inner + head * width + i
                        mixed[row, head * width + i] += (
                            of_a * cache[a, at]
                            + of_b * cache[b, at]
                            + of_c * cache[c, at]
                            + of_d * cache[d, at]
                        )

    return kernel
