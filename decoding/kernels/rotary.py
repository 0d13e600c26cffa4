"""Rotary positions (Su et al. 2021), which turn each head's two halves against each other."""

import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import vectorized


def rotate(projected: Tensor, heads: int, turns: Tensor) -> None:
    """In place, the first `heads` heads of each row. `turns` is [rows, cos or sin, width / 2]."""
    if projected.is_cpu:
        _rotate_on_cpu(projected.numpy(), heads, turns.numpy())
    else:
        _rotate_on_any_device(projected, heads, turns)


def _rotate_on_any_device(projected: Tensor, heads: int, turns: Tensor) -> None:
    turned = projected[:, : heads * 2 * turns.shape[2]]
    low, high = turned.unflatten(1, (heads, 2, -1)).unbind(dim=2)  # [rows, heads, width / 2]
    cos, sin = turns[:, :, None].unbind(dim=1)
    turned.copy_(torch.cat([low * cos - high * sin, high * cos + low * sin], dim=2).flatten(1))


@vectorized
def _rotate_on_cpu(projected: NDArray, heads: int, turns: NDArray) -> None:
    half = turns.shape[2]
    for row in range(len(projected)):
        cos, sin = turns[row, 0], turns[row, 1]
        for head in range(heads):
            low, high = projected[row, 2 * head * half :], projected[row, (2 * head + 1) * half :]
            for i in range(half):
                low[i], high[i] = (
                    low[i] * cos[i] - high[i] * sin[i],
                    high[i] * cos[i] + low[i] * sin[i],
                )
