"""From a sweep's arguments to the values of every point of its grid."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from decoding import InputError
from sweeps.display import spelled
from sweeps.plan.interpolation import unescaped
from sweeps.plan.keys import DEFAULTS, SEARCH_KEYS, UNPAIRED_KEYS, WHY_NOT_SWEPT, GridKeys, checked
from sweeps.plan.places import Dimension, Place, dimensions_of, every_place, keys_of, random_places
from sweeps.records.dotted_keys import TABLES, dotted, nested, table_of
from sweeps.records.seed_rows import SEED

_UNSET = dotted({key: DEFAULTS[key] for key in TABLES if key in DEFAULTS})


class Point(NamedTuple):
    swept: Place  # its value on each axis. A listed cell may lack some
    values: dict[str, Any]  # every key, except the search keys that nobody gave
    unresolved: dict[str, Any]  # as written, the keys that may follow a swept one

    def as_listed(self, axes: list[str]) -> Place:
        """The entry of `cells` that gives this point again."""
        resolved = self.swept | self.values | dotted(self.values)
        return {key: resolved[key] for key in axes if key in self.swept}


@dataclass(frozen=True)
class Arguments:
    """A sweep as it was asked for. Text in its places is escaped, as `interpolation` explains."""

    swept: dict[str, list[Any]]
    listed: Dimension  # by `cells`
    grid: GridKeys
    typed: Collection[str]  # the keys that the user gave, and not a config file
    at: Callable[[Place], tuple[dict[str, Any], dict[str, Any]]]  # a point's last two fields
    fixed: Sequence[str] = ()  # the overrides that sweep nothing, for a launcher's jobs

    @cached_property
    def dimensions(self) -> list[Dimension]:
        for key in self.typed:
            if key not in self.swept and self.listed and all(key in at for at in self.listed):
                raise InputError(f"{key} would have no effect, since each of cells sets its own.")
        return dimensions_of(self.swept, self.listed, self.grid)

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        """Outermost first."""
        return {
            key: list({spelled(place[key]): place[key] for place in each if key in place}.values())
            for each in self.dimensions
            for key in keys_of(each)
        }

    def points(self, is_possible: Callable[[Point], bool]) -> list[Point]:
        dimensions = self.dimensions
        if self.grid.random_cells:
            first = self._point({k: v for each in dimensions for k, v in each[0].items()}).values
            apart = (*UNPAIRED_KEYS, *first["average_over"])
            whole = [key for key in self.axes if table_of(key) in apart]
            whole += [SEED] * ([SEED] in map(keys_of, dimensions))
            named = [*filter(None, [first["baseline"]]), *itertools.chain(*first["compare"])]
            places = random_places(
                dimensions, self.grid, whole, named, lambda at: is_possible(self._point(at))
            )
        else:
            places = every_place(dimensions)
        return list({spelled(each.swept): each for each in map(self._point, places)}.values())

    @cached_property
    def _optional(self) -> set[str]:
        """At its default, such a key would only lengthen the names of the cells that lack it."""
        some = {key for key in keys_of(self.listed) if not all(key in at for at in self.listed)}
        return some & DEFAULTS.keys() - {"model", *UNPAIRED_KEYS, *SEARCH_KEYS}

    def _point(self, place: Place) -> Point:
        values, unresolved = self.at(place)
        values = nested(values)
        values |= {key: checked(key, values[key]) for key in TABLES if key in values}
        # Where a listed cell leaves a key out, it has the value that it would have anyway.
        given = _UNSET | values | dotted(values) | unescaped(place)
        given = {key: given[key] for key in self.axes if key in given}
        swept = {k: v for k, v in given.items() if not (k in self._optional and v == DEFAULTS[k])}
        return Point(swept, values, unresolved)


def listed_places(grid: GridKeys, values_of: Callable[[str, Any], list[Any]]) -> Dimension:
    """One for each of `cells`, or for each match of its patterns."""
    places = []
    for cell in grid.cells:
        given = dotted({str(key): value for key, value in cell.items()})
        for key in (key for key in given if key in WHY_NOT_SWEPT):
            raise InputError(f"{key} cannot be set in cells: {WHY_NOT_SWEPT[key]}.")
        rows = itertools.product(*itertools.starmap(values_of, given.items()))
        places += [dict(zip(given, row, strict=True)) for row in rows]
    return places


def refuse_sweeping(key: str) -> None:
    if key in WHY_NOT_SWEPT:
        raise InputError(f"{key} cannot be swept: {WHY_NOT_SWEPT[key]}.")
