"""The difference from the baseline, from short sentences to long ones."""

import numpy as np

from sweeps.report.plots.figures import (
    COLOURS,
    GREY,
    Drawing,
    new_figure,
    set_ticks,
)
from sweeps.report.plots.marks import axis_label, bar_lengths, dodge, draw_line, mark_references
from sweeps.report.view import View
from sweeps.summary import Band


def source_length_plot(view: View) -> Drawing:
    found = view.summary.by_source_length
    by_cell: dict[str, list[Band]] = {}
    for row in found.rows:
        by_cell.setdefault(row.cell, []).append(row)
    ends = (sorted({row.shortest, row.longest}) for row in by_cell[view.baseline.name])
    bands = ["–".join(map(str, each)) for each in ends]
    x = np.arange(len(bands), dtype=float)

    names = [view.labels.called(view.index[name]) for name in by_cell]
    legend = list(zip(names, (GREY, *COLOURS), strict=False))
    heading = f"Bars are 95% intervals of the paired difference from {names[0]}."
    figure, (gains, ratios) = new_figure(2, heading, legend=legend)
    for number, (rows, (_, colour)) in enumerate(zip(by_cell.values(), legend, strict=True)):
        at, deltas = x + dodge(x, number, len(by_cell)), [row.delta for row in rows]
        draw_line(gains, number, colour, at, deltas, bar_lengths(rows))
        draw_line(ratios, number, colour, at, [row.length_ratio for row in rows])
    for panel, label in ((gains, f"change in {axis_label(view)}"), (ratios, "length ratio")):
        set_ticks(panel, x.tolist(), bands)
        panel.set(xlabel=found.measure, ylabel=label)
    mark_references(ratios, 1)
    caption = "The test set in quarters, from its shortest sentences to its longest."
    return Drawing("source-length", "Sentence length", caption, figure)
