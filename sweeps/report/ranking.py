"""The terminal's one table: a row for each search, against the baseline."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from sweeps.metrics import LENGTH
from sweeps.report.view import View
from sweeps.spelling import elided, printable
from sweeps.summary import IDENTICAL, UNDECIDED, CellSummary, Comparison

_LABEL_WIDTH = 30  # what the figures leave for the names
SHORT_VERDICTS = {UNDECIDED: "unclear", IDENTICAL: "identical"}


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
    """Its lines, and how many searches it shows: at most `rows`."""
    by_axes = has_axis_columns(view)
    cells = leading_cells(view, rows, near_first=not by_axes)
    if by_axes:
        values = {axis: [axis_value(view, cell, axis) for cell in cells] for axis in view.grid.axes}
        names = [TextColumn(axis, texts, is_text=True) for axis, texts in values.items()]
    elif lists_values(view):
        names = [TextColumn("cell", [_values(view, cell) for cell in cells], is_text=True)]
    else:
        names = [TextColumn("cell", [printable(_name(view, cell)) for cell in cells], is_text=True)]

    scores = [_score_column(view, cells, metric) for metric in (view.main, LENGTH)]
    figures = _comparison_columns(view, cells) if len(view.distinct_cells) > 1 else []
    for metric in view.metrics:  # the others, while there is room
        if metric not in (view.main, LENGTH):
            column = _score_column(view, cells, metric)
            if _width([*names, *scores, column, *figures]) <= width:
                scores.insert(-1, column)
    return aligned([*names, *scores, *figures]), len(cells)


def aligned(columns: Sequence[TextColumn]) -> list[str]:
    padded = (column.padded() for column in columns)
    return ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]


def has_axis_columns(view: View) -> bool:
    """Whether there is room for a column for each swept key."""
    columns = [TextColumn(axis, values) for axis, values in view.labels.values.items()]
    room = _LABEL_WIDTH + len("  cost") * (bool(view.baseline.cost) and not view.costs_differ)
    return view.labels.follow_axes and _width(columns) <= room


def lists_values(view: View) -> bool:
    """In a sample of a grid, any two cells differ in most keys: their values say more."""
    is_sparse = view.labels.follow_axes and 2 * len(view.cells) < view.grid.combinations
    return is_sparse and all(cell_len(_values(view, cell)) <= _LABEL_WIDTH for cell in view.cells)


def _values(view: View, cell: CellSummary) -> str:
    place = view.index[cell.name]
    values = (view.labels.value(place, axis) for axis in view.grid.axes)
    return printable(" ".join([f"#{place + 1}", *values]))


def leading_cells(view: View, rows: int, near_first: bool = False) -> list[CellSummary]:
    """Those that the answer names, then the best; in the grid's order."""
    found, centre = view.recommendation, view.index[(view.use or view.best).name]
    named = {view.baseline.name, (view.use or view.best).name}
    if found:
        named |= {
            each.cell for each in (found.rival, found.next_cheaper, found.over_budget) if each
        }

    def priority(cell: CellSummary) -> tuple[bool, bool, float]:
        is_near = near_first and len(view.grid.changes(centre, view.index[cell.name])) == 1
        return cell.name in named, is_near, view.merit(cell)

    kept = {cell.name for cell in sorted(view.distinct_cells, key=priority, reverse=True)[:rows]}
    return [cell for cell in view.distinct_cells if cell.name in kept]


def axis_value(view: View, cell: CellSummary, axis: str) -> str:
    """Its value of a swept key, or "any" if its search ignores that key."""
    line = [view.cells[each] for each in view.grid.line(view.index[cell.name], axis)]
    is_ignored = len(line) > 1 and len({each.same_as or each.name for each in line}) == 1
    return "any" if is_ignored else printable(view.labels.value(view.index[cell.name], axis))


def _name(view: View, cell: CellSummary) -> str:
    """With too many keys to list: its number, and how it differs from the recommended cell."""
    place, centre = view.index[cell.name], view.index[(view.use or view.best).name]
    if not view.labels.follow_axes:
        return view.labels.short(place)
    changes = view.grid.changes(centre, place)
    text = view.labels.settings(place, changes)
    if len(changes) > 1 and len(text) > _LABEL_WIDTH - 8:
        text = f"{len(changes)} keys differ"
    return elided(f"#{place + 1} {text}", _LABEL_WIDTH).strip()


def _score_column(view: View, cells: Sequence[CellSummary], metric: str) -> TextColumn:
    values = [view.score(cell.metrics[metric], metric) for cell in cells]
    return TextColumn(printable(elided(view.label(metric), 10)), values)


def _comparison_columns(view: View, cells: Sequence[CellSummary]) -> list[TextColumn]:
    rows = [view.against_baseline[cell.name].get(view.main) for cell in cells]

    def each(text: Callable[[Comparison], str], baseline: str = "") -> list[str]:
        return [text(row) if row else baseline for row in rows]

    verdicts = each(lambda row: SHORT_VERDICTS.get(row.verdict, row.verdict), "baseline")
    marks = (" <- use" * (cell is view.use) for cell in cells)
    columns = [
        TextColumn("change", each(lambda row: view.signed(row.delta))),
        TextColumn("95% interval", each(view.interval)),
    ]
    if view.seeds > 1 or view.summary.replicates:
        columns.append(
            TextColumn(view.spread_heading, each(lambda row: view.score(view.spread(row))))
        )
    if view.costs_differ:
        columns.append(TextColumn("cost", [f"{cell.cost:.1f}×" for cell in cells]))
    return [*columns, TextColumn("verdict", list(map(str.__add__, verdicts, marks)), is_text=True)]


def _width(columns: Sequence[TextColumn]) -> int:
    return sum(column.width + 2 for column in columns) - 2
