"""Seeded arguments for each Triton kernel, in sizes that fill no tile exactly."""

import numpy as np
import torch

from decoding.kernels.cpu.attention import Heads, Reach
from decoding.kernels.cpu.block_attention import Spans
from decoding.kernels.cpu.norm import Norm
from decoding.kernels.cpu.source_attention import Sources


def calls(dtype, device, heads, key_heads, width, window=None, cap=None):
    """By kernel."""
    torch.manual_seed(0)

    def normal(*shape, dtype=dtype):
        return torch.randn(shape).to(device, dtype)

    def whole(*numbers):
        return torch.tensor(numbers, dtype=torch.int32, device=device)

    inner, kind = heads * width, Heads(heads, width**-0.5, window, cap)
    cache, bias = normal(40, 2, key_heads, width), normal(5, heads, dtype=torch.float32)
    cache[0] = torch.nan  # free entries hold anything
    entries = torch.randint(1, 40, (3, 19)).int().to(device)
    entries[0, 1:] = 0
    reach = Reach(entries, whole(1, 19, 8))

    ends = torch.randint(1, 71, (67,)).numpy()
    spans = Spans(np.stack([ends - np.minimum(ends, np.arange(67)), ends], axis=1), device)
    block = normal(70, 2, key_heads, width).permute(1, 2, 0, 3)

    scores = (normal(4, 2_512) * 3).round()[:, :2_500]  # with many ties, also within a lane
    scores[0, 5::1_024], scores[1, 3:], scores[2] = 20, -torch.inf, -torch.inf
    scores[3] = normal(2_500) * 3 - 40
    scores[3, -1] = -20
    weight, shift = normal(2, inner, dtype=torch.float32)
    norm = Norm(weight, shift * (not cap), 1e-5, not cap, dtype)
    turns = normal(2, 2, width // 2, dtype=torch.float32)
    return {
        "attend": (normal(3, 2 * inner), cache, reach, bias, kind),
        "attend_to_block": (normal(67, 2 * inner), block, spans, kind),
        "attend_within": (
            normal(70, 3 * inner),
            Sources([1, 3, 66], bias[: 5 if window else 1]),
            Heads(heads, kind.scale),
        ),
        "best_tokens": (scores, 6),
        "normalize": (normal(5, inner, dtype=torch.float32 if cap else dtype) * 9 + 5, norm),
        "rotate": (normal(2, 3 * inner), heads + key_heads, turns),
    }
