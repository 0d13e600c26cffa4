"""Rewrite a command line so that Hydra reads it as its author meant it."""

import os.path
import re
from typing import Any, get_args, get_origin

from hydra.core.override_parser.types import Quote, QuotedString

from sweeps.plan.interpolation import as_meant
from sweeps.plan.keys import COLUMN_KEYS, DECLARED


def _is_text(kind: Any) -> bool:
    return kind is str or (get_origin(kind) is not dict and any(map(_is_text, get_args(kind))))


# Hydra's grammar rejects `données.txt`, `~/a` and `epoch=3.pt`, and turns `2024.10` into 2024.1.
_TEXT_KEYS = {*COLUMN_KEYS, *(name for name in DECLARED if _is_text(DECLARED[name].type))}
_ALREADY_GRAMMAR = re.compile(r"""['"]|\[.*['"]|(choice|sort|shuffle|str)\(""")
_ITEM = re.compile(r"(?:\$\{[^}]*\}|[^,])+")
_LIST_ITEM = re.compile(r"(?:\$\{[^}]*\}|[^,\[\]])+")
_NOT_A_RUN = re.compile(r"-c$|--cfg|-i$|--info|-sc$|--shell-completion")


def for_hydra(arguments: list[str]) -> list[str]:
    """Overrides first and flags after, as argparse needs. Every run is a multirun."""
    overrides = [word for word in arguments if re.match(r"~|[^-].*=", word)]
    flags = [
        word for word in arguments if word not in (*overrides, "-m", "--multirun", "-r", "--run")
    ]
    if {"-h", "--help", "--hydra-help"} & set(flags):
        return flags
    if not any(map(_NOT_A_RUN.match, flags)):
        flags.append("--multirun")  # without it Hydra calls no sweeper
    return [*map(repaired, overrides), *flags]


def repaired(override: str) -> str:
    key, equals, value = override.partition("=")
    name = key.lstrip("+")
    if name == "experiment":
        return f"+experiment={value}"
    if name == "preset":
        return "preset=" + re.sub(r"\bnull\b", "none", value)  # a group's option cannot be null
    if not equals or name not in _TEXT_KEYS:
        return override
    if _ALREADY_GRAMMAR.match(value):
        return f"{key}={as_meant(name, value)}"
    if _is_one_value(name, value):
        return f"{key}={_quoted(name, value)}"
    item = _LIST_ITEM if value.startswith("[") else _ITEM
    return f"{key}={item.sub(lambda match: _quoted(name, match[0].strip()), value)}"


def _is_one_value(key: str, value: str) -> bool:
    """Whether any commas in it are part of the text."""
    if key == "prompt":
        return not all("{source}" in item for item in _ITEM.findall(value)) or "," not in value
    return key == "baseline" or os.path.exists(value)  # noqa: PTH110 (Path raises on long names)


def _quoted(key: str, text: str) -> str:
    if text in ("null", "") or (key in COLUMN_KEYS and text.isdecimal()):
        return text
    return QuotedString(as_meant(key, text), Quote.single).with_quotes()
