"""Which columns of a table hold the sources, the references and the document ids."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from decoding import InputError
from sweeps.data.languages import CODES, language_code, language_pair

Column = str | int  # a name, or a number counted from 1

# For each role, patterns in falling order of trust. They match names as `plain` spells them.
_TEXT = "(text|sentence|segment)?s?"
_NUMBER = r"(\d*|[a-d])"
_USUAL_NAMES = {
    "src": (f"(src|source){_TEXT}", "inputs?|original|article|dialogue", "text|sentence|document"),
    "ref": (
        f"(ref|reference){_TEXT}{_NUMBER}",
        rf"(tgt|trg|target){_TEXT}\d*",
        r"(translation|summary|highlights|output)\d*",
    ),
    "docs": ("(doc|document)s?(id|name)s?", "docs?|document"),
}


@dataclass(frozen=True)
class Layout:
    """Positions in a row, counted from 0."""

    src: int
    refs: list[int]
    docs: int | None
    langs: str | None = None  # when the columns are named after their languages

    @property
    def used(self) -> list[int]:
        return [self.src, *self.refs, *([] if self.docs is None else [self.docs])]


@dataclass(frozen=True)
class Choice:
    """The `columns` key. A role that it leaves out is found by its usual names."""

    chosen: dict[str, list[Column]]
    langs: str | None

    @classmethod
    def parse(cls, columns: Mapping[str, Any] | None, langs: str | None) -> "Choice":
        if not isinstance(columns, Mapping | None):
            raise InputError("columns must be a mapping, such as {src: 1, ref: 2}.")
        given = {key: value for key, value in (columns or {}).items() if value is not None}
        return cls({role: _parse_role(role, value) for role, value in given.items()}, langs)

    @property
    def has_names(self) -> bool:
        return any(isinstance(column, str) for role in self.chosen.values() for column in role)

    def layout(self, names: Sequence[str]) -> Layout | None:
        """Where the roles lie under this header, or None if one of them is not there."""
        found: dict[str, list[int]] = {}
        for role, columns in self.chosen.items():
            matches = [_positions(column, names) for column in columns]
            if not all(matches):
                return None
            found[role] = [position for match in matches for position in match]

        # Languages come before the usual names: beside them, "source" is where a text came from.
        source, target = language_pair(self.langs)
        in_source, in_target = _in_language(source, names), _in_language(target, names)
        by_language = bool(in_source and in_target and source != target)
        by_language &= not found.keys() & {"src", "ref"}
        if by_language:
            found |= {"src": in_source, "ref": in_target}
        for role, in_language in (("src", in_source), ("ref", in_target), ("docs", [])):
            if role not in found:
                taken = {position for positions in found.values() for position in positions}
                found[role] = _usual(role, names, taken) or sorted(set(in_language) - taken)

        if not (found["src"] and found["ref"]):
            return None
        for role in ("src", "docs"):
            if len(found[role]) > 1:
                first, second = (position + 1 for position in found[role][:2])
                raise InputError(
                    f"Columns {first} and {second} could both be `{role}`. "
                    f"Choose one, as in columns.{role}={first}."
                )
        codes = [language_code(_parts(names[found[role][0]])[-1]) for role in ("src", "ref")]
        langs = "-".join(codes) if by_language or set(codes) <= CODES.keys() else None
        return Layout(found["src"][0], found["ref"], next(iter(found["docs"]), None), langs)


def plain(name: str) -> str:
    """`docid` for `Doc ID`, `doc_id` and ` doc-id `."""
    return re.sub(r"[\W_]", "", name).casefold()


def is_usual_name(name: str) -> bool:
    return language_code(name) in CODES or any(_usual(role, [name], set()) for role in _USUAL_NAMES)


def _parse_role(role: str, value: Any) -> list[Column]:
    if role not in _USUAL_NAMES:
        raise InputError(f"columns has no key {role!r}: its keys are src, ref and docs.")
    several = role == "ref" and isinstance(value, Sequence) and not isinstance(value, str)
    columns = list(value) if several else [value]
    if not columns or any(type(column) not in (str, int) for column in columns):
        raise InputError(f"columns.{role} must be a column's name, or its number counted from 1.")
    return [int(column) if str(column).isdecimal() else column for column in columns]


def _positions(column: Column, names: Sequence[str]) -> list[int]:
    if isinstance(column, int):
        return [column - 1] if 1 <= column <= len(names) else []
    # JSON's nested fields are named "translation.en" and "references.1": any part picks them.
    return [i for i, name in enumerate(names) if name == column] or [
        i for i, name in enumerate(names) if plain(column) in map(plain, (name, *_parts(name)))
    ]


def _parts(name: str) -> list[str]:
    return name.split(".") if re.fullmatch(r"[\w-]+(\.[\w-]+)+", name) else [name]


def _in_language(code: str, names: Sequence[str]) -> list[int]:
    return [i for i, name in enumerate(names) if language_code(_parts(name)[-1]) == code]


def _usual(role: str, names: Sequence[str], taken: set[int]) -> list[int]:
    for pattern in _USUAL_NAMES[role]:
        matches = {i for i, name in enumerate(names) if re.fullmatch(pattern, plain(name))}
        if matches - taken:
            return sorted(matches - taken)
    return []
