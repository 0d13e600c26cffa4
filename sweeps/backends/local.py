"""What the backends share whose models `decoding.load_model` opens in this process."""

from __future__ import annotations

import platform
import uuid
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import decoding
from decoding.outputs import Finished
from decoding.settings import SEMANTICS_VERSION
from sweeps.backends.base import Backend, DecodeOptions, InMemory, InputKeys, ModelKeys, S, key_of
from sweeps.data.speech import inputs_for
from sweeps.records.corpus import Corpus

if TYPE_CHECKING:  # planning must not wait for numpy
    from decoding.protocol import Model, Source


class LocalBackend(Backend["Model", S]):
    uses_device = True

    def load(self, keys: ModelKeys, earlier: Model | None, in_memory: InMemory) -> Model:
        options = asdict(keys)
        model, tokenizer = in_memory.get(keys.model, (options.pop("model"), None))
        options |= {} if tokenizer is None else {"tokenizer": tokenizer}
        return decoding.load_model(model, **options, earlier=earlier)

    def lends(self, model: Model) -> bool:
        return bool(model.lends)

    def encode(self, model: Model, keys: ModelKeys, corpus: Corpus) -> list[Source]:
        inputs = inputs_for(keys.model, model.reads_audio, corpus)
        return model.tokenizer.encode(inputs, corpus.columns)

    def read(self, model: Model, keys: ModelKeys, sources: Sequence[Source]) -> InputKeys:
        return InputKeys(
            about={
                "name": keys.model,
                "description": model.description,
                "fingerprint": model.fingerprint,
                "revision": model.revision,
                "preset": model.preset,
                "framing": dict(model.framing),
            },
            keys=source_keys(model, keys, sources),
            first_input=model.tokenizer.spell(sources[0]),
            device=_device_name(keys.device),
            blank=[place for place, source in enumerate(sources) if source.blank],
            truncated=[place for place, source in enumerate(sources) if source.truncated],
            work=list(map(model.size.work, sources)) if model.size else [],
            origins=list(map(str, model.origins)),
        )

    def decode(
        self, model: Model, sources: Sequence[Source], searches: Sequence[S], options: DecodeOptions
    ) -> Generator[Finished, None, None]:
        is_fleeting = model.framing.get("in_memory")  # each step of training would leave frames
        return decoding.decode_sources(
            model,
            sources,
            searches,
            workers=options.workers,
            memory_mb=options.memory_mb,
            in_order=options.in_order,
            until=options.until,
            keep_frames=None if is_fleeting else frames_folder(options.store),
            reuse_frames=options.reuse,
        )


def frames_folder(store: str | None) -> Path | None:
    return Path(f"{store}.frames") if store else None


def source_keys(model: Model, keys: ModelKeys, sources: Sequence[Source]) -> list[str]:
    content = model.fingerprint or uuid.uuid4().hex  # an unknown model equals no other
    kind_of_device = keys.device.partition(":")[0]  # CPUs and GPUs round differently
    precision = [keys.precision, name] if (name := quantizer_of(keys)) else keys.precision
    rules = {k: v for k, v in asdict(model.rules).items() if v or k != "banned_first"}  # as stored
    scope = key_of(SEMANTICS_VERSION, content, rules, precision, kind_of_device)
    return [key_of(scope, s.identity, s.length, s.context, s.room) for s in sources]


def quantizer_of(keys: ModelKeys) -> str | None:
    """How int8 is rounded here, which depends on the kind of CPU."""
    if keys.precision != "int8":
        return None
    from decoding.kernels.cpu import int8

    return int8.quantizer(keys.device)


def rounding_as(quantizer: str | None) -> AbstractContextManager[None]:
    """Models loaded meanwhile round as the machine that named it does."""
    if quantizer is None:
        return nullcontext()
    from decoding.kernels.cpu import int8

    return int8.rounding_as(quantizer)


def _device_name(device: str) -> str:
    import torch

    if device.startswith("cuda") and torch.cuda.is_available():
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"{device} ({platform.machine()})" if device == "cpu" else device
