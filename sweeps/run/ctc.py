"""What a sweep of a CTC model adds: n-gram models known by their content, and kept frames."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from decoding import CtcSettings, InputError
from decoding.ctc.settings import CTC_SEMANTICS_VERSION, AnySettings
from decoding.protocol import Model
from sweeps.corpus import Corpus
from sweeps.plan.keys import RunKeys
from sweeps.records import NGramInfo
from sweeps.run.store import key_of


def frames_folder(run: RunKeys) -> Path | None:
    return Path(f"{run.store}.frames") if run.store else None


def ctc_search_key(search: CtcSettings) -> str:
    from decoding.ctc.ngrams import open_ngrams

    search = search.canonical()
    lm = search.lm and open_ngrams(search.lm).digest
    return key_of("ctc", CTC_SEMANTICS_VERSION, asdict(search) | {"lm": lm})


def refuse_changed_ngrams(searches: Mapping[str, AnySettings]) -> None:
    """Their outputs would be stored under the keys of the earlier content."""
    for key, search in searches.items():
        if isinstance(search, CtcSettings) and ctc_search_key(search) != key:
            raise InputError(f"lm={search.lm} changed during the sweep. Repeat the command.")


def checked_ngrams(
    load: Callable[[], Model], searches: Iterable[AnySettings], corpus: Corpus
) -> dict[str, NGramInfo]:
    """The n-gram models that these searches use. Refuses one that does not fit."""
    names = [each.lm for each in searches if isinstance(each, CtcSettings) and each.lm]
    return {name: _checked(name, load(), corpus) for name in dict.fromkeys(names)}


def _checked(name: str, model: Model, corpus: Corpus) -> NGramInfo:
    from decoding.ctc.fit import check_case, known_share
    from decoding.ctc.model import CtcModel
    from decoding.ctc.ngrams import open_ngrams

    assert isinstance(model, CtcModel)
    lm, labels = open_ngrams(name), model.network.labels
    check_case(lm, labels)
    known = known_share(lm, labels, (text for each in corpus.references for text in each))
    return NGramInfo(path=str(lm.path), digest=lm.digest, counts=lm.counts, known_share=known)
