"""Which columns of a table hold the sources, the references, the outputs and the document ids."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from decoding import InputError
from decoding.languages import is_language_tag
from sweeps.data import names as naming
from sweeps.data.language_hints import Direction, closest, identity, pair_name, same, sides
from sweeps.data.tables import Table, listed

Column = str | int  # a name, or a number counted from 1
Layout = dict[str, list[int]]  # each role's positions in a row, counted from 0

ROLES = {"src": "the source", "ref": "the reference", "hyp": "the output", "docs": "document ids"}
SIDE = {"src": 0, "ref": 1, "hyp": 1}  # in a language pair


@dataclass(frozen=True)
class Request:
    """What is wanted of one file."""

    roles: tuple[str, ...]
    chosen: dict[str, list[Column]]  # the `columns` key; other roles are found by name
    langs: str | None
    placeholders: Sequence[str] = ()  # further columns, which a prompt names
    groups: Sequence[str] = ()  # and those that `breakdown` names

    @classmethod
    def parse(
        cls, roles: tuple[str, ...], columns: Mapping[str, Any] | None, langs: str | None
    ) -> "Request":
        if not isinstance(columns, Mapping | None):
            raise InputError("columns must be a mapping, such as {src: 1, ref: 2}.")
        chosen = {
            role: _parse_role(role, v) for role, v in (columns or {}).items() if v is not None
        }
        return cls(roles, {r: chosen[r] for r in (*roles, "docs") if r in chosen}, langs)


def find_columns(table: Table, request: Request, direction: Direction) -> Layout:
    """`direction` is the file's own, and counts where the user gives no `langs`."""
    found: Layout = {}
    for role, columns in request.chosen.items():
        matches = [positions(column, table.names) for column in columns]
        if all(matches):
            found[role] = [position for match in matches for position in match]
        elif role in request.roles:
            raise not_found(table, request)

    open_roles = [role for role in request.roles if role not in found]
    if not any(table.names):
        found |= _by_position(table, request, open_roles)
    elif open_roles:
        found |= _by_name(table, request, direction, found)
    if "docs" not in found and "docs" not in request.chosen:
        docs = naming.named("docs", free_names(table, found))
        # In a file of summaries, `document` is the text that they sum up.
        if docs and ("src" in found or table.names[docs[0]] != "document"):
            found["docs"] = docs
    for role in ("src", "docs"):
        if len(found.get(role, [])) > 1:
            raise _rivals(table, role, *found[role][:2])
    return found


def positions(column: Column, names: Sequence[str]) -> list[int]:
    if isinstance(column, int):
        return [column - 1] if 1 <= column <= len(names) else []
    # Nested fields are named "translation.en" and "references.1": any part picks them.
    return [i for i, name in enumerate(names) if name == column] or [
        i
        for i, name in enumerate(names)
        if name and naming.plain(column) in map(naming.plain, (name, *naming.parts(name)))
        if not re.fullmatch(naming.OFFSET, naming.plain(name))
    ]


def holds_labels(table: Table, position: int) -> bool:
    """Whether a column holds ids, numbers or language codes."""
    cells = table.sample(position)
    return bool(cells) and all(
        re.fullmatch(r"(?=.*\d)[!-~]+", cell) or is_language_tag(cell) for cell in cells
    )


def unread_prose(table: Table, layout: Layout, request: Request) -> list[int]:
    """Columns of sentences with no known meaning, which may be part of the model's task."""
    prompted = {i for name in request.placeholders for i in positions(name, table.names)}
    return [
        position
        for position, name in enumerate(free_names(table, layout))
        if "src" in request.roles and name and position not in prompted
        if not naming.meaning(name, sides(request.langs)) and _holds_prose(table, position)
    ]


def not_found(table: Table, request: Request) -> InputError:
    widest = max((row.cells for row in table.rows[:5]), key=len, default=[])
    example = " ".join(f"columns.{role}=N" for role in request.roles)
    # A number does not say that the first row is a header.
    number = "or" if any(table.names) else "if the first row is a header, and else"
    return InputError(
        f"Cannot find {' and '.join(ROLES[role] for role in request.roles)} among "
        f"{listed(table.names if any(table.names) else widest)}. "
        f"Choose with {example}, where N is a column's name {number} its number from 1."
    )


def _by_position(table: Table, request: Request, roles: list[str]) -> Layout:
    """With no header: a source and its reference, or one text that may have an id before it."""
    if not roles:
        return {}
    width = len(table.names)
    if len(request.roles) == 1 and (width == 1 or (width == 2 and holds_labels(table, 0))):
        return {roles[0]: [width - 1]}
    if len(roles) != 2 or width != 2 or request.chosen:
        raise not_found(table, request)
    for position in (0, 1):
        if holds_labels(table, position):
            raise InputError(
                f"Column {position + 1} holds ids or numbers ({listed(table.sample(position)[:3])})"
                ", so there is a source but no reference. If it is text after all, say "
                "columns.src=1 columns.ref=2."
            )
    return {"src": [0], "ref": [1]}


def _by_name(table: Table, request: Request, direction: Direction, chosen: Layout) -> Layout:
    roles = [role for role in request.roles if role not in chosen]
    languages = _languages(table, request)
    in_language = _by_language(table, request, direction, chosen)
    # Languages come before the usual names: beside them, "source" is where a text came from.
    languages_first = len(languages) > 1 and all(map(in_language.get, request.roles))
    found: Layout = {}
    for role in roles:
        free = free_names(table, chosen | found)
        rivals = naming.usual(role, free)
        by_language = [i for i in in_language.get(role, []) if free[i]]
        if languages_first or not rivals:
            rivals = _grouped(table, by_language)
        elif rivals[0][0] in languages:  # ref_de and ref_fr do not belong together
            rivals = _grouped(table, by_language or rivals[0])
        if not rivals and len(request.roles) == 1:
            rivals = _only_text(role, table, request)
        if not rivals:
            raise not_found(table, request)
        if len(rivals) > 1:
            raise _rivals(table, role, rivals[0][0], rivals[1][0])
        found[role] = rivals[0]
    for role in roles:
        is_assumed = found[role][0] in languages and len(languages) == 1 and not request.langs
        _check_trust(table, role, found[role][0], free_names(table, chosen | found), is_assumed)
    return found


