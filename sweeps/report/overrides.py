"""The keys that a cell is named by: every one that matters, and none that its search ignores."""

import shlex
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, get_args

from decoding import InputError
from decoding.keys import checked
from decoding.presets import RULE_KEYS
from decoding.settings import SearchSettings
from sweeps.backends import stored_search
from sweeps.spelling import spelled
from sweeps.summary import CellSummary, Summary


def overrides(summary: Summary, cell: CellSummary) -> dict[str, Any]:
    """What to give a sweep of the same model and test set, for it to decode this cell alone."""
    settings, search = cell.settings, stored_search(cell.settings)
    given = summary.provenance.get("given") or ["strategy"] * (settings.get("strategy") != "beam")
    keys = [key for key in dict.fromkeys([*given, *summary.axes]) if key in settings]
    keys = [key for key in keys if key != "sampling_seed" and not ignores(search, key)]
    if search and settings.get("precision", "fp32") != "fp32":
        keys.append("precision")
    models = summary.provenance.get("models", [])
    own = next((m.get("preset") for m in models if m["name"] == settings.get("model")), None)
    if search and settings.get("preset") != (own if set(keys).isdisjoint(RULE_KEYS) else None):
        keys.append("preset")
    keys.sort(key=lambda key: (key != "model", key != "preset", key != "strategy"))
    return {key: settings.get(key) for key in keys}


def typed(settings: dict[str, Any]) -> str:
    """As words of a command line."""
    values = (
        settings | {"preset": settings["preset"] or "none"} if "preset" in settings else settings
    )
    return shlex.join(f"{key}={spelled(value)}" for key, value in values.items())


def ignores(search: SearchSettings | None, key: str) -> bool:
    """Whether it is one of the search's keys, and no other value of it makes another search."""
    declared = search and next((each for each in fields(search) if each.name == key), None)
    if not (search and declared):
        return False
    choices = (each for each in get_args(declared.type) if isinstance(each, str))
    for value in (declared.default, *choices, 0, 1, 1_000, True, False, "other"):
        with suppress(InputError):
            other: dict[str, Any] = {key: checked(declared, value)}
            if replace(search, **other).canonical() != search.canonical():
                return False
    return True
