"""Incremental decoding for any `TransformerWeights`."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from itertools import accumulate, groupby

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.cpu.int8_screen import Screened
from decoding.kernels.cpu.source_attention import Sources
from decoding.kernels.gpu.turns import scratch_bytes
from decoding.kernels.memory import to_device
from decoding.kernels.top_tokens import Summary
from decoding.protocol import Deferred, Footprint, Indices, Source
from decoding.transformer.arithmetic import transformer_size
from decoding.transformer.kv_cache import SPARE, Cache
from decoding.transformer.layers import Attend, Builder, PackedStack
from decoding.transformer.prefix_cache import Beginnings, Tokens, read_prompts, share
from decoding.transformer.weights import TransformerWeights

_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "int8": 1}


class TransformerNetwork:
    admits_midway = True
    returns_logprobs = False

    def __init__(self, weights: TransformerWeights, device: str, precision: str) -> None:
        build = Builder(weights, device, precision)
        self.device, self.kernels = device, build.kernels
        self.encoder = PackedStack(weights.encoder, build) if weights.encoder else None
        self.decoder = PackedStack(weights.decoder, build)
        self.projection = build.projection()
        self.projection_scale, self.projection_cap = (
            weights.projection_scale,
            weights.projection_cap,
        )
        self.size = transformer_size(weights)
        self.vocabulary = len(weights.projection.weight)
        bias = self.decoder.relative_bias
        self.bias_by_distance = bias[: len(bias) // 2 + 1].flip(0).contiguous()
        self.no_bias = torch.zeros(1, self.decoder.heads, device=device)
        self.score_bytes = build.narrow.itemsize
        self.beginnings = self._kept = Beginnings()
        self.weight_bytes = _BYTES[precision] * (
            build.parameters + weights.projection.weight.numel()
        )
        if build.calibrates:
            self._calibrate()

    def _calibrate(self) -> None:
        """Show every layer typical inputs. Random tokens serve as well as sentences do."""
        stacks = [stack for stack in (self.encoder, self.decoder) if stack]
        tokens = min(len(stack.embedding) for stack in stacks)
        length = min([12] + [len(each.positions) for each in stacks if each.positions is not None])
        # Vocabularies list their commonest tokens first, so draw by Zipf's law.
        draws = (tokens ** np.random.default_rng(0).random((8, length))).astype(int).tolist()
        sources = [Source(tuple(each), length, tuple(reversed(each))) for each in draws]
        nothing = np.zeros(0, np.int64)
        self.new_batch().step(nothing, nothing, sources)

    def for_sources(self, sources: Sequence[Source]) -> "TransformerNetwork":
        """The beginnings are also kept for the next call, which will often have the same."""
        network = copy(self)
        network.beginnings = share(self.decoder, list(map(_prompt, sources)), self._kept)
        if network.beginnings.parts:
            self._kept = network._kept = network.beginnings
        return network

    @property
    def batch_memory(self) -> float | None:
        """A language model's whole process should stay within 1.5 times its weights, plus 1 GB.

        The embedding is held apart from the projection, even where the checkpoint ties them.
        """
        if self.encoder:
            return None
        return max(0.3 * self.weight_bytes - self.decoder.embedding.nbytes, 0) + 2**28

    @property
    def token_bytes(self) -> int:
        """Of one token's keys and values."""
        decoder = self.decoder
        numbers = len(decoder.layers) * 2 * decoder.key_heads * decoder.head_width
        return numbers * decoder.cache_dtype.itemsize

    def footprint(self, source: Source, length: int) -> Footprint:
        per_token = self.token_bytes
        covered = self.beginnings.covers(_prompt(source))
        own = 0.3 * length  # a beam's rows share most of their ancestors
        shared = len(source.tokens) - covered + length - own
        in_passing = 4 * 3 * self.projection.tile  # a tile of scores, and what is made from it
        if not self.kernels.is_cpu:
            in_passing = self.score_bytes * self.vocabulary + self.decoder.bytes_in_passing
            per_token = int(SPARE * per_token)
        return Footprint(per_token * shared, per_token * own + in_passing, 4 * self.vocabulary)

    def new_batch(self) -> "TransformerBatch":
        return TransformerBatch(self)

    def encode(self, sources: Sequence[Source]) -> Tensor:
        """[all the sources' tokens, width]. Nothing is padded, so no source affects another."""
        assert self.encoder
        encoder, lengths = self.encoder, [len(source.tokens) for source in sources]
        attend_self = self.attention_within(Sources(lengths, encoder.relative_bias))
        tokens = np.concatenate([source.tokens for source in sources])
        return encoder.run(tokens, np.concatenate([np.arange(n) for n in lengths]), attend_self)

    def attention_within(self, sources: Sources) -> Attend:
        def attend(layer: int, projected: Tensor) -> Tensor:
            assert self.encoder
            return self.kernels.attend_within(projected, sources, self.encoder.layers[layer].heads)

        return attend


