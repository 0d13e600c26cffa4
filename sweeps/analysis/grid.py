"""The shape of a grid: its axes, and which cell lies where. A grid may have holes."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any

from decoding import InputError
from sweeps.display import has_settings, is_number, spelled
from sweeps.records.seed_rows import without_seed

Cells = Sequence[tuple[str, Mapping[str, Any]]]  # names and settings


class Grid:
    def __init__(self, axes: Sequence[str], settings: Sequence[Mapping[str, Any]]) -> None:
        self.values: dict[str, list[Any]] = {}  # numbers ascend; others keep the grid's order
        for axis in () if any("file" in each for each in settings) else axes:  # a file has no place
            values = list({spelled(each.get(axis)): each.get(axis) for each in settings}.values())
            if len(values) > 1:
                self.values[axis] = sorted(values) if all(map(is_number, values)) else values
        self.axes = list(self.values)
        # Each cell's place: for each axis, the position of its value.
        ranks = {
            axis: {spelled(v): i for i, v in enumerate(self.values[axis])} for axis in self.axes
        }
        self.places = [
            {axis: ranks[axis][spelled(each.get(axis))] for axis in self.axes} for each in settings
        ]
        self._cells: dict[tuple[int, ...], int] = {}
        for cell, place in enumerate(self.places):
            self._cells.setdefault(tuple(place.values()), cell)

    @property
    def combinations(self) -> int:
        return math.prod(map(len, self.values.values()))

    @property
    def has_holes(self) -> bool:
        return len(self._cells) < self.combinations

    def is_whole(self, line: Sequence[int], axis: str) -> bool:
        return len(line) == len(self.values[axis])

    def value(self, cell: int, axis: str) -> Any:
        return self.values[axis][self.places[cell][axis]]

    def is_numeric(self, axis: str) -> bool:
        return all(map(is_number, self.values[axis]))

    def move(self, cell: int, to: Mapping[str, int]) -> int | None:
        """The cell that differs from this one only by these positions."""
        return self._cells.get(tuple({**self.places[cell], **to}.values()))

    def line(self, cell: int, axis: str) -> list[int]:
        """The cells along an axis through this one."""
        moved = (self.move(cell, {axis: position}) for position in range(len(self.values[axis])))
        return [each for each in moved if each is not None]

    def lines(self, axis: str) -> list[list[int]]:
        found: dict[tuple[int, ...], list[int]] = {}
        for cell in self._cells.values():
            rest = tuple(position for key, position in self.places[cell].items() if key != axis)
            found.setdefault(rest, []).append(cell)
        return [sorted(line, key=lambda cell: self.places[cell][axis]) for line in found.values()]

    def neighbours(self, anchor: int | None = None) -> Iterator[tuple[str, int, int]]:
        """Everywhere, or only on the lines through one cell."""
        for axis in self.axes:
            for line in self.lines(axis) if anchor is None else [self.line(anchor, axis)]:
                yield from ((axis, before, after) for before, after in pairwise(line))

    def squares(self, anchor: int, everywhere: bool) -> Iterator[tuple[str, str, tuple[int, ...]]]:
        """For each two axes, a step along the first from the anchor's value, taken at the
        anchor's value of the second and again at another: four cells.

        The remaining axes take all their values, or only the anchor's.
        """
        cells = [c for c in self._cells.values() if everywhere or len(self.changes(anchor, c)) == 2]
        for axis, other in combinations(self.axes, 2):
            start, side = ({key: self.places[anchor][key]} for key in (axis, other))
            for cell in cells:
                moved = [self.move(cell, to) for to in (start | side, side, start, {})]
                corners = tuple(corner for corner in moved if corner is not None)
                if len(set(corners)) == 4:
                    yield axis, other, corners

    def changes(self, first: int, second: int) -> list[str]:
        """The axes on which two cells differ."""
        return [axis for axis in self.axes if self.places[first][axis] != self.places[second][axis]]

    def label(self, cell: int, without: Sequence[str] = ()) -> str:
        axes = [axis for axis in self.axes if axis not in without]
        return " ".join(f"{axis}={spelled(self.value(cell, axis))}" for axis in axes)


def find_cell(wanted: str, cells: Cells) -> int:
    """The cell of this name or number ("cell 17"), or the first with settings like "alpha=1"."""
    wanted = str(wanted)
    for index, (name, settings) in enumerate(cells):
        if wanted in (name, settings.get("file")):
            return index
    if (number := re.fullmatch(r"cell (\d{1,9})", wanted)) and 0 < int(number[1]) <= len(cells):
        return int(number[1]) - 1
    for index, (name, settings) in enumerate(cells):
        if has_settings(settings, wanted) or wanted == without_seed(name):
            return index
    names = "; ".join(name for name, _ in cells[:5]) + ("; ..." if len(cells) > 5 else "")
    raise InputError(f"No cell matches '{wanted}'. The cells are: {names}")
