"""Rotary positions (Su et al. 2021), which turn each head's two halves against each other."""

from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import vectorized


def rotate(projected: Tensor, heads: int, turns: Tensor) -> Tensor:
    """In place, the first `heads` heads of each row. `turns` is [rows, cos or sin, width / 2]."""
    _rotate(projected.numpy(), heads, turns.numpy())
    return projected


@vectorized
def _rotate(projected: NDArray, heads: int, turns: NDArray) -> None:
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
