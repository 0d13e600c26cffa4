"""Tune, then confirm: the chosen cell and the baseline on a test set that chose nothing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from decoding import InputError
from sweeps.analysis.scored import ScoredSweep
from sweeps.backends.base import key_of
from sweeps.corpus import Corpus
from sweeps.folder import CONFIRM
from sweeps.plan import Cell
from sweeps.plan.keys import DataKeys
from sweeps.plan.replicates import names_data
from sweeps.run.groups import Group
from sweeps.run.parts import LoadedPart, load_part
from sweeps.spelling import counted, printable, spelled
from sweeps.summary import Confirmation, Summary


class SecondSweep:
    """Its test sets are read before the first sweep decodes, so that a fault costs no work."""

    def __init__(self, tuned: Group) -> None:
        self._parts = _second_parts(tuned)
        distinct = {(p.planned.data.data, p.corpus.langs): p.corpus for p in self._parts}
        self._corpora = list(distinct.values())
        self.name = ", ".join(dict.fromkeys(corpus.name for corpus in self._corpora))
        seen = {each for part in tuned.parts for each in _inputs(part.corpus) if each}
        self._shared = sum(each in seen for corpus in self._corpora for each in _inputs(corpus))

    @staticmethod
    def follows(group: Group) -> bool:
        return any(part.planned.data.confirm for part in group.parts)

    def __str__(self) -> str:
        origins = "; ".join(corpus.origin or corpus.name for corpus in self._corpora)
        count = sum(len(corpus.references[0]) for corpus in self._corpora)
        size, shared = counted(count, self._corpora[0].task.noun), self._shared or "none"
        return printable(f"Confirm:   {origins}; {size}, {shared} of them also tuned on")

    def key(self) -> list[str]:
        """What identifies its test sets."""
        return [key_of(corpus.inputs, corpus.references, corpus.docs) for corpus in self._corpora]

    def to_check(self) -> list[LoadedPart]:
        """With one cell for each model and prompt, so that all of them can check the sentences."""
        return self._with_cells(lambda cells: {cell.model: cell for cell in cells}.values())

    def of_rows(self, rows: Sequence[str]) -> Group:
        wanted = dict.fromkeys(rows)
        parts = self._with_cells(lambda cells: (c for r in wanted for c in cells if c.row == r))
        return Group("", CONFIRM, parts)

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

    def _with_cells(self, choose: Callable[[list[Cell]], Iterable[Cell]]) -> list[LoadedPart]:
        plans = (replace(p.planned, cells=list(choose(p.planned.cells))) for p in self._parts)
        pairs = zip(self._parts, plans, strict=True)
        return [replace(part, planned=planned, workload_of={}) for part, planned in pairs]


def _second_parts(group: Group) -> list[LoadedPart]:
    """Replicates that differ only in the test set that they were tuned on confirm as one."""
    found: dict[str, LoadedPart] = {}
    pairs = {part.corpus.langs for part in group.parts}
    for place, part in zip(group.places, group.parts, strict=True):
        if not (confirm := part.planned.data.confirm):
            raise InputError("Give confirm for every replicate, or for none.")
        own = {k: v for k, v in place.items() if not names_data(k) and k != "confirm"}
        own |= {"data": confirm} | ({"langs": part.corpus.langs} if len(pairs) > 1 else {})
        if spelled(own) not in found:
            found[spelled(own)] = _load_second(part, confirm, own)
    return list(found.values())


def _load_second(part: LoadedPart, confirm: str, place: dict[str, Any]) -> LoadedPart:
    """All of it, read as the first was. The chosen cell must meet the same task there."""
    planned, langs = part.planned, part.corpus.langs
    keys = DataKeys(confirm, columns=planned.data.columns, seeds=planned.data.seeds)
    options = replace(planned.analysis, baseline=None, compare=(), breakdown=(), cost="work")
    planned = replace(planned, data=keys, langs=langs, analysis=options, replicate=place)
    try:
        second = load_part(planned)
    except InputError as error:
        raise InputError(f"confirm={confirm}: {error}") from error
    if second.corpus.task.has_audio != part.corpus.task.has_audio:
        raise InputError(f"Only one of {part.corpus.name} and confirm={confirm} is speech.")
    second.corpus = replace(second.corpus, scorers=part.corpus.scorers)
    return second


def _inputs(corpus: Corpus) -> list[str]:
    """Equal for the same recording, and for texts that differ only in case or spacing."""
    if corpus.clips:
        return [str(clip._replace(path=str(Path(clip.path).resolve()))) for clip in corpus.clips]
    return ["".join("".join(texts).casefold().split()) for texts in corpus.inputs or ()]
