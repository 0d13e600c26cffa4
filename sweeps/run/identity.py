"""The keys under which outputs are stored: everything that can change an output."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict

from decoding import Settings
from decoding.protocol import Model, Source
from decoding.settings import SEMANTICS_VERSION
from sweeps.plan.keys import ModelKeys
from sweeps.run.store import key_of


def source_keys(model: Model, keys: ModelKeys, sources: Sequence[Source]) -> list[str]:
    scope = _model_key(model, keys)
    return [key_of(scope, s.identity, s.length, s.context, s.room) for s in sources]


def search_key(settings: Settings) -> str:
    return key_of(asdict(settings.canonical()))


def _model_key(model: Model, keys: ModelKeys) -> str:
    content = model.fingerprint or uuid.uuid4().hex  # an unknown model equals no other
    kind_of_device = keys.device.partition(":")[0]  # CPUs and GPUs round differently
    return key_of(SEMANTICS_VERSION, content, asdict(model.rules), keys.precision, kind_of_device)
