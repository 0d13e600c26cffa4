"""Attention of many rows to one block of keys, as matrix products that read the block once."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.attention import Attended, Heads
from decoding.kernels.compiled import capped, exp, vectorized
from decoding.kernels.memory import to_device
from decoding.protocol import Indices

# Scores at a time: on a CPU they should stay in the cache, yet make products of some height.
_CPU_SCORES, _FEWEST_CPU_ROWS, _GPU_SCORES = 2**18, 48, 2**26


def attend_to_block(queries: Tensor, block: Tensor, spans: Indices, heads: Heads) -> Attended:
    """A row whose span is empty gets zeros, with no weight.

    queries  [rows, at least heads * width]; further columns are not read
    block    [key or value, key heads, tokens, width]
    spans    [rows, 2]: the first token that a row sees, and the one after its last
    """
    _, key_heads, tokens, width = block.shape
    rows, device = len(queries), queries.device
    grouped = queries[:, : heads.count * width].unflatten(1, (key_heads, -1, width))
    mixed = torch.empty(grouped.shape, device=device)  # [rows, key heads, group, width]
    log_sums = torch.empty(grouped.shape[:3], device=device)
    softmax = _softmax_on_cpu if queries.is_cpu else _softmax_on_any_device
    size = max(_GPU_SCORES // (heads.count * tokens), 1)
    if queries.is_cpu:
        size = max(_CPU_SCORES // (heads.count * tokens), _FEWEST_CPU_ROWS)
    block = block.float()
    for start in range(0, rows, size):
        run = slice(start, start + size)
        end = int(spans[run, 1].max())
        first = min(int(spans[run, 0].min()), end - 1)
        keys, values = block[:, :, first:end]
        own = grouped[run].transpose(0, 1)  # [key heads, rows, group, width]
        scores = torch.bmm(own.flatten(1, 2), keys.mT)
        sums = softmax(scores.view(*own.shape[:3], -1), spans[run] - first, heads)
        log_sums[run] = sums.transpose(0, 1)
        mixed[run] = torch.bmm(scores, values).view(own.shape).transpose(0, 1)
    return Attended(mixed.flatten(1), log_sums.flatten(1))


def _softmax_on_any_device(scores: Tensor, spans: Indices, heads: Heads) -> Tensor:
    """In place, on [key heads, rows, group, tokens]. Returns the logarithms of the sums."""
    first, end = to_device(spans, str(scores.device)).T[:, :, None, None]
    columns = torch.arange(scores.shape[3], device=scores.device)
    unseen = (columns < first) | (columns >= end)
    masked = heads.logits(scores).masked_fill_(unseen, -torch.inf)
    scores.copy_(masked.softmax(dim=3).masked_fill_(unseen, 0))
    return masked.logsumexp(dim=3)


def _softmax_on_cpu(scores: Tensor, spans: Indices, heads: Heads) -> Tensor:
    log_sums = torch.empty(scores.shape[:3])
    scale, cap = np.float32(heads.scale), np.float32(heads.cap or 0)
    _softmax(scores.numpy(), spans, scale, cap, log_sums.numpy())
    return log_sums


@vectorized
def _softmax(
    scores: NDArray, spans: NDArray, scale: np.float32, cap: np.float32, log_sums: NDArray
) -> None:
    for head, row, member in np.ndindex(log_sums.shape):
        whole, end = scores[head, row, member], spans[row, 1]
        first = min(spans[row, 0], end)
        whole[:first], whole[end:] = 0, 0
        seen, factor = whole[first:end], scale
        if cap:
            factor = np.float32(1)
            for i in range(len(seen)):
                seen[i] = capped(seen[i] * scale, cap)
        highest, total = _highest(seen) * factor, np.float32(0)
        for i in range(len(seen)):
            seen[i] = exp(seen[i] * factor - highest)
            total += seen[i]
        share = np.float32(1) / total
        for i in range(len(seen)):
            seen[i] *= share
        log_sums[head, row, member] = highest + np.log(total) if len(seen) else -np.inf


@vectorized
def _highest(scores: NDArray) -> np.float32:
    """Compared as integers, since a maximum of floats does not become vector code."""
    bits, highest = scores.view(np.int32), np.int32(-(2**31))
    for i in range(len(bits)):
        highest = max(highest, np.int32(bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF)))
    return np.int32(highest ^ ((highest >> 31) & 0x7FFFFFFF)).view(np.float32)
