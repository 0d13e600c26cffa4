"""Plots of slices of the grid. Each says which values of the other keys it holds fixed."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sweeps.display import printable
from sweeps.folder import file_stem
from sweeps.metrics import LENGTH
from sweeps.records.summary import AlphaFinding, CellSummary
from sweeps.report.plots.figures import (
    COLOURS,
    GREY,
    Plot,
    new_figure,
    row_figure,
    set_ticks,
    text_width,
)
from sweeps.report.plots.marks import axis_label, bar_lengths, dodge, draw_line, mark_references
from sweeps.report.text.alpha_answer import alpha_cells, placement_steps
from sweeps.report.view import View

_MOST_POINTS = 100  # on a line
_MOST_ROWS = 20
_HEAT_MAP_SIDE = 10

Point = TypeVar("Point")
Lines = dict[str, list[int]]  # label -> cells, by their position in the grid


def alpha_plot(view: View, finding: AlphaFinding) -> Plot:
    """Neither line is shifted aside, since whether they part is the question."""

    def line(normalize: str) -> tuple[list[float], list[int]]:
        cells = alpha_cells(view, finding, normalize)
        alphas = _thinned(sorted(cells))
        return alphas, [view.index[cells[alpha].name] for alpha in alphas]

    (final_at, final), (pruning_at, pruning) = line("final"), line("pruning")
    partner = _partner(view, final + pruning)
    heading = (
        f"{_held(view, (final + pruning)[0], ['alpha', 'normalize'])} The band is the 95% interval "
        f"of the paired difference from {view.called(partner.name)}. Bars are "
        "those of pruning's difference from final at the same alpha."
    )
    legend = list(zip(("normalize=final", "normalize=pruning"), COLOURS, strict=False))
    figure, panels = new_figure(2, heading, legend=legend)
    for panel, metric in zip(panels, (view.main, LENGTH), strict=True):
        scores, (below, above) = _with_bars(view, final, partner, metric)
        panel.fill_between(
            final_at, scores - below, scores + above, color=COLOURS[0], alpha=0.15, lw=0
        )
        panel.plot(final_at, scores, "o-", color=COLOURS[0], markersize=7)
        steps = placement_steps(view, finding, metric)
        panel.errorbar(
            pruning_at,
            [view.cells[cell].metrics[metric] for cell in pruning],
            bar_lengths(map(steps.get, pruning_at)),
            fmt="s--",
            color=COLOURS[1],
            markersize=3,
            elinewidth=0.8,
        )
    _label_curves(view, panels, "alpha", view.grid.values["alpha"])
    caption = "Where a bar misses the other line, it matters where the penalty is applied."
    return Plot("alpha", "The alpha question", caption, figure)


def axis_plot(view: View, axis: str, by_effect: Sequence[str]) -> Plot:
    """The line through the best cell, and its parallels along the key that matters most."""
    grid, best = view.grid, _telling_cell(view, axis)
    if grid.is_numeric(axis):
        others = [a for a in by_effect if a != axis and len(grid.values[a]) <= len(COLOURS)][:1]
        starts = grid.line(best, others[0]) if others else [best]
        lines = {view.labels.settings(start, others): grid.line(start, axis) for start in starts}
        figure = _curves(view, axis, lines, [axis, *others])
    else:
        rows = {view.labels.value(cell, axis): cell for cell in grid.line(best, axis)}
        figure = _dots(view, rows, f"By {axis}. {_held(view, best, [axis])}")
    caption = f"{view.label()} and length for each value of {axis}."
    return Plot(f"axis-{file_stem(axis)}", axis, caption, figure)


def _telling_cell(view: View, axis: str) -> int:
    """The best or, if this key leaves its score alone, one where the key changes the score most."""
    best = view.index[view.best.name]
    if len({view.merit(view.cells[cell]) for cell in view.grid.line(best, axis)}) == 1:
        for key in view.summary.keys:
            if key.key == axis and key.largest:
                return view.index[key.largest.cell]
    return best


def cells_plot(view: View) -> Plot:
    order = sorted(range(len(view.cells)), key=lambda cell: -view.merit(view.cells[cell]))
    figure = _dots(view, {view.labels.called(cell): cell for cell in order}, "")
    return Plot("cells", "Systems", f"{view.label()} and length, the best first.", figure)


def _curves(view: View, axis: str, lines: Lines, varied: Sequence[str]) -> Figure:
    grid, values = view.grid, view.grid.values[axis]
    # Widths grow by factors, and would crowd a linear scale.
    is_counted = all(isinstance(value, int) for value in values)
    x = np.array(range(len(values)) if is_counted else values, float)
    cells = [cell for line in lines.values() for cell in line]
    partner = _partner(view, cells)
    heading = f"{_held(view, cells[0], varied)} {_bars(view, partner)}"
    legend = [each for each in zip(lines, COLOURS, strict=False) if each[0]]
    figure, panels = new_figure(2, heading, legend=legend)
    for panel, metric in zip(panels, (view.main, LENGTH), strict=True):
        for number, line in enumerate(lines.values()):
            line = _thinned(line)
            at = x[[grid.places[cell][axis] for cell in line]] + dodge(x, number, len(lines))
            scores, reach = _with_bars(view, line, partner, metric)
            draw_line(panel, number, COLOURS[number], at, scores, reach)
    _label_curves(view, panels, axis, x.tolist())
    return figure


def _thinned(points: list[Point]) -> list[Point]:
    return points[:: -(-len(points) // _MOST_POINTS) or 1]


def _label_curves(view: View, panels: Sequence[Axes], axis: str, x: Sequence[float]) -> None:
    for panel, metric in zip(panels, (view.main, LENGTH), strict=True):
        set_ticks(panel, x, view.labels.values[axis])
        panel.set(xlabel=axis, ylabel=axis_label(view, metric))
    mark_references(panels[1], view.baseline.metrics["reference_length"])


def _dots(view: View, rows: dict[str, int], heading: str) -> Figure:
    """A row for each name, since names would not fit side by side."""
    kept = sorted(rows, key=lambda name: -view.merit(view.cells[rows[name]]))[:_MOST_ROWS]
    names = [name for name in rows if name in kept]
    cells = [rows[name] for name in names]
    partner = _partner(view, cells)
    heading += f" The best {len(names)} of {len(rows):,}." * (len(names) < len(rows))
    heading += f" {_bars(view, partner)} The dashed line is the references' length."
    figure, panels = row_figure(2, heading, list(map(printable, names)))
    for panel, metric in zip(panels, (view.main, LENGTH), strict=True):
        scores, reach = _with_bars(view, cells, partner, metric)
        panel.errorbar(scores, range(len(cells)), xerr=reach, fmt="o", color=COLOURS[0])
        panel.set(xlabel=axis_label(view, metric))
    panels[1].axvline(view.baseline.metrics["reference_length"], color=GREY, ls="--", lw=0.8)
    return figure


def heat_map(view: View, *axes: str) -> Plot:
    grid, centre = view.grid, view.centre

    def positions(axis: str) -> list[int]:
        """Evenly spaced, and through the marked cell."""
        step = -(-len(grid.values[axis]) // _HEAT_MAP_SIDE)
        return list(range(grid.places[centre][axis] % step, len(grid.values[axis]), step))

    def names(axis: str) -> list[str]:
        return [printable(view.labels.values[axis][each]) for each in positions(axis)]

    across, down = sorted(axes, key=lambda axis: text_width(names(axis)))
    columns, rows = positions(across), positions(down)
    scores = np.full((len(rows), len(columns)), np.nan)
    for row, column in np.ndindex(scores.shape):
        if (cell := grid.move(centre, {down: rows[row], across: columns[column]})) is not None:
            scores[row, column] = view.cells[cell].metrics[view.main]

    marked = "The framed cell is recommended" if view.use else "The framed cell scored best"
    heading = f"{view.label()} by {across} and {down}. {marked}. {_held(view, centre, axes)}"
    left = text_width(names(down)) + 0.5
    figure, (panel,) = new_figure(1, heading, max(0.3 * len(rows), text_width([down])), left=left)
    # One collapsed cell must not flatten the colours of all the others.
    merits = scores * view.direction
    low, high = np.nanquantile(merits, [0.15, 1])
    # Opacity, unlike a colour scale, suits a dark page as well.
    strength = np.nan_to_num(0.04 + 0.5 * np.clip((merits - low) / (high - low + 1e-9), 0, 1))
    colours = to_rgba_array(COLOURS[0], strength.ravel()).reshape(*scores.shape, 4)
    panel.pcolormesh(colours, edgecolors="#ffffff", lw=1.5)
    corner = columns.index(grid.places[centre][across]), rows.index(grid.places[centre][down])
    panel.add_patch(
        Rectangle(corner, 1, 1, fill=False, color=COLOURS[1], lw=2, clip_on=False, gid="framed")
    )
    for row, column in np.argwhere(np.isfinite(scores)):
        text = view.score(float(scores[row, column]))
        panel.text(column + 0.5, row + 0.5, text, ha="center", va="center")
    set_ticks(panel, [each + 0.5 for each in range(len(columns))], names(across))
    panel.set_yticks(np.arange(len(rows)) + 0.5, names(down))
    panel.set(xlabel=across, ylabel=down, ylim=(len(rows), 0), frame_on=False)
    caption = "A stronger colour is better."
    return Plot("heat-map", f"{across} × {down}", caption, figure)


def _held(view: View, cell: int, varied: Sequence[str]) -> str:
    held = view.labels.settings(cell, [axis for axis in view.grid.axes if axis not in varied])
    return f"Held fixed: {held}." * bool(held)


def _partner(view: View, cells: Sequence[int]) -> CellSummary:
    """What bars are measured from: the baseline, unless the plot is a slice that misses it."""
    return view.baseline if view.index[view.baseline.name] in cells else view.best


def _bars(view: View, partner: CellSummary) -> str:
    return f"Bars are 95% intervals of the paired difference from {view.called(partner.name)}."


def _with_bars(
    view: View, cells: Sequence[int], partner: CellSummary, metric: str
) -> tuple[list[float], np.ndarray]:
    shown = [view.cells[cell] for cell in cells]
    estimates = (
        cell.against_best[metric]
        if partner is not view.baseline
        else view.against_baseline[cell.name].get(metric)
        for cell in shown
    )
    return [cell.metrics[metric] for cell in shown], bar_lengths(estimates)
