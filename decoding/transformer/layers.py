"""A Transformer's weights, fused and packed for one device and precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from decoding.kernels.cpu import int8
from decoding.kernels.cpu import int8_screen as screening
from decoding.kernels.cpu.attention import Heads
from decoding.kernels.cpu.norm import Norm
from decoding.kernels.cpu.products import Linear, narrowest
from decoding.kernels.cpu.sparse import AfterRelu
from decoding.kernels.devices import Projection, kernels_for
from decoding.kernels.memory import take_rows, to_device
from decoding.protocol import Indices
from decoding.transformer.weights import (
    Affine,
    Attention,
    FeedForward,
    Layer,
    Rotary,
    Stack,
    TransformerWeights,
)

Function = Callable[[Tensor], Tensor]

# What a language model's keys, values and embeddings are held in.
_HELD = {"fp32": torch.float32, "fp16": torch.float16}
_HELD |= {"bf16": torch.bfloat16, "int8": torch.bfloat16}


class Builder:
    def __init__(self, weights: TransformerWeights, device: str, precision: str) -> None:
        self.weights, self.device, self.precision = weights, device, precision
        self.kernels = kernels_for(device)
        self.narrow = self.kernels.activation_types.get(precision, torch.float32)  # activations
        # A residual stream that is never normalized grows large, and would drown small updates.
        self.stream = torch.float32 if weights.norm_first else self.narrow
        self.held = self.narrow if weights.encoder else _HELD[precision]
        self.calibrates = precision == "int8" and not weights.convolutions  # it has no audio to try
        self.parameters = self.widest = 0  # of the layers built so far
        self._embeddings: dict[tuple[int, torch.Size], Tensor] = {}

    def own(self, tensor: Tensor) -> Tensor:
        """A copy on the device. A view would keep the checkpoint's whole file in memory."""
        return tensor.to(self.device, copy=True).float()

    def embedding(self, table: Tensor) -> Tensor:
        """No wider than it is stored, and copied once if both stacks have it."""
        key = table.data_ptr(), table.shape
        if key not in self._embeddings:
            narrow = table.to(self.held) if table.itemsize > self.held.itemsize else table
            narrow = narrowest(narrow) if narrow.dtype == torch.float32 else narrow
            self._embeddings[key] = narrow.to(self.device, copy=narrow is table)
        return self._embeddings[key]

    def linear(self, *parts: Affine, precision: str | None = None) -> Linear:
        """One layer whose outputs are those of `parts`, side by side."""
        self.parameters += sum(part.weight.numel() for part in parts)
        self.widest = max(self.widest, sum(len(part.weight) for part in parts))
        if self.calibrates:
            return int8.Calibrated(partial(_side_by_side, parts), self.device)
        return self.kernels.linear(*_side_by_side(parts), precision or self.precision)

    def projection(self) -> Projection:
        """Under int8 it stays float32, whose errors would count the most, and is screened."""
        weight, bias = self.weights.projection.weight, self.weights.projection.bias
        precision = "fp32" if self.precision == "int8" else self.precision
        plain = self.kernels.is_cpu and precision == "fp32" and not self.weights.projection_cap
        if plain and screening.pays(weight):
            return screening.Screened(self.embedding(weight), bias)
        return self.kernels.projection(weight, bias, precision)

    def norm(self, norm: Affine | None, dtype: torch.dtype | None = None) -> Function:
        dtype = dtype or self.narrow
        if norm is None:
            return lambda hidden: hidden.to(dtype)
        weight = self.own(norm.weight)
        bias = torch.zeros_like(weight) if norm.bias is None else self.own(norm.bias)
        epsilon, centered = self.weights.norm_epsilon, self.weights.norm == "layer"
        normalize, packed = self.kernels.normalize, Norm(weight, bias, epsilon, centered, dtype)
        return lambda hidden: normalize(hidden, packed)

    def residual(self, block: Attention | FeedForward, output: Linear) -> "Residual":
        output_norm = self.norm(block.output_norm, self.stream) if block.output_norm else None
        return Residual(self.norm(block.norm), self.weights.norm_first, output, output_norm)

    def feed_forward(self, block: FeedForward) -> tuple[Function, Linear]:
        """Up to the wide layer, and down from it."""
        up = self.linear(block.up)
        setup = self.weights.activation, block.gate, self.precision
        if self.kernels.is_cpu and setup == ("relu", None, "fp32"):
            return up, AfterRelu(block.down.weight, block.down.bias)
        overflows = self.precision == "fp16" and self.weights.down_overflows_fp16
        down = self.linear(block.down, precision="fp32" if overflows else None)
        activation = self.kernels.activations[self.weights.activation]
        if block.gate is None:
            return lambda hidden: activation(up(hidden)), down
        gate = self.linear(block.gate)
        return lambda hidden: activation(up(hidden)).mul_(gate(hidden)), down


def _side_by_side(parts: Sequence[Affine]) -> tuple[Tensor, Tensor | None]:
    weight = torch.cat([part.weight for part in parts]) if parts[1:] else parts[0].weight
    biases = [torch.zeros(len(p.weight)) if p.bias is None else p.bias for p in parts]
    return weight, torch.cat(biases) if any(part.bias is not None for part in parts) else None


@dataclass(frozen=True)
class Residual:
    """A sublayer's output product, and the skip connection and normalization around it."""

    norm: Function
    norm_first: bool
    output: Linear
    output_norm: Function | None

    def enter(self, hidden: Tensor) -> Tensor:
        return self.norm(hidden) if self.norm_first else hidden

    def leave(self, hidden: Tensor, inner: Tensor) -> Tensor:
        """Overwrites `hidden`."""
        if self.output_norm:
            hidden += self.output_norm(self.output(inner))
        else:
            hidden = self.output.add_to(hidden, inner)
        return hidden if self.norm_first else self.norm(hidden)


