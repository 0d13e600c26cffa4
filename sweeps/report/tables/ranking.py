"""The terminal's one table: a row for each search, against the baseline."""

import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from sweeps.metrics import LENGTH
from sweeps.report.view import View
from sweeps.spelling import elided, printable
from sweeps.summary import CellSummary, Comparison

_LABEL_WIDTH = 36  # what the other figures leave for the names and the cost
_FEWEST_SHOWN = 4  # those that the answer names


class TextColumn(NamedTuple):
    heading: str
    values: list[str]
    is_text: bool = False

    @property
    def width(self) -> int:
        return max(map(cell_len, [self.heading, *self.values]))

    def padded(self) -> list[str]:
        width, texts = self.width, [self.heading, *self.values]
        gaps = (" " * (width - cell_len(text)) for text in texts)
        pairs = zip(texts, gaps, strict=True)
        return [text + gap if self.is_text else gap + text for text, gap in pairs]


def ranking_table(view: View, rows: int, width: int) -> tuple[list[str], int]:
    """Its lines, and how many searches it shows: as many as fit in `rows` lines."""
    by_axes = has_axis_columns(view)
    cells = leading_cells(view, rows, near_first=not by_axes)
    names = []
    if by_axes:
        values = {axis: [axis_value(view, cell, axis) for cell in cells] for axis in view.grid.axes}
        names = [TextColumn(axis, texts, is_text=True) for axis, texts in values.items()]
    elif not view.labels.follow_axes:
        short = [printable(view.labels.short(view.index[cell.name])) for cell in cells]
        names = [TextColumn("cell", short, is_text=True)]

    scores = [_score_column(view, cells, metric) for metric in (view.main, LENGTH)]
    figures = _comparison_columns(view, cells) if view.distinct_cells[1:] else []
    if not names:
        return _with_changes(view, cells, aligned([*scores, *figures]), rows, width)
    for metric in view.metrics:  # the others, while there is room
        if metric not in (view.main, LENGTH):
            column = _score_column(view, cells, metric)
            if _width([*names, *scores, column, *figures]) <= width:
                scores.insert(-1, column)
    return aligned([*names, *scores, *figures]), len(cells)


def _with_changes(
    view: View, cells: Sequence[CellSummary], figures: list[str], rows: int, width: int
) -> tuple[list[str], int]:
    """Each row ends with how it differs from the cell to use, on as many lines as that takes."""
    centre, indent = view.index[(view.use or view.best).name], max(map(len, figures)) + 2
    places = [view.index[cell.name] for cell in cells]
    changes = ["none" if place == centre else view.labels.called(place, centre) for place in places]
    lines = []
    for own, text in zip(figures, ["changes", *changes], strict=True):
        first, *rest = textwrap.wrap(printable(text), width - indent, break_long_words=False)
        lines += [own.ljust(indent) + first, *(" " * indent + each for each in rest)]
    if len(lines) > rows + 1 and len(cells) > _FEWEST_SHOWN:
        fewer = leading_cells(view, len(cells) - 1, near_first=True)
        kept = [own for own, cell in zip(figures[1:], cells, strict=True) if cell in fewer]
        return _with_changes(view, fewer, [figures[0], *kept], rows, width)
    return lines, len(cells)


def aligned(columns: Sequence[TextColumn]) -> list[str]:
    padded = (column.padded() for column in columns)
    return ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]


def has_axis_columns(view: View) -> bool:
    """Whether there is room for a column for each swept key, if need be in the seed SE's place."""
    return view.labels.follow_axes and _room_left(view) >= -len("  seed SE")


def _room_left(view: View) -> int:
    columns = [TextColumn(axis, values) for axis, values in view.labels.values.items()]
    return _LABEL_WIDTH - (len(view.cost_name) + 2) * view.costs_differ - _width(columns)


def leading_cells(view: View, rows: int, near_first: bool = False) -> list[CellSummary]:
    """Those that the answer names, then the best; in the grid's order."""
    found, centre = view.recommendation, view.index[(view.use or view.best).name]
    named = {view.baseline.name, (view.use or view.best).name}
    if found:
        named |= {each.cell for each in (found.rival, found.over_budget) if each}

    def priority(cell: CellSummary) -> tuple[bool, bool, float]:
        is_near = near_first and len(view.grid.changes(centre, view.index[cell.name])) == 1
        return cell.name in named, is_near, view.merit(cell)

    kept = {cell.name for cell in sorted(view.distinct_cells, key=priority, reverse=True)[:rows]}
    return [cell for cell in view.distinct_cells if cell.name in kept]


def axis_value(view: View, cell: CellSummary, axis: str) -> str:
    """Its value of a swept key, or "any" if its search ignores that key."""
    place = view.index[cell.name]
    return (
        "any" if view.labels.is_ignored(place, axis) else printable(view.labels.value(place, axis))
    )


def _score_column(view: View, cells: Sequence[CellSummary], metric: str) -> TextColumn:
    values = [view.score(cell.metrics[metric], metric) for cell in cells]
    return TextColumn(printable(elided(view.label(metric), 10)), values)


def _comparison_columns(view: View, cells: Sequence[CellSummary]) -> list[TextColumn]:
    rows = [view.against_baseline[cell.name].get(view.main) for cell in cells]

    def each(text: Callable[[Comparison], str], baseline: str = "") -> list[str]:
        return [text(row) if row else baseline for row in rows]

    verdicts = each(lambda row: view.verdict(row.verdict), "baseline")
    marks = (" <- use" * (cell is view.use) for cell in cells)
    columns = [
        TextColumn("change", each(lambda row: view.signed(row.delta))),
        TextColumn("95% interval", each(view.interval)),
    ]
    has_room = not view.labels.follow_axes or _room_left(view) >= 0
    if has_room and (view.seeds > 1 or view.summary.replicates):
        columns.append(
            TextColumn(view.spread_heading, each(lambda row: view.score(view.spread(row))))
        )
    if view.costs_differ:
        columns.append(TextColumn(view.cost_name, list(map(view.cost, cells))))
    return [*columns, TextColumn("verdict", list(map(str.__add__, verdicts, marks)), is_text=True)]


def _width(columns: Sequence[TextColumn]) -> int:
    return sum(column.width + 2 for column in columns) - 2
