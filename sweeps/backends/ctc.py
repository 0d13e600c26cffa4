"""CTC prefix search, with n-gram models that are known by their content."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from decoding import CtcSettings
from decoding.ctc.settings import CTC_ONLY_KEYS, CTC_SEMANTICS_VERSION, LM_KEYS
from decoding.settings import POOL_KEYS
from sweeps.backends.base import Deployment, TunedCell, key_of
from sweeps.backends.local import LocalBackend
from sweeps.backends.scripts.pyctcdecode import express_ctc
from sweeps.display import counted
from sweeps.records.corpus import Corpus
from sweeps.records.outputs import ModelInfo, NGramInfo

if TYPE_CHECKING:  # planning must not wait for numpy
    from decoding.protocol import Model


class CtcBackend(LocalBackend[CtcSettings]):
    name = "a CTC model"
    heading = "CTC search (also strategy, beam_size=100, n_best and prune_margin=10)"
    settings = CtcSettings
    counts_search = False  # every search needs all the frames, and nothing else of the model
    signed_keys = ("word_bonus",)
    coupled_keys = ("word_bonus", "lm_weight")
    deploy_files = ("run.py",)

    def claims(self, values: Mapping[str, Any]) -> bool:
        return not values.keys().isdisjoint(CTC_ONLY_KEYS)

    def runs(self, model: Any) -> bool:
        from decoding.ctc.model import CtcModel

        return isinstance(model, CtcModel)

    def check(
        self, load: Callable[[], Model], searches: Sequence[CtcSettings], corpus: Corpus
    ) -> dict[str, Any]:
        names = dict.fromkeys(search.lm for search in searches if search.lm)
        return {"ngrams": {name: _fitting(name, load(), corpus) for name in names}} if names else {}

    def search_key(self, search: CtcSettings) -> str:
        from decoding.ctc.ngrams import open_ngrams

        search = search.canonical()
        lm = search.lm and open_ngrams(search.lm).digest
        values = {k: v for k, v in asdict(search).items() if search.chooses or k not in POOL_KEYS}
        return key_of("ctc", CTC_SEMANTICS_VERSION, values | {"lm": lm})

    def changed_files(self, searches: Mapping[str, CtcSettings]) -> list[str]:
        return [f"lm={each.lm}" for key, each in searches.items() if self.search_key(each) != key]

    def code_path(self, search: CtcSettings) -> tuple[object, ...]:
        return search.strategy, search.lm, search.prune_margin, search.label_threshold

    def effort(self, search: CtcSettings) -> int:
        return search.beam_size

    def must_time(self, searches: Collection[CtcSettings], has_budget: bool) -> bool:
        """Timing takes longer than a sweep of kept frames, so it is left to sweeps about speed."""
        beams = (search for search in searches if search.strategy != "greedy")
        prunings = {(each.beam_size, each.prune_margin, each.label_threshold) for each in beams}
        return len(searches if has_budget else prunings) > 1

    def chief_keys(self, searches: Sequence[CtcSettings]) -> Sequence[str]:
        strategies = {search.strategy for search in searches}
        keys = ["strategy"] * (strategies != {"beam"})
        if strategies == {"greedy"}:
            return keys
        has_lm = any(search.lm for search in searches)
        lm = ("lm_weight", "word_bonus", "unknown_penalty") if has_lm else ("lm",)
        choice = dict.fromkeys(key for search in searches for key in search.choice_keys)
        return [*keys, "beam_size", *lm, "prune_margin", "label_threshold", *choice]

    def advice(self, searches: Sequence[CtcSettings], axes: Collection[str]) -> str:
        """Otherwise it would seem that the weight had been tuned, and does not matter."""
        swept = [key for key in LM_KEYS if key in axes]
        if not swept or any(search.lm for search in searches):
            return ""
        return f"To tune {' and '.join(swept)}, add an n-gram model with lm=FILE."

    def model_notes(self, models: Sequence[ModelInfo]) -> list[tuple[str, str]]:
        lms = {name: lm for model in models for name, lm in model.get("ngrams", {}).items()}
        return [("lm", f"{name}, {_described(lm)}") for name, lm in lms.items()]

    def deploy(self, search: CtcSettings, cell: TunedCell) -> Deployment:
        return express_ctc(search, cell)


def _fitting(name: str, model: Any, corpus: Corpus) -> NGramInfo:
    from decoding.ctc.fit import check_case, known_share
    from decoding.ctc.ngrams import open_ngrams

    lm, labels = open_ngrams(name), model.network.labels
    check_case(lm, labels)
    known = known_share(lm, labels, (text for each in corpus.references for text in each))
    return NGramInfo(path=str(lm.path), digest=lm.digest, counts=lm.counts, known_share=known)


def _described(lm: NGramInfo) -> str:
    known = f"knows {lm['known_share']:.1%} of the references' words"
    return f"a {len(lm['counts'])}-gram model of {counted(lm['counts'][0], 'word')}, which {known}"
