"""The arithmetic of the models that the fast decoder does not run: one use of each weight."""

import math
import re
from typing import Any

from torch import nn

from decoding.models.checkpoint import Checkpoint
from decoding.protocol import Size

# Though the decoder holds them, these act on the source.
_SOURCE_KEYS = re.compile(r"(encoder_attn|cross_?att\w+|EncDecAttention)\.(self\.)?[kv]|W_enc")
_CONVOLUTION = re.compile(r"feature_extractor\.conv_layers\.(\d+)\.")


def module_size(whole: nn.Module, encoder: nn.Module | None, projection: Any) -> Size:
    in_encoder = set(encoder.modules()) if encoder else set()
    encoding = decoding = 0
    for name, part in whole.named_modules():
        if isinstance(part, nn.Embedding) or part is projection:
            continue
        count = sum(each.numel() for each in part.parameters(recurse=False) if each.dim() > 1)
        if "experts" in name.split("."):
            count = int(count * _share_of_experts(whole.config))
        if part in in_encoder or _SOURCE_KEYS.search(name):
            encoding += count
        else:
            decoding += count
    return Size(decoding, projection.weight.numel() if projection else 0, encoding)


def _share_of_experts(config: Any) -> float:
    """Those that one token visits."""
    names = "num_local_experts", "num_experts", "n_routed_experts"
    experts = next(filter(None, (getattr(config, name, None) for name in names)), 1)
    return min(getattr(config, "num_experts_per_tok", 1) / experts, 1)


def acoustic_size(checkpoint: Checkpoint) -> Size:
    """For each frame. The convolutions that make frames from samples run more often than that."""

    def count() -> int:
        tensors, strides, total = checkpoint.tensors(), checkpoint.config.get("conv_stride", []), 0
        for name in tensors:
            weight, layer = tensors.first(name), _CONVOLUTION.search(name)
            uses = math.prod(strides[int(layer[1]) + 1 :]) if layer else 1
            total += uses * weight.numel() * (weight.dim() > 1)
        return total

    # Older files cannot be read in part.
    return Size(checkpoint.remembered(count, "ctc size", checkpoint.hashes))
