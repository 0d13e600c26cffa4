"""Plan a sweep, run it, and say what it shows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from decoding import InputError
    from sweeps.api import sweep
    from sweeps.result import Interrupted, Result

__all__ = ["InputError", "Interrupted", "Result", "sweep"]

# Every command imports this package first, before it can take care of Ctrl-C.
_LAZY = {
    "InputError": "decoding",
    "Interrupted": "sweeps.result",
    "Result": "sweeps.result",
    "sweep": "sweeps.api",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
