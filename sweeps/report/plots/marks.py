"""The lines, bars and labels that several plots share."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from sweeps.display import counted, elided, printable
from sweeps.metrics import LENGTH
from sweeps.records.summary import Estimate
from sweeps.report.plots.figures import GREY, MARKERS
from sweeps.report.view import View


def axis_label(view: View, metric: str | None = None) -> str:
    return "tokens per output" if metric == LENGTH else printable(elided(view.label(metric), 20))


def bar_lengths(estimates: Iterable[Estimate | None]) -> np.ndarray:
    """[below or above, estimate]. They differ where an interval stops at the metric's limit."""

    def ends(each: Estimate | None) -> tuple[float, float]:
        if each is None or each.joint_low is None or each.joint_high is None:
            return 0.0, 0.0
        return each.delta - each.joint_low, each.joint_high - each.delta

    return np.reshape(list(map(ends, estimates)), (-1, 2)).T.clip(0)


def draw_line(
    panel: Axes,
    number: int,
    colour: str,
    x: np.ndarray,
    y: list[float],
    reach: np.ndarray | None = None,
) -> None:
    faint = to_rgba(colour, 0.45)  # long bars would drown the line
    panel.errorbar(
        x, y, reach, color=colour, marker=list(MARKERS)[number], ecolor=faint, elinewidth=0.8
    )


def dodge(x: np.ndarray, number: int, count: int) -> float:
    """A small shift that keeps several lines' bars apart."""
    return (number - (count - 1) / 2) * 0.012 * (np.ptp(x) or 1)


def mark_references(panel: Axes, length: float) -> None:
    """Named beside the panel, where no line can cross the word."""
    panel.axhline(length, color=GREY, linestyle="--", linewidth=0.8)
    place = panel.get_yaxis_transform()
    panel.text(1.01, length, "ref.", transform=place, va="center", color=GREY)


def draw_cloud(panel: Axes, points: np.ndarray) -> None:
    """Points are [x or y, cell]. Those that others would cover are left out."""
    pixels = (points / (np.ptp(points, axis=1, keepdims=True) + 1e-9) * [[80], [40]]).round()
    apart = np.unique(pixels, axis=1, return_index=True)[1]
    panel.plot(*points[:, apart], "o", color=GREY, alpha=0.55, markeredgewidth=0)


def off_the_scale(is_shown: np.ndarray) -> str:
    """Collapsed cells would squeeze all the others into one line."""
    hidden = int((~is_shown).sum())
    return f"Off the scale: {counted(hidden, 'cell')} with far worse scores. " * bool(hidden)
