"""A test set in memory."""

from dataclasses import dataclass, field
from typing import Literal

from decoding.clips import Clip
from decoding.languages import translates
from sweeps.scorers import Scorer

UnitKind = Literal["documents", "speakers", "sentences"]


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
    is_speech: bool = False  # then `sources` name recordings, and `docs` are speakers
    clips: list[Clip] | None = None  # those recordings
    groups: dict[str, list[str]] = field(default_factory=dict)  # the columns of `breakdown`
    # The commands that judge outputs for this text, or the scores that a folder has saved.
    scorers: dict[str, Scorer] = field(default_factory=dict, compare=False)

    @property
    def is_transcribed(self) -> bool:
        return self.is_speech and not translates(self.langs)

    @property
    def unit_kind(self) -> UnitKind:
        """What seeds take whole, and what intervals resample."""
        return ("speakers" if self.is_speech else "documents") if self.docs else "sentences"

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
