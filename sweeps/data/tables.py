"""The shape into which every structured format is read."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from decoding import InputError
from sweeps.data.language_hints import Direction
from sweeps.data.lines import MAX_LINE_LENGTH, NOT_TEXT, check_size
from sweeps.data.names import list_name, named

Record = Mapping[str, str | None]

_MAX_FIELDS = 200


class Row(NamedTuple):
    number: int  # its first line, counted from 1
    cells: list[Any]  # strings; None where there is no text, not even an empty one

    def cell(self, position: int) -> str | None:
        return self.cells[position] if position < len(self.cells) else None


@dataclass(frozen=True)
class Table:
    names: list[str]  # "" for a column that is known only by its position
    rows: list[Row]
    unit: str = "Record"  # what a message calls a row
    direction: Direction = (None, None)  # what the file says of itself, apart from its rows
    has_gaps: bool = False  # the format allows a sentence that nobody has translated
    partial: frozenset[str] = frozenset()  # lists that are too long to be read whole

    def label(self, position: int) -> str:
        return self.names[position] or f"column {position + 1}"

    def sample(self, position: int) -> list[str]:
        """The first texts of a column: enough to see what kind of thing it holds."""
        cells = (row.cell(position) for row in self.rows[:200])
        return [cell.strip() for cell in cells if cell and cell.strip()]


def from_records(records: Iterable[tuple[int, Record]]) -> Table:
    """Numbered records, whose fields may differ from one to the next."""
    kept = []
    length = 0
    for number, record in records:
        length += checked_length(number, record.values())
        kept.append((number, record))
        check_size("It", len(kept), length)
    # Lists of tags or tokens can bring any number of fields; the texts are in most records.
    counts = Counter(name for _, record in kept for name in record)
    is_output = cache(lambda name: bool(named("hyp", [name])))
    others = [name for name, _ in counts.most_common() if not is_output(list_name(name))]
    rare = set(others[_MAX_FIELDS:])
    names = [name for name in counts if name not in rare]
    rows = [Row(number, list(map(record.get, names))) for number, record in kept]
    return Table(names, rows, partial=frozenset(map(list_name, rare)))


def checked_length(number: int, cells: Iterable[str | None]) -> int:
    texts = [cell or "" for cell in cells]
    text = " ".join(texts)
    if max(map(len, texts), default=0) > MAX_LINE_LENGTH:
        raise InputError(f"Record {number:,} is over the limit of {MAX_LINE_LENGTH:,} characters.")
    if NOT_TEXT.search(text):
        raise InputError(f"Record {number:,} holds NUL or half of a surrogate pair.")
    return len(text)


def filled(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(map(is_filled, row.cells))]


def is_filled(cell: str | None) -> bool:
    return cell is None or bool(cell.strip())


def listed(cells: Iterable[str | None]) -> str:
    return ", ".join(repr((cell or "")[:30]) for cell in list(cells)[:12])
