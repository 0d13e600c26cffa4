"""A Transformer's weights, fused and packed for one device and precision."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from decoding.kernels.activations import ACTIVATIONS
from decoding.kernels.linear import Linear, make_linear
from decoding.kernels.memory import to_device
from decoding.kernels.norm import normalize
from decoding.kernels.sparse import AfterRelu
from decoding.protocol import Indices
from decoding.transformer.weights import Affine, FeedForward, Layer, Stack, TransformerWeights

Function = Callable[[Tensor], Tensor]


class Builder:
    def __init__(self, weights: TransformerWeights, device: str, precision: str) -> None:
        self.weights, self.device, self.precision = weights, device, precision
        self._copies: dict[tuple[int, torch.Size], Tensor] = {}

    def own(self, tensor: Tensor) -> Tensor:
        """A copy on the device. A view would keep the checkpoint's whole file in memory."""
        key = tensor.data_ptr(), tensor.shape  # tied embeddings are copied once
        if key not in self._copies:
            self._copies[key] = tensor.to(self.device, copy=True)
        return self._copies[key]

    def linear(self, *parts: Affine) -> Linear:
        """One layer whose outputs are those of `parts`, side by side."""
        weight = torch.cat([part.weight for part in parts]) if parts[1:] else parts[0].weight
        biases = [torch.zeros(len(p.weight)) if p.bias is None else p.bias for p in parts]
        bias = torch.cat(biases) if any(part.bias is not None for part in parts) else None
        return make_linear(weight, bias, self.device, self.precision)

    def norm(self, norm: Affine | None) -> Function:
        if norm is None:
            return lambda hidden: hidden
        weight = self.own(norm.weight)
        bias = torch.zeros_like(weight) if norm.bias is None else self.own(norm.bias)
        epsilon, centered = self.weights.norm_epsilon, self.weights.norm == "layer"
        return lambda hidden: normalize(hidden, weight, bias, epsilon, centered)

    def residual(self, norm: Affine) -> "Residual":
        return Residual(self.norm(norm), self.weights.norm_first)

    def feed_forward(self, block: FeedForward) -> Function:
        up = self.linear(block.up)
        setup = self.weights.activation, block.gate, self.device, self.precision
        if setup == ("relu", None, "cpu", "fp32"):
            sparse_down = AfterRelu(block.down.weight, block.down.bias)
            return lambda hidden: sparse_down(up(hidden))
        activation, down = ACTIVATIONS[self.weights.activation], self.linear(block.down)
        if block.gate is None:
            return lambda hidden: down(activation(up(hidden)))
        gate = self.linear(block.gate)
        return lambda hidden: down(activation(up(hidden)).mul_(gate(hidden)))


class Residual:
    """The skip connection and normalization around a sublayer."""

    def __init__(self, norm: Function, norm_first: bool) -> None:
        self.norm, self.norm_first = norm, norm_first

    def enter(self, hidden: Tensor) -> Tensor:
        return self.norm(hidden) if self.norm_first else hidden

    def leave(self, hidden: Tensor, update: Tensor) -> Tensor:
        update += hidden
        return update if self.norm_first else self.norm(update)


class PackedLayer:
    def __init__(self, layer: Layer, build: Builder) -> None:
        own = layer.attention
        self.around_self = build.residual(own.norm)
        self.query_key_value = build.linear(own.query, own.key, own.value)
        self.self_output = build.linear(own.output)
        self.around_feed_forward = build.residual(layer.feed_forward.norm)
        self.feed_forward = build.feed_forward(layer.feed_forward)
        if cross := layer.cross_attention:
            self.around_cross = build.residual(cross.norm)
            self.cross_query = build.linear(cross.query)
            self.cross_key_value = build.linear(cross.key, cross.value)
            self.cross_output = build.linear(cross.output)

    def project(self, hidden: Tensor) -> Tensor:
        return self.query_key_value(self.around_self.enter(hidden))


# Takes a layer's number and its projections [tokens, ...]; returns [tokens, heads * head width].
Attend = Callable[[int, Tensor], Tensor]


class PackedStack:
    """The encoder or the decoder, run on tokens of any sentences and positions at once."""

    def __init__(self, stack: Stack, build: Builder) -> None:
        self.device, self.heads = build.device, stack.heads
        self.head_width = len(stack.layers[0].attention.query.weight) // stack.heads
        self.attention_scale = self.head_width**-0.5 if build.weights.scale_attention else 1.0
        self.embedding, self.embedding_scale = build.own(stack.embedding), stack.embedding_scale
        self.positions = None if stack.positions is None else build.own(stack.positions)
        bias = torch.zeros(1, stack.heads) if stack.relative_bias is None else stack.relative_bias
        self.relative_bias = bias.to(build.device, copy=True)
        self.embedding_norm = build.norm(stack.embedding_norm)
        self.layers = [PackedLayer(layer, build) for layer in stack.layers]
        self.final_norm = build.norm(stack.final_norm)

    def run(
        self,
        tokens: Indices,
        positions: Indices,
        attend_self: Attend,
        attend_source: Attend | None = None,
    ) -> Tensor:
        hidden, projected = self._begin(tokens, positions)  # [tokens, width], [tokens, 3 * inner]
        for index, layer in enumerate(self.layers):
            mixed = attend_self(index, layer.project(hidden) if index else projected)
            hidden = layer.around_self.leave(hidden, layer.self_output(mixed))
            if attend_source:
                mixed = attend_source(index, layer.cross_query(layer.around_cross.enter(hidden)))
                hidden = layer.around_cross.leave(hidden, layer.cross_output(mixed))
            update = layer.feed_forward(layer.around_feed_forward.enter(hidden))
            hidden = layer.around_feed_forward.leave(hidden, update)
        return self.final_norm(hidden)

    def _begin(self, tokens: Indices, positions: Indices) -> tuple[Tensor, Tensor]:
        """Until the first attention, equal tokens at equal positions are one piece of work."""
        keys = tokens if self.positions is None else positions * len(self.embedding) + tokens
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        hidden = self.embedding.index_select(0, to_device(tokens[first], self.device))
        hidden *= self.embedding_scale
        if self.positions is not None:
            hidden += self.positions.index_select(0, to_device(positions[first], self.device))
        hidden = self.embedding_norm(hidden)
        copies = to_device(inverse, self.device)
        return hidden.index_select(0, copies), self.layers[0].project(hidden).index_select(
            0, copies
        )
