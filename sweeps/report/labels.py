"""Short names for cells, where their full ones would not fit a table or a sentence."""

import re
from collections.abc import Sequence
from os.path import commonprefix

from sweeps.analysis.grid import Grid
from sweeps.spelling import spelled

_VALUE_WIDTH = 24
_NAME_WIDTH = 56  # in a sentence


class Labels:
    """Cells are known by their position in the grid."""

    def __init__(self, grid: Grid, names: Sequence[str]) -> None:
        self._grid, self._names = grid, names
        self.values = {axis: shortened(list(map(spelled, grid.values[axis]))) for axis in grid.axes}
        # Files, and joined sweeps that repeat a setting, are not told apart by the axes.
        self.follow_axes = bool(grid.axes) and all(grid.move(c, {}) == c for c in range(len(names)))
        self._short_names = [] if self.follow_axes else shortened(names)

    def value(self, cell: int, axis: str) -> str:
        return self.values[axis][self._grid.places[cell][axis]]

    def settings(self, cell: int, axes: Sequence[str]) -> str:
        return " ".join(f"{axis}={self.value(cell, axis)}" for axis in axes)

    def short(self, cell: int) -> str:
        """Every swept key, with long values shortened."""
        return self.settings(cell, self._grid.axes) if self.follow_axes else self._short_names[cell]

    def called(self, cell: int, beside: int | None = None) -> str:
        """For a sentence: the name, or what sets it apart from a cell just named, or its number."""
        options = [self._names[cell], self.short(cell)]
        if beside is not None and self.follow_axes:
            options = [self.settings(cell, self._grid.changes(beside, cell))]
        width = _NAME_WIDTH if beside is None else _NAME_WIDTH * 2 // 3
        return next((text for text in options if 0 < len(text) <= width), numbered(cell))


def numbered(cell: int) -> str:
    """The number also begins the name of its file of outputs."""
    return f"cell {cell + 1}"


def shortened(texts: Sequence[str]) -> list[str]:
    """Distinct texts stay distinct. Long ones lose what they all share, and then their middle."""
    if max(map(len, texts)) <= _VALUE_WIDTH:
        return list(texts)
    own = list(texts)
    for inside_word in (r"[^\s/=]*", r"[^\W_]*"):  # whole folders and words first, then their parts
        if len(own) > 1 and max(map(len, own)) > _VALUE_WIDTH:
            start = re.sub(f"{inside_word}$", "", commonprefix([t.rstrip("/") for t in own]))  # noqa: RUF071
            own = [text.removeprefix(start) for text in own]
        if len(own) > 1 and max(map(len, own)) > _VALUE_WIDTH:
            end = re.sub(f"^{inside_word}", "", commonprefix([t[::-1] for t in own])[::-1])  # noqa: RUF071
            own = [text.removesuffix(end) or text for text in own]
    short = [elided(text, _VALUE_WIDTH) for text in own]
    if len(set(short)) == len(texts):
        return short
    return [f"#{number} {elided(text, _VALUE_WIDTH - 4)}" for number, text in enumerate(own, 1)]


def elided(text: str, width: int) -> str:
    head = width // 2
    return text if len(text) <= width else f"{text[:head]}…{text[head + 1 - width :]}"
