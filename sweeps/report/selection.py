"""Which cells to show, where there is no room for them all."""

import numpy as np

from sweeps.records.summary import CellSummary
from sweeps.report.view import View

MOST_NAMED = 10  # in the cost plot


def leading_cells(view: View, rows: int, near_first: bool = False) -> list[CellSummary]:
    """Those that the answer names, then the best; in the grid's order."""
    found, named = view.recommendation, {view.baseline.name, view.chosen.name}
    if found:
        named |= {each.cell for each in (found.rival, found.over_budget) if each}

    def priority(cell: CellSummary) -> tuple[bool, bool, float]:
        is_near = near_first and len(view.grid.changes(view.centre, view.index[cell.name])) == 1
        return cell.name in named, is_near, view.merit(cell)

    kept = {cell.name for cell in sorted(view.distinct_cells, key=priority, reverse=True)[:rows]}
    return [cell for cell in view.distinct_cells if cell.name in kept]


def shown_cells(view: View, most: int | None) -> list[CellSummary]:
    """All, or the leading ones with those that a plot names or the user asked to compare."""
    if not most or len(view.cells) <= most:
        return view.cells
    cells = (*leading_cells(view, most), *named_frontier(view), *requested_cells(view)[:most])
    names = {cell.name for cell in cells} | {row.cell for row in view.summary.by_source_length.rows}
    return [cell for cell in view.cells if cell.name in names]


def requested_cells(view: View) -> list[CellSummary]:
    """Two for each pair of the option `compare`."""
    return [view.cell(name) for row in view.requested for name in (row.baseline, row.cell)]


def frontier_cells(view: View) -> list[CellSummary]:
    """From cheap to dear, each cell that outscores all cheaper ones."""
    costed = (cell for cell in view.distinct_cells if cell.cost)
    frontier: list[CellSummary] = []
    for cell in sorted(costed, key=lambda cell: (cell.cost, -view.merit(cell))):
        if not frontier or view.merit(cell) > view.merit(frontier[-1]):
            frontier.append(cell)
    return frontier


def named_frontier(view: View) -> list[CellSummary]:
    """As many as a plot has room for, evenly spread."""
    frontier = frontier_cells(view)
    spread = np.linspace(0, len(frontier) - 1, min(len(frontier), MOST_NAMED))
    return [frontier[round(place)] for place in spread]
