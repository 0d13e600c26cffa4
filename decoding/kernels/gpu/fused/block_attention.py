"""Attention of many rows to spans of one block of keys, without writing out the scores.

It is FlashAttention's loop (Dao et al. 2022). Prompts, their shared beginnings and encoders use it.
"""

from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from decoding.kernels.cpu.attention import Attended, Heads
from decoding.kernels.cpu.block_attention import Spans
from decoding.kernels.cpu.source_attention import Sources
from decoding.kernels.gpu.fused.tiles import LOWEST, logits, power_of_two


def attend_within(projected: Tensor, sources: Sources, heads: Heads) -> Tensor:
    block = projected.unflatten(1, (3, heads.count, -1)).permute(1, 2, 0, 3)[1:]
    bias = sources.bias if sources.bias.shape[0] > 1 else None
    return attend_to_block(projected, block, sources.spans, heads, bias).mixed


def attend_to_block(
    queries: Tensor, block: Tensor, spans: Spans, heads: Heads, bias: Tensor | None = None
) -> Attended:
    """With a `Stack.relative_bias`, row i is the block's token i."""
    rows, (_, key_heads, _, width) = queries.shape[0], block.shape
    mixed = queries.new_empty((rows, heads.count * width))
    log_sums = queries.new_empty((rows, heads.count), dtype=torch.float32)
    width_tile = max(power_of_two(width), 16)  # the least that a product takes
    # The largest that fit the registers, of which a product without matrix units takes far more.
    has_units = queries.itemsize == 2 and multiplies_halves(queries.device)
    tile = min(max((8_192 if has_units else 2_048) // width_tile, 16), 64)
    _attend[-(-rows // tile), heads.count](
        *(queries, block, spans.on_device, bias, mixed, log_sums),
        *(rows, queries.stride(0), *block.stride()[:3], heads.scale, heads.cap or 0),
        *(0 if bias is None else bias.shape[0] // 2, heads.count, key_heads, width),
        *(width_tile, tile),
        num_warps=4 if has_units and width_tile <= 128 else 8,
        enable_fp_fusion=True,
    )
    return Attended(mixed, log_sums)


@cache
def multiplies_halves(device: torch.device) -> bool:
    """On matrix units, which Triton uses from sm_80 on."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= (8, 0)


@triton.jit(do_not_specialize=["rows"])
def _attend(
    queries: tl.tensor,
    block: tl.tensor,
    spans: tl.tensor,
    bias: tl.tensor,
    mixed: tl.tensor,
    log_sums: tl.tensor,
    rows: tl.tensor,
    query_stride: tl.tensor,
    values_at: tl.tensor,
    head_stride: tl.tensor,
    token_stride: tl.tensor,
    scale: tl.tensor,
    CAP: tl.constexpr,
    REACH: tl.constexpr,
    HEADS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    WIDTH_TILE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    head, column = tl.program_id(1), tl.arange(0, WIDTH_TILE)[None, :]
    # Past the last row, that row again.
    row = tl.minimum(tl.program_id(0) * TILE + tl.arange(0, TILE), rows - 1)
    first, end = tl.load(spans + 2 * row)[:, None], tl.load(spans + 2 * row + 1)[:, None]
    far_row = row.to(tl.int64)[:, None]
    query = tl.load(queries + far_row * query_stride + head * WIDTH + column, column < WIDTH, 0)
    own_block = block + head // (HEADS // KEY_HEADS) * head_stride + column

    highest = tl.full([TILE, 1], LOWEST, tl.float32)
    total = tl.zeros([TILE, 1], tl.float32)
    sums = tl.zeros([TILE, WIDTH_TILE], tl.float32)
    start, last_end = tl.min(first), tl.max(end)
    while start < last_end:
        token = start + tl.arange(0, TILE)
        places = own_block + token.to(tl.int64)[:, None] * token_stride
        real = (token[:, None] < last_end) & (column < WIDTH)
        keys = tl.load(places, real, 0).to(query.dtype)
        values = tl.load(places + values_at, real, 0).to(query.dtype)
        # Unless told "ieee", a product of float32 keeps 10 bits of each factor.
        scores = logits(tl.dot(query, tl.trans(keys), input_precision="ieee"), scale, CAP)
        if REACH > 0:
            offset = tl.minimum(tl.maximum(token[None, :] - row[:, None], -REACH), REACH)
            scores += tl.load(bias + (REACH + offset) * HEADS + head)
        seen = (token[None, :] >= first) & (token[None, :] < end)
        scores = tl.where(seen, scores, float("-inf"))

        higher = tl.maximum(highest, tl.max(scores, 1, keep_dims=True))
        weights, shrink = tl.exp(scores - higher), tl.exp(highest - higher)
        total = total * shrink + tl.sum(weights, 1, keep_dims=True)
        sums = tl.dot(weights.to(query.dtype), values, sums * shrink, input_precision="ieee")
        highest = higher
        start += TILE
    divisor, place = tl.where(total == 0, 1, total), far_row * HEADS + head
    tl.store(mixed + place * WIDTH + column, sums / divisor, column < WIDTH)
    tl.store(log_sums + place, tl.where(total == 0, float("-inf"), highest + tl.log(divisor)))
