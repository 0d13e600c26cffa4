"""`summary.json`: every figure of a sweep, and none of its text. These types are its format."""

import json
import math
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from decoding import InputError
from sweeps.records.corpus import UnitKind
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import DroppedCell, Provenance
from sweeps.records.task import Task, task_of

# Earlier formats lacked fields that have defaults here. In format 1 each interval held for one
# pair. Before format 3, the cell to use was the cheapest that no other was shown to beat.
FORMAT = 3

IDENTICAL = "identical outputs"
UNDECIDED = "not distinguishable"

# Summaries before format 3 counted only the model's rows.
CostKind = Literal["work", "throughput", "latency", "rows", "tokens"]


class DataFiles(Struct):
    """The test set. Paths start at the sweep's folder."""

    name: str
    langs: str | None
    sources: str | None
    references: list[str]
    docs: str | None
    origin: str = ""
    left_out: int = 0  # rows that the file marks as bad
    empty_references: int = 0  # sentences with none
    columns: str | None = None  # each source with the columns that a prompt names
    is_speech: bool = False
    has_questions: bool = False
    groups: str | None = None  # the columns of `breakdown`
    scores: str | None = None  # each output's, by the user's metrics and COMET
    recordings: str | None = None  # where each one was, so that the report can play it

    @property
    def task(self) -> Task:
        return task_of(self.is_speech, self.langs, self.has_questions)

    @property
    def files(self) -> list[str]:
        optional = self.sources, self.docs, self.columns, self.groups, self.scores, self.recordings
        return [*filter(None, optional), *self.references]


class MetricInfo(Struct):
    label: str
    signature: str
    direction: int  # 1: higher is better; -1: lower is; 0: neither


class Units(Struct):
    """What was resampled."""

    kind: UnitKind
    count: int


class Estimate(Struct, kw_only=True):
    """A difference of corpus scores. One seed has no `seed_se`, and one unit no interval."""

    delta: float
    seed_se: float | None
    replicate_se: float | None = None  # across replicates, where `delta` is their mean
    se: float | None = None
    ci_low: float | None = None  # 95%, for this difference alone
    ci_high: float | None = None
    joint_low: float | None = None  # 95%, for all of a table's differences together
    joint_high: float | None = None
    p: float | None = None
    p_holm: float | None = None  # below 0.05 exactly when the joint interval excludes zero

    def __post_init__(self) -> None:
        if self.joint_low is None:
            self.joint_low, self.joint_high = self.ci_low, self.ci_high

    @property
    def sign(self) -> int:
        """1 or -1 if the difference is shown to be above or below zero, else 0."""
        _, low, high = self.as_gain(1)
        return (low > 0) - (high < 0)

    def as_gain(self, direction: int) -> tuple[float, float, float]:
        """The difference and the ends of its joint interval, signed so that higher is better."""
        if self.joint_low is None or self.joint_high is None:
            return self.delta * direction, -math.inf, math.inf
        low, high = sorted((self.joint_low * direction, self.joint_high * direction))
        return self.delta * direction, low, high


class Comparison(Estimate, kw_only=True):
    """`cell` less `baseline`."""

    baseline: str
    cell: str
    metric: str
    changed: int
    verdict: str
    axis: str | None  # the key along which the two are neighbours
    requested: bool


class Interaction(Estimate, kw_only=True):
    """A step along `axis` at `other_to`, less the same step at `other_from`."""

    axis: str
    start: Any = field(name="from")
    to: Any
    other: str
    other_from: Any
    other_to: Any
    at: str  # the remaining swept keys
    metric: str
    verdict: str


class Confirmation(Comparison, kw_only=True):
    """The chosen cell less the baseline, on a test set that had no part in the choice."""

    data: str
    sentences: int
    shared: int  # of those, how many have a source on which the cell was chosen
    score: float
    baseline_score: float
    signature: str  # the metric's


class ReplicateSummary(Struct):
    name: str
    folder: str  # its own sweep, inside this one's folder
    model: str  # equal where replicates share their model
    data: str  # likewise
    key: str  # a digest of its texts, by which its sweep is found in MLflow
    settings: dict[str, Any]  # those in which replicates differ
    sentences: int
    scores: list[float]  # [cell], in the deciding metric
    change: Comparison | None  # the cell that the answer is about, less the baseline
    unfinished: int = 0  # sentences beyond its `sentences`


