"""Values and users' text, as people read them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from os.path import commonprefix
from typing import Any

from decoding.prompts import placeholders

_VALUE_WIDTH = 24
_OPENING_WIDTH = 20  # leaves room for `prompt=` and a cell's number in a table
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def spelled(value: Any) -> str:
    """A value as one would type it."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{spelled(item)}' for key, item in value.items())}}}"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value).replace("\n", r"\n")


def natural_order(text: str) -> tuple[list[Any], str]:
    """A key for sorting, under which the numbers in a text count by their size."""
    parts = re.split(r"(\d{1,100})", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def label(values: Mapping[str, Any], keys: Iterable[str]) -> str:
    return " ".join(f"{key}={spelled(values[key])}" for key in keys)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")


def printable(text: str) -> str:
    """Without the characters that would steer a terminal or break a line."""
    return _CONTROLS.sub("\ufffd", text)


def unique_names(names: Sequence[str]) -> list[str]:
    """Make names unique: a, a (2), a (3)."""
    unique: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in unique:
            number += 1
            candidate = f"{name} ({number})"
        unique[candidate] = None
    return list(unique)


def shortened(texts: Sequence[str]) -> list[str]:
    """Distinct texts stay distinct. Long ones lose what they all share, and then their middle."""
    if max(map(len, texts)) <= _VALUE_WIDTH:
        return list(texts)
    own = list(texts)
    for inside_word in (r"[^\s/=]*", r"[^\W_]*"):  # whole folders and words first, then their parts
        if len(own) > 1 and max(map(len, own)) > _VALUE_WIDTH:
            start = re.sub(f"{inside_word}$", "", commonprefix([t.rstrip("/") for t in own]))  # noqa: RUF071
            own = [text.removeprefix(start) for text in own]
        if len(own) > 1 and max(map(len, own)) > _VALUE_WIDTH:
            end = re.sub(f"^{inside_word}", "", commonprefix([t[::-1] for t in own])[::-1])  # noqa: RUF071
            own = [text.removesuffix(end) or text for text in own]
    for short in (list(map(_known_by, texts, own)), [elided(text, _VALUE_WIDTH) for text in own]):
        if len(set(short)) == len(texts):
            return short
    return [f"#{number} {elided(text, _VALUE_WIDTH - 4)}" for number, text in enumerate(own, 1)]


def _known_by(text: str, own: str) -> str:
    """A prompt's first words, or a file's name. `own` is the part that other values lack."""
    if placeholders(text) and len(own) > _OPENING_WIDTH:
        words = own[:_OPENING_WIDTH].rpartition(" ")[0].rstrip(" ,")
        return f"{words or own[: _OPENING_WIDTH - 1]}…"
    if len(own) > _VALUE_WIDTH and " " not in own:
        own = own.rstrip("/").rpartition("/")[2] or own
    return elided(own, _VALUE_WIDTH)


def elided(text: str, width: int) -> str:
    head = width // 2
    return text if len(text) <= width else f"{text[:head]}…{text[head + 1 - width :]}"


def has_settings(settings: Mapping[str, Any], wanted: str, partly: bool = False) -> bool:
    """Whether they fit "alpha=1 beam_size=5". `partly` passes over the keys that they lack."""
    terms = (term.partition("=") for term in re.split(r"[\s,]+(?=[\w.]+=)", wanted.strip()))
    return all(_equal(settings[key], text) if key in settings else partly for key, _, text in terms)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _equal(value: Any, text: str) -> bool:
    try:
        return float(text) == value if is_number(value) else text in (spelled(value), str(value))
    except ValueError:
        return False
