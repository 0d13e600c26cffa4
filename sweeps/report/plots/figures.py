"""Figures that are laid out from their labels' lengths, and saved for the page and for a paper.

A layout engine would double the time to draw, and would measure a font that the page does not use.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len

from sweeps.display import printable
from sweeps.folder import write_file

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
MARKERS = dict(zip("os^vD*", "●■▲▼◆★", strict=True))  # and as text; for print without colour
INK, GREY = "#1c2430", "#66707f"
_THEMED = {INK: "ink", GREY: "grey", COLOURS[0]: "blue", "#ffffff": "paper"}  # in page.css
WIDTH = 7.5  # inches, as are all sizes here
CHARACTER, LINE = 0.067, 0.17  # enough for the widest font that a browser is likely to pick
NAME_WIDTH = 44  # characters, beside a panel
_STYLE: Any = {
    "font.family": "serif",
    "font.serif": ["STIXGeneral", "Times New Roman"],  # far quicker to embed than the default
    "font.size": 10,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), GREY),
    "axes.labelpad": 6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.3,
    "text.parse_math": False,  # a name with dollar signs is still a name
    "svg.fonttype": "none",
    "svg.hashsalt": "sweep",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
_UNDATED: Any = {
    "pdf": {"CreationDate": None},
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
}


class Plot(NamedTuple):
    name: str  # of its files
    title: str
    caption: str
    figure: Figure


@contextmanager
def plot_style() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # the layout would not survive a user's own style
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        yield


def as_file(plot: Plot, kind: str) -> bytes:
    file = io.BytesIO()
    plot.figure.savefig(file, format=kind, metadata=_UNDATED[kind])
    return file.getvalue()


def save(plot: Plot, folder: Path) -> str:
    """Returns its SVG element, in the page's colours."""
    for kind in ("pdf", "svg"):
        write_file(folder / f"{plot.name}.{kind}", content := as_file(plot, kind))
    svg = content.decode()

    def themed(tag: re.Match[str]) -> str:
        return re.sub("|".join(_THEMED), lambda colour: f"var(--{_THEMED[colour[0]]})", tag[0])

    return re.sub("<[^>]*>", themed, svg[svg.index("<svg") :])


def new_figure(
    panels: int,
    heading: str,
    height: float = 2.2,  # of the panels
    *,
    left: float = 0.75,
    right: float = 0.35,
    gap: float = 0.3,
    legend: Sequence[tuple[str, str]] = (),  # labels and their colours
) -> tuple[Figure, list[Axes]]:
    """Above the panels stand the heading, which says what is held fixed, and the legend."""
    widest = max(cell_len(heading) / max(len(heading), 1), 1) * CHARACTER
    lines = textwrap.wrap(printable(heading), int(WIDTH / widest), max_lines=8)
    texts = [(0.05, row, line, GREY) for row, line in enumerate(lines)]
    x, row = WIDTH, len(lines) - 1
    for (label, colour), marker in zip(legend, MARKERS.values(), strict=False):
        width = text_width([label]) + 0.35
        x, row = (0.05, row + 1) if x + width > WIDTH else (x, row)
        texts.append((x, row, marker, colour))
        parts = wrapped(label, int((WIDTH - 0.4) / CHARACTER)).split("\n")
        texts += [(x + 0.16, row + below, part, colour) for below, part in enumerate(parts)]
        x, row = x + width, row + len(parts) - 1

    top, bottom = (row + 1) * LINE + 0.2, 0.5
    total = top + height + bottom
    figure = Figure(figsize=(WIDTH, total))
    for x, row, text, colour in texts:
        figure.text(x / WIDTH, 1 - (row + 0.85) * LINE / total, text, color=colour)
    figure.subplots_adjust(left / WIDTH, bottom / total, 1 - right / WIDTH, 1 - top / total, gap)
    for panel in figure.subplots(1, panels, squeeze=False)[0]:
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure, figure.axes


def row_figure(
    panels: int,
    heading: str,
    names: Sequence[str],
    spacing: float = 0.25,
    legend: Sequence[tuple[str, str]] = (),
    step: int = 1,  # between the rows that are named
) -> tuple[Figure, list[Axes]]:
    """A row for each name from the top down, since names would not fit side by side."""
    height, left = 0.3 + spacing * len(names[::step]), text_width(names) + 0.25
    figure, axes = new_figure(panels, heading, height, left=left, gap=0.2, legend=legend)
    for panel in axes:
        panel.set(yticks=[], ylim=(len(names) - 0.4, -0.6))
    axes[0].set_yticks(range(0, len(names), step), names[::step], linespacing=0.95)
    return figure, axes


def text_width(texts: Sequence[str]) -> float:
    return max(cell_len(line) for text in texts for line in text.split("\n")) * CHARACTER


def wrapped(name: str, width: int = NAME_WIDTH) -> str:
    """A cell's settings, on as many lines as they need."""
    return textwrap.fill(printable(name), width, break_on_hyphens=False)


def set_ticks(panel: Axes, x: Sequence[float], labels: Sequence[str]) -> None:
    """As many as fit, from the left. The panel's data must have been drawn."""
    low, high = panel.get_xlim()
    scale = panel.get_position().width * WIDTH / (high - low)
    ticks, edge = {}, -WIDTH
    for at, label in zip(x, labels, strict=True):
        centre, half = (at - low) * scale, text_width([label]) / 2 + 0.04
        if centre - half >= edge:
            ticks[at], edge = printable(label), centre + half
    panel.set_xticks(list(ticks), list(ticks.values()))