class PackedLayer:
    def __init__(self, layer: Layer, heads: int, build: Builder) -> None:
        own = layer.attention
        self.head_width = len(own.query.weight) // heads
        self.key_heads = len(own.key.weight) // self.head_width
        usual_scale = self.head_width**-0.5 if build.weights.scale_attention else 1.0
        self.heads = Heads(heads, own.scale or usual_scale, own.window, own.cap)
        self.rotary = own.rotary
        queries, keys = len(own.query.weight), len(own.key.weight)
        norms = (own.query_norm, slice(queries)), (own.key_norm, slice(queries, queries + keys))
        self.head_norms = [(build.norm(norm), columns) for norm, columns in norms if norm]
        self.query_key_value = build.linear(own.query, own.key, own.value)
        self.around_self = build.residual(own, build.linear(own.output))
        self.widen, narrow = build.feed_forward(layer.feed_forward)
        self.around_feed_forward = build.residual(layer.feed_forward, narrow)
        if cross := layer.cross_attention:
            self.cross_query = build.linear(cross.query)
            self.cross_key_value = build.linear(cross.key, cross.value)
            self.around_cross = build.residual(cross, build.linear(cross.output))

    def project(self, hidden: Tensor) -> Tensor:
        projected = self.query_key_value(self.around_self.enter(hidden))
        for norm, columns in self.head_norms:
            heads = projected[:, columns].contiguous().view(-1, self.head_width)
            projected[:, columns] = norm(heads).view(len(projected), -1)
        return projected


# Takes a layer's number and its projections [tokens, ...]; returns [tokens, heads * head width].
Attend = Callable[[int, Tensor], Tensor]


class PackedStack:
    """The encoder or the decoder, run on tokens of any sentences and positions at once."""

    def __init__(self, stack: Stack, build: Builder) -> None:
        self.device, self.cache_dtype, self.kernels = build.device, build.held, build.kernels
        self.embedding = build.embedding(stack.embedding)
        self.embedding_scale = stack.embedding_scale
        self.positions = None if stack.positions is None else build.own(stack.positions)
        bias = torch.zeros(1, stack.heads) if stack.relative_bias is None else stack.relative_bias
        self.relative_bias = build.own(bias)
        self.embedding_norm = build.norm(stack.embedding_norm, build.stream)
        self.layers = [PackedLayer(layer, stack.heads, build) for layer in stack.layers]
        self.final_norm = build.norm(stack.final_norm)
        self.heads, self.key_heads = stack.heads, self.layers[0].key_heads
        self.head_width = self.layers[0].head_width
        self.query_width = self.heads * self.head_width
        # For a token in a layer: the stream and what is made from it, and three wide activations.
        self.bytes_in_passing = (
            16 * self.embedding.shape[1] + 3 * build.narrow.itemsize * build.widest
        )
        rotaries = {layer.rotary for layer in self.layers if layer.rotary}
        self.frequencies = {rotary: build.own(rotary.frequencies) for rotary in rotaries}

    def run(
        self,
        tokens: Indices,
        positions: Indices,
        attend_self: Attend,
        attend_source: Attend | None = None,
    ) -> Tensor:
        hidden = self._embed(tokens, positions)  # [tokens, width]
        first = self._project_first(hidden, tokens, positions)
        turns = {rotary: self._turns(rotary, positions) for rotary in self.frequencies}
        return self.transform(hidden, first, attend_self, attend_source, turns)

    def transform(
        self,
        hidden: Tensor,
        first: Tensor,  # the first layer's projections of `hidden`
        attend_self: Attend,
        attend_source: Attend | None = None,
        turns: dict[Rotary, Tensor] | None = None,
    ) -> Tensor:
        for index, layer in enumerate(self.layers):
            projected = layer.project(hidden) if index else first
            if turns and layer.rotary:
                self.kernels.rotate(projected, self.heads + self.key_heads, turns[layer.rotary])
            hidden = layer.around_self.leave(hidden, attend_self(index, projected))
            if attend_source:
                queries = layer.cross_query(layer.around_cross.enter(hidden))
                hidden = layer.around_cross.leave(hidden, attend_source(index, queries))
            wide = layer.widen(layer.around_feed_forward.enter(hidden))
            hidden = layer.around_feed_forward.leave(hidden, wide)
        return self.final_norm(hidden)

    def _embed(self, tokens: Indices, positions: Indices) -> Tensor:
        hidden = take_rows(self.embedding, tokens).float().mul_(self.embedding_scale)
        if self.positions is not None:
            hidden += take_rows(self.positions, positions)
        return self.embedding_norm(hidden)

    def _turns(self, rotary: Rotary, positions: Indices) -> Tensor:
        angles = to_device(positions, self.device).float()[:, None] * self.frequencies[rotary]
        return torch.stack([angles.cos(), angles.sin()], dim=1).mul_(rotary.scale)

    def _project_first(self, hidden: Tensor, tokens: Indices, positions: Indices) -> Tensor:
        """Until the first attention, equal tokens at equal positions are one piece of work."""
        if not self.kernels.is_cpu:  # finding them would cost the host more than the device saves
            return self.layers[0].project(hidden)
        keys = tokens if self.positions is None else positions * len(self.embedding) + tokens
        _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
        return take_rows(self.layers[0].project(take_rows(hidden, first)), copies)
