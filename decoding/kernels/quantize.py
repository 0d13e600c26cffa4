"""Rounding rows to 8 bits, and undoing their scales after an integer product."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import vectorized


def symmetric(rows: Tensor, highest_level: int) -> tuple[Tensor, Tensor]:
    """Whole-numbered levels and scales [rows, 1] whose product is close to `rows`."""
    scales = rows.abs().amax(dim=1, keepdim=True).clamp(min=1e-30) / highest_level
    return (rows / scales).round(), scales


def unsigned(rows: Tensor) -> tuple[Tensor, NDArray]:
    """Levels from 0 to 255, and [rows, 2]: each row's lowest value and the step between levels."""
    ranges = np.empty((len(rows), 2), np.float32)
    levels = torch.empty(rows.shape, dtype=torch.uint8)
    _to_levels(rows.numpy(), rows.amin(1).numpy(), rows.amax(1).numpy(), ranges, levels.numpy())
    return levels, ranges


@vectorized
def _to_levels(rows: NDArray, lows: NDArray, highs: NDArray, ranges: NDArray, out: NDArray) -> None:
    for row in range(len(rows)):
        low, step = lows[row], np.float32(max((highs[row] - lows[row]) / 255, 1e-30))
        ranges[row, 0], ranges[row, 1] = low, step
        for i in range(rows.shape[1]):
            out[row, i] = np.int32((rows[row, i] - low) / step + np.float32(0.5))


@vectorized
def restore(products: NDArray, ranges: NDArray, sums: NDArray, bias: NDArray) -> None:
    """In place. `sums` has each output's sum of weights."""
    for row in range(len(products)):
        low, step = ranges[row, 0], ranges[row, 1]
        for i in range(len(sums)):
            products[row, i] = products[row, i] * step + low * sums[i] + bias[i]


@vectorized
def unbias(rows: NDArray, levels: NDArray, ranges: NDArray) -> None:
    for row in range(len(rows)):
        low, step = ranges[row, 0], ranges[row, 1]
        exact = rounded = np.float32(1e-30)
        for i in range(rows.shape[1]):
            exact += rows[row, i] * rows[row, i]
            rounded += rows[row, i] * (np.float32(levels[row, i]) * step + low)
        ranges[row, 0], ranges[row, 1] = low * exact / rounded, step * exact / rounded
