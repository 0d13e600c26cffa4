"""Any Hugging Face encoder-decoder or language model, on its own cached forward pass."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.utils._pytree import tree_leaves

from decoding.errors import InputError
from decoding.models.checkpoint import Checkpoint
from decoding.models.files import summary, unmapped
from decoding.models.options import DTYPES, LoadOptions
from decoding.models.packed_linears import can_pack, pack_linears
from decoding.models.padding import UnpaddedBatch, padded
from decoding.models.pretrained import open_model
from decoding.models.work_estimates import module_size
from decoding.protocol import Batch, Footprint, Indices, Source


def load_general(checkpoint: Checkpoint, options: LoadOptions, description: str) -> "General":
    options.require_precision(description, *DTYPES)
    dtype = DTYPES[options.precision]
    if can_pack(options):
        network = General(unmapped(pack_linears(open_model(checkpoint, dtype))), "cpu")
        if network.probe(checkpoint.name):
            return network
        del network  # this architecture reads a linear layer's weight directly
    network = General(unmapped(open_model(checkpoint, dtype).to(options.device)), options.device)
    if not network.probe(checkpoint.name):
        raise InputError(
            f"{checkpoint.name} gives NaN scores at precision={options.precision}. "
            "Its weights are damaged, or need a wider precision."
        )
    return network


class General:
    admits_midway = False  # the models' caches hold rows of one length
    returns_logprobs = False

    def __init__(self, model: Any, device: str) -> None:
        self.model = model
        self.device = device
        self.has_encoder = model.config.is_encoder_decoder
        encoder = model.get_encoder() if self.has_encoder else None
        self.size = module_size(model, encoder, model.get_output_embeddings())
        self.parameters = inspect.signature(model.forward).parameters
        self.cache_name = next(
            (name for name in ("cache", "cache_params") if name in self.parameters),
            "past_key_values",
        )
        self._bytes_per_token = self._bytes_per_row = self._bytes_of_scores = 0

    def footprint(self, source: Source, length: int) -> Footprint:
        per_row = self._bytes_per_row + self._bytes_per_token * (len(source.tokens) + length)
        return Footprint(0, per_row, self._bytes_of_scores)

    def new_batch(self) -> Batch[Tensor]:
        if self.has_encoder or "position_ids" in self.parameters:
            return self._new_batch()
        return UnpaddedBatch(self._new_batch)  # padding on the left would shift its positions

    def probe(self, name: str) -> bool:
        """Take two steps, to measure the cache. False if the scores hold NaN."""
        batch, row = self._new_batch(), np.zeros(1, dtype=np.int64)
        try:
            first = batch.step(row[:0], row[:0], [Source((3, 4), 2, context=(3,))])
            before = _cache_bytes(batch.cache)
            second = batch.step(row, row + 4, ())
            batch.cache.reorder_cache(torch.zeros(2, dtype=torch.int64, device=self.device))
        except Exception as error:  # not a text model, or its state cannot follow a beam
            raise InputError(
                f"{name} does not decode text with a cache that can be reordered "
                f"({summary(error)}). Wrap it as model=module:factory."
            ) from error
        self._bytes_per_token = _cache_bytes(batch.cache) // 2 - before
        self._bytes_per_row, self._bytes_of_scores = before + 2 * second.nbytes, second.nbytes
        return not (first.isnan().any() or second.isnan().any())

    def _new_batch(self) -> "_CachedBatch":
        return _EncoderDecoderBatch(self) if self.has_encoder else _DecoderOnlyBatch(self)


def _cache_bytes(cache: Any) -> int:
    if isinstance(cache, transformers.EncoderDecoderCache):
        return _cache_bytes(cache.self_attention_cache) + _cache_bytes(cache.cross_attention_cache)
    held = tree_leaves([vars(layer) for layer in cache.layers])
    return sum(value.nbytes for value in held if isinstance(value, Tensor))


class _CachedBatch:
    def __init__(self, network: General) -> None:
        self.network = network
        self.cache: Any = None

    @torch.inference_mode()
    def step(self, parents: Indices, tokens: Indices, admitted: Sequence[Source]) -> Tensor:
        network = self.network
        if admitted:
            self.cache, inputs = None, self.begin(admitted)
        else:
            inputs = self.extend(parents, torch.tensor(tokens, device=network.device)[:, None])
        if "logits_to_keep" in network.parameters:
            inputs["logits_to_keep"] = 1
        result = network.model(**inputs, **{network.cache_name: self.cache}, use_cache=True)
        self.cache = result[network.cache_name]
        return result.logits[:, -1].float().contiguous()

    def begin(self, sources: Sequence[Source]) -> dict[str, Any]:
        """The model's inputs for each source's empty prefix."""
        raise NotImplementedError

    def extend(self, parents: Indices, tokens: Tensor) -> dict[str, Any]:
        """Reorder what is kept per row, and give the model's inputs for one more token."""
        raise NotImplementedError


class _DecoderOnlyBatch(_CachedBatch):
    def begin(self, sources: Sequence[Source]) -> dict[str, Any]:
        tokens, self.mask = padded(sources, 0, self.network.device, left=True)
        return self._inputs(tokens)

    def extend(self, parents: Indices, tokens: Tensor) -> dict[str, Any]:
        if not np.array_equal(parents, np.arange(len(self.mask))):
            rows = torch.tensor(parents, device=tokens.device)
            self.cache.reorder_cache(rows)
            self.mask = self.mask[rows]
        self.mask = torch.cat([self.mask, torch.ones_like(tokens)], dim=1)
        return self._inputs(tokens)

    def _inputs(self, tokens: Tensor) -> dict[str, Any]:
        if "position_ids" not in self.network.parameters:
            return {"input_ids": tokens}  # such a batch has no padding
        positions = (self.mask.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        return {"input_ids": tokens, "attention_mask": self.mask, "position_ids": positions}


class _EncoderDecoderBatch(_CachedBatch):
    def begin(self, sources: Sequence[Source]) -> dict[str, Any]:
        model, device = self.network.model, self.network.device
        tokens, self.mask = padded(sources, getattr(model.config, "pad_token_id", 0) or 0, device)
        self.encoded = model.get_encoder()(input_ids=tokens, attention_mask=self.mask)
        self.sentences = np.arange(len(sources))  # each row's
        return self._inputs(torch.tensor([source.context for source in sources], device=device))

    def extend(self, parents: Indices, tokens: Tensor) -> dict[str, Any]:
        rows = torch.tensor(parents, device=tokens.device)
        if np.array_equal(self.sentences[parents], self.sentences):
            self.cache.self_attention_cache.reorder_cache(rows)  # the sources' half can stay
        else:
            self.cache.reorder_cache(rows)
            self.sentences, self.mask = self.sentences[parents], self.mask[rows]
            self.encoded["last_hidden_state"] = self.encoded.last_hidden_state[rows]
        return self._inputs(tokens)

    def _inputs(self, tokens: Tensor) -> dict[str, Any]:
        return {
            "decoder_input_ids": tokens,
            "encoder_outputs": self.encoded,
            "attention_mask": self.mask,
        }
