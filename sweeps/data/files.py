"""One file's part of a test set: its texts, and what it says about them."""

import os.path
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from decoding import InputError
from decoding.clips import Clip
from sweeps.data import manifests
from sweeps.data import names as naming
from sweeps.data.columns import (
    SIDE,
    Layout,
    Request,
    find_columns,
    free_names,
    holds_labels,
    unread_prose,
)
from sweeps.data.columns import positions as positions_of
from sweeps.data.file_types import binary_table, text_table
from sweeps.data.formats.unsupported import check_sentences
from sweeps.data.headers import check_first_row
from sweeps.data.language_hints import Direction, name_language, pair_in
from sweeps.data.lines import read_lines
from sweeps.data.pairs import choose_pair, stated_direction
from sweeps.data.tables import Row, Table, is_filled, listed

File = str | Path
FOR_PROMPT = "prompt"  # the role of a column that fills a placeholder
FOR_GROUPS = "groups"  # of one that `breakdown` names
ECHO = "echo"  # and of sources or references that a file of another side repeats


@dataclass(frozen=True)
class Texts:
    role: str
    name: str  # its column; "" in plain text
    lines: list[str]
    further: list[list[str]] | None = None  # [line, sample]: a system's outputs after the first


@dataclass(frozen=True)
class FileContent:
    name: str  # as the user gave it
    roles: tuple[str, ...]  # what it was given as; it may hold document ids besides
    texts: list[Texts]
    ids: list[str] | None = None
    bad: frozenset[int] = field(default_factory=frozenset)  # rows to leave out, counted from 0
    languages: Direction = (None, None)  # stated plainly
    direction: Direction = (None, None)  # suggested, as by `en-de` in its name
    names: tuple[str, ...] = ()  # of all its columns
    unread: tuple[str, ...] = ()  # columns of sentences beside the source, which no model sees
    clips: list[Clip] | None = None  # if its sources name recordings

    def __len__(self) -> int:
        return len(self.texts[0].lines)

    def of(self, role: str) -> list[Texts]:
        return [texts for texts in self.texts if texts.role == role]


def read_file(file: File, request: Request) -> FileContent:
    """The one way in for every file, whatever its format and its role."""
    path = Path(file).expanduser()
    with naming_file(file):
        table = binary_table(path, request)
    lines = [] if table else read_lines(file)
    with naming_file(file):
        table = table or text_table(path, lines, request)
        if table:
            return from_table(file, table, request)
        (role,) = request.roles
        clips = manifests.listed_clips(path, lines) if role == "src" else None
    return FileContent(
        str(file),
        request.roles,
        [Texts(role, "", lines)],
        languages=_by_file_name(path, role),
        direction=_suggested(path, role),
        clips=clips,
    )


@contextmanager
def naming_file(file: File) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def from_table(file: File, table: Table, request: Request) -> FileContent:
    path, role = Path(file), request.roles[0]
    if not table.rows:
        raise InputError("It holds no sentences.")
    if len(table.names) < len(request.roles) and not any(table.names):
        raise InputError("It has only one column. Give plain text files as src= and ref=.")
    suggestions = table.direction, stated_direction(table), _suggested(path, role)
    direction = next(filter(any, suggestions), (None, None))
    if layout := manifests.find_layout(table, request, direction):
        return _from_manifest(file, table, layout, request)
    layout = find_columns(table, request, direction)
    _check_widths(table, layout)
    if not any(table.names):
        check_first_row(table, layout, request)

    rows, languages = choose_pair(table, layout, request)
    if len(request.roles) == 1 and not any(languages):
        stem = naming.stem(table.names[layout[role][0]])
        if re.fullmatch(naming.ANY_TEXT, stem) or not naming.role_of(stem):
            languages = _by_file_name(path, role)
    marks = naming.named("bad", table.names)
    bad = frozenset(i for i, row in enumerate(rows) if _is_left_out(table, layout, marks, row))
    texts = _texts(table, layout, rows)
    if not {part.role for part in texts} >= set(request.roles):
        raise InputError("Its references are empty throughout.")
    if table.unit != "Record":  # a cell of a CSV or a sheet may be a whole record, printed
        for part in (part for part in texts if part.role in SIDE):
            check_sentences(part.lines, f"Its {part.name!r}")
    texts += [*_for_prompt(table, layout, rows, bad, request), *_for_groups(table, rows, request)]
    texts += _echoes(table, layout, rows)
    unread = unread_prose(table, layout, request)
    if unread and "src" not in request.chosen and not request.placeholders:
        _check_sources(table, layout, [r for i, r in enumerate(rows) if i not in bad], unread)
    is_turned = any(role in request.chosen for role in SIDE) and not any(languages)
    return FileContent(
        str(file),
        request.roles,
        texts,
        _ids(table, layout, rows),
        bad,
        languages,
        (None, None) if is_turned else direction,
        tuple(filter(None, table.names)),
        tuple(map(table.label, unread)),
    )


