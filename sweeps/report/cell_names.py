"""Names for cells in tables and plots, with long values shortened."""

from collections.abc import Sequence
from functools import cache

from sweeps.analysis.grid import Grid
from sweeps.backends import stored_search
from sweeps.display import shortened, spelled
from sweeps.records.summary import CellSummary
from sweeps.report.overrides import ignores


class CellNames:
    """Cells are known by their position in the grid."""

    def __init__(self, grid: Grid, cells: Sequence[CellSummary]) -> None:
        self._grid, self._cells = grid, cells
        names = [cell.name for cell in cells]
        self.values = {axis: shortened(list(map(spelled, grid.values[axis]))) for axis in grid.axes}
        # Files, and joined sweeps that repeat a setting, are not told apart by the axes.
        self.follow_axes = bool(grid.axes) and all(grid.move(c, {}) == c for c in range(len(names)))
        self._short_names = shortened(names)
        # Every table and plot asks for them again.
        self.called, self.is_ignored = cache(self._called), cache(self._is_ignored)

    def value(self, cell: int, axis: str) -> str:
        return self.values[axis][self._grid.places[cell][axis]]

    def settings(self, cell: int, axes: Sequence[str]) -> str:
        return " ".join(f"{axis}={self.value(cell, axis)}" for axis in axes)

    def _is_ignored(self, cell: int, axis: str) -> bool:
        """Whether its search makes nothing of this swept key."""
        own, line = self._cells[cell], [self._cells[each] for each in self._grid.line(cell, axis)]
        if len(line) == 1:  # no neighbour shows it
            return axis not in own.settings or ignores(stored_search(own.settings), axis)
        return len({each.same_as or each.name for each in line}) == 1

    def _called(self, cell: int, beside: int | None = None) -> str:
        """Its settings, or those that set it apart from a cell just named."""
        if not self.follow_axes:
            return self._short_names[cell]
        axes = self._grid.axes
        if beside is not None:  # a key that the other ignores was not in its name
            changes = self._grid.changes(beside, cell)
            axes = [axis for axis in axes if axis in changes or self.is_ignored(beside, axis)]
        used = [axis for axis in axes if not self.is_ignored(cell, axis)]
        return self.settings(cell, used or axes or self._grid.axes)
