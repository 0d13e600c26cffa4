"""A Hugging Face checkpoint's generation settings: each is honoured, or refused by name.

The exceptions are the ones that a sweep exists to choose: strategy, width, length penalty,
stopping rule and maximum length.
"""

from dataclasses import dataclass, field
from typing import Any

from decoding.errors import InputError
from decoding.models.checkpoint import Checkpoint
from decoding.presets import SAMPLING_DEFAULTS
from decoding.protocol import TokenRules
from decoding.settings import Settings

_AS_SETTINGS = {
    "min_new_tokens": "min_len",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "repetition_penalty": "repetition_penalty",
    "renormalize_logits": "renormalize",
    "temperature": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "epsilon_cutoff": "epsilon",
    "diversity_penalty": "diversity_penalty",
    "stop_strings": "stop_at",
}
# These change outputs in ways that the search does not offer, unless empty, 0 or the value here.
_UNSUPPORTED = {
    "encoder_repetition_penalty": 1,
    "guidance_scale": 1,
    "typical_p": 1,
    **dict.fromkeys(("begin_suppress_tokens", "constraints", "dola_layers", "eta_cutoff")),
    **dict.fromkeys(("encoder_no_repeat_ngram_size", "exponential_decay_length_penalty")),
    **dict.fromkeys(("force_words_ids", "forced_decoder_ids", "penalty_alpha")),
    **dict.fromkeys(("sequence_bias", "token_healing", "top_h")),
    "watermarking_config": None,
}


@dataclass(frozen=True)
class Generation:
    start: int | None  # None for a decoder-only model
    rules: TokenRules
    settings: dict[str, Any]  # keys of `Settings`
    pad: int | None
    bos: int | None
    by_preset: dict[str, dict[str, Any]] = field(default_factory=dict)


def read_generation(checkpoint: Checkpoint, has_encoder: bool) -> Generation:
    # Older checkpoints keep these settings in the model's configuration.
    file = "generation_config.json" if checkpoint.has("generation_config.json") else "config.json"
    stated = {key: value for key, value in checkpoint.json(file).items() if value is not None}

    def ids(key: str, fallback: Any = None) -> tuple[int, ...]:
        value = stated.get(key, fallback)
        return () if value is None else tuple(value) if isinstance(value, list) else (value,)

    def required(*keys: str) -> tuple[int, ...]:
        for key in keys:
            if found := ids(key, checkpoint.config.get(key)):
                return found
        raise InputError(f"{checkpoint.name} states no {keys[0]}. Add it to its {file}.")

    eos = required("eos_token_id")
    banned_first: tuple[int, ...] = ()
    if checkpoint.is_whisper:
        banned_first = ids("begin_suppress_tokens")
        for key in ("begin_suppress_tokens", "forced_decoder_ids"):  # `langs` replaces the latter
            stated.pop(key, None)
    bad_words = [word for word in stated.get("bad_words_ids", ()) if word]
    refused = [key for key, idle in _UNSUPPORTED.items() if (stated.get(key) or idle) != idle]
    if any(len(word) > 1 for word in bad_words):
        refused.append("bad_words_ids of several tokens")
    if len(ids("forced_eos_token_id")) > 1:
        refused.append("several forced_eos_token_id")
    if not has_encoder and stated.get("min_length", 0) > 1 and "min_new_tokens" not in stated:
        refused.append("a min_length that counts the prompt")
    if refused:
        raise InputError(
            f"{checkpoint.name} sets {', '.join(refused)}, which this search cannot apply. "
            f"To decode without that, {checkpoint.how_to_unset(file)}."
        )

    banned = {word[0] for word in bad_words if word[0] not in eos} | set(ids("suppress_tokens"))
    rules = TokenRules(
        eos=eos,
        forced_first=ids("forced_bos_token_id") if has_encoder else (),
        forced_last=next(iter(ids("forced_eos_token_id")), None),
        banned=tuple(sorted(banned)),
        banned_first=banned_first,
    )
    start = required("decoder_start_token_id", "bos_token_id")[0] if has_encoder else None
    settings = _settings(stated, has_encoder)
    try:
        Settings(**settings)
    except InputError as error:
        raise InputError(f"In {file} of {checkpoint.name}: {error}") from error
    pad, bos = (
        stated.get(key, checkpoint.config.get(key)) for key in ("pad_token_id", "bos_token_id")
    )
    # `settings` leaves out our defaults, which are not llama.cpp's.
    idle = {
        k: stated[k]
        for k in SAMPLING_DEFAULTS["llama.cpp"]
        if stated.get(k) == getattr(Settings, k)
    }
    return Generation(start, rules, settings, pad, bos, {"llama.cpp": idle} if idle else {})


def _settings(stated: dict[str, Any], has_encoder: bool) -> dict[str, Any]:
    settings = {ours: stated[key] for key, ours in _AS_SETTINGS.items() if stated.get(key)}
    if has_encoder and "min_new_tokens" not in stated and stated.get("min_length", 0) > 1:
        settings["min_len"] = stated["min_length"] - 1  # transformers counts the start token
    if stated.get("num_beam_groups", 1) > 1:
        settings["groups"] = stated["num_beam_groups"]
    settings = {key: value for key, value in settings.items() if value != getattr(Settings, key)}
    if stated.get("top_k") == 0:
        settings["top_k"] = 0  # or a toolkit's default would apply
    if not has_encoder and settings.keys() & {"repetition_penalty", "no_repeat_ngram_size"}:
        settings["repeat_scope"] = "context"  # the values were chosen with the prompt counted
    return settings
