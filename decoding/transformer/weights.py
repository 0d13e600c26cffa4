"""A Transformer as data: all that its families differ in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor


@dataclass(frozen=True)
class Affine:
    """A linear layer (weight [out, in]) or a normalization (weight [width])."""

    weight: Tensor
    bias: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Rotary:
    frequencies: Tensor  # [head width / 2]: the angle for each position
    scale: float = 1.0  # multiplies queries and keys


@dataclass(frozen=True)
class Attention:
    """`key` and `value` may have fewer heads than `query`, each serving several in a row."""

    norm: Affine
    query: Affine
    key: Affine
    value: Affine
    output: Affine
    output_norm: Affine | None = None  # before the sum with the residual
    query_norm: Affine | None = None  # of each head, before it is rotated
    key_norm: Affine | None = None
    rotary: Rotary | None = None
    scale: float | None = None  # multiplies the scores, in place of `scale_attention`
    window: int | None = None  # a token sees this many, itself included
    cap: float | None = None  # scores become cap * tanh(score / cap)


@dataclass(frozen=True)
class FeedForward:
    norm: Affine
    up: Affine  # the activation acts on this one
    down: Affine
    gate: Affine | None = None  # multiplies the activation's result
    output_norm: Affine | None = None  # before the sum with the residual


@dataclass(frozen=True)
class Layer:
    attention: Attention
    feed_forward: FeedForward
    cross_attention: Attention | None = None


class Layers(Sequence[Layer]):
    """Read when asked for and not kept, so that a model is loaded a layer at a time."""

    def __init__(self, read: Callable[[int], Layer], numbers: range) -> None:
        self._read, self._numbers = read, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._numbers[index]
        return Layers(self._read, chosen) if isinstance(chosen, range) else self._read(chosen)


@dataclass(frozen=True)
class Stack:
    """The encoder or the decoder."""

    embedding: Tensor  # [vocabulary, width]
    layers: Sequence[Layer]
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
    """Tensors on the CPU, of the type they are stored in. The decoder starts on a `context`."""

    encoder: Stack | None  # a language model has none
    decoder: Stack
    projection: Affine  # to the vocabulary
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"]
    norm: Literal["layer", "rms"]
    norm_epsilon: float
    norm_first: bool  # normalize a sublayer's input, rather than its sum with the residual
    scale_attention: bool  # divide attention scores by the root of a head's width
    projection_scale: float = 1.0  # multiplies the decoder's output before the projection
    projection_cap: float | None = None  # logits become cap * tanh(logit / cap)
    down_overflows_fp16: bool = False  # so that layer stays float32 under precision=fp16
    # Weights [out, in, 3]. With these the encoder reads audio, and its `embedding` is unused.
    convolutions: tuple[Affine, ...] = ()
