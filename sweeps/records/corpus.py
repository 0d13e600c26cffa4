"""A test set in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from decoding.clips import Clip
from sweeps.records.scorers import Scorer
from sweeps.records.task import Task, task_of

UnitKind = Literal["documents", "speakers", "sentences", "recordings", "questions"]


@dataclass(frozen=True)
class Corpus:
    """Line-aligned text: a whole test set, or the lines of it that a sweep decodes."""

    name: str  # for people: "sample", "wmt22", a file's name
    sources: list[str] | None  # None when only outputs and references are known
    references: list[list[str]]  # [reference, sentence]; blank where a sentence has fewer
    docs: list[str] | None = None
    langs: str | None = None  # "en-de"
    origin: str = ""  # for people: the files and columns that were read
    left_out: int = 0  # rows that the file itself marks as not to be scored
    columns: dict[str, list[str]] = field(default_factory=dict)  # those that a prompt names
    is_speech: bool = False  # as it was read. Ask `task` what follows from that
    has_questions: bool = False  # likewise
    clips: list[Clip] | None = None  # the recordings that `sources` name
    groups: dict[str, list[str]] = field(default_factory=dict)  # the columns of `breakdown`
    # The commands that judge outputs for this text, or the scores that a folder has saved.
    scorers: dict[str, Scorer] = field(default_factory=dict, compare=False)

    @property
    def task(self) -> Task:
        return task_of(self.is_speech, self.langs, self.has_questions)

    @property
    def unit_kind(self) -> UnitKind:
        """What seeds take whole, and what intervals resample."""
        return cast(UnitKind, f"{self.task.unit if self.docs else self.task.noun}s")

    @property
    def needs_records(self) -> bool:
        """Whether one line of text cannot hold each of `inputs`."""
        return bool(self.columns) or any("\n" in source for source in self.sources or ())

    @property
    def inputs(self) -> list[tuple[str, ...]] | None:
        """Each source with its columns: all that a model may read of a sentence."""
        return (
            list(zip(self.sources, *self.columns.values(), strict=True)) if self.sources else None
        )

    def only(self, places: Sequence[int]) -> "Corpus":
        """These sentences, counted from 0."""

        def chosen(values: Any) -> Any:
            return values and [values[place] for place in places]

        return replace(
            self,
            sources=chosen(self.sources),
            references=list(map(chosen, self.references)),
            docs=chosen(self.docs),
            clips=chosen(self.clips),
            columns={name: chosen(texts) for name, texts in self.columns.items()},
            groups={name: chosen(labels) for name, labels in self.groups.items()},
        )
