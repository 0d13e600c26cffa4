"""BART, mBART, Marian, M2M100/NLLB and Whisper, which share their tensors' names, as weights."""

from collections.abc import Callable
from dataclasses import dataclass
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

Config = dict[str, Any]


def _learned_positions(config: Config, tensors: Tensors, name: str) -> Tensor:
    return tensors.first(name)[2:]  # fairseq keeps two rows for padding


def _stored_positions(config: Config, tensors: Tensors, name: str) -> Tensor:
    return tensors.first(name)


def _marian_positions(config: Config, tensors: Tensors, name: str) -> Tensor:
    if name in tensors:
        return tensors.first(name)
    width = config["d_model"]
    rates = 10_000 ** -(torch.arange(0, width, 2, dtype=torch.float64) / width)
    return _sinusoids(torch.arange(config["max_position_embeddings"]), rates)


def _fairseq_positions(config: Config, tensors: Tensors, name: str) -> Tensor:
    half = config["d_model"] // 2
    rates = 10_000 ** -(torch.arange(half, dtype=torch.float64) / (half - 1))
    first = config.get("pad_token_id", 1) + 1
    return _sinusoids(first + torch.arange(config["max_position_embeddings"]), rates)


def _sinusoids(positions: Tensor, rates: Tensor) -> Tensor:
    angles = positions[:, None] * rates  # [positions, width / 2]
    return torch.cat([angles.sin(), angles.cos()], dim=1).float()


@dataclass(frozen=True)
class Variant:
    positions: Callable[[Config, Tensors, str], Tensor]
    norm_first: bool  # such stacks also end in a normalization
    normalizes_embeddings: bool


VARIANTS = {
    "bart": Variant(_learned_positions, norm_first=False, normalizes_embeddings=True),
    "mbart": Variant(_learned_positions, norm_first=True, normalizes_embeddings=True),
    "marian": Variant(_marian_positions, norm_first=False, normalizes_embeddings=False),
    "m2m_100": Variant(_fairseq_positions, norm_first=True, normalizes_embeddings=False),
    "whisper": Variant(_stored_positions, norm_first=True, normalizes_embeddings=False),
}

_TIED = ("shared.weight", "decoder.embed_tokens.weight", "encoder.embed_tokens.weight")


def activation_name(config: Config) -> str:
    return config.get("activation_function", "")


def weights(config: Config, tensors: Tensors, activation: Any) -> TransformerWeights:
    variant = VARIANTS[config["model_type"]]
    bias = tensors.first("final_logits_bias")[0] if "final_logits_bias" in tensors else None
    return TransformerWeights(
        encoder=_stack(config, tensors, "encoder", variant),
        decoder=_stack(config, tensors, "decoder", variant),
        projection=Affine(tensors.first("lm_head.weight", "proj_out.weight", *_TIED), bias),
        activation=activation,
        norm="layer",
        norm_epsilon=1e-5,
        norm_first=variant.norm_first,
        scale_attention=True,
    )


def _stack(config: Config, tensors: Tensors, side: str, variant: Variant) -> Stack:
    def attention(name: str) -> Attention:
        q, v, o = (tensors.affine(f"{name}.{part}_proj") for part in ("q", "v", "out"))
        k = tensors.linear(f"{name}.k_proj")  # Whisper's has no bias
        return Attention(tensors.affine(f"{name}_layer_norm"), q, k, v, o)

    def layer(name: str) -> Layer:
        parts = (tensors.affine(f"{name}.{part}") for part in ("final_layer_norm", "fc1", "fc2"))
        return Layer(
            attention=attention(f"{name}.self_attn"),
            cross_attention=attention(f"{name}.encoder_attn") if side == "decoder" else None,
            feed_forward=FeedForward(*parts),
        )

    def norm_if(present: bool, name: str) -> Affine | None:
        return tensors.affine(f"{side}.{name}") if present else None

    return Stack(
        embedding=tensors.first(f"{side}.embed_tokens.weight", *_TIED, "lm_head.weight"),
        layers=Layers(lambda i: layer(f"{side}.layers.{i}"), range(config[f"{side}_layers"])),
        heads=config[f"{side}_attention_heads"],
        embedding_scale=config["d_model"] ** 0.5 if config.get("scale_embedding") else 1.0,
        positions=variant.positions(config, tensors, f"{side}.embed_positions.weight"),
        embedding_norm=norm_if(variant.normalizes_embeddings, "layernorm_embedding"),
        final_norm=norm_if(variant.norm_first, "layer_norm"),
    )
