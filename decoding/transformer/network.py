"""Incremental decoding for any `TransformerWeights`."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from decoding.kernels.attention import attend
from decoding.kernels.linear import Wide
from decoding.kernels.memory import to_device
from decoding.protocol import Deferred, Footprint, Indices, Source
from decoding.transformer.cache import Cache
from decoding.transformer.layers import Builder, PackedStack
from decoding.transformer.weights import TransformerWeights


class TransformerNetwork:
    admits_midway = True
    returns_logprobs = False

    def __init__(self, weights: TransformerWeights, device: str, precision: str) -> None:
        build = Builder(weights, device, precision)
        self.device = device
        self.encoder = PackedStack(weights.encoder, build)
        self.decoder = PackedStack(weights.decoder, build)
        self.projection = Wide(
            weights.projection.weight, weights.projection.bias, device, precision
        )
        self.projection_scale = weights.projection_scale
        self.vocabulary = len(weights.projection.weight)
        bias = self.decoder.relative_bias
        self.bias_by_distance = bias[: len(bias) // 2 + 1].flip(0).contiguous()
        self.no_bias = torch.zeros(1, self.decoder.heads, device=device)

    def footprint(self, source: Source, length: int) -> Footprint:
        per_token = 4 * len(self.decoder.layers) * 2 * self.decoder.heads * self.decoder.head_width
        own = 0.3 * length  # a beam's rows share most of their ancestors
        shared = len(source.tokens) + length - own
        in_passing = 4 * 3 * self.projection.tile  # a tile of scores, and what is made from it
        return Footprint(per_token * shared, per_token * own + in_passing, 4 * self.vocabulary)

    def new_batch(self) -> "TransformerBatch":
        return TransformerBatch(self)

    def encode(self, sources: Sequence[Source]) -> Tensor:
        """[all the sources' tokens, width]. Nothing is padded, so no source affects another."""
        encoder, lengths = self.encoder, [len(source.tokens) for source in sources]
        runs = [(length, len(list(equal))) for length, equal in groupby(lengths)]
        bias, scale = self._encoder_bias(max(lengths)), encoder.attention_scale

        def attend_self(_layer: int, projected: Tensor) -> Tensor:
            parts = projected.split([length * count for length, count in runs])
            mixed = []
            for part, (length, count) in zip(parts, runs, strict=True):
                # Each is [sources, heads, length, head width].
                query, key, value = part.view(count, length, 3, encoder.heads, -1).permute(
                    2, 0, 3, 1, 4
                )
                mask = None if bias is None else bias[:, :, :length, :length]
                heads = functional.scaled_dot_product_attention(
                    query, key, value, mask, scale=scale
                )
                mixed.append(heads.transpose(1, 2).reshape(len(part), -1))
            return torch.cat(mixed)

        tokens = np.concatenate([source.tokens for source in sources])
        return encoder.run(tokens, np.concatenate([np.arange(n) for n in lengths]), attend_self)

    def _encoder_bias(self, length: int) -> Tensor | None:
        """[1, heads, query, key]"""
        table = self.encoder.relative_bias
        if not (reach := len(table) // 2):
            return None
        steps = torch.arange(length, device=self.device)
        return table.T[None, :, (steps - steps[:, None]).clamp(-reach, reach) + reach].contiguous()


class TransformerBatch:
    """Rows of any sentences at any depths. Each attends to its own ancestors and source.

    It is its own `Deferred`: a step only lays out the rows.
    """

    def __init__(self, network: TransformerNetwork) -> None:
        self.network = network
        decoder = network.decoder
        shape = len(decoder.layers), decoder.heads, decoder.head_width
        self.outputs = Cache(*shape, network.device)
        self.sources = Cache(*shape, network.device)
        self.inputs = self.new_entries = np.zeros(0, np.int64)  # by row

    @torch.inference_mode()
    def step(self, parents: Indices, tokens: Indices, admitted: Sequence[Source]) -> Deferred:
        self._admit(parents, admitted)
        starts = np.array([source.context[-1] for source in admitted], np.int64)
        self.inputs = np.concatenate([tokens, starts])
        self.new_entries = self.outputs.advance(parents, len(admitted), np.ones_like(self.inputs))
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.inputs), self.network.vocabulary

    @torch.inference_mode()
    def tiles(self, rows: Indices) -> Iterator[Tensor]:
        network, outputs, sources = self.network, self.outputs, self.sources
        ancestors, source_tokens = outputs.reach(rows), sources.reach(rows)
        scale = network.decoder.attention_scale
        new_entries = to_device(self.new_entries[rows], network.device)

        def attend_self(layer: int, projected: Tensor) -> Tensor:
            outputs.write(layer, new_entries, projected[:, projected.shape[1] // 3 :])
            return attend(
                projected, outputs.layers[layer], ancestors, network.bias_by_distance, scale
            )

        def attend_source(layer: int, queries: Tensor) -> Tensor:
            return attend(queries, sources.layers[layer], source_tokens, network.no_bias, scale)

        positions = outputs.lengths[rows].astype(np.int64) - 1
        hidden = network.decoder.run(self.inputs[rows], positions, attend_self, attend_source)
        return network.projection.tiles(hidden.mul_(network.projection_scale))

    def _admit(self, parents: Indices, admitted: Sequence[Source]) -> None:
        added = np.zeros(len(parents) + len(admitted), np.int64)
        added[len(parents) :] = [len(source.tokens) for source in admitted]
        entries = to_device(
            self.sources.advance(parents, len(admitted), added), self.network.device
        )
        for group in _groups(admitted, 768 if self.network.device == "cpu" else 16_384):
            encoded = self.network.encode(group)
            own, entries = entries[: len(encoded)], entries[len(encoded) :]
            for index, layer in enumerate(self.network.decoder.layers):
                self.sources.write(index, own, layer.cross_key_value(encoded))


def _groups(sources: Sequence[Source], tokens: int) -> Iterator[list[Source]]:
    """Consecutive sources, about `tokens` at a time."""
    ends = accumulate(len(source.tokens) for source in sources)
    for _, group in groupby(zip(ends, sources, strict=True), key=lambda pair: pair[0] // tokens):
        yield [source for _, source in group]
