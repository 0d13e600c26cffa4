"""An encoder's attention, among the tokens of each source."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from decoding.kernels.cpu.attention import Heads
from decoding.kernels.cpu.block_attention import Spans


class Sources:
    """Sources laid end to end. Each layer of an encoder needs the same things of them."""

    def __init__(self, lengths: Sequence[int], bias: Tensor) -> None:
        """`bias` is a `Stack.relative_bias`, and has no effect if it has one row."""
        self.lengths, self.bias = lengths, bias

    @cached_property
    def runs(self) -> list[tuple[int, int]]:
        """(length, count) of neighbours that are equally long."""
        return [(length, len(list(equal))) for length, equal in groupby(self.lengths)]

    @cached_property
    def bias_by_pair(self) -> Tensor | None:
        """[1, heads, query, key]"""
        if not (reach := len(self.bias) // 2):
            return None
        steps = torch.arange(max(self.lengths), device=self.bias.device)
        offsets = (steps - steps[:, None]).clamp(-reach, reach)
        return self.bias.T[None, :, offsets + reach].contiguous()

    @cached_property
    def spans(self) -> Spans:
        ends = np.cumsum(self.lengths)
        bounds = np.stack([ends - self.lengths, ends], axis=1)
        return Spans(bounds.repeat(self.lengths, axis=0), self.bias.device)


def attend_within(projected: Tensor, sources: Sources, heads: Heads) -> Tensor:
    """On any device. From [tokens, queries, keys and values] to [tokens, heads * width]."""
    parts = projected.split([length * count for length, count in sources.runs])
    bias, mixed = sources.bias_by_pair, []
    for part, (length, count) in zip(parts, sources.runs, strict=True):
        # Each is [sources, heads, length, width].
        query, key, value = part.view(count, length, 3, heads.count, -1).permute(2, 0, 3, 1, 4)
        mask = None if bias is None else bias[:, :, :length, :length].to(part.dtype)
        own = functional.scaled_dot_product_attention(query, key, value, mask, scale=heads.scale)
        mixed.append(own.transpose(1, 2).reshape(len(part), -1))
    return torch.cat(mixed)
