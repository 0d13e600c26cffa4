"""The closing text of a sweep, within 100 columns."""

import re
import sys
import textwrap
from collections import Counter
from os.path import commonprefix

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from sweeps.metrics import ALWAYS, LENGTH
from sweeps.report import tables
from sweeps.report.advice import advise, deployment
from sweeps.report.alpha import answer_alpha
from sweeps.report.scope import describe_equal_cells, describe_method, describe_scope
from sweeps.report.tables import Column, Table
from sweeps.report.view import View
from sweeps.spelling import printable, spelled
from sweeps.summary import CellSummary, Interaction

WIDTH = 100
_ALL_CELLS = 30  # a grid up to this size is printed whole
_TOP_CELLS = 15
_NAME_WIDTH = 30  # what a table of differences leaves for names
_INSIDE_ESTIMATE = re.compile(r" (?=\[[+-]|±|[+-][\d.]+\])|(?<=\d ±) ")  # no line breaks here


def print_results(view: View) -> None:
    cells, selection = _select_cells(view)
    print()
    for heading, text in describe_scope(view):
        _say(text, f"{heading + ':':7}")
    for table in _tables(view, cells):
        if table.columns[0].values:
            _print_table(table)
    if len(view.cells) > 1:
        print()
        notes = [selection, _repeats(view, cells), *describe_equal_cells(view)]
        for note in filter(None, [*notes, describe_method(view)]):
            _say(note)
    for heading, answer in answer_alpha(view):
        print()
        _say(f"Under {heading}:")
        _say(answer, "  ")
    print()
    for number, paragraph in enumerate(advise(view)):
        _say(paragraph, "- " if number else "")
    for introduction, call in deployment(view):
        _say(f"{introduction}:", "- ")
        _say(call, "    ")


def _select_cells(view: View) -> tuple[list[CellSummary], str]:
    if len(view.cells) <= _ALL_CELLS:
        return view.cells, ""
    searches = [cell for cell in view.cells if not cell.same_as]
    top = searches
    if len(searches) > _ALL_CELLS:
        top = sorted(searches, key=view.merit, reverse=True)[:_TOP_CELLS]
    named = [view.baseline.name, view.recommendation.cheaper]
    cells = [cell for cell in view.cells if cell in top or cell.name in named]
    which = "each search once" if top is searches else f"the {len(top)} best and the baseline"
    return cells, f"Shown: {which}. The report and tables hold all {len(view.cells):,} cells."


def _repeats(view: View, cells: list[CellSummary]) -> str:
    """Which cell each row marked with = repeats."""
    groups: dict[str, list[str]] = {}
    for cell in cells:
        if first := cell.same_as:
            groups.setdefault(first, [first]).append(cell.name)
    equations = [" = ".join(_short(view, name) for name in group) for group in groups.values()]
    return f"One search: {'; '.join(equations)}." if groups else ""


def _tables(view: View, cells: list[CellSummary]) -> list[Table]:
    found = [_scores(view, cells)]
    if diagnostics := tables.count_columns(cells, tables.DIAGNOSTICS):
        found.append(Table("Search", [_names(view, cells), *diagnostics]))
    others = [cell for cell in cells if cell is not view.baseline]
    for metric in dict.fromkeys([view.main, *_extra_metrics(view)]):
        rows = [view.against_baseline[cell.name][metric] for cell in others]
        title = f"{view.label(metric)} against the baseline, {view.baseline.name}"
        columns = tables.difference_columns(view, rows, metric)
        if metric not in ALWAYS:  # which the first table has no room for
            title += f" ({view.score(view.baseline.metrics[metric], metric)})"
            (scores,) = tables.score_columns(view, others, [metric])
            kept = [column for column in columns if column.heading != "changed"]
            columns = [scores._replace(heading="score"), *kept]
        found.append(Table(title, [_names(view, others), *columns]))
    return [*found, _steps(view), _interactions(view)]


def _extra_metrics(view: View) -> list[str]:
    return [metric for metric in view.summary.metrics if metric not in ALWAYS]


