"""The keys under which outputs are stored: everything that can change an output."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict

from decoding import CtcSettings, Settings
from decoding.ctc.settings import AnySettings
from decoding.protocol import Model, Source
from decoding.settings import SEMANTICS_VERSION
from sweeps.plan.keys import ModelKeys
from sweeps.run.ctc import ctc_search_key
from sweeps.run.decode import quantizer_of
from sweeps.run.store import key_of

# Part of every search's key. Never extend this: it would change the keys in users' stores.
_ALWAYS_KEYED = frozenset(
    """strategy beam_size n_best alpha penalty length_offset normalize finished stop patience
    stop_on_top width_one expand_top prune_margin max_len max_len_ratio max_len_extra min_len
    min_len_ratio at_limit forced_eos no_repeat_ngram_size repetition_penalty repeat_scope constrain
    renormalize groups diversity_penalty temperature top_k top_p epsilon sampling_seed samples
    exact_budget""".split()  # noqa: SIM905
)
_DEFAULTS = asdict(Settings())


def source_keys(model: Model, keys: ModelKeys, sources: Sequence[Source]) -> list[str]:
    scope = _model_key(model, keys)
    return [key_of(scope, s.identity, s.length, s.context, s.room) for s in sources]


def search_key(settings: AnySettings) -> str:
    """Any other setting counts only when off its default, so that adding one changes no key."""
    if isinstance(settings, CtcSettings):
        return ctc_search_key(settings)
    values = asdict(settings.canonical())
    return key_of({k: v for k, v in values.items() if k in _ALWAYS_KEYED or v != _DEFAULTS[k]})


def _model_key(model: Model, keys: ModelKeys) -> str:
    content = model.fingerprint or uuid.uuid4().hex  # an unknown model equals no other
    kind_of_device = keys.device.partition(":")[0]  # CPUs and GPUs round differently
    precision = [keys.precision, name] if (name := quantizer_of(keys)) else keys.precision
    rules = {k: v for k, v in asdict(model.rules).items() if v or k != "banned_first"}  # as stored
    return key_of(SEMANTICS_VERSION, content, rules, precision, kind_of_device)
