"""Tell a `${` that is text from one that refers to another key. OmegaConf needs `\\${` for text."""

import os.path
import re
from collections.abc import Callable
from typing import Any

from omegaconf import OmegaConf

from sweeps.plan.keys import DECLARED
from sweeps.records.dotted_keys import table_of

# The backslashes before it, then the name that follows, and the colon that makes it a resolver's.
_OPENING = re.compile(r"(\\*)\$\{(?=\s*\.*([\w.]*)(:?))")
_NEVER_INTERPOLATED = ("prompt", "saved_prompts", "stop_at", "extract")


def as_meant(key: str, value: Any) -> Any:
    """Escape each `${` in a prompt or an existing file's name, and each that refers to nothing."""

    def convert(text: str) -> str:
        def opening(match: re.Match[str]) -> str:
            slashes, name, colon = match.groups()
            is_key = table_of(name) in (*DECLARED, "hydra")
            refers = OmegaConf.has_resolver(name) if colon else is_key
            is_text = key in _NEVER_INTERPOLATED or not refers or os.path.exists(text)  # noqa: PTH110
            return _escaped(match) if is_text and len(slashes) % 2 == 0 else match[0]

        return _OPENING.sub(opening, text)

    return _each_text(convert, value)


def escaped(value: Any) -> Any:
    return _each_text(lambda text: _OPENING.sub(_escaped, text), value)


def unescaped(value: Any) -> Any:
    return _each_text(lambda text: re.sub(r"(\\*)\1\\\$\{", r"\1${", text), value)


def needs_resolving(value: Any) -> bool:
    return "${" in str(value)


def _escaped(match: re.Match[str]) -> str:
    return match[1] * 2 + r"\${"


def _each_text(convert: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_each_text(convert, item) for item in value)
    if isinstance(value, dict):
        return {key: _each_text(convert, item) for key, item in value.items()}
    return convert(value) if isinstance(value, str) else value