def _scores(view: View, cells: list[CellSummary]) -> Table:
    def length_change(cell: CellSummary) -> str:
        comparison = view.against_baseline[cell.name].get(LENGTH)
        return view.with_seed_se(comparison, LENGTH) if comparison else "baseline"

    columns = [_names(view, cells), *tables.score_columns(view, cells, ALWAYS)]
    if len(cells) > 1:
        columns.append(Column("length delta", list(map(length_change, cells))))
    else:
        columns += tables.score_columns(view, cells, _extra_metrics(view))
    columns += tables.count_columns(cells, tables.COUNTS)
    return Table("Scores", columns)


def _steps(view: View) -> Table:
    """The pairs asked for, and the neighbours of a grid that is one short axis."""
    is_line = len(view.grid.axes) == 1 and 2 < len(view.cells) <= _ALL_CELLS
    rows = [
        row
        for row in view.summary.comparisons
        if row.metric == view.main and (row.requested or (is_line and row.axis))
    ]
    pairs = [f"{_short(view, row.baseline)} to {_short(view, row.cell)}" for row in rows]
    names = Column(_names_heading(view), pairs, False)
    columns = tables.difference_columns(view, rows, view.main)
    return Table(f"{view.label()} from one cell to another", [names, *columns])


def _interactions(view: View) -> Table:
    """For each two axes, how many differences of differences stand out."""
    rows = [row for row in view.summary.interactions if row.metric == view.main]
    by_axes: dict[str, list[Interaction]] = {}
    for row in rows:
        by_axes.setdefault(f"{row.axis} and {row.other}", []).append(row)
    found = [Counter(row.verdict for row in each) for each in by_axes.values()]
    largest = [max(each, key=lambda row: abs(row.delta)) for each in by_axes.values()]
    return Table(
        f"Interactions in {view.label()}",
        [
            Column("axes", list(by_axes), False),
            Column("significant", [f"{n['interaction']} of {n.total()}" for n in found]),
            Column("largest", list(map(view.with_interval, largest))),
        ],
    )


def _names(view: View, cells: list[CellSummary]) -> Column:
    names = [_short(view, cell.name) + " =" * bool(cell.same_as) for cell in cells]
    return Column(_names_heading(view), names, False)


def _names_heading(view: View) -> str:
    return " / ".join(view.grid.axes) if len(view.grid.axes) > 1 else "cell"


def _short(view: View, name: str) -> str:
    """To leave room for numbers, several axes' keys go in the heading, and long names lose the
    start that they all share."""
    grid, cell = view.grid, view.index[name]
    if len(grid.axes) > 1 and grid.move(cell, {}) == cell:
        return "/".join(_short_value(view, cell, axis) for axis in grid.axes)
    if len(view.cells) > 1 and max(map(len, view.index)) > _NAME_WIDTH:
        shared = commonprefix(list(view.index))  # noqa: RUF071 (these are not paths)
        return name.removeprefix(re.sub(r"[^\W_]+$", "", shared))
    return name


def _short_value(view: View, cell: int, axis: str) -> str:
    """Models lose the folder or owner that they all share."""
    value = spelled(view.grid.value(cell, axis))
    if axis != "model":
        return value
    shared = commonprefix([name.rstrip("/") for name in view.grid.values[axis]])  # noqa: RUF071
    return value[shared.rfind("/") + 1 :]


def _print_table(table: Table) -> None:
    print()
    _say(table.title)
    layout = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    for number, column in enumerate(table.columns):
        # Only the names wrap. A long heading does so rather than widen its column.
        layout.add_column(
            Text(_for_terminal(column.heading)),
            justify="right" if column.numeric else "left",
            overflow="fold",
            width=max(map(len, [column.heading[:12], *column.values])) if number else None,
        )
    for row in table.rows:
        layout.add_row(*(Text(_for_terminal(text)) for text in row))
    console = Console(width=WIDTH)
    with console.capture() as captured:
        console.print(layout)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _say(text: str, lead: str = "") -> None:
    glued = _INSIDE_ESTIMATE.sub("\0", _for_terminal(text))
    lines = textwrap.wrap(glued, WIDTH - len(lead), break_on_hyphens=False)
    print(lead + f"\n{' ' * len(lead)}".join(lines).replace("\0", " "))


def _for_terminal(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "replace").decode(encoding)