def _from_manifest(file: File, table: Table, layout: Layout, request: Request) -> FileContent:
    _check_widths(table, layout)
    table = manifests.in_one_language(table, request.langs)
    for row in table.rows:
        _is_left_out(table, layout, [], row)  # refuses a record that lacks a field
    names, clips = manifests.clips(Path(file).expanduser(), table, layout)
    others = {role: columns for role, columns in layout.items() if role != "src"}
    texts = [Texts("src", table.label(layout["src"][0]), names), *_texts(table, others, table.rows)]
    return FileContent(
        str(file),
        request.roles,
        [*texts, *_for_groups(table, table.rows, request)],
        _ids(table, layout, table.rows),
        languages=manifests.languages(table, layout),
        names=tuple(filter(None, table.names)),
        clips=clips,
    )


def _texts(table: Table, layout: Layout, rows: list[Row]) -> list[Texts]:
    texts = [
        Texts(role, table.label(i), [row.cell(i) or "" for row in rows])
        for role, positions in layout.items()
        if role != "hyp"
        for i in positions
        if len(positions) == 1 or any((row.cell(i) or "").strip() for row in rows)
    ]
    systems = _systems(table, layout)
    for name, positions in systems.items():
        if name in table.partial:
            raise InputError(f"Its list {name!r} is too long. To have it read, call it outputs.")
        own = sampled(
            name, [[t for t in map(row.cell, positions) if t is not None] for row in rows]
        )
        if len(systems) == 1 or any(map(str.strip, chain(own.lines, *own.further or ()))):
            texts.append(own)
    return texts


def _systems(table: Table, layout: Layout) -> dict[str, list[int]]:
    """The columns of each system's outputs. The items of a list are its samples."""
    systems: dict[str, list[int]] = {}
    for i in layout.get("hyp", ()):
        name = naming.list_name(table.label(i)) if table.unit == "Record" else table.label(i)
        is_twin = name in systems and name == table.label(i)  # two columns under one heading
        systems.setdefault(f"{name} {i + 1}" if is_twin else name, []).append(i)
    return systems


def sampled(name: str, samples: list[list[str]]) -> Texts:
    """A system's outputs, from [line, sample]."""
    further = [each[1:] for each in samples]
    first = [each[0] if each else "" for each in samples]
    return Texts("hyp", name, first, further if any(further) else None)


def _echoes(table: Table, layout: Layout, rows: list[Row]) -> list[Texts]:
    """They are not scored, but show whether the rows are paired rightly."""
    free = free_names(table, layout)
    return [
        Texts(ECHO, role, [row.cell(position) or "" for row in rows])
        for role in ("src", "ref")
        if role not in layout
        for position in naming.named(role, free)[:1]
    ]


def _check_sources(table: Table, layout: Layout, rows: list[Row], unread: list[int]) -> None:
    """A reference with no source answers some other column, such as Alpaca's `instruction`."""

    def with_text(row: Row, positions: list[int]) -> list[str]:
        return [table.label(i) for i in positions if (row.cell(i) or "").strip()]

    source = table.label(layout["src"][0])
    for row in rows:
        if not with_text(row, layout["src"]) and with_text(row, layout.get("ref", [])):
            for other in with_text(row, unread):
                raise InputError(
                    f"{table.unit} {row.number:,} has a reference and an empty {source!r}, and "
                    f"the model would not see its {other!r}. Give a prompt with {{{other}}} and "
                    f"{{source}}, or say columns.src={layout['src'][0] + 1} to read it as it is."
                )


