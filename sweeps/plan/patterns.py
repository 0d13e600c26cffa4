"""Values such as `run/checkpoint-*`, which stand for every path that they match."""

import glob
import os.path
from typing import Any

from decoding import InputError
from sweeps.display import natural_order

PATTERN_KEYS = ("model", "data")


def is_pattern(key: str, value: Any) -> bool:
    has_wildcard = key in PATTERN_KEYS and isinstance(value, str) and bool({"*", "?"} & set(value))
    return has_wildcard and not os.path.exists(value)  # noqa: PTH110 (Path raises on long names)


def matches(key: str, pattern: str) -> list[str]:
    """In natural order: checkpoint-500 comes before checkpoint-1000."""
    if found := glob.glob(pattern):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        return sorted(found, key=natural_order)
    raise InputError(f"{key}={pattern} matches no file or folder.")
