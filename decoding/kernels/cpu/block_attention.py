"""Attention of many rows to one block of keys, as matrix products that read the block once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import capped, exp, vectorized
from decoding.kernels.cpu.attention import Attended, Heads
from decoding.kernels.memory import to_device
from decoding.protocol import Indices

# Scores at a time: they should stay in the cache, yet make products of some height.
SCORES_A_RUN, _FEWEST_ROWS = 2**18, 48


@dataclass(frozen=True)
class Spans:
    bounds: Indices  # [rows, 2]: the first token that a row sees, and the one after its last
    device: str | torch.device

    @cached_property
    def on_device(self) -> Tensor:
        """Sent once for all layers."""
        return to_device(self.bounds.astype(np.int32), self.device)


# In place, on [key heads, rows, group, tokens], given which rows those are and the first token.
# Returns the logarithms of the sums.
Softmax = Callable[[Tensor, slice, int], Tensor]


def attend_to_block(queries: Tensor, block: Tensor, spans: Spans, heads: Heads) -> Attended:
    """A row whose span is empty gets zeros, with no weight.

    queries  [rows, at least heads * width]; further columns are not read
    block    [key or value, key heads, tokens, width]
    """
    scale, cap = np.float32(heads.scale), np.float32(heads.cap or 0)

    def softmax(scores: Tensor, run: slice, first: int) -> Tensor:
        log_sums = torch.empty(scores.shape[:3])
        _softmax(scores.numpy(), spans.bounds[run] - first, scale, cap, log_sums.numpy())
        return log_sums

    size = max(SCORES_A_RUN // (heads.count * block.shape[2]), _FEWEST_ROWS)
    return attend_in_runs(queries, block, spans, heads, softmax, size)


def attend_in_runs(
    queries: Tensor, block: Tensor, spans: Spans, heads: Heads, softmax: Softmax, size: int
) -> Attended:
    """On any device, `size` rows at a time."""
    _, key_heads, _, width = block.shape
    rows, device = len(queries), queries.device
    grouped = queries[:, : heads.count * width].unflatten(1, (key_heads, -1, width))
    mixed = torch.empty(grouped.shape, device=device)  # [rows, key heads, group, width]
    log_sums = torch.empty(grouped.shape[:3], device=device)
    block = block.float()
    for start in range(0, rows, size):
        run = slice(start, start + size)
        end = int(spans.bounds[run, 1].max())
        first = min(int(spans.bounds[run, 0].min()), end - 1)
        keys, values = block[:, :, first:end]
        own = grouped[run].transpose(0, 1)  # [key heads, rows, group, width]
        scores = torch.bmm(own.flatten(1, 2), keys.mT)
        log_sums[run] = softmax(scores.view(*own.shape[:3], -1), run, first).transpose(0, 1)
        mixed[run] = torch.bmm(scores, values).view(own.shape).transpose(0, 1)
    return Attended(mixed.flatten(1), log_sums.flatten(1))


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
