"""Other toolkits' search rules, as combinations of ordinary keys."""

import difflib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from decoding.errors import InputError
from decoding.settings import Settings

RELATIVE_LIMIT_KEYS = ("max_len_ratio", "max_len_extra")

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
}


def resolve(
    preset: str | None = None, checkpoint: Mapping[str, Any] | None = None, **keys: Any
) -> Settings:
    """Settings from explicit keys, over a preset, over a checkpoint's own, over the defaults.

    `checkpoint` is a loaded model's `generation`.
    """
    if preset is not None and preset not in PRESETS:
        raise InputError(f"preset={preset} is not one of {', '.join(PRESETS)}.")
    known = [field.name for field in fields(Settings)]
    for key in keys.keys() - known:
        close = difflib.get_close_matches(key, known, n=1)
        raise InputError(f"Unknown key {key}." + (f" Did you mean {close[0]}?" if close else ""))
    if keys.keys() & RELATIVE_LIMIT_KEYS:
        keys = {"max_len": None} | keys  # or a preset's fixed limit would hide them
    asked = {key: value for key, value in (checkpoint or {}).items() if key not in PRESETS}
    rules = PRESETS.get(preset or "", {}) | (checkpoint or {}).get(preset or "", {})
    return Settings(**{**asked, **rules, **keys})
