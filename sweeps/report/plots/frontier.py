"""Score against cost, with the frontier's cells named."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sweeps.display import counted
from sweeps.records.summary import CellSummary
from sweeps.report.plots.figures import (
    COLOURS,
    GREY,
    LINE,
    NAME_WIDTH,
    WIDTH,
    Plot,
    new_figure,
    set_ticks,
    text_width,
    wrapped,
)
from sweeps.report.plots.marks import axis_label, draw_cloud, off_the_scale
from sweeps.report.selection import MOST_NAMED, frontier_cells, named_frontier
from sweeps.report.view import View

_CAPTIONS = {
    "work": "Work is all the arithmetic that a cell needs when it is decoded alone.",
    "throughput": "Time in batches was measured on a sample of the inputs.",
    "latency": "Latency was measured on a sample of the inputs, one at a time.",
    "rows": "Model rows are the prefixes that the model scores when a cell is decoded alone.",
    "tokens": "These are the tokens that the server generates for a cell.",
}


def cost_plot(view: View) -> Plot:
    def points(cells: Sequence[CellSummary]) -> np.ndarray:
        return np.array([(cell.cost, cell.metrics[view.main]) for cell in cells]).T

    cells, frontier = [cell for cell in view.distinct_cells if cell.cost], frontier_cells(view)
    centre = view.use if view.use and view.use.cost else frontier[-1]
    chosen = cells if len(cells) <= MOST_NAMED else [centre, *named_frontier(view)]
    named = sorted({c.name: c for c in chosen}.values(), key=lambda cell: cell.metrics[view.main])

    top = view.merit(frontier[-1])
    losses = np.array([top - view.merit(cell) for cell in cells])
    sound = [
        c for c in named if not view.metric.has_known_scale or top - view.merit(c) <= abs(top) / 2
    ]
    in_range = losses <= max(2 * (top - min(map(view.merit, sound))), 3 * np.median(losses))
    cloud = points(cells)[:, in_range]

    labels, rest = _frontier_labels(view, named, view.index[centre.name])
    heading = f"The line is the frontier: the best score at each cost. {rest}"
    heading += off_the_scale(in_range)
    if untimed := len(view.distinct_cells) - len(cells):
        heading += f"Not timed, and so not shown: {counted(untimed, 'cell')}."
    lines = np.array([label.count("\n") + 1 for label in labels])
    height = max(2.2, LINE * (lines + 0.4).sum())
    figure, (panel,) = new_figure(1, heading, height, right=text_width(labels) + 0.45)
    draw_cloud(panel, cloud)
    panel.margins(0.05, 0.08)
    panel.set_ylim(panel.get_ylim())
    # The last step runs on to the dearest cell, which gains nothing on it.
    steps = np.column_stack([points(frontier), [cloud[0].max(), frontier[-1].metrics[view.main]]])
    panel.step(*steps, "o-", where="post", color=COLOURS[0], markevery=slice(-1))
    if centre is view.use:
        panel.plot(*points([centre]), "o", color=COLOURS[1], markersize=8)
    ticks = [tick for tick in panel.get_xticks() if 1 < tick <= panel.get_xlim()[1]]
    set_ticks(panel, [1, *ticks], [f"{tick:g}×" for tick in (1, *ticks)])
    panel.set(xlabel=f"{view.cost_name}, as a multiple of the least", ylabel=axis_label(view))
    colours = [
        COLOURS[1] if cell is view.use else COLOURS[0] if cell in frontier else GREY
        for cell in named
    ]
    _name_points(
        panel, points(named).T, labels, colours, (lines + 0.4 * (lines.max() > 1)) * LINE / height
    )
    caption = _CAPTIONS.get(view.summary.cost_kind or "", "")
    return Plot("cost", f"Quality and {view.cost_name}", caption, figure)


def _frontier_labels(
    view: View, cells: Sequence[CellSummary], centre: int
) -> tuple[list[str], str]:
    """What tells these cells apart, and a sentence with the settings that this leaves out."""
    places, axes, labels = [view.index[cell.name] for cell in cells], view.grid.axes, view.labels
    differing = [a for a in axes if len({view.grid.places[place][a] for place in places}) > 1]
    names, rest = list(map(labels.called, places)), ""
    if labels.follow_axes and differing:
        names = [labels.settings(place, differing) for place in places]
        shared = labels.settings(places[0], [axis for axis in axes if axis not in differing])
        rest = f"The named cells all have {shared}. " * bool(shared)
    if max(map(len, names)) > NAME_WIDTH:
        names = [labels.called(place, None if place == centre else centre) for place in places]
        rest = f"Other names are changes from {labels.called(centre)}. "
    return [
        f"{wrapped(name)}: {view.score(cell.metrics[view.main])} at {view.cost(cell)}"
        + " (use)" * (cell is view.use)
        for name, cell in zip(names, cells, strict=True)
    ], rest


def _name_points(
    panel: Axes, points: np.ndarray, labels: list[str], colours: list[str], sizes: np.ndarray
) -> None:
    """In a column beside the panel, each as near its point as the others allow. Points ascend."""
    low, high = panel.get_ylim()
    steps = np.cumsum(sizes) - sizes / 2  # each name's middle, if all were stacked
    left, right = panel.get_xlim()
    places = np.clip((points - [left, low]) / [right - left, high - low], 0, 1)
    heights = np.maximum.accumulate(places[:, 1] - steps).clip(0, 1 - sizes.sum()) + steps
    bend = 1 + 0.2 / (panel.get_position().width * WIDTH)
    style: Any = {"transform": panel.transAxes, "clip_on": False}
    for (x, y), height, label, colour in zip(places, heights, labels, colours, strict=True):
        panel.plot([x, 1, bend], [y, y, height], ":", color=colour, lw=0.6, **style)
        panel.text(bend + 0.01, height, label, va="center", linespacing=0.95, color=colour, **style)
