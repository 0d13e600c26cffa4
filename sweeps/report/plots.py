"""The plots. Each says in its heading which values of the other keys it holds fixed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.figure import Figure

from sweeps.folder import file_stem
from sweeps.metrics import LENGTH, is_users
from sweeps.report.alpha import alpha_cells, leading_finding
from sweeps.report.figures import (
    COLOURS,
    GREY,
    LINE,
    MARKERS,
    WIDTH,
    Drawing,
    Plot,
    new_figure,
    plot_style,
    save,
    set_ticks,
    text_width,
)
from sweeps.report.labels import numbered
from sweeps.report.ranking import axis_value
from sweeps.report.view import View
from sweeps.spelling import counted, elided, printable
from sweeps.summary import AlphaFinding, Band, CellSummary, Estimate

_MOST_POINTS = 100  # on a line
_MOST_ROWS = 20
_MOST_NAMED = 10  # on the frontier
_HEAT_MAP_SIDE = 10
_NAME_WIDTH = 44

Lines = dict[str, list[int]]  # label -> cells, by their position in the grid


def write_plots(view: View, folder: Path) -> list[Plot]:
    with plot_style():
        return [save(drawing, folder) for drawing in _drawings(view)]


def _drawings(view: View) -> Iterator[Drawing]:
    """The most telling first."""
    if len(view.cells) < 2:
        return
    if finding := leading_finding(view):
        yield _alpha(view, finding)
    if view.baseline.cost:
        yield _cost(view)
    axes = _by_effect(view)
    if not view.labels.follow_axes:
        yield _by_cell(view)
    yield from (_along_axis(view, axis, axes) for axis in axes)
    if len(axes) > 1:
        yield _heat_map(view, *axes[:2])
    if len({row.cell for row in view.summary.by_source_length.rows}) > 1:
        yield _by_source_length(view)


def _alpha(view: View, finding: AlphaFinding) -> Drawing:
    lines = {}
    for placement in view.grid.values["normalize"]:
        if cells := alpha_cells(view, finding, placement):
            lines[f"normalize={placement}"] = [view.index[cells[a].name] for a in sorted(cells)]
    figure = _curves(view, "alpha", lines, ["alpha", "normalize"])
    caption = "Where the lines part, it matters whether the penalty is also applied in pruning."
    return Drawing("alpha", "The alpha question", caption, figure)


def _along_axis(view: View, axis: str, by_effect: Sequence[str]) -> Drawing:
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
    return Drawing(f"axis-{file_stem(axis)}", axis, caption, figure)


def _telling_cell(view: View, axis: str) -> int:
    """The best or, if its search ignores this key, one where the key changes the score most."""
    if axis_value(view, view.best, axis) == "any":
        for key in view.summary.keys:
            if key.key == axis and key.largest:
                return view.index[key.largest.cell]
    return view.index[view.best.name]


def _by_cell(view: View) -> Drawing:
    order = sorted(range(len(view.cells)), key=lambda cell: -view.merit(view.cells[cell]))
    figure = _dots(view, {view.labels.short(cell): cell for cell in order}, "")
    return Drawing("cells", "Systems", f"{view.label()} and length, the best first.", figure)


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
            line = line[:: -(-len(line) // _MOST_POINTS)]
            at = x[[grid.places[cell][axis] for cell in line]] + _dodge(x, number, len(lines))
            scores, reach = _with_bars(view, line, partner, metric)
            _draw_line(panel, number, COLOURS[number], at, scores, reach)
        set_ticks(panel, x.tolist(), view.labels.values[axis])
        panel.set(xlabel=axis, ylabel=_axis_label(view, metric))
    _mark_references(panels[1], view.baseline.metrics["reference_length"])
    return figure


def _dots(view: View, rows: dict[str, int], heading: str) -> Figure:
    """A row for each name, since names would not fit side by side."""
    kept = sorted(rows, key=lambda name: -view.merit(view.cells[rows[name]]))[:_MOST_ROWS]
    names = [name for name in rows if name in kept]
    cells = [rows[name] for name in names]
    partner = _partner(view, cells)
    heading += f" The best {len(names)} of {len(rows):,}." * (len(names) < len(rows))
    heading += f" {_bars(view, partner)} The dashed line is the references' length."
    figure, panels = new_figure(
        2, heading, 0.2 + 0.25 * len(names), left=text_width(names) + 0.25, right=0.3, gap=0.2
    )
    for panel, metric in zip(panels, (view.main, LENGTH), strict=True):
        scores, reach = _with_bars(view, cells, partner, metric)
        panel.errorbar(scores, range(len(cells)), xerr=reach, fmt="o", color=COLOURS[0])
        panel.set(xlabel=_axis_label(view, metric), yticks=[], ylim=(len(cells) - 0.4, -0.6))
    panels[0].set_yticks(range(len(names)), list(map(printable, names)))
    panels[1].axvline(view.baseline.metrics["reference_length"], color=GREY, ls="--", lw=0.8)
    return figure


def _heat_map(view: View, *axes: str) -> Drawing:
    grid, best = view.grid, view.index[view.best.name]

    def positions(axis: str) -> list[int]:
        """Evenly spaced, and through the best cell."""
        step = -(-len(grid.values[axis]) // _HEAT_MAP_SIDE)
        return list(range(grid.places[best][axis] % step, len(grid.values[axis]), step))

    def names(axis: str) -> list[str]:
        return [printable(view.labels.values[axis][each]) for each in positions(axis)]

    across, down = sorted(axes, key=lambda axis: text_width(names(axis)))
    columns, rows = positions(across), positions(down)
    scores = np.full((len(rows), len(columns)), np.nan)
    for row, column in np.ndindex(scores.shape):
        if (cell := grid.move(best, {down: rows[row], across: columns[column]})) is not None:
            scores[row, column] = view.cells[cell].metrics[view.main]

    heading = f"{view.label()} by {across} and {down}. {_held(view, best, axes)}"
    left = text_width(names(down)) + 0.5
    figure, (panel,) = new_figure(1, heading, max(0.3 * len(rows), text_width([down])), left=left)
    # One collapsed cell must not flatten the colours of all the others.
    merits = scores * view.direction
    low, high = np.nanquantile(merits, [0.15, 1])
    # Opacity, unlike a colour scale, suits a dark page as well.
    strength = np.nan_to_num(0.04 + 0.5 * np.clip((merits - low) / (high - low + 1e-9), 0, 1))
    colours = to_rgba_array(COLOURS[0], strength.ravel()).reshape(*scores.shape, 4)
    panel.pcolormesh(colours, edgecolors="#ffffff", lw=1.5)
    for row, column in np.argwhere(np.isfinite(scores)):
        text = view.score(float(scores[row, column]))
        panel.text(column + 0.5, row + 0.5, text, ha="center", va="center")
    set_ticks(panel, [each + 0.5 for each in range(len(columns))], names(across))
    panel.set_yticks(np.arange(len(rows)) + 0.5, names(down))
    panel.set(xlabel=across, ylabel=down, ylim=(len(rows), 0), frame_on=False)
    caption = "The two keys that matter most. A stronger colour is better."
    return Drawing("heat-map", f"{across} × {down}", caption, figure)


def _cost(view: View) -> Drawing:
    def points(cells: Sequence[CellSummary]) -> np.ndarray:
        return np.array([(cell.cost, cell.metrics[view.main]) for cell in cells]).T

    cells, frontier = view.distinct_cells, _frontier(view)
    spread = np.linspace(0, len(frontier) - 1, min(len(frontier), _MOST_NAMED)).round().astype(int)
    chosen = cells if len(cells) <= _MOST_NAMED else [view.use or view.best]
    chosen = [*chosen, *(frontier[i] for i in spread)]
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
    panel.set(xlabel="cost, as a multiple of the cheapest cell's", ylabel=_axis_label(view))
    colours = [
        COLOURS[1] if cell is view.use else COLOURS[0] if cell in frontier else GREY
        for cell in named
    ]
    _name_points(panel, points(named).T, labels, colours, LINE / height)
    caption = "Cost counts the prefixes that the model scores when a cell is decoded alone."
    return Drawing("cost", "Quality and cost", caption, figure)


def _frontier(view: View) -> list[CellSummary]:
    """From cheap to dear, each cell that outscores all cheaper ones."""
    frontier: list[CellSummary] = []
    for cell in sorted(view.distinct_cells, key=lambda cell: (cell.cost, -view.merit(cell))):
        if not frontier or view.merit(cell) > view.merit(frontier[-1]):
            frontier.append(cell)
    return frontier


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


def _by_source_length(view: View) -> Drawing:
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
        at, deltas = x + _dodge(x, number, len(by_cell)), [row.delta for row in rows]
        _draw_line(gains, number, colour, at, deltas, list(map(_reach, rows)))
        _draw_line(ratios, number, colour, at, [row.length_ratio for row in rows])
    for panel, label in ((gains, f"change in {_axis_label(view)}"), (ratios, "length ratio")):
        set_ticks(panel, x.tolist(), bands)
        panel.set(xlabel=found.measure, ylabel=label)
    _mark_references(ratios, 1)
    caption = "The test set in quarters, from its shortest sentences to its longest."
    return Drawing("source-length", "Sentence length", caption, figure)


def _by_effect(view: View) -> list[str]:
    """The axes along which the best cell has neighbours, by how far they move its score."""
    lines = {axis: view.grid.line(view.index[view.best.name], axis) for axis in view.grid.axes}
    worst = {a: min(view.merit(view.cells[cell]) for cell in line) for a, line in lines.items()}
    return sorted((axis for axis in lines if len(lines[axis]) > 1), key=worst.__getitem__)


def _held(view: View, cell: int, varied: Sequence[str]) -> str:
    held = view.labels.settings(cell, [axis for axis in view.grid.axes if axis not in varied])
    return f"Held fixed: {held}." * bool(held)


def _axis_label(view: View, metric: str | None = None) -> str:
    return "tokens per output" if metric == LENGTH else printable(elided(view.label(metric), 20))


def _partner(view: View, cells: Sequence[int]) -> CellSummary:
    """What bars are measured from: the baseline, unless the plot is a slice that misses it."""
    return view.baseline if view.index[view.baseline.name] in cells else view.best


def _bars(view: View, partner: CellSummary) -> str:
    name = view.labels.called(view.index[partner.name])
    return f"Bars are 95% intervals of the paired difference from {name}."


def _with_bars(
    view: View, cells: Sequence[int], partner: CellSummary, metric: str
) -> tuple[list[float], list[float]]:
    shown = [view.cells[cell] for cell in cells]
    estimates = (
        cell.against_best[metric]
        if partner is not view.baseline
        else view.against_baseline[cell.name].get(metric)
        for cell in shown
    )
    return [cell.metrics[metric] for cell in shown], list(map(_reach, estimates))


def _reach(estimate: Estimate | None) -> float:
    if estimate is None or estimate.joint_high is None:
        return 0.0
    return estimate.joint_high - estimate.delta


def _draw_line(
    panel: Axes,
    number: int,
    colour: str,
    x: np.ndarray,
    y: list[float],
    reach: list[float] | None = None,
) -> None:
    faint = to_rgba(colour, 0.45)  # long bars would drown the line
    panel.errorbar(
        x, y, reach, color=colour, marker=list(MARKERS)[number], ecolor=faint, elinewidth=0.8
    )


def _dodge(x: np.ndarray, number: int, count: int) -> float:
    """A small shift that keeps several lines' bars apart."""
    return (number - (count - 1) / 2) * 0.012 * (np.ptp(x) or 1)


def _mark_references(panel: Axes, length: float) -> None:
    """Named beside the panel, where no line can cross the word."""
    panel.axhline(length, color=GREY, linestyle="--", linewidth=0.8)
    place = panel.get_yaxis_transform()
    panel.text(1.01, length, "ref.", transform=place, va="center", color=GREY)