def _by_language(table: Table, request: Request, direction: Direction, chosen: Layout) -> Layout:
    """The columns that are named after the language of each role."""
    roles = [role for role in request.roles if role in SIDE and role not in chosen]
    free = free_names(table, chosen)
    languages = {i: name for i, name in _languages(table, request).items() if free[i]}
    outright = [n if i in languages and naming.is_outright(n) else "" for i, n in enumerate(free)]
    if request.langs:
        wanted = sides(request.langs)
    elif all(naming.named(role, outright) for role in roles):
        return {role: naming.named(role, outright) for role in roles}
    else:
        wanted = _completed(direction, list(dict.fromkeys(languages.values())), roles)
    layout = {}
    for role in roles:
        spellings = closest(wanted[SIDE[role]] or "?", languages.values())
        layout[role] = [i for i, name in languages.items() if name in spellings]
    return layout


def _completed(direction: Direction, languages: list[str], roles: list[str]) -> Direction:
    """The file's own direction, where a side that it leaves open has only one language left."""
    source, target = (side if side and closest(side, languages) else None for side in direction)
    others = [name for name in languages if name not in closest(source or "?", languages)]
    if len(others) <= 1:
        only = next(iter(others), None)
        return source or only, target or only
    if all((source, target)[SIDE[role]] for role in roles):
        return source, target
    first = source or others[0]
    second = max(others, key=lambda other: not same(first, other))
    raise InputError(
        f"It has text in {listed(languages)}, and does not say which to translate into which. "
        f"Give langs, as in langs={pair_name(first, second)}."
    )


def _languages(table: Table, request: Request) -> dict[int, str]:
    return {
        position: language
        for position, name in enumerate(table.names)
        if (language := naming.column_language(name, sides(request.langs)))
        # An `id` of numbers is not Indonesian.
        if not (identity(language) in ("id", "no") and holds_labels(table, position))
    }


def _only_text(role: str, table: Table, request: Request) -> list[list[int]]:
    """In a file of one side: the column called `text`, or the only one that is not bookkeeping."""
    if len(table.names) == 1 and (role == "docs" or naming.role_of(table.names[0]) != "id"):
        return [[0]]
    names = dict(enumerate(table.names))
    texts = [i for i in names if re.fullmatch(naming.ANY_TEXT, naming.stem(names[i]))]
    same_side = (None, *(other for other in SIDE if SIDE[other] == SIDE.get(role)))
    unknown = [i for i in names if names[i] and naming.role_of(names[i]) in same_side]
    unknown = [i for i in unknown if i not in _languages(table, request)]
    if texts and role != "docs":
        # Several references in SGML are text:A and text:B, but sentence1 is no sentence2.
        return [texts] if ":" in names[texts[0]] else [[position] for position in texts]
    return [unknown] if len(unknown) == 1 else []


def _check_trust(table: Table, role: str, position: int, free: list[str], is_assumed: bool) -> None:
    """Refuse a name that often means something else, if another column would do as well."""
    name = naming.stem(table.names[position])
    if is_assumed or (role == "ref" and re.fullmatch(naming.UNSURE_REFERENCE, name)):
        others = [
            i
            for i, other in enumerate(free)
            if other and (not naming.role_of(other) or re.match(naming.ANSWER, naming.stem(other)))
        ]
    elif role == "src" and not _holds_prose(table, position):  # such as "source": "wikinews"
        others = naming.named("src", free)
    else:
        return
    for other in others:
        if _holds_prose(table, other):
            raise _rivals(table, role, position, other)


def _holds_prose(table: Table, position: int) -> bool:
    prose = sum(" " in cell or not cell.isascii() for cell in table.sample(position))
    return 2 * prose > len(table.rows[:200])


def free_names(table: Table, found: Layout) -> list[str]:
    """The names, with "" for each column that has its role."""
    taken = {position for role in found.values() for position in role}
    return ["" if i in taken else name for i, name in enumerate(table.names)]


def _grouped(table: Table, columns: list[int]) -> list[list[int]]:
    """Columns whose names differ only by a number belong together."""
    groups: dict[str, list[int]] = {}
    for position in columns:
        groups.setdefault(re.sub(r"\d", "", table.names[position]).strip(), []).append(position)
    return list(groups.values())


def _rivals(table: Table, role: str, first: int, second: int) -> InputError:
    return InputError(
        f"Columns {first + 1} and {second + 1} ({listed(map(table.label, (first, second)))}) could "
        f"both be {ROLES[role]}. Choose one: columns.{role}={first + 1} or "
        f"columns.{role}={second + 1}."
    )


def _parse_role(role: str, value: Any) -> list[Column]:
    if role not in ROLES:
        raise InputError(f"columns has no key {role!r}: its keys are src, ref and docs.")
    several = role == "ref" and isinstance(value, Sequence) and not isinstance(value, str)
    columns = list(value) if several else [value]
    if not columns or any(type(column) not in (str, int) for column in columns):
        raise InputError(f"columns.{role} must be a column's name, or its number counted from 1.")
    return [int(column) if str(column).isdecimal() else column for column in columns]
