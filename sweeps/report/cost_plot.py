"""Score against cost, with the frontier's cells named."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sweeps.report.figures import (
    COLOURS,
    GREY,
    LINE,
    WIDTH,
    Drawing,
    new_figure,
    set_ticks,
    text_width,
)
from sweeps.report.labels import numbered
from sweeps.report.marks import axis_label
from sweeps.report.selection import MOST_NAMED, frontier_cells, named_frontier
from sweeps.report.view import View
from sweeps.scorers import is_users
from sweeps.spelling import counted, printable
from sweeps.summary import CellSummary

_NAME_WIDTH = 44


def cost_plot(view: View) -> Drawing:
    def points(cells: Sequence[CellSummary]) -> np.ndarray:
        return np.array([(cell.cost, cell.metrics[view.main]) for cell in cells]).T

    cells, frontier = view.distinct_cells, frontier_cells(view)
    chosen = cells if len(cells) <= MOST_NAMED else [view.use or view.best, *named_frontier(view)]
    named = sorted({c.name: c for c in chosen}.values(), key=lambda cell: cell.metrics[view.main])

    # Collapsed cells would squeeze all the others into one line.
    top = view.merit(view.best)
    losses = np.array([top - view.merit(cell) for cell in cells])
    sound = [c for c in named if is_users(view.main) or top - view.merit(c) <= abs(top) / 2]
    in_range = losses <= max(2 * (top - min(map(view.merit, sound))), 3 * np.median(losses))
    cloud = points(cells)[:, in_range]

    labels, rest = _frontier_labels(view, named)
    heading = "The line is the frontier: the best score at each cost. " + rest
    if hidden := int((~in_range).sum()):
        heading += f"Off the scale: {counted(hidden, 'cell')} with far worse scores."
    height = max(2.2, 1.3 * LINE * len(named))
    figure, (panel,) = new_figure(1, heading, height, right=text_width(labels) + 0.45)
    pixels = (cloud / (np.ptp(cloud, axis=1, keepdims=True) + 1e-9) * [[80], [40]]).round()
    apart = np.unique(pixels, axis=1, return_index=True)[1]  # of points that would cover each other
    panel.plot(*cloud[:, apart], "o", color=GREY, alpha=0.55, markeredgewidth=0)
    panel.margins(0.05, 0.08)
    panel.set_ylim(panel.get_ylim())
    # The last step runs on to the dearest cell, which gains nothing on it.
    steps = np.column_stack([points(frontier), [cloud[0].max(), view.best.metrics[view.main]]])
    panel.step(*steps, "o-", where="post", color=COLOURS[0], markevery=slice(-1))
    if view.use:
        panel.plot(*points([view.use]), "o", color=COLOURS[1], markersize=8)
    ticks = [tick for tick in panel.get_xticks() if 1 < tick <= panel.get_xlim()[1]]
    set_ticks(panel, [1, *ticks], [f"{tick:g}×" for tick in (1, *ticks)])
    panel.set(xlabel="cost, as a multiple of the cheapest cell's", ylabel=axis_label(view))
    colours = [
        COLOURS[1] if cell is view.use else COLOURS[0] if cell in frontier else GREY
        for cell in named
    ]
    _name_points(panel, points(named).T, labels, colours, LINE / height)
    caption = "Cost counts the prefixes that the model scores when a cell is decoded alone."
    return Drawing("cost", "Quality and cost", caption, figure)


def _frontier_labels(view: View, cells: Sequence[CellSummary]) -> tuple[list[str], str]:
    """What tells these cells apart, and a sentence with the settings that this leaves out."""
    places, axes, labels = [view.index[cell.name] for cell in cells], view.grid.axes, view.labels
    differing = [a for a in axes if len({view.grid.places[place][a] for place in places}) > 1]
    names, rest = list(map(labels.short, places)), ""
    if labels.follow_axes and differing:
        names = [labels.settings(place, differing) for place in places]
        shared = labels.settings(places[0], [axis for axis in axes if axis not in differing])
        rest = f"The named cells all have {shared}. " * bool(shared)
    if max(map(len, names)) > _NAME_WIDTH:
        centre = view.index[(view.use or view.best).name]
        names = [labels.called(place, centre) for place in places]
        rest = f"Names are changes from {numbered(centre)}: {labels.short(centre)}. "
    return [
        f"{printable(name)}: {view.score(cell.metrics[view.main])} at {cell.cost:.1f}×"
        + " (use)" * (cell is view.use)
        for name, cell in zip(names, cells, strict=True)
    ], rest


def _name_points(
    panel: Axes, points: np.ndarray, labels: list[str], colours: list[str], spacing: float
) -> None:
    """In a column beside the panel, each as near its point as the others allow. Points ascend."""
    low, high = panel.get_ylim()
    steps = spacing * np.arange(len(points))
    left, right = panel.get_xlim()
    places = np.clip((points - [left, low]) / [right - left, high - low], 0, 1)
    heights = np.minimum(np.maximum.accumulate(places[:, 1] - steps) + steps, 1 - steps[::-1])
    bend = 1 + 0.2 / (panel.get_position().width * WIDTH)
    style: Any = {"transform": panel.transAxes, "clip_on": False}
    for (x, y), height, label, colour in zip(places, heights, labels, colours, strict=True):
        panel.plot([x, 1, bend], [y, y, height], ":", color=colour, lw=0.6, **style)
        panel.text(bend + 0.01, height, label, va="center", color=colour, **style)
