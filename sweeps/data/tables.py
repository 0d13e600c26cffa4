"""Test sets with one record per sentence: TSV, CSV and JSON Lines."""

import re
from collections import Counter
from pathlib import Path

from decoding import InputError
from sweeps.data.columns import Choice, Layout, is_usual_name
from sweeps.data.rows import Row, json_rows, split_rows, top_rows
from sweeps.data.text import read_lines, suffix
from sweeps.records import Corpus

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".zip", ".bz2", ".xz")


def read_table(path: Path, choice: Choice) -> Corpus:
    if suffix(path) in _BINARY_SUFFIXES:
        raise InputError(f"Cannot read {path}: save it as TSV, CSV or JSON Lines.")
    lines = read_lines(path)
    try:
        if not any(line.strip() for line in lines):
            raise InputError("The file is empty.")
        if suffix(path) in _JSON_SUFFIXES:
            layout, rows = _json_table(lines, choice)
        else:
            separators = ",;\t|" if suffix(path) == ".csv" else "\t,;|"
            layout, rows = _named_table(lines, separators, choice) or _numbered_table(
                lines, separators, choice
            )
        return Corpus(
            path.name,
            _column(rows, layout.src),
            [_column(rows, position) for position in layout.refs],
            None if layout.docs is None else _column(rows, layout.docs),
            layout.langs,
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _json_table(lines: list[str], choice: Choice) -> tuple[Layout, list[Row]]:
    names, rows = json_rows(lines)
    layout = choice.layout(names)
    if layout is None:
        raise _columns_not_found(names)
    for row in rows:
        for position in layout.used:
            if row.cells[position] is None:
                raise InputError(f"Record {row.number:,} has no text in {names[position]!r}.")
    return layout, rows


def _named_table(
    lines: list[str], separators: str, choice: Choice
) -> tuple[Layout, list[Row]] | None:
    """The rows below a header that is known by its names. Titles above it are left out."""
    for separator in separators:
        top = top_rows(lines, separator)
        for index, header in enumerate(top):
            layout = choice.layout(header.cells)
            if layout is None:
                continue
            texts = [header.cells[position] for position in (layout.src, *layout.refs)]
            if choice.has_names or layout.langs or all(map(is_usual_name, texts)):
                _check_titles(top[:index], header, layout)
                header, *rows = split_rows(lines, separator, start=header.number)
                _check_widths(rows, len(header.cells), layout)
                # Joining two files repeats the header.
                return layout, [row for row in rows if row.cells != header.cells]
    return None


def _numbered_table(lines: list[str], separators: str, choice: Choice) -> tuple[Layout, list[Row]]:
    """A table whose columns are known only by their positions."""
    separator = _even_separator(lines, separators)
    rows = split_rows(lines, separator)
    if not rows:
        raise InputError("The file is empty.")
    first = rows[0]
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    while not any(cell.strip() for row in rows for cell in row.cells[width - 1 :]) and width > 2:
        width -= 1  # separators at the ends of the lines
    if width == 1:
        raise InputError("It has only one column. Give plain text files as src= and ref=.")
    unnamed = ["src", "ref"] if width == 2 and not choice.chosen else [""] * width
    layout = choice.layout(unnamed)
    if layout is None or all(map(is_usual_name, first.cells)):
        raise _columns_not_found(max(rows[:5], key=lambda row: len(row.cells)).cells)
    _check_widths(rows, width, layout)
    if _may_be_header(rows, layout):
        raise InputError(
            f"Line {first.number} ({_listed(first.cells)}) may be a header, a title or a "
            "sentence. Choose a header's columns by name, as in columns.src=NAME columns.ref=NAME, "
            "or put a header with `src` and `ref` directly above the first sentence."
        )
    return layout, rows


def _even_separator(lines: list[str], separators: str) -> str:
    """Tab if there is one on most lines, else the first that gives rows of one width."""
    if 2 * sum("\t" in line for line in lines) > sum(map(bool, lines)):
        return "\t"
    for separator in separators:
        widths = {len(row.cells) for row in top_rows(lines, separator)}
        if len(widths) == 1 and widths != {1}:
            return separator
    return separators[0]


def _may_be_header(rows: list[Row], layout: Layout) -> bool:
    """Whether the first row holds labels or a title, where most rows hold sentences."""

    def is_odd(row: Row) -> bool:
        texts = [row.cells[position].strip() for position in (layout.src, *layout.refs)]
        labels = all(re.fullmatch(r"[\w#/()-]{1,30}( [\w()-]+)?", text) for text in texts)
        return labels or not all(texts)

    return is_odd(rows[0]) and 2 * sum(map(is_odd, rows[1:])) < len(rows) - 1


def _check_titles(titles: list[Row], header: Row, layout: Layout) -> None:
    for row in titles:
        texts = [row.cells[i] for i in (layout.src, layout.refs[0]) if i < len(row.cells)]
        if len(texts) == 2 and all(len(text.split()) > 3 for text in texts):
            raise InputError(
                f"Line {header.number} looks like the header, but line {row.number} above it like "
                "sentences. Put a header on the first line."
            )


def _check_widths(rows: list[Row], width: int, layout: Layout) -> None:
    needed = max(layout.used) + 1
    for row in rows:
        if len(row.cells) < needed or any(cell.strip() for cell in row.cells[width:]):
            raise InputError(
                f"Line {row.number:,} has {len(row.cells)} column(s) where the table has {width}. "
                "Look there for a missing separator, an unquoted one, or a note to remove."
            )


def _column(rows: list[Row], position: int) -> list[str]:
    # Sweep folders and sacreBLEU hold one sentence on each line.
    return [re.sub(r"\r?\n", " ", row.cells[position]) for row in rows]


def _columns_not_found(names: list[str]) -> InputError:
    return InputError(
        f"Cannot find the source and the reference among {_listed(names)}. Choose them by name "
        "or number, as in columns.src=1 columns.ref=2, or give langs= if the columns are "
        "named by language."
    )


def _listed(cells: list[str]) -> str:
    return ", ".join(repr(cell[:30]) for cell in cells[:12])
