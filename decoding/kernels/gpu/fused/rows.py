"""Normalization and rotary positions, each in one pass over a row."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from decoding.kernels.cpu.norm import Norm
from decoding.kernels.gpu.fused.tiles import power_of_two

_PER_PROGRAM = 2_048  # numbers; narrow rows share a program


def normalize(hidden: Tensor, norm: Norm) -> Tensor:
    rows, width = hidden.shape
    out, width_tile = torch.empty_like(hidden, dtype=norm.dtype), power_of_two(width)
    row_tile = max(_PER_PROGRAM // width_tile, 1)
    _normalize[(-(-rows // row_tile),)](
        *(hidden, norm.weight, norm.bias, out, rows, norm.epsilon),
        *(norm.centered, width, row_tile, width_tile),
        enable_fp_fusion=True,
    )
    return out


@triton.jit(do_not_specialize=["rows"])
def _normalize(
    hidden: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    epsilon: tl.tensor,
    CENTERED: tl.constexpr,
    WIDTH: tl.constexpr,
    ROW_TILE: tl.constexpr,
    WIDTH_TILE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROW_TILE + tl.arange(0, ROW_TILE)[:, None]
    column = tl.arange(0, WIDTH_TILE)[None, :]
    real = (row < rows) & (column < WIDTH)
    values = tl.load(hidden + row * WIDTH + column, real, 0).to(tl.float32)
    if CENTERED:
        values = tl.where(real, values - tl.sum(values, 1, keep_dims=True) / WIDTH, 0)
    values *= tl.rsqrt(tl.sum(values * values, 1, keep_dims=True) / WIDTH + epsilon)
    values *= tl.load(weight + column, column < WIDTH, 0)
    if CENTERED:
        values += tl.load(bias + column, column < WIDTH, 0)
    tl.store(out + row * WIDTH + column, values, real)


def rotate(projected: Tensor, heads: int, turns: Tensor) -> Tensor:
    rows, _, half = turns.shape
    tiles = power_of_two(heads), power_of_two(half)
    _rotate[(rows,)](
        projected, turns, projected.stride(0), heads, half, *tiles, enable_fp_fusion=True
    )
    return projected


@triton.jit
def _rotate(
    projected: tl.tensor,
    turns: tl.tensor,
    stride: tl.tensor,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    HEAD_TILE: tl.constexpr,
    HALF_TILE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    head, column = tl.arange(0, HEAD_TILE)[:, None], tl.arange(0, HALF_TILE)[None, :]
    cos = tl.load(turns + 2 * row * HALF + column, column < HALF, 0)
    sin = tl.load(turns + (2 * row + 1) * HALF + column, column < HALF, 0)
    lows = projected + row * stride + 2 * head * HALF + column
    real = (head < HEADS) & (column < HALF)
    low, high = tl.load(lows, real, 0).to(tl.float32), tl.load(lows + HALF, real, 0).to(tl.float32)
    tl.debug_barrier()  # a tile smaller than the program is read by several threads
    tl.store(lows, low * cos - high * sin, real)
    tl.store(lows + HALF, high * cos + low * sin, real)
