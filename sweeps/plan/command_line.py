"""From Hydra's overrides and config files to the arguments of a sweep.

Hydra takes tens of milliseconds to compose a config, so only config groups are composed. Other
swept values are laid over the result.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import asdict
from decimal import Decimal
from functools import cache
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString, RangeSweep
from omegaconf import MISSING, DictConfig, OmegaConf

from decoding import InputError
from sweeps.display import spelled
from sweeps.plan.interpolation import as_meant, escaped, needs_resolving
from sweeps.plan.keys import ALL_KEYS, GRID_KEYS, SEARCH_KEYS, GridKeys, checked
from sweeps.plan.patterns import PATTERN_KEYS, is_pattern, matches
from sweeps.plan.places import Place, keys_of, refuse_above_limit
from sweeps.plan.points import Arguments, listed_places, refuse_sweeping
from sweeps.plan.quotes import repaired
from sweeps.records.dotted_keys import TABLES, dotted, table_of


def from_command_line(config: DictConfig, loader: ConfigLoader, words: list[str]) -> Arguments:
    HydraConfig.instance().set_config(config)  # for interpolations such as ${hydra:runtime.cwd}
    for override in config.hydra.overrides.hydra:
        if override.startswith(("hydra.run.dir=", "hydra.sweep.dir=")):
            raise InputError(f"{override} has no effect here. Set the sweep's folder with out=.")
    parse = OverridesParser.create(loader).parse_overrides
    params = config.hydra.sweeper.params or {}
    from_files = parse([repaired(f"{key}={values}") for key, values in params.items()])
    typed = {override.key_or_group: override for override in parse(words)}
    overrides = {override.key_or_group: override for override in from_files} | typed
    fixed = [str(each.input_line) for each in overrides.values() if not each.is_sweep_override()]
    shared = config if set(fixed) <= set(words) else loader.load_sweep_config(config, fixed)
    grid, groups = _grid_keys(shared), loader.list_groups("")
    listed = listed_places(grid, lambda k, value: _values(k, [as_meant(k, value)], shared, groups))
    swept = _swept(overrides, shared, groups, keys_of(listed))

    @cache
    def base_with(*chosen: str) -> _Base:
        composed = loader.load_sweep_config(config, [*fixed, *chosen]) if chosen else shared
        is_same = (composed.hydra.sweeper.params or {}) == params and _grid_keys(composed) == grid
        if not is_same:
            raise InputError(f"{' '.join(chosen)} is a grid of its own. Run one at a time.")
        base = _Base(composed)
        if "baseline" not in typed:
            base.fit_baseline(typed, [*listed, *({k: v} for k in swept for v in swept[k])])
        return base

    def at(place: Place) -> tuple[dict[str, Any], dict[str, Any]]:
        chosen = (key for key in place if key in groups)
        has_default = config.hydra.runtime.choices.keys()
        base = base_with(*(f"{'+' * (key not in has_default)}{key}={place[key]}" for key in chosen))
        return base.at({k: v for k, v in place.items() if k not in groups}), base.unresolved

    return Arguments(swept, listed, grid, typed.keys(), at, fixed)


def _grid_keys(config: DictConfig) -> GridKeys:
    given = {key: value for key, value in _written(config).items() if key in GRID_KEYS}
    given |= {key: _resolved(config, key) for key in given if key != "cells"}  # each has its own
    return GridKeys(**{key: checked(key, value) for key, value in given.items()})


def _written(config: DictConfig) -> dict[str, Any]:
    """The keys that have a value, unresolved."""
    raw: Any = OmegaConf.to_container(config)
    return {str(key): value for key, value in raw.items() if value != MISSING and key != "hydra"}


def _swept(
    overrides: dict[str, Override], config: DictConfig, groups: list[str], listed: list[str]
) -> dict[str, list[Any]]:
    """Each swept key's values. A pattern sweeps its key, also where a config file gives it."""
    swept, written = {}, _written(config)
    for key in dict.fromkeys([*(key for key in PATTERN_KEYS if key not in overrides), *overrides]):
        if key in overrides and overrides[key].is_sweep_override():
            swept[key] = _values(key, _typed_values(overrides[key]), config, groups)
        elif key not in listed and is_pattern(key, written.get(key)):
            swept[key] = _values(key, [as_meant(key, written[key])], config, groups)
    return swept


