"""TorchLingo's LSTM, one token at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from decoding.kernels.cpu.attention import Heads, Reach
from decoding.kernels.cpu.products import Linear
from decoding.kernels.devices import kernels_for
from decoding.kernels.memory import take_rows, to_device
from decoding.models.padding import padded
from decoding.models.work_estimates import module_size
from decoding.protocol import Footprint, Indices, Source
from decoding.transformer.kv_cache import Cache


class LstmNetwork:
    admits_midway = True
    returns_logprobs = False

    def __init__(self, module: Any, device: str) -> None:
        self.device, self.kernels = device, kernels_for(device)
        self.module = module.to(device).requires_grad_(False)
        self.depth, self.width = module.decoder.num_layers, module.decoder.hidden_size
        # Each takes a layer's input and its last output side by side, and gives its four gates.
        self.gates = [
            self.kernels.linear(torch.cat([on_input, on_state], dim=1), bias + more, "fp32")
            for on_input, on_state, bias, more in module.decoder.all_weights
        ]
        self.combine = module.attn_combine and self._linear(module.attn_combine)
        self.projection = self._linear(module.output)
        self.size = module_size(module, module.encoder, module.output)
        self.is_additive = hasattr(module.attention, "W_enc")
        self.no_bias = torch.zeros(1, 1, device=device)

    def footprint(self, source: Source, length: int) -> Footprint:
        state, scores = 4 * 8 * self.depth * self.width, 4 * self.module.output.out_features
        return Footprint(4 * 4 * len(source.tokens) * self.width, state + scores, scores)

    def new_batch(self) -> "LstmBatch":
        return LstmBatch(self)

    def encode(self, sources: Sequence[Source]) -> tuple[Tensor, Tensor]:
        """Keys beside values [all tokens, 2 * width], and the decoder's first state."""
        tokens, real = padded(sources, 0, self.device)
        lengths = torch.tensor([len(source.tokens) for source in sources])
        embedded = self.module.src_embed(tokens)
        packed = pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
        outputs, state = self.module.encoder(packed)
        values = pad_packed_sequence(outputs, batch_first=True)[0][real.bool()]
        keys = self.module.attention.W_enc(values) if self.is_additive else values
        return torch.cat([keys, values], dim=1), torch.stack(state).permute(2, 1, 0, 3)

    def attend(self, queries: Tensor, cache: Tensor, reach: Reach) -> Tensor:
        if not self.is_additive:
            return self.kernels.attend(queries, cache, reach, self.no_bias, Heads(1)).mixed
        attention = self.module.attention
        keys, values = cache[reach.entries][:, :, :, 0].unbind(dim=2)  # [rows, longest, width]
        scores = attention.v((keys + attention.W_dec(queries)[:, None]).tanh_()).squeeze(2)
        beyond = torch.arange(keys.shape[1], device=self.device) >= reach.lengths[:, None]
        return (scores.masked_fill_(beyond, -torch.inf).softmax(dim=1)[:, None] @ values)[:, 0]

    def _linear(self, layer: nn.Linear) -> Linear:
        return self.kernels.linear(layer.weight, layer.bias, "fp32")


class LstmBatch:
    def __init__(self, network: LstmNetwork) -> None:
        self.network = network
        self.sources = Cache(1, 1, network.width, network.device)
        # [rows, layers, output or cell, width]
        self.state = torch.zeros(0, network.depth, 2, network.width, device=network.device)

    @torch.inference_mode()
    def step(self, parents: Indices, tokens: Indices, admitted: Sequence[Source]) -> Tensor:
        network = self.network
        self.state = take_rows(self.state, parents)
        added = np.zeros(len(parents) + len(admitted), np.int64)
        added[len(parents) :] = [len(source.tokens) for source in admitted]
        entries = self.sources.advance(parents, len(admitted), added)
        if admitted:
            keys_and_values, first_state = network.encode(admitted)
            self.sources.write(to_device(entries, network.device), 0, keys_and_values)
            self.state = torch.cat([self.state, first_state])

        starts = np.array([source.context[-1] for source in admitted], np.int64)
        inputs = to_device(np.concatenate([tokens, starts]), network.device)
        hidden = network.module.tgt_embed(inputs)
        for layer, gates in enumerate(network.gates):
            output, cell = self.state[:, layer].unbind(dim=1)
            admit, keep, news, show = gates(torch.cat([hidden, output], dim=1)).chunk(4, dim=1)
            cell.mul_(keep.sigmoid()).addcmul_(admit.sigmoid(), news.tanh())
            hidden = show.sigmoid() * cell.tanh()
            output.copy_(hidden)
        if network.combine:
            context = network.attend(hidden, self.sources.layers[0], self.sources.reach())
            hidden = network.combine(torch.cat([context, hidden], dim=1)).tanh_()
        return network.projection(hidden)
