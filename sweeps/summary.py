"""`summary.json`: every figure of a sweep, and none of its text. These types are its format."""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from decoding import InputError
from sweeps.options import AnalysisOptions
from sweeps.records import Provenance

FORMAT = 1


class DataFiles(Struct):
    """The test set. Paths start at the sweep's folder."""

    name: str
    langs: str | None
    sources: str | None
    references: list[str]
    docs: str | None


class MetricInfo(Struct):
    label: str
    signature: str
    direction: int  # 1: higher is better; -1: lower is; 0: neither


class Units(Struct):
    """What was resampled."""

    kind: Literal["documents", "sentences"]
    count: int


class Estimate(Struct, kw_only=True):
    """A difference of corpus scores. One seed has no `seed_se`, and one unit no interval."""

    delta: float
    seed_se: float | None
    se: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


class Comparison(Estimate, kw_only=True):
    baseline: str
    cell: str
    metric: str
    p: float
    p_holm: float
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
    p: float
    p_holm: float
    verdict: str


class CellSummary(Struct):
    name: str
    settings: dict[str, Any]
    hypotheses: str  # a path
    same_as: str | None
    measures: dict[str, int | float]  # counted while decoding
    metrics: dict[str, int | float]  # with the measures
    per_seed: dict[str, list[float]]
    against_best: dict[str, Estimate]


class HeldOut(Struct):
    delta: float
    seed_se: float | None
    chosen: list[str]  # [seed]


class Edge(Struct):
    axis: str
    value: int | float
    side: str  # "smallest" or "largest"


class Recommendation(Struct):
    metric: str
    margin: float | None
    best: str
    enough_sentences: bool
    decided: bool
    rivals: int
    level_with: int
    closest: str | None
    cheaper: str | None
    saving: float | None
    held_out: HeldOut | None
    edges: list[Edge]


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
    bound: float | None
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


class ChangedSentence(Struct):
    line: int
    before: float  # chrF
    after: float


class ChangedMost(Struct):
    cell: str
    sentences: list[ChangedSentence]


class Summary(Struct):
    format: int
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
    recommendation: Recommendation
    power: Power | None
    alpha: list[AlphaFinding]
    cells: list[CellSummary]
    comparisons: list[Comparison]
    interactions: list[Interaction]
    by_source_length: BySourceLength
    changed_most: ChangedMost | None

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

    entries = msgspec.structs.asdict(summary).items()
    return "{\n" + ",\n".join(f' "{key}": {dump(value)}' for key, value in entries) + "\n}\n"


def decode(content: bytes, name: object) -> Summary:
    try:
        stored = json.loads(content)
        version = stored["format"]
        if version <= FORMAT:
            return msgspec.convert(stored, Summary)
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{name} is not a sweep's summary: {error}.") from error
    raise InputError(
        f"{name} has format {version}, and this version reads up to {FORMAT}. "
        "Upgrade decoding-sweep."
    )
