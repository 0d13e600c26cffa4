"""Which plots a sweep gets, and in what order."""

from collections.abc import Iterator
from pathlib import Path

from sweeps.report.plots.figures import Plot, plot_style, save
from sweeps.report.plots.forest import replicate_plot
from sweeps.report.plots.frontier import cost_plot
from sweeps.report.plots.samples import curves_of, samples_plot
from sweeps.report.plots.scatter import scatter_plot
from sweeps.report.plots.slices import alpha_plot, axis_plot, cells_plot, heat_map
from sweeps.report.plots.subsets import group_plot, source_length_plot
from sweeps.report.text.alpha_answer import leading_finding
from sweeps.report.text.by_group import rows_by_column
from sweeps.report.view import View


def write_plots(view: View, folder: Path) -> list[dict[str, str]]:
    """Returns their fields for the page, with each figure as SVG."""
    with plot_style():
        return [each._asdict() | {"figure": save(each, folder)} for each in plots_of(view)]


def plots_of(view: View) -> Iterator[Plot]:
    """The most telling first."""
    if curves := curves_of(view):
        yield samples_plot(view, curves)
    if len(view.cells) < 2:
        return
    if view.replicates:
        yield replicate_plot(view)
    if finding := leading_finding(view):
        yield alpha_plot(view, finding)
    if view.costs_differ:
        yield cost_plot(view)
    axes = _by_effect(view)
    if not view.labels.follow_axes:
        yield cells_plot(view)
    yield from (axis_plot(view, axis, axes) for axis in axes)
    coupled = (backend.coupled_keys for backend, _ in view.backends)
    if len(axes) > 1:
        swept = (keys for keys in coupled if keys and set(keys) <= set(axes))
        yield heat_map(view, *next(swept, axes[:2]))
    if view.labels.follow_axes:
        yield from (scatter_plot(view, axis) for axis in view.grid.axes if axis not in axes)
    for number, rows in enumerate(rows_by_column(view).values(), 1):
        yield group_plot(view, number, rows)
    if len({row.cell for row in view.summary.by_source_length.rows}) > 1:
        yield source_length_plot(view)


def _by_effect(view: View) -> list[str]:
    """The axes with a whole line through the best cell, by how far they move its score."""
    lines = {axis: view.grid.line(view.index[view.best.name], axis) for axis in view.grid.axes}
    worst = {a: min(view.merit(view.cells[cell]) for cell in line) for a, line in lines.items()}
    whole = (axis for axis in lines if view.grid.is_whole(lines[axis], axis))
    return sorted(whole, key=worst.__getitem__)
