"""Sampling's two passes over a row's scores."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import exp, vectorized

CHUNK = 128  # tokens. Every draw depends on this number.
_SCORES_IN_CACHE = 2**18


def best_scores(scores: Tensor, rows: Tensor, size: int) -> Tensor:
    """[rows, size], highest first. numpy's selection uses vectors, and `topk` does not."""
    best = []
    for some in rows.split(max(_SCORES_IN_CACHE // scores.shape[1], 1)):
        own = scores.numpy()[some.numpy()]  # a copy
        if size == 1:
            own = own.max(axis=1, keepdims=True)
        own.partition(-size)
        best.append(np.sort(own[:, -size:]))
    return torch.from_numpy(np.concatenate(best)).flip(1)


def chunk_weights(
    scores: Tensor, rows: Tensor, highest: Tensor, floors: Tensor, temperature: float
) -> Tensor:
    """[rows, chunks]: the sum of e^((score - highest) / temperature), from the floor upwards."""
    sums = torch.empty(len(rows), -(-scores.shape[1] // CHUNK), dtype=torch.float32)
    arrays = (each.contiguous().numpy() for each in (scores, rows, highest, floors, sums))
    _sum_chunks(*arrays, np.float32(1 / temperature))
    return sums


@vectorized
def _sum_chunks(
    scores: NDArray,
    rows: NDArray,
    highest: NDArray,
    floors: NDArray,
    sums: NDArray,
    scale: np.float32,
) -> None:
    for place in range(len(rows)):
        own, top, floor = scores[rows[place]], highest[place], floors[place]
        for chunk in range(sums.shape[1]):
            total, block = np.float32(0), own[chunk * CHUNK : (chunk + 1) * CHUNK]
            for index in range(len(block)):
                weight = exp((block[index] - top) * scale)
                total += weight if block[index] >= floor else np.float32(0)
            sums[place, chunk] = total
