"""Searches by tokens, all on one shared prefix tree."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise, takewhile
from operator import eq
from typing import TYPE_CHECKING, Any

from decoding import Settings
from decoding.presets import RULE_KEYS, SERVERS
from sweeps.backends.base import Deployment, Detokenizer, InputKeys, ModelKeys, TunedCell, key_of
from sweeps.backends.local import LocalBackend
from sweeps.backends.scripts.equivalence import express
from sweeps.backends.server.local_request import express_as_request

if TYPE_CHECKING:  # planning must not wait for numpy
    from decoding.protocol import Model, Source

# Part of every search's key. Never extend this: it would change the keys in users' stores.
_ALWAYS_KEYED = frozenset(
    """strategy beam_size n_best alpha penalty length_offset normalize finished stop patience
    stop_on_top width_one expand_top prune_margin max_len max_len_ratio max_len_extra min_len
    min_len_ratio at_limit forced_eos no_repeat_ngram_size repetition_penalty repeat_scope constrain
    renormalize groups diversity_penalty temperature top_k top_p epsilon sampling_seed samples
    exact_budget""".split()  # noqa: SIM905
)


class TreeBackend(LocalBackend[Settings]):
    name = "a search by tokens"
    heading = "Search (a preset or the checkpoint may set other defaults)"
    settings = Settings
    deploy_files = ("run.py", "generation_config.json")

    def claims(self, values: Mapping[str, Any]) -> bool:
        return True

    def read(self, model: Model, keys: ModelKeys, sources: Sequence[Source]) -> InputKeys:
        reading = super().read(model, keys, sources)
        reading.defaults = dict(model.generation)
        return reading

    def warm_up(self, model: Model) -> None:
        from decoding.api import warm_up

        warm_up(model)

    def search_key(self, search: Settings) -> str:
        values, kind = asdict(search.canonical()), type(search)
        values |= {"samples": values["samples"] or 16, "blank_source": "decode"}  # as stored
        return key_of(
            {k: v for k, v in values.items() if k in _ALWAYS_KEYED or v != getattr(kind, k)}
        )

    def detokenizer(self, model: Model) -> Detokenizer | None:
        # A user's own tokenizer may be the model itself, which must not be kept in memory.
        return None if model.framing.get("kind") == "custom" else model.tokenizer.decode

    def rows_of_first(self, count: int, tokens: Sequence[Sequence[int]], rows: int) -> int:
        """Their distinct prefixes."""
        paths = sorted(each[:-1] for each in map(list, tokens[:count]))
        shared = (sum(takewhile(bool, map(eq, *pair))) for pair in pairwise(paths))
        return 1 + sum(map(len, paths)) - sum(shared)

    def code_path(self, search: Settings) -> tuple[object, ...]:
        """A toolkit may batch one strategy and not another. Another seed is no rival."""
        return search.strategy, search.sampling_seed

    def chief_keys(self, searches: Sequence[Settings]) -> Sequence[str]:
        strategies = {search.strategy for search in searches}
        keys = ["strategy"] * (strategies != {"beam"})
        if any(search.strategy != "greedy" and not search.draws for search in searches):
            keys = [*RULE_KEYS, *keys, "beam_size", "alpha"]
        if any(search.draws for search in searches):
            keys += ["temperature", "top_k", "top_p"]
            keys += ["min_p"] * any(search.min_p for search in searches)
        return keys + list(dict.fromkeys(key for search in searches for key in search.choice_keys))

    def idle_axes(self, searches: Sequence[Settings], axes: Collection[str]) -> str:
        rules = ",".join(dict.fromkeys(s.finished for s in searches if s.finished != "stay"))
        if not (rules and "normalize" in axes):
            return ""
        return (
            f"normalize cannot matter under finished={rules}: all candidates of a step have one "
            "length, so normalizing cannot reorder them. It can matter only under finished=stay."
        )

    def deploy(self, search: Settings, cell: TunedCell) -> Deployment:
        if cell.settings.get("preset") in SERVERS:
            return express_as_request(search, cell)
        return express(search, cell)