def _values(key: str, given: list[Any], config: DictConfig, groups: list[str]) -> list[Any]:
    """Checked, and with each pattern replaced by its matches."""
    if key in groups:
        return given
    values = []
    for value in given:
        value = value if needs_resolving(value) else checked(key, value)
        if is_pattern(key, value):
            pattern = _resolved(OmegaConf.merge(config, {key: value}), key)
            values += escaped(matches(key, checked(key, pattern)))
        else:
            values.append(value)
    return values


def _resolved(config: Any, key: str) -> Any:
    value = OmegaConf.select(config, key)
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


class _Base:
    """One composed config, checked once for all the points that share it."""

    def __init__(self, config: DictConfig) -> None:
        given = _written(config) | asdict(GridKeys())  # their work is done: a point is one cell
        for key in ALL_KEYS:
            if key not in given and key not in SEARCH_KEYS:
                raise InputError(f"{key} needs a value.")
        # A file may say `extra.NAME: 1`, which Hydra leaves beside the entry that a user types.
        entries = dotted({key: given.get(key) for key in TABLES})
        given = {k: v for k, v in given.items() if k in TABLES or entries.get(k) is None}

        self._config, self._laid = config, set[str]()
        self.unresolved = {k: as_meant(k, v) for k, v in given.items() if needs_resolving(v)}
        for key, value in self.unresolved.items():
            OmegaConf.update(config, key, value)
        self._values = {k: checked(k, v) for k, v in given.items() if k not in self.unresolved}

    def fit_baseline(self, typed: Collection[str], places: Iterable[Place]) -> None:
        """Drop from an experiment's baseline the values that the user took out of its grid."""
        in_grid = {f"{key}={spelled(value)}" for place in places for key, value in place.items()}
        if baseline := self._values.get("baseline"):
            kept = [t for t in baseline.split() if t in in_grid or t.split("=")[0] not in typed]
            self._values["baseline"] = " ".join(kept) or None

    def at(self, swept: dict[str, Any]) -> dict[str, Any]:
        values = self._values | swept
        pending = [key for key in self.unresolved if key not in swept]
        if pending := pending + [key for key, value in swept.items() if needs_resolving(value)]:
            # An earlier point may have set keys that this one leaves alone.
            written = escaped(self._values) | self.unresolved
            for key in map(table_of, self._laid - swept.keys()):
                self._config[key] = written.get(key, MISSING)
            for key, value in swept.items():
                OmegaConf.update(self._config, key, value, merge=False, force_add=True)
            self._laid = set(swept)
            for key in pending:
                values[key] = checked(key, _resolved(self._config, key))
        return values


def _typed_values(override: Override) -> list[Any]:
    refuse_sweeping(override.key_or_group)
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} has no steps. List the values, or use range().")
    sweep = override.value()
    if isinstance(sweep, RangeSweep):
        values = _steps(sweep)
    else:
        values = [_unquoted(value) for value in override.sweep_iterator()]
    if not values:
        raise InputError(f"{override.input_line} holds no values.")
    return values


def _steps(sweep: RangeSweep) -> list[Any]:
    """Counted in decimal: Hydra's own range(0,1,0.1) holds 0.7000000000000001."""
    bounds = (sweep.start, sweep.stop, sweep.step)
    start, stop, step = (Decimal(repr(bound)) for bound in bounds)
    if step == 0 or not all(bound.is_finite() for bound in (start, stop, step)):
        return []
    count = math.ceil((stop - start) / step)
    refuse_above_limit(count)
    kind = int if all(isinstance(bound, int) for bound in bounds) else float
    return [kind(start + index * step) for index in range(count)]


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
