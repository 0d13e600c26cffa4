"""The table of scores, and the columns that the other tables share with it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from sweeps.report.ranking import SHORT_VERDICTS
from sweeps.report.view import View, p_value
from sweeps.summary import CellSummary, Comparison, Estimate, Interaction

Row = TypeVar("Row")
_MOST_KEY_COLUMNS = 3


class Column(NamedTuple):
    heading: str
    values: list[str]
    numeric: bool = True


class Table(NamedTuple):
    title: str
    columns: list[Column]
    bold: int | None = None  # a row

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.values for column in self.columns), strict=True))


def score_table(view: View, cells: Sequence[CellSummary]) -> Table:
    """The page's main table: each cell against the baseline."""

    def verdict(cell: CellSummary) -> str:
        row = view.against_baseline[cell.name].get(view.main)
        return SHORT_VERDICTS.get(row.verdict, row.verdict) if row else "baseline"

    columns = [number_column(view, cells), *name_columns(view, cells, view.labels.value)]
    columns += score_columns(view, cells, view.metrics)
    columns += baseline_columns(view, cells, "change ± SE", view.with_se)
    if len(view.cells) > 1:
        columns.append(Column("verdict", list(map(verdict, cells)), False))
    return Table("Scores", columns, cells.index(view.use) if view.use in cells else None)


def describe_names(view: View) -> str:
    """Where there are too many keys for a column each."""
    if has_key_columns(view) or not view.labels.follow_axes:
        return ""
    centre = view.index[(view.use or view.best).name]
    return f"Rows list their changes from {view.labels.short(centre)}."


def has_key_columns(view: View) -> bool:
    return view.labels.follow_axes and len(view.grid.axes) <= _MOST_KEY_COLUMNS


def name_columns(
    view: View, cells: Sequence[CellSummary], value: Callable[[int, str], str]
) -> list[Column]:
    places, labels = [view.index[cell.name] for cell in cells], view.labels
    if has_key_columns(view):
        return [Column(axis, [value(p, axis) for p in places], False) for axis in view.grid.axes]
    if not labels.follow_axes:
        return [
            Column("cell" if view.searches else "system", list(map(labels.short, places)), False)
        ]
    return [Column("changed settings", [row_name(view, p) or "none" for p in places], False)]


def row_name(view: View, cell: int) -> str:
    """Its settings or, where keys are many, those in which it differs from the cell to use."""
    if has_key_columns(view) or not view.labels.follow_axes:
        return view.labels.short(cell)
    centre = view.index[(view.use or view.best).name]
    return view.labels.settings(cell, view.grid.changes(centre, cell))


def number_column(view: View, cells: Sequence[CellSummary]) -> Column:
    return column_of("#", cells, lambda cell: str(view.index[cell.name] + 1))


def score_columns(view: View, cells: Sequence[CellSummary], metrics: Sequence[str]) -> list[Column]:
    return [
        Column(view.label(metric), [view.score(cell.metrics[metric], metric) for cell in cells])
        for metric in metrics
    ]


def baseline_columns(
    view: View,
    cells: Sequence[CellSummary],
    heading: str,
    change: Callable[[Comparison], str],
    baseline: str = "",
) -> list[Column]:
    """Those that some cell has."""
    rows = [view.against_baseline[cell.name].get(view.main) for cell in cells]
    columns = [
        column_of(heading, rows, lambda row: change(row) if row else ""),
        column_of(
            "95% interval",
            rows,
            lambda row: view.interval(row) if row else baseline * (len(rows) > 1),
        ),
        column_of("seed SE", rows, lambda r: view.score(r.seed_se) if r and view.seeds > 1 else ""),
        *_replicate_se_column(view, rows),
        column_of("cost", cells, lambda cell: f"{cell.cost:.1f}×" if cell.cost else ""),
    ]
    return [column for column in columns if any(column.values)]


def difference_columns(
    view: View, rows: Sequence[Comparison | Interaction], metric: str
) -> list[Column]:
    columns = [
        column_of("change ± SE", rows, lambda row: view.with_se(row, metric)),
        column_of("95% interval", rows, lambda row: view.interval(row, metric)),
        column_of("seed SE", rows, lambda row: view.score(row.seed_se, metric)),
        *_replicate_se_column(view, rows, metric),
        column_of("adjusted p", rows, lambda row: p_value(row.p_holm)),
    ]
    if changed := [f"{row.changed:,}" for row in rows if isinstance(row, Comparison)]:
        columns.append(Column("outputs changed", changed))
    return [*columns, Column("verdict", [row.verdict for row in rows], False)]


def _replicate_se_column(
    view: View, rows: Sequence[Estimate | None], metric: str | None = None
) -> list[Column]:
    if not view.summary.replicates:
        return []
    return [
        column_of("replicate SE", rows, lambda r: view.score(r.replicate_se, metric) if r else "")
    ]


def column_of(heading: str, rows: Sequence[Row], text: Callable[[Row], str]) -> Column:
    return Column(heading, [text(row) for row in rows])