class CellSummary(Struct):
    name: str
    settings: dict[str, Any]
    hypotheses: str  # a path
    same_as: str | None
    measures: dict[str, int | float]  # counted while decoding
    metrics: dict[str, int | float]  # with the measures
    per_seed: dict[str, list[float]]
    against_best: dict[str, Estimate]
    cost: float | None = None  # as a multiple of the cheapest cell's. None: not counted or timed
    raw: str | None = None  # a path: the outputs as generated, if `hypotheses` differ from them
    samples: str | None = None  # a path, if it has several for an input. `hypotheses` has the first
    outputs: int | None = None  # how many those are in all
    best_of: dict[int, float] = field(default_factory=dict)  # the deciding metric at each k
    dropped_after: None = None  # in the file, the cells that a race dropped follow these


class HeldOut(Struct):
    delta: float
    seed_se: float | None
    chosen: list[str]  # [seed]


class Edge(Struct):
    axis: str
    value: int | float
    side: str  # "smallest" or "largest"


class Recommendation(Struct, kw_only=True):
    """Its comparisons are of another cell less the one to use."""

    metric: str
    margin: float | None
    use: str
    best: str  # the highest score, whatever its cost
    decided: bool  # `shortfall` is within the margin
    shortfall: float | None = None  # with 95% confidence, no cell within `max_cost` is more ahead
    rival: Comparison | None = None  # the highest other score within `max_cost`
    over_budget: Comparison | None = None  # `best`, if `max_cost` rules it out
    best_file: Comparison | None = None  # of other toolkits' files beside the sweep's cells
    held_out: HeldOut | None
    edges: list[Edge]
    # Only as formats 1 and 2 stored them.
    cheaper: str | UnsetType | None = UNSET
    saving: float | UnsetType | None = UNSET
    next_cheaper: Comparison | UnsetType | None = UNSET
    sentences_needed: int | UnsetType | None = UNSET


Effect = Literal["matters", "unclear", "negligible", "no change", "untested"]


class KeyEffect(Struct):
    key: str
    effect: Effect
    largest: Comparison | None = None  # between two cells that differ only in this key
    bound: float | None = None  # the largest difference that their intervals allow


class Detection(Struct):
    detectable: float
    sentences_needed: int


class Power(Struct):
    detect: float
    comparisons: int
    alone: Detection
    corrected: Detection


class Strength(Struct):
    best_alpha: float
    best_score: float
    worst_alpha: float
    worst_score: float
    spread: Estimate
    best_over_usual: Estimate
    bound: float | None  # the most that any alpha could gain over the usual one
    matters: bool


class Placement(Struct):
    one_search: bool
    normalize: str
    most_changed: int
    alpha: float
    interaction: Estimate
    bound: float | None
    matters: bool


class AlphaFinding(Struct):
    at: str
    finished: str
    normalize: str
    usual_alpha: float
    strength: Strength
    placement: Placement | None


class Band(Estimate, kw_only=True):
    """One cell against the baseline, on sentences of similar length."""

    shortest: int
    longest: int
    sentences: int
    cell: str
    score: float
    length_ratio: float


class BySourceLength(Struct):
    measure: str
    rows: list[Band]


class GroupScore(Estimate, kw_only=True):
    """One cell against the baseline, on the sentences with one value in a column."""

    column: str
    group: str
    sentences: int
    cell: str
    score: float
    length_ratio: float
    verdict: str


class ChangedSentence(Struct):
    line: int
    before: float  # chrF, or for transcripts WER
    after: float


class ChangedMost(Struct):
    cell: str
    sentences: list[ChangedSentence]


