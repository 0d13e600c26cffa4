"""The tables behind the scores: counts, pairs, interactions, alpha and sentence length."""

from collections.abc import Sequence
from typing import Any

from sweeps.display import elided, spelled
from sweeps.folder import file_stem
from sweeps.metrics import BUILT_IN
from sweeps.records.summary import (
    AlphaFinding,
    Band,
    CellSummary,
    Comparison,
    Estimate,
    GroupScore,
    Interaction,
)
from sweeps.report.selection import shown_cells
from sweeps.report.tables.by_replicate import replicate_table
from sweeps.report.tables.score_columns import (
    Column,
    Table,
    column_of,
    difference_columns,
    name_columns,
    number_column,
    score_columns,
)
from sweeps.report.text.alpha_answer import judge_placement, judge_strength
from sweeps.report.view import MISSING, View

# What is counted beside the metrics: key -> heading, format, direction.
_COUNTS = {
    **{
        f"{metric.name}_{part}": (f"{metric.label} {part[:3]}.", ".2f", -1)
        for metric in BUILT_IN
        for part in metric.part_names
    },
    "length_ratio": ("length ratio", ".3f", 0),
    "equal_to_greedy": ("same as greedy", ".0%", 0),
    "empty": ("empty", ",.0f", -1),
    "cut": ("cut off", ",.0f", -1),
    "unmatched": ("no answer", ",.0f", -1),
    "looping": ("looping", ".1%", -1),
    "truncated": ("sources shortened", ",.0f", -1),
    "rows_alone": ("model rows", ",.0f", -1),
    "work": ("multiply-adds", ".3g", -1),
    "seconds_in_batches": ("seconds an input, in batches", ".3g", -1),
    "seconds_alone": ("seconds an input, alone", ".3g", -1),
    "search_error_rate": ("search errors", ".1%", -1),
    "proved_share": ("proved optimal", ".1%", 1),
    "distinct_ngrams": ("distinct n-grams in n-best", ".1%", 1),
}
_ALPHA_ROWS = 20
_VALUE_WIDTH = 32


def formatted_tables(view: View, most: int | None = None) -> dict[str, Table]:
    """Every table that has rows, by its file's name, with at most this many rows each."""
    summary = view.summary
    cells = shown_cells(view, most)
    tables = {"replicates": replicate_table(view, cells)} if view.replicates else {}
    tables |= {"cells": _cell_table(view, cells), "alpha": _alpha_table(view)}
    for metric in view.metrics:
        pairs = [row for row in summary.comparisons if row.metric == metric]
        if most and len(pairs) > most:  # the scores already have those against the baseline
            pairs.sort(key=lambda row: (not row.requested, not row.axis, not row.sign))
        tables[f"comparisons-{file_stem(metric)}"] = _comparison_table(view, pairs[:most], metric)
    for metric in view.metrics:
        squares = [row for row in summary.interactions if row.metric == metric]
        squares = sorted(squares, key=lambda row: not row.sign)[:most]
        tables[f"interactions-{file_stem(metric)}"] = _interaction_table(view, squares, metric)
    tables["source_length"] = _source_length_table(view)
    tables["breakdown"] = _breakdown_table(view)
    tables["dropped"] = _dropped_table(view, most)
    return {name: table for name, table in tables.items() if table.columns[0].values}


def _cell_table(view: View, cells: Sequence[CellSummary]) -> Table:
    columns = [number_column(view, cells), *name_columns(view, cells)]
    columns += score_columns(view, cells, view.metrics)
    if any(cell.outputs for cell in cells):
        columns.append(column_of("outputs", cells, lambda c: f"{c.outputs or view.sentences:,}"))
    for key, (heading, spec, direction) in _COUNTS.items():
        values = [cell.metrics.get(key) for cell in cells]
        if key == "looping" and None not in values:
            values = [view.share(cell, key) for cell in cells]
        if any(value is not None for value in values):
            texts = ["" if value is None else format(value, spec) for value in values]
            columns.append(Column(heading, texts, direction=direction))
    if any(cell.same_as for cell in cells):
        twins = [str(view.index[cell.same_as] + 1) if cell.same_as else "" for cell in cells]
        columns.append(Column("same search as #", twins, direction=-1))
    return Table("Each cell's lengths, counts and search diagnostics", columns)


def _comparison_table(view: View, rows: Sequence[Comparison], metric: str) -> Table:
    columns = [
        Column("from", [view.called(row.baseline) for row in rows], False),
        Column("to", [view.called(row.cell, row.baseline) for row in rows], False),
    ]
    title = f"{view.label(metric)}: against the baseline and between neighbours"
    return Table(title, columns + difference_columns(view, rows, metric))


