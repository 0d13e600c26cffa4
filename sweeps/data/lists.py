"""Lists in memory, read as files are."""

import os
from collections.abc import Iterable, Mapping, Set
from itertools import zip_longest
from numbers import Integral
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.data.files import FileContent, Texts, naming_file, sampled
from sweeps.data.lines import check_size
from sweeps.data.manifests import listed_clips
from sweeps.data.tables import checked_length

_SENTENCES = ("src", "ref", "hyp")  # other roles are labels, which may be whole numbers


def read_list(name: str, role: str, values: Any, column: str = "") -> FileContent:
    """A source may be a recording's path, and a reference or an output a list of several."""
    if not _is_list(values):
        raise InputError(
            f"{name} must be a list with an item for each input, not a {type(values).__name__}."
        )
    values = list(values)
    if not values:
        raise InputError(f"{name} is empty.")
    rows = [list(each) if role in ("ref", "hyp") and _is_list(each) else [each] for each in values]
    rows = [[_text(f"{name}[{i}]", role, each) for each in row] for i, row in enumerate(rows)]
    with naming_file(name):
        length = sum(checked_length(number, row) for number, row in enumerate(rows, 1))
    check_size(name, len(rows), length)
    if role == "hyp":
        if [] in rows:
            raise InputError(f"{name}[{rows.index([])}] has no samples.")
        texts = [sampled(column, rows)]
    else:
        columns = list(zip_longest(*rows, fillvalue="")) or [("",) * len(rows)]
        texts = [Texts(role, column, list(lines)) for lines in columns]
    clips = listed_clips(Path(), texts[0].lines) if role == "src" else None
    if not clips and any(isinstance(each, os.PathLike) for each in values):
        raise InputError(f"{name} holds paths that are not of audio files. Give the texts.")
    return FileContent(name, (role,), texts, clips=clips)


def check_lengths(lists: list[FileContent]) -> None:
    """Unlike a file's last lines, a list's empty items count."""
    first = lists[0]
    for other in (each for each in lists if len(each) != len(first)):
        is_turned = len(other.texts) == len(first) > 1 or len(first.texts) == len(other) > 1
        raise InputError(
            f"{first.name} has {len(first):,} items, and {other.name} has {len(other):,}."
            + " Give each input its own list of references: list(zip(*references))." * is_turned
        )


def _is_list(value: Any) -> bool:
    """A data frame would give the names of its columns, and a set has no order."""
    is_other = isinstance(value, str | bytes | Mapping | Set) or hasattr(value, "columns")
    return isinstance(value, Iterable) and not is_other


def _text(place: str, role: str, value: Any) -> str:
    if isinstance(value, str):
        return str(value)  # not numpy's subclass
    if role == "src" and isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if role not in _SENTENCES and isinstance(value, Integral):
        return str(value)
    raise InputError(f"{place} must be text, and is {value!r:.40}.")
