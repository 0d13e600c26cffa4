"""The summary's tables: as flat records for machines, and formatted for people."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from msgspec import to_builtins

from sweeps.folder import file_stem
from sweeps.report.alpha import judge_placement, judge_strength
from sweeps.report.view import MISSING, View, p_value
from sweeps.spelling import spelled
from sweeps.summary import AlphaFinding, CellSummary, Comparison, Interaction, Placement

Row = TypeVar("Row")

# What is counted beside the metrics: key -> heading, format.
COUNTS = {
    "length_ratio": ("ratio", ".3f"),
    "equal_to_greedy": ("=greedy", ".0%"),
    "empty": ("empty", ",.0f"),
    "cut": ("cut", ",.0f"),
    "rows_alone": ("model rows", ",.0f"),
}
DIAGNOSTICS = {
    "search_error_rate": ("search errors", ".1%"),
    "proved_share": ("proved optimal", ".1%"),
    "distinct_ngrams": ("distinct n-grams in n-best", ".1%"),
}


class Column(NamedTuple):
    heading: str
    values: list[str]
    numeric: bool = True


class Table(NamedTuple):
    title: str
    columns: list[Column]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.values for column in self.columns), strict=True))


def flat_records(view: View) -> dict[str, list[dict[str, Any]]]:
    """Each table's rows, unrounded."""
    summary = view.summary
    return {
        "cells": [
            {"name": cell.name}
            | {axis: view.grid.value(i, axis) for axis in view.grid.axes}
            | cell.metrics
            | {"same_as": cell.same_as}
            for i, cell in enumerate(view.cells)
        ],
        "seeds": [
            {"name": cell.name, "seed": seed + 1, "sentences": len(lines)}
            | {metric: scores[seed] for metric, scores in cell.per_seed.items()}
            for cell in view.cells
            for seed, lines in enumerate(summary.seed_lines)
        ],
        "comparisons": to_builtins(summary.comparisons),
        "interactions": to_builtins(summary.interactions),
        "source_length": to_builtins(summary.by_source_length.rows),
    }


def formatted_tables(view: View) -> dict[str, Table]:
    """Every table that has rows, by its file's name."""
    tables = {"cells": cell_table(view), "alpha": alpha_table(view)}
    for metric in view.summary.metrics:
        name = file_stem(metric)
        tables[f"comparisons-{name}"] = comparison_table(view, metric)
        tables[f"interactions-{name}"] = interaction_table(view, metric)
    tables["source_length"] = source_length_table(view)
    return {name: table for name, table in tables.items() if table.columns[0].values}


def cell_table(view: View) -> Table:
    cells = view.cells
    columns = [Column("cell", [cell.name for cell in cells], False)]
    columns += score_columns(view, cells, list(view.summary.metrics))
    columns += count_columns(cells, COUNTS | DIAGNOSTICS)
    if any(cell.same_as for cell in cells):
        columns.append(Column("same search as", [cell.same_as or "" for cell in cells], False))
    return Table("Scores", columns)


def score_columns(view: View, cells: Sequence[CellSummary], metrics: Sequence[str]) -> list[Column]:
    return [
        Column(view.label(metric), [view.score(cell.metrics[metric], metric) for cell in cells])
        for metric in metrics
    ]


def count_columns(cells: Sequence[CellSummary], kinds: dict[str, tuple[str, str]]) -> list[Column]:
    """Those that some cell has."""
    columns = []
    for key, (heading, spec) in kinds.items():
        values = [cell.metrics.get(key) for cell in cells]
        if any(value is not None for value in values):
            columns.append(Column(heading, ["" if v is None else format(v, spec) for v in values]))
    return columns


def comparison_table(view: View, metric: str) -> Table:
    rows = [row for row in view.summary.comparisons if row.metric == metric]
    names = [Column("from", [row.baseline for row in rows], False)]
    names.append(Column("to", [row.cell for row in rows], False))
    title = f"Paired differences in {view.label(metric)}"
    return Table(title, names + difference_columns(view, rows, metric))


def difference_columns(
    view: View, rows: Sequence[Comparison | Interaction], metric: str
) -> list[Column]:
    columns = [
        _column(_delta_heading(view), rows, lambda row: view.with_se(row, metric)),
        _column("95% interval", rows, lambda row: view.interval(row, metric)),
        _column("seed SE", rows, lambda row: view.score(row.seed_se, metric)),
        _column("p (adjusted)", rows, lambda row: p_value(row.p_holm)),
    ]
    if changed := [f"{row.changed:,}" for row in rows if isinstance(row, Comparison)]:
        columns.append(Column("changed", changed))
    return [*columns, Column("verdict", [row.verdict for row in rows], False)]


def interaction_table(view: View, metric: str) -> Table:
    def step(axis: str, start: Any, end: Any) -> str:
        return f"{axis} {spelled(start)} to {spelled(end)}"

    rows = [row for row in view.summary.interactions if row.metric == metric]
    columns = [
        Column("the effect of", [step(r.axis, r.start, r.to) for r in rows], False),
        Column("changes with", [step(r.other, r.other_from, r.other_to) for r in rows], False),
    ]
    if any(row.at for row in rows):
        columns.append(Column("at", [row.at for row in rows], False))
    title = f"Interactions in {view.label(metric)}: differences of differences"
    return Table(title, columns + difference_columns(view, rows, metric))


def alpha_table(view: View) -> Table:
    def placement(finding: AlphaFinding, describe: Callable[[Placement], str]) -> str:
        return describe(finding.placement) if finding.placement else MISSING

    def interaction(found: Placement) -> str:
        return "one search" if found.one_search else view.with_interval(found.interaction)

    rows = view.summary.alpha
    strengths = [row.strength for row in rows]
    usual = spelled(rows[0].usual_alpha) if rows else ""
    return Table(
        f"Alpha's strength and placement, in {view.label()}",
        [
            Column("at", [row.at or f"finished={row.finished}" for row in rows], False),
            _column("best alpha", strengths, lambda row: spelled(row.best_alpha)),
            _column(view.label(), strengths, lambda row: view.score(row.best_score)),
            _column(f"over {usual}", strengths, lambda s: view.with_interval(s.best_over_usual)),
            _column("over the worst", strengths, lambda row: view.with_interval(row.spread)),
            _column(f"{usual} is", rows, lambda row: judge_strength(view, row)),
            _column("largest interaction", rows, lambda row: placement(row, interaction)),
            _column("pruning", rows, lambda row: judge_placement(view, row)),
        ],
    )


def source_length_table(view: View) -> Table:
    found = view.summary.by_source_length
    rows = found.rows
    return Table(
        f"{view.label()} by sentence length",
        [
            Column(found.measure, [f"{r.shortest} to {r.longest}" for r in rows], False),
            _column("sentences", rows, lambda row: f"{row.sentences:,}"),
            Column("cell", [row.cell for row in rows], False),
            _column(view.label(), rows, lambda row: view.score(row.score)),
            _column("against the baseline", rows, view.with_interval),
            _column("length ratio", rows, lambda row: f"{row.length_ratio:.3f}"),
        ],
    )


def _delta_heading(view: View) -> str:
    return "delta ± SE"


def _column(heading: str, rows: Sequence[Row], text: Callable[[Row], str]) -> Column:
    return Column(heading, [text(row) for row in rows])
