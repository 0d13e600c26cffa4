"""The table of scores, and the columns that the other tables share with it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from sweeps.report.view import View, p_value
from sweeps.summary import CellSummary, Comparison, Estimate, Interaction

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


def score_table(view: View, cells: Sequence[CellSummary]) -> Table:
    """The page's main table: each cell against the baseline."""

    def verdict(cell: CellSummary) -> str:
        row = view.against_baseline[cell.name].get(view.main)
        return view.verdict(row.verdict) if row else "baseline"

    columns = [_with_twins(view, cells), *name_columns(view, cells, view.labels.value)]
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
    return f"Other rows list their changes from {view.labels.short(centre)}."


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
    return [Column("settings", [row_name(view, p) for p in places], False)]


def row_name(view: View, cell: int) -> str:
    """Its settings or, where keys are many, those in which it differs from the cell to use."""
    centre = view.index[(view.use or view.best).name]
    if cell == centre or has_key_columns(view) or not view.labels.follow_axes:
        return view.labels.short(cell)
    return view.labels.called(cell, centre)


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
    view: View,
    cells: Sequence[CellSummary],
    heading: str,
    change: Callable[[Comparison], str],
    baseline: str = "",
) -> list[Column]:
    """Those that some cell has."""
    rows = [view.against_baseline[cell.name].get(view.main) for cell in cells]
    columns = [
        column_of(heading, rows, lambda row: change(row) if row else "", view.direction),
        column_of(
            "95% interval",
            rows,
            lambda row: view.interval(row) if row else baseline * (len(rows) > 1),
            view.direction,
        ),
        column_of(
            "seed SE", rows, lambda r: view.score(r.seed_se) if r and view.seeds > 1 else "", -1
        ),
        *_replicate_se_column(view, rows),
        column_of(view.cost_name, cells, view.cost, -1),
    ]
    return [column for column in columns if any(column.values)]


def difference_columns(
    view: View, rows: Sequence[Comparison | Interaction], metric: str
) -> list[Column]:
    direction = view.summary.metrics[metric].direction
    columns = [
        column_of("change ± SE", rows, lambda row: view.with_se(row, metric), direction),
        column_of("95% interval", rows, lambda row: view.interval(row, metric), direction),
        column_of("seed SE", rows, lambda row: view.score(row.seed_se, metric), -1),
        *_replicate_se_column(view, rows, metric),
        column_of("adjusted p", rows, lambda row: p_value(row.p_holm), -1),
    ]
    if changed := [f"{row.changed:,}" for row in rows if isinstance(row, Comparison)]:
        columns.append(Column("outputs changed", changed))
    return [*columns, Column("verdict", [view.verdict(row.verdict) for row in rows], False)]


def _replicate_se_column(
    view: View, rows: Sequence[Estimate | None], metric: str | None = None
) -> list[Column]:
    if not view.summary.replicates:
        return []
    errors = [view.score(row.replicate_se, metric) if row else "" for row in rows]
    return [Column("replicate SE", errors, direction=-1)]


def column_of(
    heading: str, rows: Sequence[Row], text: Callable[[Row], str], direction: int = 1
) -> Column:
    return Column(heading, [text(row) for row in rows], direction=direction)
