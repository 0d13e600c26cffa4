"""Tune, then confirm: the chosen cell and the baseline on a test set that chose nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from decoding import InputError
from sweeps.corpus import Corpus
from sweeps.folder import CONFIRM, write_summary
from sweeps.options import AnalysisOptions
from sweeps.plan import Cell
from sweeps.plan.keys import DataKeys
from sweeps.plan.replicates import names_data
from sweeps.publish import Publisher
from sweeps.run.groups import Group
from sweeps.run.pace import Pace
from sweeps.run.parts import LoadedPart, load_part
from sweeps.run.store import key_of
from sweeps.spelling import counted, printable, spelled
from sweeps.summary import Confirmation, Summary


class Confirming:
    """Reads every second test set at once, so that a fault in one costs no decoding."""

    def __init__(
        self, groups: Sequence[Group], decode: Callable[[Sequence[LoadedPart]], None], pace: Pace
    ) -> None:
        self._decode, self._pace = decode, pace
        self._second = {group.title: _second_group(group) for group in groups}
        self._shared = {g.title: _count_shared(g, self._second[g.title]) for g in groups}

    @property
    def parts(self) -> list[LoadedPart]:
        """With one cell for each model and prompt, so that all of them can check the sentences."""
        parts = (part for group in self._second.values() for part in group.parts)
        return [_with_cells(p, list({c.model: c for c in p.planned.cells}.values())) for p in parts]

    def preview(self) -> Iterator[str]:
        for title, second in self._second.items():
            if corpora := _distinct_sets(second):
                origins = "; ".join(corpus.origin or corpus.name for corpus in corpora)
                size = counted(sum(len(corpus.references[0]) for corpus in corpora), "sentence")
                shared = self._shared[title] or "none"
                yield printable(f"Confirm:   {origins}; {size}, {shared} of them also tuned on")

    def key(self, group: Group) -> list[str]:
        """What identifies its second test sets, if it has any."""
        corpora = _distinct_sets(self._second[group.title])
        return [key_of(corpus.inputs, corpus.references, corpus.docs) for corpus in corpora]

    def confirm(self, group: Group, publisher: Publisher, folder: Path, tuned: Summary) -> Summary:
        second = self._second[group.title]
        name = ", ".join(dict.fromkeys(part.corpus.name for part in second.parts))
        waiting = f"It is not yet confirmed on {name}: repeat the sweep to go on."
        if not tuned.complete:  # a choice that may change must not spend the test set
            return structs.replace(tuned, no_confirmation=waiting)
        if not tuned.recommendation:
            return structs.replace(tuned, no_confirmation="There was no choice to confirm.")

        wanted = dict.fromkeys([tuned.baseline, tuned.recommendation.use])
        parts = []
        for part in second.parts:
            cells = [cell for row in wanted for cell in part.planned.cells if cell.row == row]
            parts.append(_with_cells(part, cells))
        if not self._finish(parts, name):
            return structs.replace(tuned, complete=False, no_confirmation=waiting)

        outputs = [part.outputs() for part in parts]
        for each in outputs:
            each.provenance["confirms"] = tuned.data.name
        options = _for_two_cells(tuned.options)
        sweep, summary, _ = publisher.save(second.joined(outputs), options, folder / CONFIRM)
        write_summary(summary, folder / CONFIRM)
        if summary.main != tuned.main:
            return structs.replace(tuned, no_confirmation=f"The metric failed on {name}.")
        (comparison,) = sweep.compare([(0, len(wanted) - 1)])
        confirmation = Confirmation(
            **structs.asdict(comparison),
            data=name,
            sentences=summary.test_sentences,
            shared=self._shared[group.title],
            score=float(sweep.main.whole[-1]),
            baseline_score=float(sweep.main.whole[0]),
            signature=tuned.metrics[tuned.main].signature,
        )
        return structs.replace(tuned, confirmation=confirmation)

    def _finish(self, parts: Sequence[LoadedPart], name: str) -> bool:
        """False if time runs out or the user interrupts: part of a test set is not its figure."""
        if self._pace.was_interrupted:
            return False
        print(printable(f"Confirming the choice on {name}."), flush=True)
        try:
            self._decode(parts)
        except KeyboardInterrupt:
            self._pace.was_interrupted = True
            return False
        return all(part.finished() == len(part.lines) for part in parts)


def _second_group(group: Group) -> Group:
    """Replicates that differ only in the test set that they were tuned on confirm as one."""
    found: dict[str, tuple[dict[str, object], LoadedPart]] = {}
    pairs = {part.corpus.langs for part in group.parts}
    for place, part in zip(group.places, group.parts, strict=True):
        if confirm := part.planned.data.confirm:
            own = {k: v for k, v in place.items() if not names_data(k) and k != "confirm"}
            own |= {"data": confirm} | ({"langs": part.corpus.langs} if len(pairs) > 1 else {})
            if spelled(own) not in found:
                found[spelled(own)] = own, _load_second(part, confirm)
        elif any(other.planned.data.confirm for other in group.parts):
            raise InputError("Give confirm for every replicate, or for none.")
    places, parts = [place for place, _ in found.values()], [part for _, part in found.values()]
    return Group(group.title, CONFIRM, parts, places)


def _load_second(part: LoadedPart, confirm: str) -> LoadedPart:
    """All of it, read as the first was. The chosen cell must meet the same task there."""
    planned, langs = part.planned, part.corpus.langs
    keys = DataKeys(confirm, columns=planned.data.columns, seeds=planned.data.seeds)
    options = _for_two_cells(planned.analysis)
    try:
        second = load_part(replace(planned, data=keys, langs=langs, analysis=options))
    except InputError as error:
        raise InputError(f"confirm={confirm}: {error}") from error
    if second.corpus.is_speech != part.corpus.is_speech:
        raise InputError(f"Only one of {part.corpus.name} and confirm={confirm} is speech.")
    second.corpus = replace(second.corpus, scorers=part.corpus.scorers)
    return second


def _for_two_cells(options: AnalysisOptions) -> AnalysisOptions:
    return replace(options, baseline=None, compare=(), breakdown=(), cost="work")


def _with_cells(part: LoadedPart, cells: list[Cell]) -> LoadedPart:
    return replace(part, planned=replace(part.planned, cells=cells), workload_of={})


def _distinct_sets(group: Group) -> list[Corpus]:
    return list({(p.planned.data.data, p.corpus.langs): p.corpus for p in group.parts}.values())


def _count_shared(tuned: Group, second: Group) -> int:
    if not second.parts:
        return 0
    seen = {each for part in tuned.parts for each in _inputs(part.corpus) if each}
    return sum(each in seen for corpus in _distinct_sets(second) for each in _inputs(corpus))


def _inputs(corpus: Corpus) -> list[str]:
    """Equal for the same recording, and for texts that differ only in case or spacing."""
    if corpus.clips:
        return [str(clip._replace(path=str(Path(clip.path).resolve()))) for clip in corpus.clips]
    return ["".join("".join(texts).casefold().split()) for texts in corpus.inputs or ()]
