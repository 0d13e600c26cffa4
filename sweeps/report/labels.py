"""Short names for cells, where their full ones would not fit a table or a sentence."""

from collections.abc import Sequence

from sweeps.analysis.grid import Grid
from sweeps.spelling import shortened, spelled

_NAME_WIDTH = 56  # in a sentence
_KEYS_WIDTH = 26  # that a table has columns for


class Labels:
    """Cells are known by their position in the grid."""

    def __init__(self, grid: Grid, names: Sequence[str]) -> None:
        self._grid, self._names = grid, names
        self.values = {axis: shortened(list(map(spelled, grid.values[axis]))) for axis in grid.axes}
        # Files, and joined sweeps that repeat a setting, are not told apart by the axes.
        self.follow_axes = bool(grid.axes) and all(grid.move(c, {}) == c for c in range(len(names)))
        self._short_names = shortened(names)
        # Listed cells that each set a few of many keys are best known by those few, unless
        # shortening leaves only a number to tell them apart.
        if len(" ".join(grid.axes)) > _KEYS_WIDTH and not self._short_names[0].startswith("#"):
            self.follow_axes &= all(f"{axis}=" in name for axis in grid.axes for name in names)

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
