"""Telling a file's format by what it holds, whatever its extension."""

import re
from itertools import islice
from pathlib import Path

from decoding import InputError
from sweeps.data.columns import Request
from sweeps.data.formats.delimited import HEADER_WITHIN, is_even, top_rows
from sweeps.data.formats.fairseq import looks_like_fairseq, read_fairseq
from sweeps.data.formats.markup import looks_like_markup, read_markup
from sweeps.data.formats.nested import looks_like_json, read_eval, read_json, read_parquet
from sweeps.data.formats.sheets import read_sheets
from sweeps.data.formats.unsupported import AS_TEXT, check_sentences
from sweeps.data.headers import (
    even_separator,
    has_header,
    is_mostly_tabbed,
    read_separated,
    read_sheet,
)
from sweeps.data.lines import suffix
from sweeps.data.names import role_of
from sweeps.data.tables import Table

_NOT_READ = (".xls", ".ods", ".numbers", ".docx", ".pdf", ".arrow", ".zip", ".bz2", ".xz", ".zst")


def binary_table(path: Path, request: Request) -> Table | None:
    """None for a file of text."""
    if suffix(path) in _NOT_READ:
        raise InputError("Its format is not read. Unpack it, or save it as .xlsx, TSV or CSV.")
    try:
        if not path.is_file():  # a pipe can be read only once
            return None
        with path.open("rb") as file:
            start = file.read(5)
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None
    if start == b"PAR1\x15" or suffix(path) == ".parquet":
        return read_parquet(path)
    if start.startswith(b"PK") and suffix(path) == ".eval":
        return read_eval(path)
    if start.startswith(b"PK\x03\x04") or suffix(path) == ".xlsx":
        return read_sheet(read_sheets(path), request)
    return None


def text_table(path: Path, lines: list[str], request: Request) -> Table | None:
    """None for plain lines, which can be one side of a test set but not both."""
    top = list(islice(filter(str.strip, lines), HEADER_WITHIN))
    if not top:
        if len(request.roles) > 1:
            raise InputError("The file is empty.")
        return None
    if suffix(path) in (".jsonl", ".ndjson", ".json") or looks_like_json(top):
        return read_json(lines)
    if looks_like_markup(top, last=next(filter(str.strip, reversed(lines)))):
        return read_markup(lines)
    if looks_like_fairseq(lines, top):
        return read_fairseq(lines)
    if len(top) > 1 and all(" ||| " in line for line in top):
        raise InputError(f"Its fields are parted by |||. Save it as TSV, with a header. {AS_TEXT}")
    if suffix(path) in (".yaml", ".yml"):  # whose `title: text` could be any sentence
        raise InputError(f"YAML is not read. Save the sentences alone, one on each line. {AS_TEXT}")
    separators = ",;\t|" if suffix(path) == ".csv" else "\t,;|"
    if len(request.roles) > 1 or _is_table(path, lines, separators, request):
        return read_separated(lines, separators, request)
    if request.roles != ("docs",):
        check_sentences(lines)
    return None


def _is_table(path: Path, lines: list[str], separators: str, request: Request) -> bool:
    separator = even_separator(lines, separators)
    top = top_rows(lines, separator)
    has_columns = len(top) > 1 and is_even(top) and len(top[0].cells) > 1
    if suffix(path) == ".csv" or (has_columns and request.roles[0] in request.chosen):
        return True
    if (has_columns or suffix(path) == ".tsv") and has_header(lines, separator, request):
        return True
    unspaced = (re.split("[,;]", line) for line in lines[:HEADER_WITHIN] if " " not in line)
    if any(len(cells) > 1 and all(map(role_of, cells)) for cells in unspaced):
        return True  # `id,ref` is no sentence, even under a title or over uneven lines
    if request.roles == ("docs",):  # WMT's lines of a domain and a document are ids as they are
        return has_columns and len({row.cells[0] for row in top}) == len(top) and separator == "\t"
    return len(top) > 1 and is_mostly_tabbed(lines)
