"""Rounding rows to 8 bits."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import vectorized
from decoding.kernels.memory import empty


def symmetric(rows: Tensor, highest_level: int) -> tuple[Tensor, Tensor]:
    """Whole-numbered levels and steps [rows, 1] whose product is close to `rows`."""
    steps = rows.abs().amax(dim=1, keepdim=True).clamp(min=1e-30) / highest_level
    return (rows / steps).round_(), steps


def unsigned(rows: Tensor, balance: NDArray) -> tuple[Tensor, Tensor]:
    """Of `(rows - balance[0]) * balance[1]`: levels from 0 to 255, and each row's range.

    The levels come four to an int32. A range is the lowest level's value and the step between
    levels. Zero is always a level, or the many inputs near it would all err the same way.
    """
    count, width = rows.shape
    levels, ranges = empty(count, -(-width // 4), np.int32), empty(count, 2)
    scratch = np.empty(width, np.float32)
    _to_levels(
        rows.contiguous().numpy(), balance, scratch, levels.numpy().view(np.uint8), ranges.numpy()
    )
    return levels, ranges


@vectorized
def _to_levels(
    rows: NDArray, balance: NDArray, values: NDArray, levels: NDArray, ranges: NDArray
) -> None:
    for row in range(len(rows)):
        # As integers, the bits of floats of one sign are in the order of their magnitudes. Unlike
        # floats, those are compared in vectors, and they pass NaN on.
        positive, negative = np.int32(0), np.uint32(2**31)
        for i in range(len(values)):
            values[i] = value = np.float32((rows[row, i] - balance[0, i]) * balance[1, i])
            positive = max(positive, value.view(np.int32))
            negative = max(negative, value.view(np.uint32))
        low, high = np.uint32(negative).view(np.float32), np.int32(positive).view(np.float32)
        step = np.float32((high - low) / 254 + 1e-30)  # one level is left for moving onto zero
        zero = np.float32(np.ceil(-low / step))
        ranges[row, 0], ranges[row, 1] = -zero * step, step
        for i in range(len(values)):
            levels[row, i] = np.int32(values[i] / step + (zero + np.float32(0.5)))


def remove_bias(rows: Tensor, levels: Tensor, ranges: Tensor) -> None:
    """Rescale each range so that the row's rounding error has no part along the row itself."""
    _rescale(rows.numpy(), levels.numpy().view(np.uint8), ranges.numpy())


@vectorized
def _rescale(rows: NDArray, levels: NDArray, ranges: NDArray) -> None:
    for row in range(len(rows)):
        low, step = ranges[row, 0], ranges[row, 1]
        exact = rounded = np.float32(1e-30)
        for i in range(rows.shape[1]):
            exact += rows[row, i] * rows[row, i]
            rounded += rows[row, i] * (np.float32(levels[row, i]) * step + low)
        ranges[row, 0], ranges[row, 1] = low * exact / rounded, step * exact / rounded
