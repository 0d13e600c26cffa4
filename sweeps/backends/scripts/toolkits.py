"""What each toolkit can load and can be told, and its own names for the settings."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from decoding import Settings
from decoding.prompts import PLACEHOLDER, split_template
from sweeps.backends.base import TunedCell
from sweeps.backends.scripts.chooser import Chooser
from sweeps.backends.scripts.template import FLOATS, ToolkitScript

Arguments = dict[str, Any]


class Target(ToolkitScript):
    """A cell of a search by tokens."""

    def __init__(self, search: Settings, cell: TunedCell) -> None:
        super().__init__(cell)
        self.chooser = Chooser(search, cell) if search.chooses else None
        self.search = replace(search.searched(), blank_source=search.blank_source)  # canonical
        # JSON objects rather than lines, even if its prompt has no columns.
        self.reads_records = cell.reads_records and not self.is_whisper

    @property
    def parts(self) -> list[str]:
        """The prompt: text, a placeholder's name, text, and so on."""
        return split_template(self.model["template"], self.model.get("columns", ()))

    @property
    def is_whisper(self) -> bool:
        return self.model["architecture"] == "whisper"

    @property
    def has_prompt(self) -> bool:
        return self.model["template"] != PLACEHOLDER

    @property
    def forced_last(self) -> int | None:
        return None if self.search.forced_eos == "ignored" else self.model["forced_last"]

    @property
    def can_be_blank(self) -> bool:
        """Whether a blank line leaves the model nothing but its start and end tokens."""
        model = self.model
        names_language = not set(model["before"]).isdisjoint(model.get("hidden", ()))
        has_words = bool("".join(self.parts[::2]).strip())
        return model["has_encoder"] and not (has_words or names_language or self.is_whisper)


def _transformers(target: Target) -> Arguments:
    """For a `GenerationConfig` that stands in for the checkpoint's. Lengths are left out."""
    search, model = target.search, target.model
    arguments: Arguments = {
        "do_sample": search.strategy == "sample",
        "num_beams": search.beam_size if search.strategy == "beam" else 1,
    }
    if search.strategy == "beam":
        arguments["length_penalty"] = search.alpha
        arguments["early_stopping"] = _EARLY_STOPPING[search.stop]
        arguments["renormalize_logits"] = search.renormalize or search.constrain == "logits"
        arguments |= {"num_return_sequences": search.n_best} if target.chooser else {}
    if search.strategy == "sample":
        arguments |= {key: getattr(search, key) for key in ("temperature", "top_k", "top_p")}
        arguments["epsilon_cutoff"] = search.epsilon
        arguments |= {"min_p": search.min_p} if search.min_p else {}
    eos, banned = model["eos"], model["banned"]
    tokens = {
        "bos_token_id": model["bos"],
        "pad_token_id": eos[0] if model["pad"] is None else model["pad"],
        "eos_token_id": eos if len(eos) > 1 else eos[0],
        "decoder_start_token_id": model["start"],
        "forced_bos_token_id": next(iter(model["forced_first"]), None),
        "forced_eos_token_id": target.forced_last,
        "bad_words_ids": [[token] for token in banned if token not in eos] or None,
        "suppress_tokens": [token for token in banned if token in eos] or None,
    }
    stated = {key: value for key, value in tokens.items() if value is not None}
    return arguments | _repetition(search) | stated


def _ctranslate2(target: Target) -> Arguments:
    search = target.search
    arguments: Arguments = {"beam_size": search.beam_size if search.strategy == "beam" else 1}
    if search.strategy == "beam":
        arguments["length_penalty"] = search.alpha
        # It rounds width times patience in single precision, so it is given a whole product.
        arguments["patience"] = round(search.finish_count / search.beam_size, 4)
    if search.strategy == "sample":
        arguments["sampling_temperature"] = search.temperature
        arguments["sampling_topp"] = search.top_p
    size = target.model["vocabulary_size"] or search.top_k  # it refuses a top_k above that
    arguments["sampling_topk"] = min(search.top_k, size) if search.strategy == "sample" else 1
    return arguments | _repetition(search) | {"end_token": target.model["eos"]}


def _torchlingo(target: Target) -> Arguments:
    search = target.search
    if search.strategy == "sample":
        return {"temperature": search.temperature, "top_k": search.top_k or None}
    is_beam = search.strategy == "beam"
    return {"beam_size": search.beam_size, "alpha": search.alpha} if is_beam else {}


def _repetition(search: Settings) -> Arguments:
    return {key: getattr(search, key) for key in _REPETITION}


class Toolkit(NamedTuple):
    name: str
    loads: str  # the kind of model
    precisions: Mapping[str, str]  # ours -> its own
    keys: tuple[str, ...]  # those of `Settings` that its script can set, beyond `ANY_TOOLKIT`
    arguments: Callable[[Target], Arguments]


ANY_TOOLKIT = (
    *("strategy", "beam_size", "alpha", "temperature", "top_k", "sampling_seed", "blank_source"),
    *("max_len", "max_len_ratio", "max_len_extra"),
)
_MINIMUM = ("min_len", "min_len_ratio")
_REPETITION = ("repetition_penalty", "no_repeat_ngram_size")
_EARLY_STOPPING = {"heuristic": False, "count": True, "safe": "never"}

TOOLKITS = {
    "transformers": Toolkit(
        "transformers",
        "huggingface",
        FLOATS,
        (*_MINIMUM, *_REPETITION, "stop", "renormalize", "top_p", "min_p", "epsilon", "stop_at"),
        _transformers,
    ),
    "ctranslate2": Toolkit(
        "CTranslate2",
        "huggingface",
        FLOATS | {"int8": "int8"},
        (*_MINIMUM, *_REPETITION, "patience", "top_p"),
        _ctranslate2,
    ),
    "torchlingo": Toolkit("TorchLingo", "torchlingo", {"fp32": "float32"}, (), _torchlingo),
}

# The keys that a toolkit's script for Whisper cannot set, though its script for text can.
NOT_FOR_WHISPER = {"transformers": ("stop_at",), "ctranslate2": (*_MINIMUM, "top_p", "stop_at")}

# The `model_type`s that CTranslate2 4.9 converts.
CTRANSLATE2_CONVERTS = {
    *("bart", "m2m_100", "marian", "mbart", "mt5", "pegasus", "t5", "t5gemma", "t5gemma2", "umt5"),
    "whisper",
    *("bloom", "codegen", "falcon", "gpt2", "gpt_bigcode", "gpt_neox", "gptj", "llama", "mistral"),
    *("gemma", "gemma2", "gemma3", "gemma3_text", "gemma4", "gemma4_text", "mpt", "opt", "phi"),
    *("gemma4_unified", "gemma4_unified_text", "phi3", "qwen2", "qwen3", "qwen3_5", "qwen3_5_text"),
}
