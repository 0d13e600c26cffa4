"""The keys that a cell is named by: every one that matters, and none that its search ignores."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, get_args

from decoding import InputError
from decoding.keys import checked
from decoding.presets import RULE_KEYS
from decoding.prompts import placeholders
from decoding.settings import SearchSettings
from sweeps.backends import stored_search
from sweeps.display import spelled
from sweeps.records.dotted_keys import table_of
from sweeps.records.summary import CellSummary, Summary


def overrides(summary: Summary, cell: CellSummary) -> dict[str, Any]:
    """What to give a sweep of the same model and test set, for it to decode this cell alone."""
    settings, search = cell.settings, stored_search(cell.settings)
    given = summary.provenance.get("given") or ["strategy"] * (settings.get("strategy") != "beam")
    # A swept seed is noise, and replicates keep the keys in which they differ.
    open_keys = {*summary.members[0].settings, *{"sampling_seed"} & {*summary.axes}}
    keys = [key for key in dict.fromkeys([*given, *summary.axes]) if key in settings]
    keys = list(_needed(search, keys))
    if search and settings.get("precision", "fp32") != "fp32":
        keys.append("precision")
    models = summary.provenance.get("models", [])
    models = [each for each in models if each["name"] == settings.get("model", each["name"])]
    own = models[0].get("preset") if models else None
    if search and settings.get("preset") != (own if set(keys).isdisjoint(RULE_KEYS) else None):
        keys.append("preset")
    keys.sort(key=lambda key: (key != "model", key != "preset", key != "strategy"))
    return {key: settings.get(key) for key in keys if key not in open_keys}


def typed(settings: dict[str, Any]) -> str:
    """As words of a command line."""
    values = (
        settings | {"preset": settings["preset"] or "none"} if "preset" in settings else settings
    )
    return shlex.join(f"{key}={_typed(key, value)}" for key, value in values.items())


def _typed(key: str, value: Any) -> str:
    """In Hydra's grammar, and with the escapes that `plan.arguments.with_line_breaks` undoes."""
    if isinstance(value, list | tuple):
        return f"[{','.join(_typed(key, item) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{name}:{_typed(key, item)}' for name, item in value.items())}}}"
    keeps_type = table_of(key) == "extra"  # no declaration says what its values are
    if not isinstance(value, str):
        return repr(value) if keeps_type and isinstance(value, float) else spelled(value)
    if re.fullmatch(r"[\w./:@+=~-]+", value) and value != "null" and not keeps_type:
        return value
    text = re.sub(r'(\\*)("|\Z)', lambda m: m[1] * 2 + '\\"' * bool(m[2]), value)
    if key == "stop_at":
        text = re.sub(r"\\+(?=[nt\n\t])", r"\g<0>\g<0>", text).replace("\t", r"\t")
    elif placeholders(value):
        text = re.sub(r"\\+(?=[n\n])", r"\g<0>\g<0>", text)
    return f'"{spelled(text)}"'


def _needed(search: SearchSettings | None, keys: list[str]) -> Iterator[str]:
    """Two keys may each make the other idle, so a key must stay idle as those left out change."""
    changed = search
    for key in keys:
        if changed and ignores(search, key) and ignores(changed, key):
            changed = next(_variants(changed, key), changed)
        else:
            yield key


def ignores(search: SearchSettings | None, key: str) -> bool:
    """Whether it is one of the search's keys, and no other value of it makes another search."""
    if not (search and any(each.name == key for each in fields(search))):
        return False
    return all(other.canonical() == search.canonical() for other in _variants(search, key))


def _variants(search: SearchSettings, key: str) -> Iterator[SearchSettings]:
    """With other values of one key, its default first."""
    declared = next(each for each in fields(search) if each.name == key)
    choices = (each for each in get_args(declared.type) if isinstance(each, str))
    for value in (declared.default, *choices, 0, 0.5, 1, 1_000, True, False, "other"):
        with suppress(InputError):
            other: dict[str, Any] = {key: checked(declared, value)}
            if other[key] != getattr(search, key):
                yield replace(search, **other)