class Summary(Struct, kw_only=True):
    format: int
    complete: bool = True
    unfinished: int = 0  # sentences beyond `lines`, which the time limit or Ctrl-C left out
    data: DataFiles
    lines: list[int]
    seed_lines: list[list[int]]
    axes: list[str]
    decode_seconds: float
    model_rows: int
    provenance: Provenance
    options: AnalysisOptions
    metrics: dict[str, MetricInfo]  # the deciding one first
    units: Units
    baseline: str
    cost_kind: CostKind | None = None  # of every cell's `cost`
    recommendation: Recommendation | None
    no_recommendation: str | None = None  # why there is none, in words
    keys: list[KeyEffect] = field(default_factory=list)
    power: Power | None
    alpha: list[AlphaFinding]
    cells: list[CellSummary]
    dropped: list[DroppedCell] = field(default_factory=list)  # by a race. Never among `cells` here
    comparisons: list[Comparison]
    interactions: list[Interaction]
    by_source_length: BySourceLength
    breakdown: list[GroupScore] = field(default_factory=list)
    changed_most: ChangedMost | None
    replicates: list[ReplicateSummary] = field(default_factory=list)  # then cells are their means
    confirmation: Confirmation | None = None
    no_confirmation: str | None = None  # why there is none, in words, if one was asked for

    @property
    def main(self) -> str:
        """The metric that decides or, if that failed, the next."""
        return next(iter(self.metrics))

    @property
    def members(self) -> list[ReplicateSummary]:
        """Where its texts lie: its replicates, or itself as a study of one."""
        alone = ReplicateSummary("", "", "", "", "", {}, len(self.lines), [], None, self.unfinished)
        return self.replicates or [alone]

    @property
    def test_sentences(self) -> int:
        """Those that replicates share count once. `lines` numbers all their outputs."""
        sizes = sorted((each.sentences, each.data) for each in self.members)
        return sum({data: size for size, data in sizes}.values())

    def against_baseline(self) -> dict[str, dict[str, Comparison]]:
        """[cell name][metric]. The baseline itself has none."""
        found: dict[str, dict[str, Comparison]] = {cell.name: {} for cell in self.cells}
        for comparison in self.comparisons:
            if comparison.baseline == self.baseline:
                found[comparison.cell][comparison.metric] = comparison
        return found


def encode(summary: Summary) -> str:
    """One record a line, which keeps a committed summary small and its diffs readable."""
    plain = json.JSONEncoder(allow_nan=False).encode

    def dump(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], Struct | list):
            return "[\n  " + ",\n  ".join(map(dump_one, value)) + "\n ]"
        return dump_one(value)

    def dump_one(value: Any) -> str:
        return plain(msgspec.to_builtins(value))

    entries = msgspec.structs.asdict(summary)
    entries["cells"] = [*summary.cells, *entries.pop("dropped")]
    lines = (f' "{key}": {dump(value)}' for key, value in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def decode(content: bytes, name: object) -> Summary:
    try:
        stored = json.loads(content)
        version = stored["format"]
        if version <= FORMAT:
            cells = stored["cells"]
            stored["cells"] = [cell for cell in cells if not cell.get("dropped_after")]
            stored["dropped"] = [cell for cell in cells if cell.get("dropped_after")]
            if version == 1:
                _migrate_format_1(stored)
            if version < 3 and stored["cells"][0].get("cost"):
                stored["cost_kind"] = "rows"
            return msgspec.convert(stored, Summary, str_keys=True)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{name} is not a sweep's summary: {error}.") from error
    raise InputError(
        f"{name} has format {version}, and this version reads up to {FORMAT}. "
        "Upgrade decoding-sweep."
    )


def _migrate_format_1(stored: dict[str, Any]) -> None:
    """Format 1 keeps its figures and verdicts, and its number, so that readers can say so."""
    found = stored["recommendation"]
    found.setdefault("use", found["cheaper"] or found["best"])
    for settings in (cell["settings"] for cell in stored["cells"]):
        if settings.get("width_one") == "greedy":  # which then also meant this
            settings.setdefault("greedy_constrain", "logits")
    rows = [cell["measures"].get("rows_alone", 0) for cell in stored["cells"]]
    if cheapest := min(rows):
        for cell, own in zip(stored["cells"], rows, strict=True):
            cell["cost"] = own / cheapest
    for key in ("margin", "detect"):  # it spelled out their default, which suits only BLEU's scale
        if stored["options"][key] == 0.3 and ":" in found["metric"]:
            stored["options"][key] = None
