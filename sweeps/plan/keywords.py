"""From Python values to the arguments of a sweep."""

import os
import sys
from collections.abc import Iterable, Mapping, Set
from dataclasses import asdict
from typing import Any

from decoding import InputError
from sweeps.display import label
from sweeps.plan.interpolation import escaped, unescaped
from sweeps.plan.keys import DEFAULTS, GRID_KEYS, SEARCH_KEYS, WHY_NOT_SWEPT, GridKeys, checked
from sweeps.plan.patterns import PATTERN_KEYS, is_pattern, matches
from sweeps.plan.places import Place, keys_of, refuse_above_limit
from sweeps.plan.points import Arguments, listed_places, refuse_sweeping
from sweeps.records.dotted_keys import dotted, table_of


def from_keywords(grid: Mapping[str, Any], keywords: Mapping[str, Any]) -> Arguments:
    if not isinstance(grid, Mapping):
        raise InputError('The grid must map keys to their values, as in {"beam_size": [1, 2, 5]}.')
    for key in (key for key in grid if key in keywords or key in dotted(keywords)):
        raise InputError(f"{key} is in the grid and is also a keyword. Leave out one of them.")
    given = {key: value for key, value in DEFAULTS.items() if key not in SEARCH_KEYS} | {**keywords}
    fixed = {key: _keyword(key, value) for key, value in given.items()}
    grid_keys = GridKeys(**{key: fixed[key] for key in GRID_KEYS})
    fixed |= asdict(GridKeys())  # they have done their work: each point is one cell

    listed = listed_places(grid_keys, _matches)
    patterns = (k for k in PATTERN_KEYS if is_pattern(k, fixed[k]) and k not in keys_of(listed))
    swept = {key: _matches(key, fixed[key]) for key in patterns}
    swept |= {key: _swept(str(key), values) for key, values in grid.items()}

    def at(place: Place) -> tuple[dict[str, Any], dict[str, Any]]:
        return fixed | unescaped(place), {}

    return Arguments(swept, listed, grid_keys, {*grid, *keywords, *dotted(keywords)}, at)


def _keyword(key: str, value: Any) -> Any:
    try:
        return _checked(key, value)
    except InputError as error:
        if isinstance(value, list | tuple | range) and key in DEFAULTS.keys() - WHY_NOT_SWEPT:
            raise InputError(f"{error} Values to sweep go in the grid.") from None
        raise


def _swept(key: str, values: Any) -> list[Any]:
    refuse_sweeping(key)
    if isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"The grid must give {key} a list of values. One value is a keyword.")
    refuse_above_limit(len(values) if isinstance(values, range) else 0)
    if not (found := [match for value in values for match in _matches(key, value)]):
        raise InputError(f"The grid gives {key} no values.")
    return found


def _matches(key: str, value: Any) -> list[Any]:
    """The value as a place holds it, or all that it stands for if it is a pattern."""
    if key == "model" and not isinstance(value, str | os.PathLike):
        raise InputError("A grid names its models. Give one in memory as the keyword model.")
    value = _checked(key, value)
    return escaped(matches(key, value) if is_pattern(key, value) else [value])


def _checked(key: str, value: Any) -> Any:
    return checked(key, as_configured(key, value))


def as_configured(key: str, value: Any) -> Any:
    """As a config file would hold it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # an array, or a number from one
        return as_configured(key, value.tolist())
    if isinstance(value, Mapping) and key in ("baseline", "compare"):
        return label(value, value)  # as `Result.use` has it
    if isinstance(value, Mapping):
        return {
            name: as_configured(name if key == "cells" else key, v) for name, v in value.items()
        }
    if isinstance(value, list | tuple):
        return [as_configured(key, item) for item in value]
    if callable(value) and table_of(key) != "extra":
        if not (name := importable_name(value)):
            raise InputError(f"{key} needs a function that is defined at the top of its module.")
        return name
    return value


def importable_name(function: object) -> str | None:
    module, name = (getattr(function, each, "") for each in ("__module__", "__name__"))
    return f"{module}:{name}" if getattr(sys.modules.get(module), name, None) is function else None
