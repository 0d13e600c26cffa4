"""The difference from the baseline in parts of the test set: by a column's value, or by length."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from sweeps.display import printable
from sweeps.folder import file_stem
from sweeps.records.summary import Band, GroupScore
from sweeps.report.plots.figures import (
    COLOURS,
    GREY,
    MARKERS,
    Plot,
    new_figure,
    row_figure,
    set_ticks,
)
from sweeps.report.plots.marks import axis_label, bar_lengths, dodge, draw_line, mark_references
from sweeps.report.text.by_group import group_name
from sweeps.report.view import View

Subset = TypeVar("Subset", Band, GroupScore)


def group_plot(view: View, number: int, rows: list[GroupScore]) -> Plot:
    (lines, legend), column = _by_cell(view, rows), rows[0].column
    groups = [printable(f"{group_name(row)} ({row.sentences:,})") for row in lines[0]]
    heading = (
        f"By {column}, with each group's {view.noun}s. Bars are 95% intervals of the paired "
        f"difference from {legend[0][0]}, and hold for all groups together."
    )
    figure, (scores, gains) = row_figure(2, heading, groups, 0.14 + 0.07 * len(lines), legend)
    for place, (own, (_, colour), marker) in enumerate(zip(lines, legend, MARKERS, strict=False)):
        y = np.arange(len(groups)) + 0.7 * ((place + 0.5) / len(lines) - 0.5)
        scores.plot([row.score for row in own], y, marker, color=colour)
        if place:
            deltas, reach = [row.delta for row in own], bar_lengths(own)
            gains.errorbar(deltas, y, xerr=reach, fmt=marker, color=colour, elinewidth=0.8)
    # A tiny group's bars would squeeze all the others.
    reaches = bar_lengths([row for row in rows if row.cell != view.baseline.name] or rows)
    if limit := max(abs(row.delta) for row in rows) + 2 * float(np.median(reaches)):
        gains.set_xlim(*np.clip(gains.get_xlim(), -1.05 * limit, 1.05 * limit))
    gains.axvline(0, color=GREY, linewidth=0.8)
    scores.set(xlabel=axis_label(view))
    gains.set(xlabel=f"change in {axis_label(view)}")
    caption = f"{view.label()} in each group of {column}."
    return Plot(f"breakdown-{number}-{file_stem(column)}", f"By {column}", caption, figure)


def source_length_plot(view: View) -> Plot:
    lines, legend = _by_cell(view, view.summary.by_source_length.rows)
    bands = ["–".join(map(str, sorted({row.shortest, row.longest}))) for row in lines[0]]
    x = np.arange(len(bands), dtype=float)
    heading = f"Bars are 95% intervals of the paired difference from {legend[0][0]}."
    figure, (gains, ratios) = new_figure(2, heading, legend=legend)
    for number, (rows, (_, colour)) in enumerate(zip(lines, legend, strict=True)):
        at, deltas = x + dodge(x, number, len(lines)), [row.delta for row in rows]
        draw_line(gains, number, colour, at, deltas, bar_lengths(rows))
        draw_line(ratios, number, colour, at, [row.length_ratio for row in rows])
    for panel, label in ((gains, f"change in {axis_label(view)}"), (ratios, "length ratio")):
        set_ticks(panel, x.tolist(), bands)
        panel.set(xlabel=view.summary.by_source_length.measure, ylabel=label)
    mark_references(ratios, 1)
    caption = f"The test set in quarters, from its shortest {view.noun}s to its longest."
    return Plot("source-length", f"{view.noun.capitalize()} length", caption, figure)


def _by_cell(
    view: View, rows: Sequence[Subset]
) -> tuple[list[list[Subset]], list[tuple[str, str]]]:
    """Each cell's rows, the baseline's first, and their legend."""
    names = dict.fromkeys(row.cell for row in rows)
    legend = list(zip(map(view.called, names), (GREY, *COLOURS), strict=False))
    return [[row for row in rows if row.cell == name] for name in names], legend
