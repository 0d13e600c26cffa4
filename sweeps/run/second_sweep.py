"""Tune, then confirm: the chosen cell and the baseline on a test set that chose nothing."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from decoding import InputError
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.backends.base import key_of
from sweeps.display import counted, printable, spelled
from sweeps.folder import CONFIRM
from sweeps.plan import Cell
from sweeps.plan.keys import DataKeys
from sweeps.plan.replicate_keys import names_data
from sweeps.records.corpus import Corpus
from sweeps.records.summary import Confirmation, Summary
from sweeps.run.replicate_run import ReplicateRun, load_replicate
from sweeps.run.study_run import StudyRun


class SecondSweep:
    """Its test sets are read before the first sweep decodes, so that a fault costs no work."""

    def __init__(self, tuned: StudyRun) -> None:
        self._replicates = _second_replicates(tuned)
        distinct = {(r.planned.data.data, r.corpus.langs): r.corpus for r in self._replicates}
        self._corpora = list(distinct.values())
        self.name = ", ".join(dict.fromkeys(corpus.name for corpus in self._corpora))
        seen = {text for each in tuned.replicates for text in _inputs(each.corpus) if text}
        self._shared = sum(each in seen for corpus in self._corpora for each in _inputs(corpus))

    def __str__(self) -> str:
        origins = "; ".join(corpus.origin or corpus.name for corpus in self._corpora)
        count = sum(len(corpus.references[0]) for corpus in self._corpora)
        size, shared = counted(count, self._corpora[0].task.noun), self._shared or "none"
        return printable(f"Confirm:   {origins}; {size}, {shared} of them also tuned on")

    def key(self) -> list[str]:
        """What identifies its test sets."""
        return [key_of(corpus.inputs, corpus.references, corpus.docs) for corpus in self._corpora]

    def to_check(self) -> list[ReplicateRun]:
        """With one cell for each model and prompt, so that all of them can check the sentences."""
        return [
            _with_cells(each, list({cell.model: cell for cell in each.planned.cells}.values()))
            for each in self._replicates
        ]

    def of_rows(self, *rows: str) -> StudyRun:
        replicates = []
        for each in self._replicates:
            cells = [c for row in dict.fromkeys(rows) for c in each.planned.cells if c.row == row]
            replicates.append(_with_cells(each, cells))
        return StudyRun("", CONFIRM, replicates)

    def confirmed(self, tuned: Summary, second: ScoredSweep, summary: Summary) -> Summary:
        """`second` and its `summary` are of the baseline and then the chosen cell."""
        if summary.main != tuned.main:
            return structs.replace(tuned, no_confirmation=f"The metric failed on {self.name}.")
        (comparison,) = second.compare([(0, len(second.cells) - 1)])
        confirmation = Confirmation(
            **structs.asdict(comparison),
            data=self.name,
            sentences=summary.test_sentences,
            shared=self._shared,
            score=float(second.main.whole[-1]),
            baseline_score=float(second.main.whole[0]),
            signature=tuned.metrics[tuned.main].signature,
        )
        return structs.replace(tuned, confirmation=confirmation)


def _with_cells(replicate: ReplicateRun, cells: list[Cell]) -> ReplicateRun:
    return replace(replicate, planned=replace(replicate.planned, cells=cells), workload_of={})


def _second_replicates(study: StudyRun) -> list[ReplicateRun]:
    """Replicates that differ only in the test set that they were tuned on confirm as one."""
    found: dict[str, ReplicateRun] = {}
    pairs = {replicate.corpus.langs for replicate in study.replicates}
    for place, replicate in zip(study.places, study.replicates, strict=True):
        if not (confirm := replicate.planned.data.confirm):
            raise InputError("Give confirm for every replicate, or for none.")
        own = {k: v for k, v in place.items() if not names_data(k) and k != "confirm"}
        own |= {"data": confirm} | ({"langs": replicate.corpus.langs} if len(pairs) > 1 else {})
        if spelled(own) not in found:
            found[spelled(own)] = _load_second(replicate, confirm, own)
    return list(found.values())


def _load_second(replicate: ReplicateRun, confirm: str, place: dict[str, Any]) -> ReplicateRun:
    """All of it, read as the first was. The chosen cell must meet the same task there."""
    planned, langs = replicate.planned, replicate.corpus.langs
    keys = DataKeys(confirm, columns=planned.data.columns, seeds=planned.data.seeds)
    options = replace(planned.analysis, baseline=None, compare=(), breakdown=(), cost="work")
    planned = replace(planned, data=keys, langs=langs, analysis=options, place=place)
    try:
        second = load_replicate(planned)
    except InputError as error:
        raise InputError(f"confirm={confirm}: {error}") from error
    if second.corpus.task.has_audio != replicate.corpus.task.has_audio:
        raise InputError(f"Only one of {replicate.corpus.name} and confirm={confirm} is speech.")
    second.corpus = replace(second.corpus, scorers=replicate.corpus.scorers)
    return second


def _inputs(corpus: Corpus) -> list[str]:
    """Equal for the same recording, and for texts that differ only in case or spacing."""
    if corpus.clips:
        return [str(clip._replace(path=str(Path(clip.path).resolve()))) for clip in corpus.clips]
    return ["".join("".join(texts).casefold().split()) for texts in corpus.inputs or ()]
