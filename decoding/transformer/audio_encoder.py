"""A Transformer whose encoder reads audio, as Whisper's does. The decoder is the usual one.

Every clip fills the encoder's positions, 1,500 in Whisper. So a clip's keys and values lie in one
block, which all of its rows read together in a matrix product.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from decoding.kernels.cpu.source_attention import Sources
from decoding.kernels.mel import RATE, log_mel
from decoding.protocol import Footprint, Indices, Source
from decoding.transformer.layers import Attend
from decoding.transformer.network import TransformerBatch, TransformerNetwork
from decoding.transformer.prefix_cache import as_block
from decoding.transformer.weights import TransformerWeights

STRIDES = (1, 2)  # of the convolutions, each three frames wide
Blocks = list[Tensor]  # by layer: [key or value, heads, positions, width]


class AudioNetwork(TransformerNetwork):
    def __init__(self, weights: TransformerWeights, device: str, precision: str) -> None:
        super().__init__(weights, device, precision)
        assert weights.encoder and weights.encoder.positions is not None
        self.positions, self.bins = (
            len(weights.encoder.positions),
            weights.convolutions[0].weight.shape[1],
        )
        self.convolutions = [
            self.kernels.linear(each.weight.flatten(1), each.bias, "fp32")
            for each in weights.convolutions
        ]

    def for_sources(self, sources: Sequence[Source]) -> "AudioNetwork":
        """Equal opening tokens share nothing here, since each has attended to its own clip."""
        return self

    def footprint(self, source: Source, length: int) -> Footprint:
        shared, per_row, scores = super().footprint(source, length)
        return Footprint(shared + self.positions * self.token_bytes, per_row, scores)

    def new_batch(self) -> "AudioBatch":
        return AudioBatch(self)

    def listen(self, source: Any) -> Blocks:
        """`source` has `samples`, as an `AudioSource` does."""
        assert self.encoder and self.encoder.positions is not None
        encoder, decoder = self.encoder, self.decoder
        frames = self.positions * STRIDES[-1]
        hidden = log_mel(source.samples(RATE), self.bins, frames).to(self.device)
        for convolution, stride in zip(self.convolutions, STRIDES, strict=True):
            windows = functional.pad(hidden, (0, 0, 1, 1)).unfold(0, 3, stride)  # [frames, in, 3]
            hidden = functional.gelu(convolution(windows.flatten(1)))
        hidden = encoder.embedding_norm(hidden + self.encoder.positions)
        attend = self.attention_within(Sources([self.positions], encoder.relative_bias))
        encoded = encoder.transform(hidden, encoder.layers[0].project(hidden), attend)
        return [
            as_block(layer.cross_key_value(encoded).to(decoder.cache_dtype), decoder).contiguous()
            for layer in decoder.layers
        ]


class AudioBatch(TransformerBatch):
    network: AudioNetwork

    def __init__(self, network: AudioNetwork) -> None:
        super().__init__(network)
        self.clips: list[Blocks] = []
        self.clip_of_row = np.zeros(0, np.int64)

    def encode(self, parents: Indices, admitted: Sequence[Source]) -> None:
        live, kept = np.unique(self.clip_of_row[parents], return_inverse=True)
        self.clips = [self.clips[clip] for clip in live]  # frees the others before any is added
        self.clips += map(self.network.listen, admitted)
        self.clip_of_row = np.concatenate([kept, np.arange(len(live), len(self.clips))])

    def source_attention(self, rows: Indices) -> Attend:
        clips, decoder = self.clip_of_row[rows], self.network.decoder
        starts = np.flatnonzero(np.diff(clips, prepend=-1))
        blocks = [self.clips[clip] for clip in clips[starts]]

        def attend(layer: int, queries: Tensor) -> Tensor:
            heads = decoder.layers[layer].heads
            by_head = queries.unflatten(1, (heads.count, -1)).transpose(0, 1)[None]
            by_clip = by_head.tensor_split(starts[1:].tolist(), 2)  # [1, heads, rows, width]
            mixed = [
                functional.scaled_dot_product_attention(
                    own, block[layer][:1], block[layer][1:], scale=heads.scale
                )
                for own, block in zip(by_clip, blocks, strict=True)
            ]
            return torch.cat(mixed, dim=2)[0].transpose(0, 1).flatten(1)

        return attend
