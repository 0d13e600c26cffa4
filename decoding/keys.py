"""Declare a key once, as a dataclass's field: its type, default, help and check."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import Field, field, fields
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from decoding.errors import InputError

# Returns the value in its key's type, or raises a ValueError that completes "key=value ...".
Check = Callable[[Any], Any]
NOT_GIVEN: Any = ...  # the default of a key whose value only someone else's decoder knows


def key(default: Any, help: str, check: Check | tuple[float, float] | None = None) -> Any:
    """`check` is a function or a number's range. Flags, text and `Literal`s need none."""
    metadata = {"help": help, "check": check}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def checked(declared: Field, value: Any, spell: Callable[[Any], str] = str) -> Any:
    try:
        return _check_of(declared)(value)
    except ValueError as error:
        raise InputError(f"{declared.name}={spell(value)} {error}.") from None


class CheckedKeys:
    """Makes a frozen dataclass refuse bad values, and hold `alpha=1` and `alpha=1.0` as one."""

    def __post_init__(self: Any) -> None:
        for declared in fields(self):
            if (value := getattr(self, declared.name)) is not NOT_GIVEN:
                object.__setattr__(self, declared.name, checked(declared, value))


def text(value: Any) -> str:
    if not (isinstance(value, str) and value):
        raise ValueError("must be text. In a YAML file, quote words such as no and 2024.10")
    return value


def matching(pattern: str, remedy: str) -> Check:
    def check(value: Any) -> str:
        if not re.fullmatch(pattern, text(value), re.DOTALL):
            raise ValueError(remedy)
        return value

    return check


def one_of(*choices: str) -> Check:
    def check(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"is not one of {', '.join(choices)}")
        return value

    return check


def several(check: Check) -> Check:
    return lambda value: tuple(map(check, value if isinstance(value, list | tuple) else [value]))


@functools.cache
def _check_of(declared: Field) -> Check:
    is_optional = NoneType in get_args(declared.type)
    kind: Any = get_args(declared.type)[0] if is_optional else declared.type
    check = declared.metadata["check"]
    if isinstance(check, tuple):
        check = functools.partial(_number, kind, *check)
    elif get_origin(kind) is Literal:
        check = one_of(*get_args(kind))
    check = check or (_flag if kind is bool else text)
    return (lambda value: None if value is None else check(value)) if is_optional else check


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _number(kind: type, low: float, high: float, value: Any) -> Any:
    is_number = hasattr(value, "__float__") and not isinstance(value, bool)
    is_within = is_number and low <= value <= high and value < math.inf
    if not (is_within and (kind is float or value == int(value))):
        noun = "a number" if kind is float else "a whole number"
        end = f"to {high:,.0f}" if high < math.inf else "up"
        raise ValueError(f"must be {noun} from {low:g} {end}")
    return kind(value) + 0  # adding 0 turns -0.0 into 0.0
