"""Decode a whole grid of search settings on one shared prefix tree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from decoding.ctc.settings import CtcSettings
from decoding.errors import InputError
from decoding.outputs import Hypothesis, Output
from decoding.presets import PRESETS, resolve
from decoding.settings import Settings

if TYPE_CHECKING:
    from decoding.api import Decoded, decode, decode_sources
    from decoding.models import load_model
    from decoding.search_trace import trace

__all__ = [
    "PRESETS",
    "CtcSettings",
    "Decoded",
    "Hypothesis",
    "InputError",
    "Output",
    "Settings",
    "decode",
    "decode_sources",
    "load_model",
    "resolve",
    "trace",
]

# These need torch, which planning and analysis must not wait for.
_LAZY = {
    "Decoded": "api",
    "decode": "api",
    "decode_sources": "api",
    "load_model": "models",
    "trace": "search_trace",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"decoding.{_LAZY[name]}"), name)
