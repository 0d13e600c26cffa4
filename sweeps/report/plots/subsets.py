"""The difference from the baseline, in each group of one column of the test set."""

import numpy as np

from sweeps.folder import file_stem
from sweeps.report.plots.figures import COLOURS, GREY, MARKERS, Drawing, new_figure, text_width
from sweeps.report.plots.marks import axis_label, bar_lengths
from sweeps.report.text.by_group import group_name
from sweeps.report.view import View
from sweeps.spelling import printable
from sweeps.summary import GroupScore


def group_plot(view: View, number: int, rows: list[GroupScore]) -> Drawing:
    by_cell: dict[str, list[GroupScore]] = {}
    for row in rows:
        by_cell.setdefault(row.cell, []).append(row)
    groups = [printable(f"{group_name(r)} ({r.sentences:,})") for r in by_cell[view.baseline.name]]
    names = [view.labels.called(view.index[name]) for name in by_cell]
    legend = list(zip(names, (GREY, *COLOURS), strict=False))
    column = rows[0].column
    heading = (
        f"By {column}, with each group's sentences. Bars are 95% intervals of the paired "
        f"difference from {names[0]}, and hold for all groups together."
    )
    height = 0.3 + len(groups) * (0.14 + 0.07 * len(by_cell))
    figure, (scores, gains) = new_figure(
        2, heading, height, left=text_width(groups) + 0.25, gap=0.15, legend=legend
    )
    for place, (own, (_, colour)) in enumerate(zip(by_cell.values(), legend, strict=True)):
        y = np.arange(len(groups)) + 0.7 * ((place + 0.5) / len(by_cell) - 0.5)
        marker = list(MARKERS)[place]
        scores.plot([row.score for row in own], y, marker, color=colour)
        if place:
            deltas, reach = [row.delta for row in own], bar_lengths(own)
            gains.errorbar(deltas, y, xerr=reach, fmt=marker, color=colour, elinewidth=0.8)
    # A tiny group's bars would squeeze all the others.
    reaches = bar_lengths([row for row in rows if row.cell != view.baseline.name] or rows)
    if limit := max(abs(row.delta) for row in rows) + 2 * float(np.median(reaches)):
        gains.set_xlim(*np.clip(gains.get_xlim(), -1.05 * limit, 1.05 * limit))
    gains.axvline(0, color=GREY, linewidth=0.8)
    for panel, label in ((scores, axis_label(view)), (gains, f"change in {axis_label(view)}")):
        panel.set(xlabel=label, yticks=[], ylim=(len(groups) - 0.5, -0.5))
    scores.set_yticks(range(len(groups)), groups)
    caption = f"{view.label()} in each group of {column}."
    return Drawing(f"breakdown-{number}-{file_stem(column)}", f"By {column}", caption, figure)
