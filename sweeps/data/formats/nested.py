"""JSON and Parquet: records whose fields may hold other fields."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.data.columns import SIDE
from sweeps.data.formats.eval_logs import (
    harness_records,
    inspect_records,
    is_harness_row,
    is_inspect_log,
)
from sweeps.data.lines import check_size
from sweeps.data.names import role_of
from sweeps.data.tables import Record, Table, from_records, listed

_RECORD_FIELDS = 25  # a lone object with more is a catalogue of texts
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*"([^"\\]|\\.)*+"\s*(,\s*"|\]\s*$)')


def looks_like_json(top: list[str]) -> bool:
    """By a file's first lines. A sentence here and there may begin with a brace."""
    starts = sum(line.lstrip()[0] in '{}[]"' for line in top)
    return 2 * starts > len(top) and bool(_JSON_START.match("\n".join(top)))


def read_json(lines: list[str]) -> Table:
    """JSON Lines, one array, or one object around an array."""
    text = "\n".join(lines)
    numbered: Iterator[tuple[int, Any]]
    if text.lstrip().startswith("["):
        numbered = enumerate(_parsed(text, 1), 1)
    elif whole := _whole_set(text.strip()):
        numbered = enumerate(_only_list(whole), 1)
    else:
        numbered = ((n, _parsed(line, n)) for n, line in enumerate(lines, 1) if line.strip())
    first = list(islice(numbered, 1))
    numbered = chain(first, numbered)
    if first and is_harness_row(first[0][1]):
        with _laid_out_as("lm-evaluation-harness's log"):
            numbered = enumerate(harness_records(row for _, row in numbered), 1)
    return from_records(starmap(_record, numbered))


def read_eval(path: Path) -> Table:
    """Inspect's archive, which has a JSON file for each sample."""
    from backports import zstd
    from backports.zstd import zipfile

    def member(name: str) -> Any:
        check_size(name, 1, archive.getinfo(name).file_size)
        return _parsed(archive.read(name).decode(), 1)

    try:
        with zipfile.ZipFile(path) as archive, _laid_out_as("Inspect's log"):
            names = [n for n in dict.fromkeys(archive.namelist()) if n.startswith("samples/")]
            is_finished = "header.json" in archive.namelist()
            header = member("header.json" if is_finished else "_journal/start.json")
            records = inspect_records(header, map(member, names))
    except (zipfile.BadZipFile, zstd.ZstdError, zlib.error, EOFError, OSError) as error:
        raise InputError(f"It is not a whole log of Inspect's ({error}).") from None
    return from_records(starmap(_record, enumerate(records, 1)))


@contextmanager
def _laid_out_as(layout: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"A part is missing, so it is not {layout} ({error}).") from None


def _whole_set(text: str) -> dict[str, Any] | None:
    """The one object that holds it, if any. On a single line, that may also be the only record."""
    try:
        whole = _parsed(text, 1)
    except InputError:
        return None
    if not isinstance(whole, dict):
        return None
    names = [name for name, _ in _flattened(whole)]
    is_numbered = all(any(map(str.isdecimal, name.split("."))) for name in names)
    has_text = any(role_of(key) in SIDE and isinstance(value, str) for key, value in whole.items())
    is_wrapper = not has_text and any(map(_are_records, whole.values()))
    is_whole = "\n" in text or is_numbered or is_wrapper or len(names) > _RECORD_FIELDS
    return whole if is_whole else None


def _only_list(whole: dict[str, Any]) -> list[Any]:
    if is_inspect_log(whole):
        with _laid_out_as("Inspect's log"):
            return inspect_records(whole, whole["samples"])
    keys = [key for key, value in whole.items() if _are_records(value)]
    if len(keys) > 1:
        raise InputError(f"Any of its lists could be meant: {listed(keys)}. Save one alone.")
    if not keys:
        raise InputError(
            "It is one JSON object, such as a mapping of keys or columns, and not a record for "
            "each sentence. Give one object on each line, or one array of objects. In pandas, "
            'that is to_json(orient="records").'
        )
    records = whole[keys[0]]
    if not _are_records(records[0].get("paragraphs")):
        return records
    with _laid_out_as("SQuAD's context, qas and answers"):
        return list(_squad_questions(records))


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _squad_questions(articles: list[Any]) -> Iterator[dict[str, Any]]:
    """A paragraph's questions are one document. One with no answer has an empty reference."""
    paragraphs = ((article, each) for article in articles for each in article["paragraphs"])
    for number, (article, paragraph) in enumerate(paragraphs, 1):
        shared = {"doc_id": number, "title": article.get("title"), "context": paragraph["context"]}
        for question in paragraph["qas"]:
            answers = [answer["text"] for answer in question["answers"]]
            yield shared | question | {"answers": answers or [""], "plausible_answers": []}


def read_parquet(path: Path) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_size("It", file.metadata.num_rows, sum(g.total_byte_size for g in groups))
            # A repeated text is stored once, so only small batches keep to the limits.
            rows = (row for batch in file.iter_batches(64) for row in batch.to_pylist())
            return from_records(starmap(_record, enumerate(rows, 1)))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"It is not a whole Parquet file ({error}).") from None


def _parsed(text: str, number: int) -> Any:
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


def _record(number: int, value: Any) -> tuple[int, Record]:
    if not isinstance(value, dict | str):
        raise InputError(f'Record {number:,} is not an object like {{"src": …, "ref": …}}.')
    return number, dict(_flattened(value)) if isinstance(value, dict) else {"text": value}


def _flattened(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str | None]]:
    """`{"translation": {"en": "Hi"}}` has the field `translation.en`; a list has `.1`, `.2`."""
    if isinstance(value, dict | list) and len(path) < 3:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flattened(inner, (*path, str(key).strip().lower()))
    else:
        is_text = isinstance(value, str | int | float) and value == value  # NaN is a missing value
        yield ".".join(path), str(value) if is_text else None