def _for_prompt(
    table: Table, layout: Layout, rows: list[Row], bad: frozenset[int], request: Request
) -> Iterator[Texts]:
    """Those of the prompt's columns that this table has."""
    for name in request.placeholders:
        found = positions_of(name, table.names)
        if len(found) > 1:
            raise InputError(
                f"The prompt's {{{name}}} could be any of {listed(map(table.label, found))}. "
                f"Name one, as in {{{table.label(found[0])}}}."
            )
        for position in found:
            if position in layout.get("ref", ()):
                raise InputError(
                    f"The prompt's {{{name}}} would show the model its reference. "
                    f"To keep the braces as text, write {{{{{name}}}}}."
                )
            cells = [row.cell(position) for row in rows]
            for row in (row for i, row in enumerate(rows) if cells[i] is None and i not in bad):
                raise InputError(f"{table.unit} {row.number:,} has no text for {{{name}}}.")
            yield Texts(FOR_PROMPT, name, [(cell or "").replace("\r\n", "\n") for cell in cells])


def _for_groups(table: Table, rows: list[Row], request: Request) -> Iterator[Texts]:
    """Those of `breakdown`'s columns that this table has, by name or number."""
    for name in request.groups:
        number = int(name) if name.isdecimal() and len(name) < 9 else 0
        found = positions_of(name, table.names) or positions_of(number, table.names)
        if len(found) > 1:
            raise InputError(
                f"breakdown={name} could be any of {listed(map(table.label, found))}. Name one."
            )
        for i in found:
            yield Texts(FOR_GROUPS, name, [" ".join((row.cell(i) or "").split()) for row in rows])


def group_files(files: list[FileContent], names: Sequence[str]) -> list[FileContent]:
    """For each name of `breakdown` that is no column of these files, the file of that name."""
    found = {texts.name for file in files for texts in file.of(FOR_GROUPS)}
    columns = [column for file in files for column in file.names]
    contents = []
    for name in (name for name in dict.fromkeys(names) if name not in found):
        if not os.path.isfile(os.path.expanduser(name)):  # noqa: PTH111, PTH113
            among = f" (it has {listed(columns)})" if columns else ""
            raise InputError(
                f"breakdown={name} is neither a column of the test set{among}, "
                "nor a file with a label on each line."
            )
        # WMT's files of documents give the domain, a tab and the document.
        labels = [line.partition("\t")[0].strip() for line in read_lines(name)]
        contents.append(FileContent(name, (FOR_GROUPS,), [Texts(FOR_GROUPS, name, labels)]))
    return contents


def _check_widths(table: Table, layout: Layout) -> None:
    width = len(table.names)
    needed = max(positions[0] for positions in layout.values()) + 1
    for row in table.rows:
        if len(row.cells) < needed or any(map(is_filled, row.cells[width:])):
            raise InputError(
                f"{table.unit} {row.number:,} has {len(row.cells)} column(s) where the table has "
                f"{width}. Look there for a missing separator, an unquoted one, or a note."
            )


def _is_left_out(table: Table, layout: Layout, marks: list[int], row: Row) -> bool:
    if any((row.cell(i) or "").strip().lower() in ("true", "1", "yes") for i in marks):
        return True
    for role, positions in layout.items():
        missing = [i for i in positions if row.cell(i) is None]
        if role == "hyp" and missing:  # inputs may differ in their numbers of samples
            systems = _systems(table, layout).values()
            missing = [own[0] for own in systems if {*own} <= {*missing}]
        if len(missing) >= (len(positions) if role == "ref" else 1):
            if table.has_gaps and role in ("src", "ref"):
                return True
            raise InputError(
                f"{table.unit} {row.number:,} has no text in {table.label(missing[0])!r}."
            )
    return False


def _ids(table: Table, layout: Layout, rows: list[Row]) -> list[str] | None:
    if any(table.names):
        columns = naming.named("id", table.names)
    else:
        columns = [0] if holds_labels(table, 0) else []
    used = {position for positions in layout.values() for position in positions}
    if not columns or columns[0] in used:
        return None
    ids = [(row.cell(columns[0]) or "").strip() for row in rows]
    return ids if any(ids) else None


def _by_file_name(path: Path, role: str) -> Direction:
    """An output is often named after its source, as `test.en.out` is, so its name says nothing."""
    language = name_language(path)
    return language if role == "src" else None, language if role == "ref" else None


def _suggested(path: Path, role: str) -> Direction:
    other_side = {"src": "ref|tgt|trg|target", "ref": "src|source"}.get(role)
    if other_side and re.search(rf"[-._]({other_side})(\.|$)", path.name):
        return pair_in(path.name)[::-1]
    return pair_in(path.name)
