"""Splitting a table's lines into cells."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from decoding import InputError
from sweeps.data.text import MAX_LINE_LENGTH, NOT_TEXT

_HEADER_WITHIN = 30  # lines
_MAX_FIELDS = 200
# Each cell is either wholly quoted or free of quotation marks.
_QUOTED_TSV = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)[\t\n])*+')


class Row(NamedTuple):
    number: int  # its first line, counted from 1
    cells: list[Any]  # strings; None where a JSON record has no text


def top_rows(lines: list[str], separator: str) -> list[Row]:
    """The first lines, each split alone and leniently: enough to find a header."""
    rows = []
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        cells = next(_reader([line.replace("\r", " ")], separator, skipinitialspace=True))
        rows.append(Row(number, cells))
    return _filled(rows)


def split_rows(lines: list[str], separator: str, start: int = 1) -> list[Row]:
    """The rows from line `start` on, without the empty ones."""
    lines = lines[start - 1 :]
    if separator != "\t":
        return _csv_rows(lines, separator, start)

    # Corpora write TSV without quoting, spreadsheets with it. Read as CSV, a corpus would lose
    # its quotation marks, and an open one would swallow the following lines.
    rows = _filled([Row(number, line.split("\t")) for number, line in enumerate(lines, start)])
    could_be_quoted = _QUOTED_TSV.fullmatch("\n".join(lines) + "\n")
    if could_be_quoted and (not _is_even(rows) or _was_quoted(rows)):
        return _csv_rows(lines, separator, start)
    return rows


def json_rows(lines: list[str]) -> tuple[list[str], list[Row]]:
    """Field names and rows, from JSON Lines or from one JSON array of objects."""
    if next(line for line in lines if line.strip()).lstrip().startswith("["):
        records = list(enumerate(_parse_json("\n".join(lines), 1), 1))
    else:
        records = [(n, _parse_json(line, n)) for n, line in enumerate(lines, 1) if line.strip()]
    fields = []
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f'Record {number:,} is not an object like {{"src": …, "ref": …}}.')
        fields.append((number, dict(_flattened(record))))
        if any(text and NOT_TEXT.search(text) for text in fields[-1][1].values()):
            raise InputError(f"Record {number:,} holds NUL or half of a surrogate pair.")
    # Lists of tags or tokens can bring any number of fields; the texts are in every record.
    counts = Counter(name for _, record in fields for name in record)
    common = {name for name, _ in counts.most_common(_MAX_FIELDS)}
    names = [name for name in counts if name in common]
    return names, [Row(number, [record.get(name) for name in names]) for number, record in fields]


def _reader(lines: Any, separator: str, **options: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))  # the default is 131,072
    return csv.reader(lines, delimiter=separator, **options)


def _csv_rows(lines: list[str], separator: str, start: int) -> list[Row]:
    # "src, ref" at the top shows that the space belongs to the separator.
    spaced = lines[0].count(separator) == lines[0].count(separator + " ") > 0
    reader = _reader(
        (line + "\n" for line in lines), separator, strict=True, skipinitialspace=spaced
    )
    rows, number = [], start
    try:
        for cells in reader:
            rows.append(Row(number, cells))
            number = start + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {number:,} is not valid CSV ({error}). Put a cell that holds quotation marks "
            "in quotes and double its own, or save the table as TSV."
        ) from None
    return _filled(rows)


def _filled(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(cell.strip() for cell in row.cells)]


def _is_even(rows: list[Row]) -> bool:
    return len({len(row.cells) for row in rows}) == 1


def _was_quoted(rows: list[Row]) -> bool:
    """Whether the quotation marks in this TSV are a CSV writer's rather than the text's own."""
    cells = [cell for row in rows for cell in row.cells]
    marked = [cell for cell in cells if '"' in cell]
    if not marked or not all(cell.startswith('"') and cell.endswith('"') for cell in marked):
        return False
    doubled = any('""' in cell[1:-1] for cell in marked)
    every_text = all('"' in cell for cell in cells if any(map(str.isalpha, cell)))
    # Excel quotes exactly the cells that hold a comma. One or two could be chance.
    at_commas = len(marked) > 2 and marked == [cell for cell in cells if "," in cell]
    return doubled or every_text or at_commas


def _parse_json(text: str, number: int) -> Any:
    try:
        # Numbers stay as written: 2024.10 is a sentence or an id.
        return json.loads(text, parse_int=str, parse_float=str, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {number + error.lineno - 1:,} is not valid JSON ({error.msg}). "
            "Give one whole object on each line, or one array of objects."
        ) from None
    except RecursionError:
        raise InputError(f"Line {number:,} is nested too deeply.") from None


def _flattened(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str | None]]:
    """`{"translation": {"en": "Hi"}}` has the field `translation.en`; a list has `.1`, `.2`."""
    if isinstance(value, dict | list) and len(path) < 3:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flattened(inner, (*path, str(key).strip().lower()))
    else:
        yield ".".join(path), value if isinstance(value, str) else None
