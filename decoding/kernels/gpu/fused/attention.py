"""Attention that reads the pooled cache in place."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from decoding.kernels.cpu.attention import Attended, Heads, Reach
from decoding.kernels.gpu.fused.tiles import logits, power_of_two

# Of an entry, for one program: 8 for each thread. Given several entries at a time, the compiler
# moves tiles between threads, and takes so many registers that few programs run at once.
_COLUMNS, _WARPS = 512, 2


def attend(queries: Tensor, cache: Tensor, reach: Reach, bias: Tensor, heads: Heads) -> Attended:
    (rows, longest), (_, _, key_heads, width) = reach.entries.shape, cache.shape
    mixed = queries.new_empty((rows, heads.count * width))
    log_sums = queries.new_empty((rows, heads.count), dtype=torch.float32)
    width_tile = power_of_two(width)
    head_tile = min(max(_COLUMNS // width_tile, 1), power_of_two(heads.count))
    _attend[rows, -(-heads.count // head_tile)](
        *(queries, cache, reach.entries, reach.lengths, bias, mixed, log_sums),
        *(queries.stride(0), longest, heads.window or longest, bias.shape[0], heads.scale),
        *(heads.cap or 0, heads.count, key_heads, width, head_tile, width_tile),
        num_warps=_WARPS,
        enable_fp_fusion=True,
    )
    return Attended(mixed, log_sums)


@triton.jit(do_not_specialize=["longest", "window", "distances"])
def _attend(
    queries: tl.tensor,
    cache: tl.tensor,
    entries: tl.tensor,
    lengths: tl.tensor,
    bias: tl.tensor,
    mixed: tl.tensor,
    log_sums: tl.tensor,
    query_stride: tl.tensor,
    longest: tl.tensor,
    window: tl.tensor,
    distances: tl.tensor,
    scale: tl.tensor,
    CAP: tl.constexpr,
    HEADS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    HEAD_TILE: tl.constexpr,
    WIDTH_TILE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    head = tl.program_id(1) * HEAD_TILE + tl.arange(0, HEAD_TILE)[:, None]
    column = tl.arange(0, WIDTH_TILE)[None, :]
    real = (head < HEADS) & (column < WIDTH)
    query = tl.load(queries + row * query_stride + head * WIDTH + column, real, 0).to(tl.float32)
    in_first_entry = cache + head // (HEADS // KEY_HEADS) * WIDTH + column

    highest = tl.full([HEAD_TILE, 1], float("-inf"), tl.float32)
    total = tl.zeros([HEAD_TILE, 1], tl.float32)
    sums = tl.zeros([HEAD_TILE, WIDTH_TILE], tl.float32)
    length = tl.load(lengths + row)
    newest, span, distance = entries + row * longest + length - 1, tl.minimum(length, window), 0
    entry = tl.load(newest, span > 0, 0)
    while distance < span:
        places = in_first_entry + entry.to(tl.int64) * (2 * KEY_HEADS * WIDTH)
        keys = tl.load(places, real, 0).to(tl.float32)
        values = tl.load(places + KEY_HEADS * WIDTH, real, 0).to(tl.float32)
        biases = bias + tl.minimum(distance, distances - 1) * HEADS
        own_bias = tl.load(biases + head, head < HEADS, 0)
        distance += 1
        entry = tl.load(newest - distance, distance < span, 0)  # arrives during the arithmetic

        scores = logits(tl.sum(keys * query, 1, keep_dims=True), scale, CAP) + own_bias
        higher = tl.maximum(highest, scores)
        weight, shrink = tl.exp(scores - higher), tl.exp(highest - higher)
        highest, total, sums = higher, total * shrink + weight, sums * shrink + weight * values
    tl.store(mixed + (row * HEADS + head) * WIDTH + column, sums / total, real)
    tl.store(log_sums + row * HEADS + head, highest + tl.log(total), head < HEADS)
