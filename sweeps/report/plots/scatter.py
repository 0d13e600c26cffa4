"""Every cell by one key, for grids with holes, where no line holds the other keys fixed."""

import numpy as np

from sweeps.folder import file_stem
from sweeps.metrics import LENGTH
from sweeps.report.plots.figures import COLOURS, GREY, Drawing, new_figure, set_ticks, text_width
from sweeps.report.plots.marks import axis_label
from sweeps.report.view import View
from sweeps.spelling import counted, printable

_MOST_NAMES = 20


def scatter_plot(view: View, axis: str) -> Drawing:
    grid, chosen = view.grid, view.index[(view.use or view.best).name]
    positions = np.array([place[axis] for place in grid.places])  # [cell]
    # Collapsed cells would squeeze all the others into one line.
    losses = view.merit(view.best) - np.array(list(map(view.merit, view.cells)))
    is_shown = losses <= max(3 * np.quantile(losses, 0.75), losses[chosen])

    heading = f"Each dot is a cell, by its {axis}. Other keys differ too, so a trend may be theirs."
    if hidden := int((~is_shown).sum()):
        heading += f" Off the scale: {counted(hidden, 'cell')} with far worse scores."
    legend = [("cells", GREY), ("recommended" if view.use else "top score", COLOURS[1])]
    names, is_numeric = list(map(printable, view.labels.values[axis])), grid.is_numeric(axis)
    if is_numeric:
        figure, panels = new_figure(2, heading, legend=legend)
        at = np.array(grid.values[axis], float)
    else:  # a row for each name, since names would not fit side by side
        height, left = 0.2 + 0.25 * min(len(names), _MOST_NAMES), text_width(names) + 0.25
        figure, panels = new_figure(2, heading, height, left=left, gap=0.2, legend=legend)
        at = np.arange(len(names), dtype=float)

    for panel, metric in zip(panels, (view.main, LENGTH), strict=True):
        points = np.array([at[positions], [cell.metrics[metric] for cell in view.cells]])
        points = points if is_numeric else points[::-1]  # [x or y, cell]
        cloud = points[:, is_shown]
        pixels = (cloud / (np.ptp(cloud, axis=1, keepdims=True) + 1e-9) * 50).round()
        apart = np.unique(pixels, axis=1, return_index=True)[1]  # the others would be covered
        panel.plot(*cloud[:, apart], "o", color=GREY, alpha=0.55, markeredgewidth=0)
        panel.plot(*points[:, chosen], "s", color=COLOURS[1], markersize=6)
        if is_numeric:
            panel.set(xlabel=axis, ylabel=axis_label(view, metric))
            set_ticks(panel, at.tolist(), names)
        else:
            panel.set(xlabel=axis_label(view, metric), yticks=[], ylim=(len(names) - 0.4, -0.6))
    if not is_numeric:
        step = -(-len(names) // _MOST_NAMES)
        panels[0].set_yticks(at[::step], names[::step])
    caption = f"{view.label()} and length of every cell, by {axis}."
    return Drawing(f"axis-{file_stem(axis)}", axis, caption, figure)
