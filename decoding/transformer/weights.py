"""An encoder-decoder Transformer as data: all that its families differ in."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor


@dataclass(frozen=True)
class Affine:
    """A linear layer (weight [out, in]) or a normalization (weight [width])."""

    weight: Tensor
    bias: Tensor | None = None


@dataclass(frozen=True)
class Attention:
    norm: Affine
    query: Affine
    key: Affine
    value: Affine
    output: Affine


@dataclass(frozen=True)
class FeedForward:
    norm: Affine
    up: Affine  # the activation acts on this one
    down: Affine
    gate: Affine | None = None  # multiplies the activation's result


@dataclass(frozen=True)
class Layer:
    attention: Attention
    feed_forward: FeedForward
    cross_attention: Attention | None = None


@dataclass(frozen=True)
class Stack:
    """The encoder or the decoder."""

    embedding: Tensor  # [vocabulary, width]
    layers: tuple[Layer, ...]
    heads: int
    embedding_scale: float = 1.0
    positions: Tensor | None = None  # [positions, width], added to the embeddings; row 0 is first
    # [2 * reach + 1, heads], added to self-attention scores. The row is
    # reach + key position - query position, clamped to the table.
    relative_bias: Tensor | None = None
    embedding_norm: Affine | None = None
    final_norm: Affine | None = None


@dataclass(frozen=True)
class TransformerWeights:
    """Float32 tensors on the CPU. The decoder's start token is the source's `context`."""

    encoder: Stack
    decoder: Stack
    projection: Affine  # to the vocabulary
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"]
    norm: Literal["layer", "rms"]
    norm_epsilon: float
    norm_first: bool  # normalize a sublayer's input, rather than its sum with the residual
    scale_attention: bool  # divide attention scores by the root of a head's width
    projection_scale: float = 1.0  # multiplies the decoder's output before the projection
    down_overflows_fp16: bool = False  # so that layer stays float32 under precision=fp16
