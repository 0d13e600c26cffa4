"""A summary with the look-ups and number formats that every way of showing it shares."""

from functools import cached_property

from decoding import Settings
from sweeps.analysis.grid import Grid
from sweeps.folder import search_of
from sweeps.metrics import is_users
from sweeps.summary import CellSummary, Estimate, HeldOut, Summary

MISSING = "n/a"


class View:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.cells: list[CellSummary] = summary.cells
        self.index = {cell.name: i for i, cell in enumerate(self.cells)}
        self.grid = Grid(summary.axes, [cell.settings for cell in self.cells])
        self.recommendation = summary.recommendation
        self.main: str = self.recommendation.metric
        self.baseline = self.cell(summary.baseline)
        self.best = self.cell(self.recommendation.best)
        self.against_baseline = summary.against_baseline()
        self.sentences = len(summary.lines)
        self.seeds = len(summary.seed_lines)

    @cached_property
    def searches(self) -> list[Settings]:
        return [search for cell in self.cells if (search := search_of(cell))]

    def cell(self, name: str) -> CellSummary:
        return self.cells[self.index[name]]

    def merit(self, cell: CellSummary) -> float:
        """The deciding score, signed so that higher is better."""
        return cell.metrics[self.main] * self.summary.metrics[self.main].direction

    def label(self, metric: str | None = None) -> str:
        return self.summary.metrics[metric or self.main].label

    def score(self, value: float | None, metric: str | None = None, sign: str = "") -> str:
        digits = 4 if is_users(metric or self.main) else 2
        return MISSING if value is None else f"{value:{sign}z.{digits}f}"

    def signed(self, value: float | None, metric: str | None = None) -> str:
        return self.score(value, metric, "+")

    def with_seed_se(self, estimate: Estimate | HeldOut, metric: str | None = None) -> str:
        delta, error = self.signed(estimate.delta, metric), estimate.seed_se
        return delta if error is None else f"{delta} ± {self.score(error, metric)}"

    def interval(self, estimate: Estimate, metric: str | None = None) -> str:
        if estimate.ci_low is None:
            return MISSING
        low, high = (self.signed(end, metric) for end in (estimate.ci_low, estimate.ci_high))
        return f"[{low}, {high}]"

    def with_interval(self, estimate: Estimate) -> str:
        return f"{self.signed(estimate.delta)} {self.interval(estimate)}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