def _interaction_table(view: View, rows: Sequence[Interaction], metric: str) -> Table:
    def step(axis: str, start: Any, end: Any) -> str:
        return (
            f"{axis} {elided(spelled(start), _VALUE_WIDTH)} to {elided(spelled(end), _VALUE_WIDTH)}"
        )

    def at(row: Interaction) -> str:
        usual = view.grid.label(view.index[view.baseline.name], without=(row.axis, row.other))
        return "the baseline" if row.at == usual else elided(row.at, 3 * _VALUE_WIDTH)

    columns = [
        Column("the effect of", [step(r.axis, r.start, r.to) for r in rows], False),
        Column("changes with", [step(r.other, r.other_from, r.other_to) for r in rows], False),
    ]
    if any(row.at for row in rows):
        columns.append(Column("at", list(map(at, rows)), False))
    title = f"{view.label(metric)}: interactions between keys"
    return Table(title, columns + difference_columns(view, rows, metric))


def _alpha_table(view: View) -> Table:
    def figures(estimate: Estimate) -> str:
        return view.with_interval(estimate).replace(", ", ",\N{NO-BREAK SPACE}")

    def interaction(finding: AlphaFinding) -> str:
        if not (found := finding.placement):
            return MISSING
        return "one search" if found.one_search else figures(found.interaction)

    rows = sorted(view.summary.alpha, key=lambda row: -row.strength.best_score * view.direction)
    rows = rows[:_ALPHA_ROWS]
    strengths, direction = [row.strength for row in rows], view.direction
    usual = spelled(rows[0].usual_alpha) if rows else ""
    return Table(
        f"Alpha's strength and placement, in {view.label()}"
        + ", where it is best" * (len(rows) < len(view.summary.alpha)),
        [
            Column("at", [row.at or f"finished={row.finished}" for row in rows], False),
            column_of("best alpha", strengths, lambda row: spelled(row.best_alpha)),
            column_of(view.label(), strengths, lambda row: view.score(row.best_score), direction),
            column_of(
                f"over {usual}", [row.best_over_usual for row in strengths], figures, direction
            ),
            column_of("over the worst", [row.spread for row in strengths], figures, direction),
            Column(f"{usual} is", [judge_strength(view, row) for row in rows], False),
            column_of("largest interaction", rows, interaction),
            Column("pruning", [judge_placement(view, row) for row in rows], False),
        ],
    )


def _source_length_table(view: View) -> Table:
    found = view.summary.by_source_length
    rows = found.rows
    bands = Column(found.measure, [f"{row.shortest} to {row.longest}" for row in rows], False)
    columns = [bands, *_subset_columns(view, rows, rows)]
    columns.insert(-1, column_of("seed SE", rows, lambda row: view.score(row.seed_se), -1))
    return Table(f"{view.label()} by {view.noun} length", columns)


def _breakdown_table(view: View) -> Table:
    rows = view.summary.breakdown
    others = [None if row.cell == view.baseline.name else row for row in rows]
    verdicts = [view.verdict(row.verdict) if row else "baseline" for row in others]
    return Table(
        f"{view.label()} by {' and by '.join(dict.fromkeys(row.column for row in rows))}",
        [
            Column("column", [row.column for row in rows], False),
            Column("group", [elided(row.group, 3 * _VALUE_WIDTH) for row in rows], False),
            *_subset_columns(view, rows, others),
            Column("verdict", verdicts, False),
        ],
    )


def _subset_columns(
    view: View, rows: Sequence[Band | GroupScore], changes: Sequence[Estimate | None]
) -> list[Column]:
    return [
        column_of(f"{view.noun}s", rows, lambda row: f"{row.sentences:,}"),
        Column("cell", [view.called(row.cell) for row in rows], False),
        column_of(view.label(), rows, lambda row: view.score(row.score), view.direction),
        column_of("against the baseline", changes, view.with_interval, view.direction),
        column_of("length ratio", rows, lambda row: f"{row.length_ratio:.3f}"),
    ]


def _dropped_table(view: View, most: int | None) -> Table:
    """Those that got furthest come first. Their gaps are on different sentences, and no ranking."""
    cells = sorted(view.summary.dropped, key=lambda cell: -cell.dropped_after)[:most]
    return Table(
        f"Cells that the race dropped, and their gap in {view.label()} at that time",
        [
            Column("cell", [cell.name for cell in cells], False),
            column_of(f"{view.noun}s", cells, lambda cell: f"{cell.dropped_after:,}"),
            Column("lost to", [cell.lost_to for cell in cells], False),
            column_of("by", cells, lambda cell: view.score(cell.behind), -1),
            column_of("by at least", cells, lambda cell: view.score(cell.at_least), -1),
        ],
    )
