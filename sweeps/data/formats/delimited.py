"""Splitting the lines of TSV and CSV into cells."""

import csv
import re
from typing import Any

from decoding import InputError
from sweeps.data.lines import MAX_LINE_LENGTH
from sweeps.data.tables import Row, filled

HEADER_WITHIN = 30  # lines
# Each cell is either wholly quoted or free of quotation marks.
_QUOTED_TSV = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)[\t\n])*+')


def top_rows(lines: list[str], separator: str) -> list[Row]:
    """The first lines, each split alone and leniently: enough to find a header."""
    rows = []
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        cells = next(_reader([line.replace("\r", " ")], separator, skipinitialspace=True))
        rows.append(Row(number, cells))
    return filled(rows)


def split_rows(lines: list[str], separator: str, start: int = 1) -> list[Row]:
    """The rows from line `start` on."""
    lines = lines[start - 1 :]
    if separator != "\t":
        return _csv_rows(lines, separator, start)

    # Corpora write TSV without quoting, spreadsheets with it. Read as CSV, a corpus would lose
    # its quotation marks, and an open one would swallow the following lines.
    rows = [Row(number, line.split("\t")) for number, line in enumerate(lines, start)]
    could_be_quoted = _QUOTED_TSV.fullmatch("\n".join(lines) + "\n")
    if could_be_quoted and (not is_even(filled(rows)) or _was_quoted(filled(rows))):
        return _csv_rows(lines, separator, start)
    return rows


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
    return rows


def is_even(rows: list[Row]) -> bool:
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
