"""What decoding hands to analysis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, NotRequired, TypedDict

from decoding.settings import SearchSettings
from sweeps.records.corpus import Corpus

# Besides its search, these settings decide a cell's outputs.
TASK_KEYS = ("model", "prompt", "precision", "truncate", "postprocess")
SIZE_KEYS = ("samples", "n_best")  # either says how many samples a cell draws

Samples = Sequence[Sequence[str]]  # [line, sample]


@dataclass(frozen=True)
class CellOutputs:
    name: str  # the swept keys and their values: "beam_size=5 alpha=0.6"
    settings: dict[str, Any]  # every resolved key, as JSON values: model, preset, search keys
    hypotheses: list[str]  # as scored: one per decoded line, after any `postprocess`
    search: SearchSettings | None = None  # None for another toolkit's files
    same_as: str | None = None  # an earlier cell that is the same search, decoded once
    # Counted while decoding: work, rows_alone, cut, and where they apply proved_share, times, ...
    measures: dict[str, float] = field(default_factory=dict)
    raw: list[str] | None = None  # as generated, where that differs from `hypotheses`
    # [line, sample]: those after a line's first, which count as much. Lines may differ in how
    # many they have. None: one output for each line.
    further: list[list[str]] | None = None
    further_raw: list[list[str]] | None = None  # as generated, where that differs from `further`

    @property
    def samples(self) -> list[list[str]]:
        """[line, sample]: every output, as scored."""
        return _joined(self.hypotheses, self.further)

    @property
    def raw_samples(self) -> list[list[str]]:
        """[line, sample]: every output, as generated."""
        return _joined(self.raw or self.hypotheses, self.further_raw or self.further)

    @property
    def output_count(self) -> int:
        return len(self.hypotheses) + sum(map(len, self.further or ()))

    @property
    def fewest_samples(self) -> int:
        return 1 + min(map(len, self.further or [[]]))

    def only(self, places: Sequence[int]) -> "CellOutputs":
        """With the outputs of these lines, which count from 0."""
        both = self.samples, self.raw_samples
        return self.with_samples(*([lines[place] for place in places] for lines in both))

    def with_samples(self, samples: Samples, raw_samples: Samples | None = None) -> "CellOutputs":
        """With these texts in place of all its own. Each line has one or more."""
        first, further = _split(samples)
        raw, further_raw = _split(raw_samples) if raw_samples else (None, None)
        return replace(
            self,
            hypotheses=first,
            raw=None if raw == first else raw,
            further=further,
            further_raw=None if further_raw == further else further_raw,
        )


def _joined(first: list[str], further: list[list[str]] | None) -> list[list[str]]:
    return [[text, *rest] for text, rest in zip(first, further or repeat(()), strict=False)]


def _split(samples: Samples) -> tuple[list[str], list[list[str]] | None]:
    has_further = any(len(each) > 1 for each in samples)
    further = [list(each[1:]) for each in samples] if has_further else None
    return [each[0] for each in samples], further


@dataclass(frozen=True)
class DroppedCell:
    """A cell that a race stopped decoding. It has no score, since it lacks the later sentences."""

    name: str
    settings: dict[str, Any]
    dropped_after: int  # sentences
    lost_to: str  # the leader at that time
    behind: float  # on those sentences, in the deciding metric
    at_least: float  # what that gap is shown to exceed
    judged_by: str  # the deciding metric, and the options that change it or who may lead
    doublings: float | None = None  # of cost, at most, from it to the leader. From format 3 on


class NGramInfo(TypedDict):
    path: str  # absolute
    digest: str
    counts: list[int]  # by order
    known_share: float  # of the references' words


class ModelInfo(TypedDict):
    name: str
    description: NotRequired[str]
    fingerprint: NotRequired[str | None]
    revision: NotRequired[str | None]
    preset: NotRequired[str | None]  # its own toolkit's
    prompt: NotRequired[str | None]  # as the user gave it
    framing: NotRequired[dict[str, Any]]  # `Model.framing`
    ngrams: NotRequired[dict[str, NGramInfo]]  # for each value of `lm`


class Provenance(TypedDict, total=False):
    """What a sweep was measured on. Another toolkit's files have none."""

    models: list[ModelInfo]
    data_hash: str
    test_lines: int  # of the whole test set, decoded or not
    versions: dict[str, Any]
    device: str
    given: list[str]  # the search keys that the user set, rather than a preset or the checkpoint
    timed_in: str  # the toolkit and machine of the cells' times. Times from two cannot be compared
    postprocess_folders: dict[str, str]  # where each function was imported from
    confirms: str  # the test set on which these cells were chosen, if this one only confirms them
    replicate: str  # its name, if a study averages over this sweep and others


@dataclass(frozen=True)
class SweepOutputs:
    """One test set's part of a sweep."""

    corpus: Corpus  # the decoded lines only, in test-set order
    lines: list[int]  # their 1-based numbers in the test set
    seed_lines: list[list[int]]
    cells: list[CellOutputs]  # in the grid's order
    axes: list[str] = field(default_factory=list)  # the swept keys, outermost first
    decode_seconds: float = 0.0
    model_rows: int = 0
    provenance: Provenance = field(default_factory=lambda: Provenance())
    unfinished: int = 0  # further sentences, which the time limit or Ctrl-C left out
    dropped: list[DroppedCell] = field(default_factory=list)  # these are not among `cells`


@dataclass(frozen=True)
class Replicate:
    """One model on one test set."""

    name: str  # what sets it apart from the others: "model=seed1 data=val.tsv"
    folder: str  # inside the study's. The only one of a plain sweep has "", the study's own
    model: str  # equal where replicates share their models
    data: str  # likewise for the test set
    outputs: SweepOutputs


@dataclass(frozen=True)
class Study:
    """Replicates with the same cells in the same order, for which the first one stands.

    A plain sweep is a study of one.
    """

    replicates: list[Replicate]

    @classmethod
    def of(cls, outputs: SweepOutputs) -> "Study":
        return cls([Replicate("", "", "", "", outputs)])

    def mapped(self, change: Callable[[SweepOutputs], SweepOutputs]) -> "Study":
        return Study([replace(each, outputs=change(each.outputs)) for each in self.replicates])

    def aligned(self) -> "Study":
        """With every replicate's cells in the first one's order."""
        place = {cell.name: number for number, cell in enumerate(self.cells)}
        return self.mapped(lambda s: replace(s, cells=sorted(s.cells, key=lambda c: place[c.name])))

    @property
    def is_mean(self) -> bool:
        return len(self.replicates) > 1

    @property
    def sweeps(self) -> list[SweepOutputs]:
        return [each.outputs for each in self.replicates]

    @property
    def cells(self) -> list[CellOutputs]:
        return self.replicates[0].outputs.cells

    @property
    def corpus(self) -> Corpus:
        return self.replicates[0].outputs.corpus
