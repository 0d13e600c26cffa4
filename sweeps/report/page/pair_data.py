"""What the page needs to compare two cells. Its script only looks these figures up."""

import shlex
from collections.abc import Sequence
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.display import printable
from sweeps.metrics import LENGTH
from sweeps.records.summary import CellSummary, Comparison
from sweeps.report.page.quotations import Quotations
from sweeps.report.selection import leading_cells, named_frontier, requested_cells
from sweeps.report.tables.score_columns import difference_columns, row_name
from sweeps.report.view import View

_MOST_SEARCHES = 80  # up to this many, any two can be compared
_LEADING_SEARCHES = 40  # of a larger grid
_MOST_STORED = 3_000  # pairs, from a summary without its texts
_MOST_METRICS = 5  # and length
_LONGEST_NAME = 400


def page_data(
    view: View, sweep: ScoredSweep | None, cells: Sequence[CellSummary], folder: Path
) -> dict[str, Any]:
    """Cells are known by their position in the grid, and a pair as "first-second"."""
    search = {c.name: view.index[c.same_as or c.name] for c in view.cells}
    metrics = [*[m for m in view.metrics if m != LENGTH][:_MOST_METRICS], LENGTH]
    rows: dict[str, list[Comparison]]
    if sweep:
        offered = view.distinct_cells
        if len(offered) > _MOST_SEARCHES:
            offered = leading_cells(view, _LEADING_SEARCHES) + named_frontier(view)
        # The pair that the page opens with comes first, and so gets its sentences first.
        order = [*_first_pair(view), *requested_cells(view)[:_LEADING_SEARCHES], *offered]
        searches = list(dict.fromkeys(search[cell.name] for cell in order))
        pairs = list(combinations_with_replacement(searches, 2))
        rows = {metric: sweep.compare(pairs, metric) for metric in metrics}
    else:
        shown = {cell.name for cell in cells}
        stored = [row for row in view.summary.comparisons if {row.baseline, row.cell} <= shown]
        rows = {m: [row for row in stored if row.metric == m][:_MOST_STORED] for m in metrics}

    figures: dict[str, dict[int, list[str]]] = {}  # [pair][metric][column]
    for number, metric in enumerate(metrics):
        columns = difference_columns(view, rows[metric], metric)
        for row, *texts in zip(rows[metric], *(each.values for each in columns), strict=True):
            figures.setdefault(f"{search[row.baseline]}-{search[row.cell]}", {})[number] = texts
    return {
        "cells": {view.index[cell.name]: _cell(view, cell, search[cell.name]) for cell in cells},
        "first": [view.index[cell.name] for cell in _first_pair(view)],
        "chosen": view.index[(*requested_cells(view)[1:], view.chosen)[0].name],
        "noun": view.noun,
        "keys": list(map(printable, view.grid.axes)),
        "command": "python -m sweeps.analyze FOLDER --compare",
        "metrics": [printable(view.label(metric)) for metric in metrics],
        "headings": [column.heading for column in difference_columns(view, rows[LENGTH], LENGTH)],
        "figures": figures,
        **(Quotations(sweep, folder).of(searches, pairs) if sweep else {}),
    }


def _cell(view: View, cell: CellSummary, search: int) -> dict[str, Any]:
    place = view.index[cell.name]
    is_typable = (
        len(cell.name) <= _LONGEST_NAME and cell.name.isprintable() and cell.name[:1] != "-"
    )
    return {
        "label": printable(row_name(view, cell)),
        "values": [printable(view.labels.value(place, axis)) for axis in view.grid.axes],
        "search": search,
        "argument": shlex.quote(cell.name if is_typable else f"cell {place + 1}"),
    }


def _first_pair(view: View) -> tuple[CellSummary, CellSummary]:
    """The one asked for, or the baseline with the recommended cell or its strongest rival."""
    if requested := requested_cells(view):
        return requested[0], requested[1]

    def interest(cell: CellSummary) -> tuple[bool, float]:
        """One with the baseline's own outputs has no sentences to show."""
        row = view.change(cell)
        return bool(row and row.changed), view.merit(cell)

    others = [cell for cell in view.distinct_cells if cell is not view.baseline]
    rival = max(others, key=interest, default=view.baseline)
    return view.baseline, view.use if view.use and interest(view.use)[0] else rival
