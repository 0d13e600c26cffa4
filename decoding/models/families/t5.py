"""T5, T5 v1.1, Flan-T5 and mT5 as `TransformerWeights`."""

import math
from typing import Any

import torch
from torch import Tensor

from decoding.models.checkpoint import Tensors
from decoding.transformer.weights import (
    Affine,
    Attention,
    FeedForward,
    Layer,
    Layers,
    Stack,
    TransformerWeights,
)

# One table, which a checkpoint may store under any of these names. MADLAD-400 uses the second.
_EMBEDDINGS = ("shared.weight", "decoder.embed_tokens.weight", "encoder.embed_tokens.weight")


def activation_name(config: dict[str, Any]) -> str:
    kind = config.get("feed_forward_proj", "gated-gelu" if _is_mt5(config) else "relu")
    return config.get("dense_act_fn", "gelu_new" if kind == "gated-gelu" else kind.split("-")[-1])


def weights(config: dict[str, Any], tensors: Tensors, activation: Any) -> TransformerWeights:
    # The original T5 shrinks the decoder's output, and is told apart by its tied projection.
    is_original = config.get("tie_word_embeddings") is not False
    shrinks = config.get("scale_decoder_outputs", is_original) and not _is_mt5(config)
    depth = config["num_layers"]
    return TransformerWeights(
        encoder=_stack(config, tensors, "encoder", depth),
        decoder=_stack(config, tensors, "decoder", config.get("num_decoder_layers") or depth),
        projection=Affine(tensors.first("lm_head.weight", *_EMBEDDINGS)),
        activation=activation,
        norm="rms",
        norm_epsilon=config.get("layer_norm_epsilon", 1e-6),
        norm_first=True,
        scale_attention=False,
        projection_scale=config["d_model"] ** -0.5 if shrinks else 1.0,
        down_overflows_fp16=True,  # its products reach 142,000 in flan-t5-base
    )


def marks(tensors: Tensors, precision: str) -> tuple[str, ...]:
    """Stores hold wrong outputs for these two cases, under the fingerprint without a mark."""
    stored = [name for name in _EMBEDDINGS if name in tensors]
    cases = {
        "one side's embedding": len(stored) == 1 and "shared.weight" not in stored,
        "float32 down projection": precision == "fp16",
    }
    return tuple(case for case, applies in cases.items() if applies)


def _is_mt5(config: dict[str, Any]) -> bool:
    return config["model_type"] == "mt5"


def _stack(config: dict[str, Any], tensors: Tensors, side: str, depth: int) -> Stack:
    is_decoder = side == "decoder"

    def attention(sublayer: str, kind: str) -> Attention:
        q, k, v, o = (tensors.unbiased(f"{sublayer}.{kind}.{part}") for part in "qkvo")
        return Attention(tensors.unbiased(f"{sublayer}.layer_norm"), q, k, v, o)

    def feed_forward(sublayer: str) -> FeedForward:
        dense = f"{sublayer}.DenseReluDense"
        gated = f"{dense}.wi_1.weight" in tensors
        return FeedForward(
            norm=tensors.unbiased(f"{sublayer}.layer_norm"),
            up=tensors.unbiased(f"{dense}.wi_0" if gated else f"{dense}.wi"),
            down=tensors.unbiased(f"{dense}.wo"),
            gate=tensors.unbiased(f"{dense}.wi_1") if gated else None,
        )

    def layer(block: str) -> Layer:
        return Layer(
            attention=attention(f"{block}.0", "SelfAttention"),
            cross_attention=attention(f"{block}.1", "EncDecAttention") if is_decoder else None,
            feed_forward=feed_forward(f"{block}.{2 if is_decoder else 1}"),
        )

    by_bucket = tensors.first(
        f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
    )
    reach = config.get("relative_attention_max_distance", 128)
    return Stack(
        embedding=tensors.first(f"{side}.embed_tokens.weight", *_EMBEDDINGS, "lm_head.weight"),
        layers=Layers(lambda index: layer(f"{side}.block.{index}.layer"), range(depth)),
        heads=config["num_heads"],
        relative_bias=by_bucket[_buckets(len(by_bucket), reach, both_ways=not is_decoder)],
        final_norm=tensors.unbiased(f"{side}.final_layer_norm"),
    )


def _buckets(count: int, reach: int, both_ways: bool) -> Tensor:
    """The bucket of each offset from -reach to reach (Raffel et al. 2020, section 2.1).

    Near distances have a bucket each, and the others share buckets that widen logarithmically.
    """
    offsets = torch.arange(-reach, reach + 1)
    per_side = count // 2 if both_ways else count
    distances = offsets.abs() if both_ways else (-offsets).clamp(min=0)
    near = per_side // 2
    share = torch.log(distances.clamp(min=near) / near) / math.log(reach / near)
    far = (near + (share * (per_side - near)).long()).clamp(max=per_side - 1)
    buckets = torch.where(distances < near, distances, far)
    return buckets + per_side * (offsets > 0) if both_ways else buckets
