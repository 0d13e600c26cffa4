"""The terminal's one table: a row for each search, against the baseline."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from sweeps.display import elided, printable
from sweeps.metrics import LENGTH
from sweeps.records.summary import CellSummary
from sweeps.report.selection import leading_cells
from sweeps.report.tables.score_columns import (
    Column,
    baseline_columns,
    key_columns,
    score_columns,
    verdict_column,
)
from sweeps.report.view import View

_LABEL_WIDTH = 36  # what the other figures leave for the names and the cost
_FEWEST_SHOWN = 4  # those that the answer names


def ranking_table(view: View, rows: int, width: int) -> tuple[list[str], int]:
    """Its lines, and how many searches it shows: as many as fit in `rows` lines."""
    cells = leading_cells(view, rows, near_first=not has_axis_columns(view))
    names = key_columns(view, cells, mark_ignored=True) if has_axis_columns(view) else []
    if not view.labels.follow_axes:
        names = [Column("cell", [view.called(cell.name) for cell in cells], False)]

    metrics = [view.main, LENGTH, *(m for m in view.metrics if m not in (view.main, LENGTH))]
    if view.has_best_of:  # the mean and the best of k say more side by side than the length does
        metrics = view.metrics
    columns = [
        c._replace(heading=elided(c.heading, 10)) for c in score_columns(view, cells, metrics)
    ]
    scores, figures = columns[:2], _figures(view, cells) if view.distinct_cells[1:] else []
    if not names:
        return _with_changes(view, cells, aligned([*scores, *figures]), rows, width)
    for column in columns[2:]:  # while there is room
        if _width([*names, *scores, column, *figures]) <= width:
            scores.insert(len(scores) if view.has_best_of else -1, column)
    return aligned([*names, *scores, *figures]), len(cells)


def aligned(columns: Sequence[Column]) -> list[str]:
    def padded(column: Column) -> list[str]:
        width, texts = _width([column]), map(printable, [column.heading, *column.values])
        pad = str.rjust if column.numeric else str.ljust
        return [pad(text, width + len(text) - cell_len(text)) for text in texts]

    return ["  ".join(line).rstrip() for line in zip(*map(padded, columns), strict=True)]


def has_axis_columns(view: View) -> bool:
    """Whether there is room for a column for each swept key, if need be in the seed SE's place."""
    return view.labels.follow_axes and _room_left(view) >= -len("  seed SE")


def _with_changes(
    view: View, cells: Sequence[CellSummary], figures: list[str], rows: int, width: int
) -> tuple[list[str], int]:
    """Each row ends with how it differs from the cell to use, on as many lines as that takes."""
    chosen, indent = view.chosen, max(map(len, figures)) + 2
    changes = ["none" if cell is chosen else view.called(cell.name, chosen.name) for cell in cells]
    lines = []
    for own, text in zip(figures, ["changes", *changes], strict=True):
        first, *rest = textwrap.wrap(printable(text), width - indent, break_long_words=False)
        lines += [own.ljust(indent) + first, *(" " * indent + each for each in rest)]
    if len(lines) > rows + 1 and len(cells) > _FEWEST_SHOWN:
        fewer = leading_cells(view, len(cells) - 1, near_first=True)
        kept = [own for own, cell in zip(figures[1:], cells, strict=True) if cell in fewer]
        return _with_changes(view, fewer, [figures[0], *kept], rows, width)
    return lines, len(cells)


def _figures(view: View, cells: Sequence[CellSummary]) -> list[Column]:
    """The page's columns, less those for which a screen has no room."""
    is_crowded = view.has_best_of or (view.labels.follow_axes and _room_left(view) < 0)
    left_out = {
        "seed SE": is_crowded or view.replicates,
        "replicate SE": is_crowded,
        view.cost_name: not view.costs_differ,
    }
    columns = baseline_columns(view, cells, "change", lambda row: view.signed(row.delta))
    verdicts = verdict_column(view, cells)
    if view.use:
        verdicts.values[cells.index(view.use)] += " <- use"
    return [*(column for column in columns if not left_out.get(column.heading)), verdicts]


def _room_left(view: View) -> int:
    columns = [Column(axis, values) for axis, values in view.labels.values.items()]
    return _LABEL_WIDTH - (len(view.cost_name) + 2) * view.costs_differ - _width(columns)


def _width(columns: Sequence[Column]) -> int:
    texts = (map(printable, [column.heading, *column.values]) for column in columns)
    return sum(max(map(cell_len, each)) + 2 for each in texts) - 2
