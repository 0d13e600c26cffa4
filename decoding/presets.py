"""Other toolkits' search rules, as combinations of ordinary keys."""

import difflib
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from decoding.ctc.settings import CTC_ONLY_KEYS, CtcSettings
from decoding.errors import InputError
from decoding.settings import SearchSettings, Settings

RULE_KEYS = ("penalty", "finished", "stop", "normalize")  # giving one makes `auto` mean none
RELATIVE_LIMIT_KEYS = ("max_len_ratio", "max_len_extra")
SERVERS = ("vllm", "llama.cpp")  # these presets have only greedy search and sampling
_SERVER_RULES = {
    "strategy": "sample",
    "constrain": "logits",
    "repeat_scope": "context",
    "forced_eos": "ignored",
    # Whatever the checkpoint asks for.
    "min_len": 0,
    "no_repeat_ngram_size": 0,
    "epsilon": 0,
}

PRESETS: dict[str, dict[str, Any]] = {
    "transformers": {
        "penalty": "power",
        "finished": "refill",
        "stop": "heuristic",
        "width_one": "greedy",
        "greedy_constrain": "logits",
        "at_limit": "compete",
        "forced_eos": "free",
        "repeat_scope": "context",
        "stop_scope": "context",
    },
    "ctranslate2": {
        "penalty": "power",
        "finished": "refill",
        "stop": "count",
        "stop_on_top": True,
        "width_one": "greedy",
        "greedy_constrain": "logits",
        "at_limit": "compete",
        "forced_eos": "ignored",
        "blank_source": "skip",
        "min_len": 1,
        "constrain": "logits",
        "repeat_scope": "output",  # whatever a language model's checkpoint asks for
    },
    "vllm": {**_SERVER_RULES, "filter_order": "min_p_first"},
    "llama.cpp": {
        **_SERVER_RULES,
        "filter_order": "temperature_last",
        "presence_scope": "context",
        "repeat_window": 64,
    },
    "torchlingo": {
        "penalty": "gnmt",
        "length_offset": 1,
        "finished": "retire",
        "normalize": "pruning",
        "stop": "safe",
        "at_limit": "compete",
        "max_len": 100,
    },
    "textbook": {
        "penalty": "power",
        "length_offset": -1,
        "finished": "collect",
        "stop": "safe",
        "at_limit": "fallback",
    },
    "pyctcdecode": {"endings": "apart", "empty_word": True},
}
# How a toolkit samples where the checkpoint is silent.
SAMPLING_DEFAULTS: dict[str | None, dict[str, Any]] = {
    "transformers": {"top_k": 50},
    "llama.cpp": {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
}


def resolve(
    preset: str | None = None,
    checkpoint: Mapping[str, Any] | SearchSettings | None = None,
    **keys: Any,
) -> Any:
    """Settings from explicit keys, over a preset, over a checkpoint's own, over the defaults.

    `checkpoint` is a loaded model's `generation`. A CTC model's gives `CtcSettings`, and so does,
    without one, a preset or a key that only they have.
    """
    if preset is not None and preset not in PRESETS:
        raise InputError(f"preset={preset} is not one of {', '.join(PRESETS)}.")
    known = [*(field.name for field in fields(Settings)), *CTC_ONLY_KEYS]
    for key in keys.keys() - known:
        close = difflib.get_close_matches(key, known, n=1)
        raise InputError(f"Unknown key {key}." + (f" Did you mean {close[0]}?" if close else ""))
    if isinstance(checkpoint, SearchSettings):
        return resolve_as(type(checkpoint), preset, asdict(checkpoint), keys)
    is_ctc = checkpoint is None and {*PRESETS.get(preset or "", ()), *keys} & {*CTC_ONLY_KEYS}
    return resolve_as(CtcSettings if is_ctc else Settings, preset, checkpoint, keys)


def resolve_as(
    kind: type[SearchSettings],
    preset: str | None,
    checkpoint: Mapping[str, Any] | None,
    keys: dict[str, Any],
) -> SearchSettings:
    rules, own = PRESETS.get(preset or "", {}), {field.name for field in fields(kind)}
    if not own.issuperset(rules):
        raise InputError(kind.refusal(f"preset={preset}"))
    for key in (key for key in keys if key not in own):
        raise InputError(kind.refusal(key))
    if keys.keys() & RELATIVE_LIMIT_KEYS:
        keys = {"max_len": None} | keys  # or a preset's fixed limit would hide them
    if preset in SERVERS and "beam_size" in keys:
        keys = {"strategy": "beam"} | keys  # to be refused, where sampling would ignore it
    asked = {key: value for key, value in (checkpoint or {}).items() if key not in PRESETS}
    values = {**asked, **rules, **(checkpoint or {}).get(preset or "", {}), **keys}
    search = kind(**values)
    if preset in SERVERS and not (search.draws or search.strategy == "greedy"):
        raise InputError(
            f"preset={preset} has no beam search. Use strategy=sample or strategy=greedy, "
            "or for beams another preset, such as preset=transformers."
        )
    if search.draws and preset in SAMPLING_DEFAULTS:
        return kind(**SAMPLING_DEFAULTS[preset] | values)
    return search