class TransformerBatch:
    """Rows of any sentences at any depths. Each attends to its own ancestors and source.

    It is its own `Deferred`: a step only lays out the rows.
    """

    def __init__(self, network: TransformerNetwork) -> None:
        self.network = network
        decoder = network.decoder
        shape = len(decoder.layers), decoder.key_heads, decoder.head_width
        # What the decoder has read: a prompt's tokens beyond its beginnings, and the output's.
        self.outputs = Cache(*shape, network.device, decoder.cache_dtype)
        self.sources = Cache(*shape, network.device, decoder.cache_dtype)
        self.beginnings = network.beginnings
        self.has_beginning = self.beginnings.of([])  # by row
        self.inputs = self.new_entries = np.zeros(0, np.int64)

    @torch.inference_mode()
    def step(self, parents: Indices, tokens: Indices, admitted: Sequence[Source]) -> Deferred:
        if self.network.encoder:
            self.encode(parents, admitted)
        starts = np.array([source.context[-1] for source in admitted], np.int64)
        self.inputs = np.concatenate([tokens, starts])
        prompts = list(map(_prompt, admitted))
        has = self.beginnings.of(prompts)
        self.has_beginning = np.concatenate([self.has_beginning[parents], has])
        unread = np.array(list(map(len, prompts)), np.int64) - self.beginnings.lengths(has)
        added = np.concatenate([np.ones_like(tokens), unread + 1])
        entries, lasts = self.outputs.advance(parents, len(admitted), added), added.cumsum() - 1
        self.new_entries = entries[lasts]
        for group, own in self._groups(unread.tolist(), np.delete(entries, lasts)):
            keep = partial(self.outputs.write, own)
            rows = len(parents) + np.arange(group.start, group.stop).repeat(unread[group])
            across = self.source_attention(rows) if self.network.encoder else None
            read_prompts(self.network.decoder, prompts[group], self.beginnings, keep, across)
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.inputs), self.network.vocabulary

    @torch.inference_mode()
    def tiles(self, rows: Indices) -> Iterator[Tensor]:
        tiles, cap = self.network.projection.tiles(self._hidden(rows)), self.network.projection_cap
        return (tile.div_(cap).tanh_().mul_(cap) for tile in tiles) if cap else tiles

    @torch.inference_mode()
    def summarize(self, rows: Indices, named: Indices, keeps_first: NDArray, size: int) -> Summary:
        if isinstance(projection := self.network.projection, Screened):
            return projection.summarize(self._hidden(rows), named, keeps_first, size)
        return self.network.kernels.summarize(self.tiles(rows), named, size)

    def _hidden(self, rows: Indices) -> Tensor:
        network, outputs, decoder = self.network, self.outputs, self.network.decoder
        attend = network.kernels.attend
        ancestors, has = outputs.reach(rows), self.has_beginning[rows]
        new_entries = to_device(self.new_entries[rows], network.device)
        positions = self.beginnings.lengths(has) + outputs.lengths[rows] - 1
        read_beginnings = self.beginnings.reader(has, positions, network.device)

        def attend_self(layer: int, projected: Tensor) -> Tensor:
            outputs.write(new_entries, layer, projected[:, decoder.query_width :])
            cache, heads = outputs.layers[layer], decoder.layers[layer].heads
            own = attend(projected, cache, ancestors, network.bias_by_distance, heads)
            return read_beginnings(layer, projected, heads, own)

        across = self.source_attention(rows) if network.encoder else None
        hidden = decoder.run(self.inputs[rows], positions, attend_self, across)
        return hidden.mul_(network.projection_scale)

    def source_attention(self, rows: Indices) -> Attend:
        network, tokens = self.network, self.sources.reach(rows)

        def attend(layer: int, queries: Tensor) -> Tensor:
            cache, heads = self.sources.layers[layer], network.decoder.layers[layer].heads
            return network.kernels.attend(queries, cache, tokens, network.no_bias, heads).mixed

        return attend

    def encode(self, parents: Indices, admitted: Sequence[Source]) -> None:
        lengths = [len(source.tokens) for source in admitted]
        added = np.concatenate([np.zeros_like(parents), np.array(lengths, np.int64)])
        for group, own in self._groups(lengths, self.sources.advance(parents, len(lengths), added)):
            encoded = self.network.encode(admitted[group])
            for index, layer in enumerate(self.network.decoder.layers):
                self.sources.write(own, index, layer.cross_key_value(encoded))

    def _groups(self, lengths: list[int], entries: Indices) -> Iterator[tuple[slice, Tensor]]:
        """Consecutive sources with enough tokens for one run, and the entries for those tokens."""
        device, bounds = self.network.device, [0, *accumulate(lengths)]
        stack = self.network.encoder or self.network.decoder
        tokens = 768 if stack.kernels.is_cpu else max(scratch_bytes() // stack.bytes_in_passing, 1)
        for _, run in groupby(range(len(lengths)), key=lambda index: bounds[index + 1] // tokens):
            members = list(run)
            first, end = members[0], members[-1] + 1
            if len(own := entries[bounds[first] : bounds[end]]):
                yield slice(first, end), to_device(own, device)


def _prompt(source: Source) -> Tokens:
    """What the decoder reads before the input of a sentence's first row."""
    return source.context[:-1]
