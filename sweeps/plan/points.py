"""From Hydra's overrides to the values of every point of the grid.

Hydra takes tens of milliseconds to compose a config, so only config groups are composed. Other
swept values are laid over the result.
"""

import itertools
import math
from decimal import Decimal
from typing import Any, NamedTuple

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString, RangeSweep
from omegaconf import MISSING, DictConfig, OmegaConf

from decoding import PRESETS, InputError
from sweeps.plan.arguments import repaired
from sweeps.plan.interpolation import as_meant, needs_resolving, unescaped
from sweeps.plan.keys import ALL_KEYS, AUTO, COLUMN_KEYS, SEARCH_KEYS, WHY_NOT_SWEPT, checked
from sweeps.spelling import spelled

MAX_CELLS = 10_000


class Point(NamedTuple):
    swept: dict[str, Any]  # this point's value on each axis
    values: dict[str, Any]  # every key, except the search keys that nobody gave
    unresolved: dict[str, Any]  # as written, the keys that may follow a swept one


class Expansion(NamedTuple):
    axes: dict[str, list[Any]]  # outermost first
    points: list[Point]
    fixed: list[str]  # the overrides that sweep nothing


def expand(config: DictConfig, loader: ConfigLoader, arguments: list[str]) -> Expansion:
    parse = OverridesParser.create(loader).parse_overrides
    params = config.hydra.sweeper.params or {}
    from_files = parse([repaired(f"{key}={values}") for key, values in params.items()])
    typed = {override.key_or_group: override for override in parse(arguments)}
    overrides = {override.key_or_group: override for override in from_files} | typed
    swept = {key: override for key, override in overrides.items() if override.is_sweep_override()}
    fixed = [str(override.input_line) for key, override in overrides.items() if key not in swept]

    groups = [key for key in swept if key in loader.list_groups("")]
    axes = {key: _axis(override, key in groups) for key, override in swept.items()}
    _refuse_above_limit(math.prod(map(len, axes.values())))

    bases = {}
    for options in itertools.product(*(axes[group] for group in groups)):
        chosen = [
            f"{swept[group].get_key_element()}={option}"
            for group, option in zip(groups, options, strict=True)
        ]
        is_composed = not chosen and set(fixed) <= set(arguments)
        composed = config if is_composed else loader.load_sweep_config(config, fixed + chosen)
        if (composed.hydra.sweeper.params or {}) != params:
            raise InputError(f"{' '.join(chosen)} is a grid of its own. Run one at a time.")
        bases[options] = _Base(composed, preset_typed="preset" in overrides)
        if "baseline" not in typed:
            bases[options].fit_baseline(typed, axes)

    points = []
    for combination in itertools.product(*axes.values()):
        place = dict(zip(axes, combination, strict=True))
        base = bases[tuple(place[group] for group in groups)]
        values = base.at({key: value for key, value in place.items() if key not in groups})
        points.append(Point(unescaped(place), values, base.unresolved))
    return Expansion(axes, points, fixed)


class _Base:
    """One composed config, checked once for all the points that share it."""

    def __init__(self, config: DictConfig, preset_typed: bool) -> None:
        raw = OmegaConf.to_container(config)
        assert isinstance(raw, dict)
        given = {str(key): value for key, value in raw.items() if value != MISSING}
        del given["hydra"]
        for key in ALL_KEYS:
            if key not in given and key not in SEARCH_KEYS:
                raise InputError(f"{key} needs a value.")
        # An experiment is composed after the preset group, yet the command line has the last word.
        option = config.hydra.runtime.choices.get("preset")
        if preset_typed and option in (*PRESETS, AUTO, "none"):
            given["preset"] = None if option == "none" else option

        self._config = config
        self.unresolved = {k: as_meant(k, v) for k, v in given.items() if needs_resolving(v)}
        for key, value in self.unresolved.items():
            OmegaConf.update(config, key, value)
        self._values = {k: checked(k, v) for k, v in given.items() if k not in self.unresolved}

    def fit_baseline(self, typed: dict[str, Override], axes: dict[str, list[Any]]) -> None:
        """Drop from an experiment's baseline the values that the user took out of its grid."""
        in_grid = {f"{key}={spelled(value)}" for key, values in axes.items() for value in values}
        if baseline := self._values.get("baseline"):
            kept = [t for t in baseline.split() if t in in_grid or t.split("=")[0] not in typed]
            self._values["baseline"] = " ".join(kept) or None

    def at(self, swept: dict[str, Any]) -> dict[str, Any]:
        values = self._values | swept
        pending = [key for key in self.unresolved if key not in swept]
        if pending := pending + [key for key, value in swept.items() if needs_resolving(value)]:
            for key, value in swept.items():
                OmegaConf.update(self._config, key, value)
            for key in pending:
                value = OmegaConf.select(self._config, key)
                if OmegaConf.is_config(value):
                    value = OmegaConf.to_container(value, resolve=True)
                values[key] = checked(key, value)
        for key in swept:
            if key in COLUMN_KEYS:
                column = {key.removeprefix("columns."): values.pop(key)}
                values["columns"] = checked("columns", values["columns"] | column)
        return values


def _axis(override: Override, is_group: bool) -> list[Any]:
    """The distinct values of one swept key: `alpha=0,0.0` has one."""
    key = override.key_or_group
    if key in WHY_NOT_SWEPT:
        raise InputError(f"{key} cannot be swept: {WHY_NOT_SWEPT[key]}.")
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} has no steps. List the values, or use range().")
    sweep = override.value()
    if isinstance(sweep, RangeSweep):
        values = _steps(sweep)
    else:
        values = [_unquoted(value) for value in override.sweep_iterator()]
    if not values:
        raise InputError(f"{override.input_line} holds no values.")
    if not is_group:
        values = [value if needs_resolving(value) else checked(key, value) for value in values]
    return list({spelled(value): value for value in values}.values())


def _steps(sweep: RangeSweep) -> list[Any]:
    """Counted in decimal: Hydra's own range(0,1,0.1) holds 0.7000000000000001."""
    bounds = (sweep.start, sweep.stop, sweep.step)
    start, stop, step = (Decimal(repr(bound)) for bound in bounds)
    if step == 0 or not all(bound.is_finite() for bound in (start, stop, step)):
        return []
    count = math.ceil((stop - start) / step)
    _refuse_above_limit(count)
    kind = int if all(isinstance(bound, int) for bound in bounds) else float
    return [kind(start + index * step) for index in range(count)]


def _refuse_above_limit(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"The grid has {cells:,} cells and the limit is {MAX_CELLS:,}.")


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
