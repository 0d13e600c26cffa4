"""A row's best tokens and its softmax's sum, in one pass over its scores.

A lane is every 1,024th token. The pass keeps each lane's best token and its sum. The row's best
are then taken one at a time, and only the lane that gave one is read again, for its next best.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from decoding.kernels.gpu.fused.tiles import LOWEST, power_of_two

_LANES = 1_024


def best_tokens(scores: Tensor, size: int) -> Tensor:
    rows, vocabulary = scores.shape
    scores = scores if scores.stride(1) == 1 else scores.contiguous()
    table = scores.new_empty((rows, 2 * size + 2), dtype=torch.float32)
    depth = power_of_two(-(-vocabulary // _LANES))
    _best_tokens[(rows,)](
        scores, table, scores.stride(0), size, vocabulary, _LANES, depth, enable_fp_fusion=True
    )
    return table


@triton.jit(do_not_specialize=["size"])
def _best_tokens(
    scores: tl.tensor,
    table: tl.tensor,
    stride: tl.tensor,
    size: tl.tensor,
    VOCABULARY: tl.constexpr,
    LANES: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    row, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, LANES)
    own, out = scores + row * stride, table + row * (2 * size + 2)
    highest = tl.full([LANES], float("-inf"), tl.float32)
    best, sums = lanes, tl.zeros([LANES], tl.float32)
    # The odd end is read apart: under a mask that ends anywhere, no load could be a wide one.
    for start in range(0, VOCABULARY // LANES * LANES, LANES):
        tokens = start + lanes
        highest, best, sums = _absorb(tl.load(own + tokens), tokens, highest, best, sums)
    tokens = VOCABULARY // LANES * LANES + lanes
    last = tl.load(own + tokens, tokens < VOCABULARY, float("-inf"))
    highest, best, sums = _absorb(last, tokens, highest, best, sums)

    top = tl.max(highest)
    total = tl.sum(sums * tl.exp(highest - tl.maximum(top, LOWEST)))
    tl.store(out + size, top)
    tl.store(out + size + 1, tl.log(tl.where(total == 0, 1, total)))
    place = 0
    while place < size:
        value, token = _first(highest, best)
        tl.store(out + place, value)
        tl.store(out + size + 2 + place, tl.where(value > float("-inf"), token, 0))
        mates = token % LANES + tl.arange(0, DEPTH) * LANES
        theirs = tl.load(own + mates, mates < VOCABULARY, float("-inf")).to(tl.float32)
        is_left = (theirs < value) | ((theirs == value) & (mates > token))
        next_value, next_token = _first(tl.where(is_left, theirs, float("-inf")), mates)
        highest = tl.where(lanes == token % LANES, next_value, highest)
        best = tl.where(lanes == token % LANES, next_token, best)
        place += 1


@triton.jit
def _absorb(
    scores: tl.tensor, tokens: tl.tensor, highest: tl.tensor, best: tl.tensor, sums: tl.tensor
) -> tl.tensor:
    """`sums` are in units of `highest`. One exponential serves whichever of the two is lower."""
    scores = scores.to(tl.float32)
    ratio, is_higher = tl.exp(-tl.abs(scores - tl.maximum(highest, LOWEST))), scores > highest
    sums = tl.where(is_higher, sums * ratio + 1, sums + ratio)
    return tl.where(is_higher, scores, highest), tl.where(is_higher, tokens, best), sums


@triton.jit
def _first(values: tl.tensor, tokens: tl.tensor) -> tl.tensor:
    """The highest value, and the lowest token that has it."""
    value = tl.max(values)
    return value, tl.min(tl.where(values == value, tokens, 2**30))
