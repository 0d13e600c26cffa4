"""Every cell by one key, for grids with holes, where no line holds the other keys fixed."""

import numpy as np

from sweeps.display import printable
from sweeps.folder import file_stem
from sweeps.metrics import LENGTH
from sweeps.report.plots.figures import COLOURS, GREY, Plot, new_figure, row_figure, set_ticks
from sweeps.report.plots.marks import axis_label, draw_cloud, off_the_scale
from sweeps.report.view import View

_MOST_NAMES = 20


def scatter_plot(view: View, axis: str) -> Plot:
    grid, names = view.grid, list(map(printable, view.labels.values[axis]))
    losses = view.merit(view.best) - np.array(list(map(view.merit, view.cells)))
    is_shown = losses <= max(3 * np.quantile(losses, 0.75), losses[view.centre])
    heading = f"Each dot is a cell, by its {axis}. Other keys differ too, so a trend may be theirs."
    heading += f" {off_the_scale(is_shown)}"
    legend = [("cells", GREY), ("recommended" if view.use else "top score", COLOURS[1])]
    if is_numeric := grid.is_numeric(axis):
        figure, panels = new_figure(2, heading, legend=legend)
    else:
        step = -(-len(names) // _MOST_NAMES)
        figure, panels = row_figure(2, heading, names, legend=legend, step=step)

    at = np.array(grid.values[axis] if is_numeric else range(len(names)), float)
    positions = at[[place[axis] for place in grid.places]]  # [cell]
    for panel, metric in zip(panels, (view.main, LENGTH), strict=True):
        points = np.array([positions, [cell.metrics[metric] for cell in view.cells]])
        points = points if is_numeric else points[::-1]  # [x or y, cell]
        draw_cloud(panel, points[:, is_shown])
        panel.plot(*points[:, view.centre], "s", color=COLOURS[1], markersize=6)
        panel.set(xlabel=axis_label(view, metric))
        if is_numeric:
            panel.set(xlabel=axis, ylabel=axis_label(view, metric))
            set_ticks(panel, at.tolist(), names)
    caption = f"{view.label()} and length of every cell, by {axis}."
    return Plot(f"axis-{file_stem(axis)}", axis, caption, figure)
