"""A cell's settings as the arguments of the toolkit that its preset imitates."""

from dataclasses import fields
from typing import NamedTuple

from decoding import Settings, resolve
from sweeps.folder import search_of
from sweeps.spelling import spelled
from sweeps.summary import CellSummary, Summary


class Call(NamedTuple):
    template: str
    arguments: dict[str, str]  # our key -> the toolkit's


_TRANSFORMERS = {
    "max_len": "max_new_tokens",
    "min_len": "min_new_tokens",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "repetition_penalty": "repetition_penalty",
    "renormalize": "renormalize_logits",
    "n_best": "num_return_sequences",
}
_CTRANSLATE2 = {
    "max_len": "max_decoding_length",
    "min_len": "min_decoding_length",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "repetition_penalty": "repetition_penalty",
    "n_best": "num_hypotheses",
}
_CALLS = {
    ("transformers", "greedy"): Call(
        "model.generate(**inputs, do_sample=False, num_beams=1, {})", _TRANSFORMERS
    ),
    ("transformers", "beam"): Call(
        "model.generate(**inputs, do_sample=False, {})",
        {"beam_size": "num_beams", "alpha": "length_penalty", "stop": "early_stopping"}
        | _TRANSFORMERS,
    ),
    ("transformers", "sample"): Call(
        "model.generate(**inputs, do_sample=True, num_beams=1, {})",
        {"temperature": "temperature", "top_k": "top_k", "top_p": "top_p"}
        | {"epsilon": "epsilon_cutoff"}
        | _TRANSFORMERS,
    ),
    ("ctranslate2", "greedy"): Call(
        "translator.translate_batch(source, beam_size=1, {})", _CTRANSLATE2
    ),
    ("ctranslate2", "beam"): Call(
        "translator.translate_batch(source, {})",
        {"beam_size": "beam_size", "alpha": "length_penalty", "patience": "patience"}
        | _CTRANSLATE2,
    ),
    ("ctranslate2", "sample"): Call(
        "translator.translate_batch(source, beam_size=1, {})",
        {"temperature": "sampling_temperature", "top_k": "sampling_topk", "top_p": "sampling_topp"}
        | _CTRANSLATE2,
    ),
    ("torchlingo", "greedy"): Call("greedy_decode(model, src, {})", {"max_len": "max_len"}),
    ("torchlingo", "beam"): Call(
        "beam_search_decode(model, src, {})",
        {"beam_size": "beam_size", "alpha": "alpha", "max_len": "max_len"},
    ),
}
_EARLY_STOPPING = {"heuristic": False, "count": True, "safe": "never"}


def caveat(summary: Summary, cell: CellSummary) -> str:
    """One sentence on what the cell's toolkit cannot express, or none."""
    preset, search = cell.settings.get("preset", ""), search_of(cell)
    call = search and _CALLS.get((preset, search.canonical().strategy))
    lost = _inexpressible(search, preset, call) if search and call else ""
    return f"{preset} has no setting for {lost}, so its outputs may differ." * bool(lost)


def _inexpressible(search: Settings, preset: str, call: Call) -> str:
    wanted = search.canonical()
    passed = (*call.arguments, "max_len_ratio", "max_len_extra", "sampling_seed")
    given = {key: getattr(search, key) for key in passed}
    got = resolve(preset, strategy=wanted.strategy, **given).canonical()
    keys = [f.name for f in fields(Settings) if getattr(wanted, f.name) != getattr(got, f.name)]
    return " ".join(f"{key}={spelled(getattr(search, key))}" for key in keys)
