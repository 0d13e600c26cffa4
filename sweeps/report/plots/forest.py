"""The mean change from the baseline, over the replicates' own."""

import numpy as np

from sweeps.report.plots.figures import (
    COLOURS,
    GREY,
    INK,
    LINE,
    MARKERS,
    Plot,
    row_figure,
    wrapped,
)
from sweeps.report.plots.marks import axis_label, bar_lengths
from sweeps.report.selection import leading_cells
from sweeps.report.tables.by_replicate import replicate_names
from sweeps.report.view import View

_MOST_ROWS = 12


def replicate_plot(view: View) -> Plot:
    cells, replicates = leading_cells(view, _MOST_ROWS, near_first=True), view.replicates
    names = [wrapped(view.called(cell.name) + " (use)" * (cell is view.use)) for cell in cells]
    heading = (
        f"The large dot is the mean of {len(replicates)} replicates, and its bar the 95% interval. "
        "Below it is each replicate's own change. "
        f"The baseline is {view.called(view.baseline.name)}."
    )
    if len(cells) < len(view.distinct_cells):
        heading += f" These are {len(cells)} of {len(view.distinct_cells):,} searches."
    is_named = len(replicates) <= len(COLOURS)
    legend = list(zip(replicate_names(view), COLOURS, strict=False)) * is_named
    spacing = max(0.36, LINE * max(name.count("\n") + 1.5 for name in names))
    figure, (panel,) = row_figure(1, heading, names, spacing, legend)
    rows = np.arange(len(cells))
    panel.axvline(0, color=GREY, linestyle="--", linewidth=0.8)
    for number, replicate in enumerate(replicates):
        style = (list(MARKERS)[number], COLOURS[number]) if is_named else (".", GREY)
        below = rows + 0.2 + 0.2 * number / len(replicates)
        panel.plot(
            view.changes_in(replicate, cells), below, style[0], color=style[1], markersize=3.5
        )
    means = [view.change(cell) for cell in cells]
    deltas, reach = [mean.delta if mean else 0 for mean in means], bar_lengths(means)
    panel.errorbar(deltas, rows, xerr=reach, fmt="o", color=INK, markersize=6)
    panel.set(xlabel=f"change in {axis_label(view)} from the baseline")
    caption = f"Intervals allow for the choice of {view.noun}s and the spread between replicates."
    return Plot("replicates", "Replicates", caption, figure)
