"""Finding the header of a TSV, a CSV or a sheet, or that it has none."""

import re
from collections import Counter

from decoding import InputError
from decoding.languages import is_language_tag
from sweeps.data.columns import Layout, Request, positions
from sweeps.data.formats.delimited import HEADER_WITHIN, is_even, split_rows, top_rows
from sweeps.data.formats.unsupported import AS_TEXT
from sweeps.data.language_hints import sides
from sweeps.data.manifests import is_manifest_header
from sweeps.data.names import meaning
from sweeps.data.tables import Row, Table, filled, is_filled, listed


def read_separated(lines: list[str], separators: str, request: Request) -> Table:
    for separator in separators:
        top = top_rows(lines, separator)
        header = _header(top, request)
        if header:
            return _below_header(split_rows(lines, separator, start=header.number), "Line")
    return _headerless(split_rows(lines, even_separator(lines, separators)), "Line")


def has_header(lines: list[str], separator: str, request: Request) -> bool:
    """For a file of one side that is not called a CSV, whose commas may be those of its text."""
    header = _header(top_rows(lines, separator), request)
    names = list(filter(is_filled, header.cells)) if header and separator != "\t" else []
    if not all(meaning(name, sides(request.langs)) for name in names):
        raise InputError(
            f"Its first line ({listed(names)}) may be a header or a sentence. If it is a header, "
            f"end the file's name in .csv or choose columns.{request.roles[0]}=NAME. {AS_TEXT}"
        )
    return header is not None


def read_sheet(sheets: dict[str, list[Row]], request: Request) -> Table:
    """The only sheet, or the only one with a header."""
    tables = [
        _below_header(rows[header.number - 1 :], "Row")
        for rows in sheets.values()
        if (header := _header(filled(rows[:HEADER_WITHIN]), request))
    ]
    if len(tables) != 1 and len(sheets) > 1:
        raise InputError(f"Any of its sheets could be meant: {listed(sheets)}. Save one alone.")
    return tables[0] if tables else _headerless(next(iter(sheets.values()), []), "Row")


def is_mostly_tabbed(lines: list[str]) -> bool:
    return 2 * sum("\t" in line.strip() for line in lines) > sum(map(is_filled, lines))


def even_separator(lines: list[str], separators: str) -> str:
    """Tab if there is one on most lines, else the first that gives rows of one width."""
    if is_mostly_tabbed(lines):
        return "\t"
    for separator in separators:
        top = top_rows(lines, separator)
        if is_even(top) and len(top[0].cells) > 1:
            return separator
    return separators[0]


def check_first_row(table: Table, layout: Layout, request: Request) -> None:
    """Refuse a first row that holds labels or a title, where most rows hold sentences."""
    columns = [i for role in request.roles if role != "docs" for i in layout[role]]

    def is_label(text: str) -> bool:
        words = re.findall(r"[\w#/()-]{1,30}", text)
        names_a_column = len(words) <= 4 and any(
            len(w) > 3 and meaning(w, (None, None)) for w in words
        )
        return " ".join(words) == text and (len(words) <= 2 or names_a_column)

    def is_odd(row: Row) -> bool:
        texts = [(row.cell(position) or "").strip() for position in columns]
        return all(map(is_label, texts)) or not all(texts[:2])

    first, *rest = table.rows[:1000]
    if columns and is_odd(first) and 2 * sum(map(is_odd, rest)) < len(rest):
        roles = request.roles
        names = [(first.cell(layout[role][0]) or "").strip() for role in roles]
        advice = "Begin"
        if all(name and not name.isdecimal() for name in names):  # pandas calls its columns 0, 1
            choice = " ".join(f"columns.{role}=NAME" for role in roles)
            advice = f"If it is a header, choose by name and not by number: {choice}. Else begin"
        raise InputError(
            f"{table.unit} {first.number} ({listed(first.cells)}) may be a header, a title or a "
            f"sentence. {advice} the file with a header that has "
            f"{' and '.join(f'`{role}`' for role in roles)} over the text, and keep this row only "
            "if it is a sentence."
        )


def _header(top: list[Row], request: Request) -> Row | None:
    """The first row that names what is wanted. Titles above it are left out."""
    chosen = [column for role in request.roles for column in request.chosen.get(role, [])]
    names = [column for column in chosen if isinstance(column, str)]
    # A column of language codes would make every row look like a header.
    tags = Counter(
        i for row in top for i, cell in enumerate(row.cells) if is_language_tag(cell or "")
    )
    codes = {i for i, count in tags.items() if count > max(1, len(top) / 2)}
    widths = [sum(map(is_filled, row.cells)) for row in top]
    for index, row in enumerate(top):
        if len(request.roles) == 1 and max(widths[:index], default=0) >= widths[index]:
            continue  # one known word is too little to tell a header from rows like it
        cells = [cell or "" for cell in row.cells]
        if names:
            is_header = all(positions(name, cells) for name in names)
        else:
            is_numbered = all(role in request.chosen for role in request.roles)
            meanings = {
                meaning(cell, sides(request.langs))
                for i, cell in enumerate(cells)
                if i not in codes and (i + 1 in chosen or not is_numbered)
            }
            is_header = len(meanings - {None}) >= len(request.roles)
            is_header |= len(request.roles) > 1 and is_manifest_header(cells)
            # "Hi, how are you?" has no column of Hindi.
            is_header &= len(request.roles) > 1 or not cells[-1].endswith((".", "?", "!"))
        if is_header:
            _check_titles(top[:index], row)
            return row
    return None


def _check_titles(titles: list[Row], header: Row) -> None:
    for row in titles:
        if sum(len((cell or "").split()) > 3 for cell in row.cells[: len(header.cells)]) > 1:
            raise InputError(
                f"Line {header.number} looks like the header, but line {row.number} above it like "
                "sentences. Put a header on the first line."
            )


def _below_header(rows: list[Row], unit: str) -> Table:
    header, *rows = rows
    # Joining two files repeats the header.
    rows = [row for row in rows if row.cells != header.cells]
    return _table([cell or "" for cell in header.cells], rows, unit)


def _headerless(rows: list[Row], unit: str) -> Table:
    full = filled(rows)
    if not full:
        raise InputError("The file is empty.")
    width = Counter(len(row.cells) for row in full).most_common(1)[0][0]
    while width > 1 and not any(is_filled(cell) for row in full for cell in row.cells[width - 1 :]):
        width -= 1  # separators at the ends of the lines
    return _table([""] * width, rows, unit)


def _table(names: list[str], rows: list[Row], unit: str) -> Table:
    """With one column an empty row is an empty sentence, as in plain text."""
    if len(names) == 1:
        return Table(names, [Row(number, cells or [""]) for number, cells in rows], unit)
    return Table(names, filled(rows), unit)
