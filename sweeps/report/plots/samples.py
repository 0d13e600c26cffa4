"""What more samples buy: score against their number, and against their cost."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from decoding.settings import PoolSettings
from sweeps.backends import stored_search
from sweeps.display import counted, elided, printable
from sweeps.metrics import describe
from sweeps.records.outputs import SIZE_KEYS
from sweeps.records.summary import CellSummary
from sweeps.report.plots.figures import COLOURS, GREY, MARKERS, Plot, new_figure, set_ticks
from sweeps.report.view import View

_MOST_UNNAMED = 60


class Curve(NamedTuple):
    """One setting, with any number of samples."""

    name: str
    is_best_of: bool
    points: np.ndarray  # [k, cost or score, point]. A cost that is not known is NaN


def curves_of(view: View) -> list[Curve]:
    """Those that matter most come first. Empty unless the number of samples varies along one."""
    if not any(cell.best_of for cell in view.cells) and "samples" not in view.grid.axes:
        return []
    labels, axes = view.labels, [axis for axis in view.grid.axes if axis not in SIZE_KEYS]
    settings: dict[str, list[CellSummary]] = {}
    ranked = sorted(view.distinct_cells, key=view.merit, reverse=True)
    best_of_kind = {cell.settings.get("strategy"): cell for cell in reversed(ranked)}
    furthest = max(ranked, key=lambda c: [s * view.direction for s in c.best_of.values()][-1:])
    for cell in (view.chosen, view.baseline, *best_of_kind.values(), furthest, *ranked):
        place = view.index[cell.name]
        used = [axis for axis in axes if not labels.is_ignored(place, axis)]
        name = labels.settings(place, used) if labels.follow_axes else labels.called(place)
        settings.setdefault(name, []).append(cell)
    curves = [_curve(view, name, cells) for name, cells in settings.items()]
    return curves if any(curve.points.shape[1] > 1 for curve in curves) else []


def _curve(view: View, name: str, cells: list[CellSummary]) -> Curve:
    largest = max(cells, key=lambda cell: max(cell.best_of, default=0))
    if largest.best_of:
        each = (largest.cost or np.nan) / (view.metric.k or 1)
        points = {(k, k * each, score) for k, score in largest.best_of.items()}
        name = f"{name}, best of k".lstrip(", ")
    else:
        points = {(_candidates(c), c.cost or np.nan, c.metrics[view.main]) for c in cells}
        name = name or view.called(largest.name)
    return Curve(name, bool(largest.best_of), np.array(sorted(points)).T)


def _candidates(cell: CellSummary) -> int:
    search = stored_search(cell.settings)
    return search.pool_size if isinstance(search, PoolSettings) and search.chooses else 1


def samples_plot(view: View, curves: list[Curve]) -> Plot:
    named, unnamed = curves[: len(COLOURS)], curves[len(COLOURS) :][:_MOST_UNNAMED]
    has_costs = any(np.isfinite(curve.points[1]).any() for curve in curves)
    heading = "Dashed: the best of k, as the metric itself would pick. "
    heading *= any(curve.is_best_of for curve in curves)
    heading += f"Grey: {counted(len(unnamed), 'other setting')}." * bool(unnamed)
    legend = [(curve.name, colour) for curve, colour in zip(named, COLOURS, strict=False)]
    figure, panels = new_figure(1 + has_costs, heading, 2.6, gap=0.18, legend=legend)
    titles = "k, the number of samples", f"{view.cost_name}, as a multiple of the cheapest cell's"
    for row, panel in enumerate(panels):
        for curve in unnamed:
            _draw(panel, curve, row, color=GREY, alpha=0.35, marker=".", linewidth=0.7)
        for curve, colour, marker in zip(named, COLOURS, MARKERS, strict=False):
            _draw(panel, curve, row, color=colour, marker=marker)
        doublings = [2.0**power for power in range(*np.ceil(panel.get_xlim()).astype(int))]
        ticks = doublings if row else sorted({k for curve in named for k in curve.points[0]})
        set_ticks(panel, np.log2(ticks).tolist(), [f"{tick:g}" + "×" * row for tick in ticks])
        panel.set(xlabel=titles[row], ylim=panels[0].get_ylim())
    base = view.metric.base_name
    label = view.label(base) if base in view.summary.metrics else describe(base).label
    panels[0].set_ylabel(printable(elided(label, 20)))
    caption = "The best of k is estimated from all the samples drawn. At k = 1 it is their mean."
    return Plot("samples", "Quality and the number of samples", caption, figure)


def _draw(panel: Axes, curve: Curve, row: int, **style: Any) -> None:
    line = "--" if curve.is_best_of else "-"
    panel.plot(np.log2(curve.points[row]), curve.points[2], line, **style)
