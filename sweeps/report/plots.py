"""The plots, as SVG for the page and PDF for a paper."""

import io
import warnings
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sweeps.folder import file_stem, write_file
from sweeps.metrics import LENGTH
from sweeps.report.view import View
from sweeps.spelling import printable, spelled
from sweeps.summary import Band, CellSummary, Estimate

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
_GREY = "#777777"
_MOST_TICKS = 12
_MOST_ROWS = 30
_STYLE: Any = {
    "font.family": "serif",
    "font.serif": ["STIXGeneral", "Times New Roman"],  # far quicker to embed than the default
    "font.size": 10,
    "axes.labelpad": 6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.3,
    "text.parse_math": False,  # a name with dollar signs is still a name
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "sweep",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


class Plot(NamedTuple):
    name: str
    caption: str
    svg: str


Drawing = tuple[str, str, Figure]  # name, caption, figure


def write_plots(view: View, folder: Path) -> list[Plot]:
    plots = []
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        for name, caption, figure in _drawings(view):
            files = {}
            for kind, date in (("svg", "Date"), ("pdf", "CreationDate")):
                files[kind] = io.BytesIO()
                figure.savefig(files[kind], format=kind, metadata={date: None})
                write_file(folder / f"{name}.{kind}", files[kind].getvalue())
            svg = files["svg"].getvalue().decode()
            plots.append(Plot(name, caption, svg[svg.index("<svg") :]))
    return plots


def _drawings(view: View) -> Iterator[Drawing]:
    if len(view.cells) < 2:
        return
    yield from (_along_axis(view, axis) for axis in view.grid.axes)
    if not view.grid.axes:
        yield _by_cell(view)
    if len(view.grid.axes) > 1:
        yield _heat_map(view)
    if all(cell.metrics.get("rows_alone") for cell in view.cells):
        yield _cost(view)
    if view.summary.changed_most:
        yield _by_source_length(view)


def _along_axis(view: View, axis: str) -> Drawing:
    """The line through the best cell, and its parallels along the axis that matters most."""
    grid, best = view.grid, view.index[view.best.name]
    others = [a for a in _by_effect(view) if a != axis and len(grid.values[a]) <= len(_COLOURS)]
    starts = grid.line(best, others[0]) if others else [best]
    values = grid.values[axis]
    # Widths grow by factors, and would crowd a linear scale.
    to_scale = grid.is_numeric(axis) and not isinstance(values[0], int)
    x = np.array(values if to_scale else range(len(values)), float)
    labels = [_short(spelled(value)) for value in values]
    slant = sum(map(len, labels[:_MOST_TICKS])) > 42

    figure, panels = _figure(2, legend=bool(others), bottom=1.3 if slant else 0.5)
    for panel, metric in zip(panels, (view.main, LENGTH), strict=True):
        for number, (start, colour) in enumerate(zip(starts, cycle(_COLOURS))):
            line = grid.line(start, axis)
            cells = [view.cells[cell] for cell in line]
            panel.errorbar(
                x[[grid.places[cell][axis] for cell in line]] + _dodge(x, number, len(starts)),
                [cell.metrics[metric] for cell in cells],
                [_reach(_paired(view, cell, metric)) for cell in cells],
                fmt="o-" if grid.is_numeric(axis) else "o",
                color=colour,
                elinewidth=0.8,
                label=_short(spelled(grid.value(start, others[0]))) if others else None,
            )
        if not to_scale or len(values) <= _MOST_TICKS:
            _ticks(panel, x, labels, slant)
        panel.set(xlabel=axis, ylabel=view.label(metric))
        if not grid.is_numeric(axis):
            panel.set_xlim(-0.5, len(x) - 0.5)
    _mark_references(panels[1], view.baseline.metrics["reference_length"])
    if others:
        _legend(figure, panels[0], others[0])
    held = grid.label(best, without=[axis, *others[:1]])
    caption = f"{view.label()} and length against {axis}{held and f', at {held}'}. {_bars(view)}"
    return f"axis-{file_stem(axis)}", caption, figure


def _by_cell(view: View) -> Drawing:
    cells = sorted(view.cells, key=view.merit)[-_MOST_ROWS:]
    figure, panels = _figure(2, height=0.9 + 0.3 * len(cells), left=2.9, gap=0.15)
    rows = range(len(cells))
    for panel, metric in zip(panels, (view.main, LENGTH), strict=True):
        scores = [cell.metrics[metric] for cell in cells]
        errors = [_reach(_paired(view, cell, metric)) for cell in cells]
        panel.errorbar(scores, rows, xerr=errors, fmt="o", color=_COLOURS[0])
        panel.set(xlabel=view.label(metric), yticks=[], ylim=(-0.6, len(cells) - 0.4))
    panels[0].set_yticks(rows, [_short(cell.name, 40) for cell in cells])
    panels[1].axvline(view.baseline.metrics["reference_length"], color=_GREY, linestyle="--")
    return "cells", f"{_bars(view)} The dashed line is the references' length.", figure


def _heat_map(view: View) -> Drawing:
    grid, best = view.grid, view.index[view.best.name]
    across, down = sorted(_by_effect(view)[:2], key=lambda axis: -len(grid.values[axis]))
    scores = np.full((len(grid.values[down]), len(grid.values[across])), np.nan)
    for row, column in np.ndindex(scores.shape):
        if (cell := grid.move(best, {down: row, across: column})) is not None:
            scores[row, column] = view.cells[cell].metrics[view.main]

    labels = [_short(spelled(value)) for value in grid.values[across]]
    slant = sum(map(len, labels[:_MOST_TICKS])) > 80
    height = 1.2 + 0.35 * min(len(scores), _MOST_TICKS)
    figure, (panel,) = _figure(1, height + slant, left=1.9, bottom=0.5 + slant)
    # One collapsed cell must not flatten the colours of all the others.
    direction = view.summary.metrics[view.main].direction
    merits = scores * direction
    low, high = np.nanquantile(merits, [0.15, 1])
    panel.pcolormesh(merits, cmap="Blues", vmin=low, vmax=high + 1e-9, edgecolors="white", lw=0.5)
    if max(scores.shape) <= 16:
        for row, column in np.argwhere(np.isfinite(scores)):
            colour = "white" if merits[row, column] > low + 0.6 * (high - low) else "black"
            text = view.score(float(scores[row, column]))
            panel.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    _ticks(panel, np.arange(len(labels)) + 0.5, labels, slant)
    every = -(-len(scores) // _MOST_TICKS)
    row_labels = [_short(spelled(value)) for value in grid.values[down]]
    panel.set_yticks(np.arange(0, len(scores), every) + 0.5, row_labels[::every])
    panel.set(xlabel=across, ylabel=down)
    held = grid.label(best, without=[across, down])
    caption = f"{view.label()} by {across} and {down}{held and f', at {held}'}. Darker is better."
    return "heat-map", caption, figure


def _cost(view: View) -> Drawing:
    def points(cells: Sequence[CellSummary]) -> tuple[list[float], list[float]]:
        costs = [cell.metrics["rows_alone"] / view.sentences for cell in cells]
        return costs, [cell.metrics[view.main] for cell in cells]

    frontier: list[CellSummary] = []
    for cell in sorted(view.cells, key=lambda c: (c.metrics["rows_alone"], -view.merit(c))):
        if not frontier or view.merit(cell) > view.merit(frontier[-1]):
            frontier.append(cell)

    figure, (panel,) = _figure(1, legend=True, legend_width=3.2)
    panel.plot(*points(view.cells), "o", color=_GREY, alpha=0.6, label="cells")
    panel.step(*points(frontier), where="post", color=_GREY, lw=0.8, label="best at each cost")
    for role, colour in zip(("use", "best"), _COLOURS, strict=False):
        if name := getattr(view.recommendation, role, None):
            label = f"{role}: {_stacked(name)}"
            panel.plot(*points([view.cell(name)]), "o", color=colour, markersize=8, label=label)
    panel.set(xlabel="model rows per sentence", ylabel=view.label(), xlim=(0, None))
    _legend(figure, panel)
    caption = "Quality against cost: the prefixes that the model scores for a cell run alone."
    return "cost", caption, figure


def _by_source_length(view: View) -> Drawing:
    found = view.summary.by_source_length
    by_cell: dict[str, list[Band]] = {}
    for row in found.rows:
        by_cell.setdefault(row.cell, []).append(row)
    bands = [f"{row.shortest}–{row.longest}" for row in by_cell[view.baseline.name]]
    x = np.arange(len(bands), dtype=float)

    figure, (gains, ratios) = _figure(2, legend=True, legend_width=2.0)
    for number, (name, rows) in enumerate(by_cell.items()):
        style: Any = {"color": (_GREY, *_COLOURS)[number], "label": _stacked(name)}
        deltas = [row.delta for row in rows]
        at = x + _dodge(x, number, len(by_cell))
        gains.errorbar(at, deltas, list(map(_reach, rows)), fmt="o-", elinewidth=0.8, **style)
        ratios.plot(x, [row.length_ratio for row in rows], "o-", **style)
    for panel, label in ((gains, f"{view.label()} against the baseline"), (ratios, "length ratio")):
        _ticks(panel, x, bands, slant=False)
        panel.set(xlabel=found.measure, ylabel=label)
    _mark_references(ratios, 1)
    _legend(figure, ratios)
    caption = "Results by sentence length, with 95% intervals of the difference from the baseline."
    return "source-length", caption, figure


def _by_effect(view: View) -> list[str]:
    """The axes, by how far each moves the score on the line through the best cell."""

    def effect(axis: str) -> float:
        line = view.grid.line(view.index[view.best.name], axis)
        return view.merit(view.best) - min(view.merit(view.cells[cell]) for cell in line)

    return sorted(view.grid.axes, key=effect, reverse=True)


def _paired(view: View, cell: CellSummary, metric: str) -> Estimate | None:
    """Bars need a partner that is in the plot: in a slice of a larger grid, the best cell."""
    if len(view.grid.axes) > 1:
        return cell.against_best[metric]
    return view.against_baseline[cell.name].get(metric)


def _bars(view: View) -> str:
    partner = view.best if len(view.grid.axes) > 1 else view.baseline
    return f"Bars are 95% intervals of the paired difference from {partner.name}."


def _reach(estimate: Estimate | None) -> float:
    return (
        estimate.joint_high - estimate.delta
        if estimate and estimate.joint_high is not None
        else 0.0
    )


def _dodge(x: np.ndarray, number: int, count: int) -> float:
    """A small shift that keeps several lines' bars apart."""
    return (number - (count - 1) / 2) * 0.012 * (np.ptp(x) if len(x) > 3 else 4)


def _figure(
    panels: int,
    height: float = 3.0,
    *,
    left: float = 0.75,
    bottom: float = 0.5,
    gap: float = 0.3,
    legend: bool = False,
    legend_width: float = 1.5,
) -> tuple[Figure, list[Axes]]:
    """Margins are in inches, and fixed: a layout engine would double the time to draw."""
    width = 9.0
    figure = Figure(figsize=(width, height))
    right = 1 - (legend_width if legend else 0.15) / width
    figure.subplots_adjust(left / width, bottom / height, right, 1 - 0.15 / height, gap)
    for panel in figure.subplots(1, panels, squeeze=False)[0]:
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure, figure.axes


def _ticks(panel: Axes, x: np.ndarray, labels: list[str], slant: bool) -> None:
    every = -(-len(labels) // _MOST_TICKS)
    style: Any = {"rotation": 35, "ha": "right"} if slant else {}
    panel.set_xticks(x[::every], labels[::every], **style)


def _mark_references(panel: Axes, length: float) -> None:
    panel.axhline(length, color=_GREY, linestyle="--", linewidth=1)
    place = panel.get_yaxis_transform()
    panel.text(0.02, length, "references", transform=place, va="bottom", color=_GREY)


def _legend(figure: Figure, panel: Axes, title: str | None = None) -> None:
    corner = (figure.subplotpars.right + 0.005, 0.5)
    entries = panel.get_legend_handles_labels()
    figure.legend(*entries, title=title, loc="center left", bbox_to_anchor=corner, fontsize=9)


def _stacked(name: str) -> str:
    """A cell's name for a legend: one key a line."""
    return "\n".join(_short(word, 20) for word in name.split()[:5])


def _short(text: str, most: int = 20) -> str:
    """Paths and model names differ at their ends."""
    return printable(text if len(text) <= most else "…" + text[1 - most :])
