"""A summary with the look-ups and number formats that every way of showing it shares."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from decoding.settings import SearchSettings
from sweeps.analysis.grid import Grid
from sweeps.backends import Backend, by_backend, stored_search
from sweeps.metrics import LENGTH, describe, full_names
from sweeps.records.summary import (
    IDENTICAL,
    UNDECIDED,
    CellSummary,
    Comparison,
    Confirmation,
    Estimate,
    ReplicateSummary,
    Summary,
)
from sweeps.report.cell_names import CellNames
from sweeps.report.overrides import overrides, typed

MISSING = "n/a"
_VERDICTS = {UNDECIDED: "unclear", IDENTICAL: "identical"}
_COST_NAMES = {
    "throughput": "batch time",
    "rows": "model rows",
    "tokens": "generated tokens",
    None: "cost",
}


class View:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.cells = summary.cells
        self.index = {cell.name: i for i, cell in enumerate(self.cells)}
        self.grid = Grid(summary.axes, [cell.settings for cell in self.cells])
        self.labels = CellNames(self.grid, self.cells)
        self.recommendation = summary.recommendation
        self.main = summary.main
        self.metric, self.task = describe(self.main), summary.data.task
        self._digits = {name: describe(name).digits for name in summary.metrics}
        self.direction = summary.metrics[self.main].direction
        self.baseline = self.cell(summary.baseline)
        self.best = max(self.cells, key=self.merit)
        self.use = self.cell(self.recommendation.use) if self.recommendation else None
        self.chosen = self.use or self.best
        self.centre = self.index[self.chosen.name]
        self.margin = self.recommendation.margin if self.recommendation else None
        self.against_baseline = summary.against_baseline()
        self.requested = [r for r in summary.comparisons if r.requested and r.metric == self.main]
        self.sentences = len(summary.lines)
        self.seeds = len(summary.seed_lines)
        self.noun = self.task.noun
        self.replicates = summary.replicates  # none unless the cells are their means
        # What the version that wrote it could do.
        self.has_joint_intervals, self.follows_rule = summary.format > 1, summary.format > 2

    @cached_property
    def metrics(self) -> list[str]:
        """Those to show. BLEU and chrF are always computed, but suit only some tasks."""
        asked = (self.main, *full_names(self.summary.options.metrics), LENGTH)
        return [name for name in self.summary.metrics if name in asked or self.main == "bleu"]

    @cached_property
    def has_best_of(self) -> bool:
        return any(describe(name).k for name in self.metrics)

    @cached_property
    def costs_differ(self) -> bool:
        return len({cell.cost for cell in self.cells} - {None}) > 1

    @property
    def cost_name(self) -> str:
        """What the costs count."""
        kind = self.summary.cost_kind
        return _COST_NAMES.get(kind) or str(kind)

    @property
    def unit(self) -> str:
        """What was resampled."""
        kind = self.summary.units.kind
        return self.noun if kind == "sentences" else kind.removesuffix("s")

    def cost(self, cell: CellSummary) -> str:
        return f"{cell.cost:.1f}×" if cell.cost else ""

    def share(self, cell: CellSummary, kind: str) -> float:
        """Of all its samples, those that were counted as this kind."""
        return cell.metrics[kind] / (cell.outputs or self.sentences)

    def verdict(self, stored: str) -> str:
        """The one word that people are shown for it."""
        return _VERDICTS.get(stored, stored)

    @cached_property
    def searches(self) -> list[SearchSettings]:
        return [search for cell in self.distinct_cells if (search := stored_search(cell.settings))]

    @cached_property
    def backends(self) -> list[tuple[Backend[Any, Any], list[SearchSettings]]]:
        return list(by_backend(self.searches))

    @cached_property
    def confirmation(self) -> Confirmation | None:
        """None if it confirms nothing. A new analysis may choose or score otherwise."""
        found, signature = self.summary.confirmation, self.summary.metrics[self.main].signature
        if not (found and self.use) or found.shared == found.sentences:
            return None
        now = self.use.name, self.baseline.name, self.main, signature
        return found if (found.cell, found.baseline, found.metric, found.signature) == now else None

    @cached_property
    def distinct_cells(self) -> list[CellSummary]:
        """One cell of each search, in the grid's order: the one that is talked about, if any."""
        first = {cell.name: cell for cell in self.cells if not cell.same_as}
        for cell in filter(None, (self.use, self.baseline)):
            first[cell.same_as or cell.name] = cell
        return list(first.values())

    def cell(self, name: str) -> CellSummary:
        return self.cells[self.index[name]]

    def called(self, name: str, beside: str | None = None) -> str:
        """A cell's settings, or those that set it apart from a cell just named."""
        return self.labels.called(self.index[name], self.index[beside] if beside else None)

    def change(self, cell: CellSummary) -> Comparison | None:
        """From the baseline, in the deciding metric."""
        return self.against_baseline[cell.name].get(self.main)

    def changes_in(self, replicate: ReplicateSummary, cells: Sequence[CellSummary]) -> list[float]:
        baseline = replicate.scores[self.index[self.baseline.name]]
        return [replicate.scores[self.index[cell.name]] - baseline for cell in cells]

    def overrides(self, cell: CellSummary) -> str:
        """What to type for it. Another toolkit's file has only its name."""
        if not stored_search(cell.settings):
            return cell.name
        return typed(overrides(self.summary, cell)) or "the default settings"

    def merit(self, cell: CellSummary) -> float:
        """The deciding score, signed so that higher is better."""
        return cell.metrics[self.main] * self.direction

    def label(self, metric: str | None = None) -> str:
        return self.summary.metrics[metric or self.main].label

    def score(self, value: float | None, metric: str | None = None, sign: str = "") -> str:
        digits = self._digits[metric or self.main]
        return MISSING if value is None else f"{value:{sign}z.{digits}f}"

    def signed(self, value: float | None, metric: str | None = None) -> str:
        return self.score(value, metric, "+")

    def with_se(self, estimate: Estimate, metric: str | None = None) -> str:
        delta, error = self.signed(estimate.delta, metric), estimate.se
        return delta if error is None else f"{delta} ± {self.score(error, metric)}"

    def interval(self, estimate: Estimate, metric: str | None = None) -> str:
        """The one behind the verdict."""
        if estimate.joint_low is None:
            return MISSING
        low, high = (self.signed(end, metric) for end in (estimate.joint_low, estimate.joint_high))
        return f"[{low}, {high}]"

    def difference(self, estimate: Estimate) -> str:
        """For a sentence: "+2.50 BLEU (+0.90 to +4.10)"."""
        return f"{self.signed(estimate.delta)} {self.label()}{self.ends(estimate)}"

    def ends(self, estimate: Estimate, opening: str = "") -> str:
        if estimate.joint_low is None:
            return ""
        low, high = self.signed(estimate.joint_low), self.signed(estimate.joint_high)
        return f" ({opening}{low} to {high})"

    def with_interval(self, estimate: Estimate) -> str:
        return f"{self.signed(estimate.delta)} {self.interval(estimate)}"
