"""The table of scores, and the columns that the other tables share with it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from sweeps.records.summary import CellSummary, Comparison, Interaction
from sweeps.report.view import MISSING, View

Row = TypeVar("Row")
_MOST_KEY_COLUMNS = 3


class Column(NamedTuple):
    heading: str
    values: list[str]
    numeric: bool = True
    direction: int = 1  # -1 if the page should sort it from the lowest figure


class Table(NamedTuple):
    title: str
    columns: list[Column]
    bold: int | None = None  # a row

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.values for column in self.columns), strict=True))


def column_of(
    heading: str, rows: Sequence[Row | None], text: Callable[[Row], str], direction: int = 1
) -> Column:
    return Column(heading, [text(row) if row else "" for row in rows], direction=direction)


def score_table(view: View, cells: Sequence[CellSummary]) -> Table:
    """The page's main table: each cell against the baseline."""
    columns = [_with_twins(view, cells), *name_columns(view, cells)]
    columns += score_columns(view, cells, view.metrics)
    columns += baseline_columns(view, cells, "change ± SE", view.with_se)
    if len(view.cells) > 1:
        columns.append(verdict_column(view, cells))
    return Table("Scores", columns, cells.index(view.use) if view.use in cells else None)


def describe_names(view: View) -> str:
    """Where there are too many keys for a column each."""
    text = f"Other rows list their changes from {view.called(view.chosen.name)}."
    return text * _lists_changes(view)


def _lists_changes(view: View) -> bool:
    return view.labels.follow_axes and len(view.grid.axes) > _MOST_KEY_COLUMNS


def name_columns(
    view: View, cells: Sequence[CellSummary], mark_ignored: bool = False
) -> list[Column]:
    if view.labels.follow_axes and not _lists_changes(view):
        return key_columns(view, cells, mark_ignored)
    heading = "settings" if view.labels.follow_axes else "cell" if view.searches else "system"
    return [Column(heading, [row_name(view, cell) for cell in cells], False)]


def key_columns(view: View, cells: Sequence[CellSummary], mark_ignored: bool) -> list[Column]:
    """One for each swept key. The mark of a key that a cell's search ignores is "any"."""

    def text(cell: CellSummary, axis: str) -> str:
        place, labels = view.index[cell.name], view.labels
        return (
            "any" if mark_ignored and labels.is_ignored(place, axis) else labels.value(place, axis)
        )

    return [Column(axis, [text(cell, axis) for cell in cells], False) for axis in view.grid.axes]


def row_name(view: View, cell: CellSummary) -> str:
    """Its settings or, where keys are many, those in which it differs from the cell to use."""
    is_relative = _lists_changes(view) and cell is not view.chosen
    return view.called(cell.name, view.chosen.name if is_relative else None)


def number_column(view: View, cells: Sequence[CellSummary]) -> Column:
    return column_of("#", cells, lambda cell: str(view.index[cell.name] + 1), -1)


def _with_twins(view: View, cells: Sequence[CellSummary]) -> Column:
    """Each cell's number, as "4 = #1" if the answer and the plots know its search as cell 1."""
    known_as = {c.same_as or c.name: view.index[c.name] + 1 for c in view.distinct_cells}

    def text(cell: CellSummary) -> str:
        own, known = view.index[cell.name] + 1, known_as[cell.same_as or cell.name]
        return f"{own}" + f" =\N{NO-BREAK SPACE}#{known}" * (own != known)

    return column_of("#", cells, text, -1)


def score_columns(view: View, cells: Sequence[CellSummary], metrics: Sequence[str]) -> list[Column]:
    def column(metric: str) -> Column:
        scores = [view.score(cell.metrics[metric], metric) for cell in cells]
        return Column(view.label(metric), scores, direction=view.summary.metrics[metric].direction)

    return list(map(column, metrics))


def baseline_columns(
    view: View, cells: Sequence[CellSummary], heading: str, change: Callable[[Comparison], str]
) -> list[Column]:
    """Those that some cell has."""
    rows = list(map(view.change, cells))
    columns = [
        column_of(heading, rows, change, view.direction),
        column_of("95% interval", rows, view.interval, view.direction),
        column_of("seed SE", rows, lambda row: view.score(row.seed_se) * (view.seeds > 1), -1),
        *_replicate_se_column(view, rows),
        column_of(view.cost_name, cells, view.cost, -1),
    ]
    return [column for column in columns if any(column.values)]


def verdict_column(view: View, cells: Sequence[CellSummary]) -> Column:
    rows = map(view.change, cells)
    return Column("verdict", [view.verdict(r.verdict) if r else "baseline" for r in rows], False)


def difference_columns(
    view: View, rows: Sequence[Comparison | Interaction], metric: str
) -> list[Column]:
    direction = view.summary.metrics[metric].direction
    columns = [
        column_of("change ± SE", rows, lambda row: view.with_se(row, metric), direction),
        column_of("95% interval", rows, lambda row: view.interval(row, metric), direction),
        column_of("seed SE", rows, lambda row: view.score(row.seed_se, metric), -1),
        *_replicate_se_column(view, rows, metric),
        column_of("adjusted p", rows, lambda row: _p_value(row.p_holm), -1),
    ]
    if changed := [f"{row.changed:,}" for row in rows if isinstance(row, Comparison)]:
        columns.append(Column("outputs changed", changed))
    return [*columns, Column("verdict", [view.verdict(row.verdict) for row in rows], False)]


def _replicate_se_column(
    view: View, rows: Sequence[Comparison | Interaction | None], metric: str | None = None
) -> list[Column]:
    column = column_of("replicate SE", rows, lambda row: view.score(row.replicate_se, metric), -1)
    return [column] * bool(view.replicates)


def _p_value(p: float | None) -> str:
    return MISSING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
