"""Pairing the rows of several files: by id where they have ids, and else line by line."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from decoding import InputError
from sweeps.data.files import ECHO, FileContent
from sweeps.data.tables import listed

Order = Sequence[int | None]  # for each row of the leading file, the row of another that it meets
Key = tuple[str, ...]

_UNSCORED = "ignore_time_segment_in_scoring"  # NIST's mark, which TED-LIUM has for a transcript


def aligned(files: list[FileContent]) -> tuple[list[FileContent], int]:
    """The files with equal rows in one order, and the number of rows that were left out."""
    files = [replace(file, bad=file.bad | _unscored(file)) for file in files]
    for file in files:
        _check_repeats(file)
    lead = min(files, key=lambda file: (file.ids is None, not file.bad, file.roles == ("docs",)))
    if not (lead.ids or lead.bad):
        lead = max(files, key=_filled_length)
    count = len(lead)
    if not (lead.ids or (lead.bad and lead.names)):  # spare lines may follow
        count = min(count, max(map(_filled_length, files)))
    orders = [
        _by_id(lead, file) if lead.ids and file.ids else _by_line(lead, count, file)
        for file in files
    ]
    _check_line_order(lead, files, orders)
    kept = [
        row
        for row in range(count)
        if not any(order[row] in file.bad for file, order in zip(files, orders, strict=True))
    ]
    files = [
        _taken(file, [order[row] for row in kept])
        for file, order in zip(files, orders, strict=True)
    ]
    _check_documents(files)
    _check_echoes(files)
    return files, count - len(kept)


def _unscored(file: FileContent) -> set[int]:
    rows = (pair for texts in file.of("ref") for pair in enumerate(texts.lines))
    return {row for row, text in rows if text.strip().lower() == _UNSCORED}


def _check_repeats(file: FileContent) -> None:
    """Logs have a row for each filter, sample or system, and their mean is no system's score."""
    ids = [*(texts.lines for texts in file.of("docs")), *filter(None, [file.ids])]
    sides = [texts.lines for texts in file.texts if texts.role in ("src", "ref", ECHO)]
    if not (ids and sides):
        return
    counts = Counter(zip(*ids, strict=True))
    repeated = [" ".join(key) for key, count in counts.items() if count > 1]
    # The rows of a true document differ in their texts.
    if 1 < len(counts) < 2 * len(repeated) and len({*zip(*ids, *sides, strict=True)}) == len(
        counts
    ):
        raise InputError(
            f"{file.name} has {len(file):,} rows for {len(counts):,} sentences: it repeats the ids "
            f"{listed(repeated[:3])} with their texts. Give each system its own file, and an "
            "input's samples as a list in one record. If all rows count, give each its own id."
        )


def _filled_length(file: FileContent) -> int:
    """Without the empty lines at its end."""
    length = len(file)
    while length and not any(texts.lines[length - 1].strip() for texts in file.texts):
        length -= 1
    return length


def _by_line(lead: FileContent, count: int, file: FileContent) -> Order:
    """The file may have a line for each row that `lead` leaves out, or for none of them."""
    shortest = _filled_length(file)
    fits_all, fits_good = (shortest <= n <= len(file) for n in (count, count - len(lead.bad)))
    if file is lead or (fits_all and not (fits_good and lead.bad)):
        return range(count)
    if fits_all and min(lead.bad) < shortest:
        raise InputError(
            f"{file.name} ends in empty lines, so it may or may not have lines for the rows that "
            f"{lead.name} marks as bad. Give it a line for the other rows only."
        )
    if fits_good:
        good = iter(range(count))
        return [None if row in lead.bad else next(good) for row in range(count)]
    without = f" ({count - len(lead.bad):,} without those left out)" if lead.bad else ""
    raise InputError(
        f"{lead.name} has {count:,} lines{without} but {file.name} has {len(file):,}. "
        "They must match line by line."
    )


def _by_id(lead: FileContent, file: FileContent) -> Order:
    # Ids may start again in each document.
    with_docs = all(part.of("docs") for part in (lead, file))
    with_docs &= len(set(lead.ids or ())) < len(lead) or file.roles != ("docs",)
    keys, others = (_keys(part, with_docs) for part in (lead, file))
    if keys == others:
        return range(len(lead))
    rows = {key: row for row, key in enumerate(others)}
    for part, own in ((lead, keys), (file, others)):
        if len(set(own)) < len(own):
            raise InputError(
                f"{lead.name} and {file.name} do not have the same ids in the same order, and "
                f"{part.name} repeats some, so their sentences cannot be paired."
            )
    for part, own, other, present in ((lead, keys, file, rows), (file, others, lead, set(keys))):
        for row, key in enumerate(own):
            if key not in present and row not in part.bad:
                raise InputError(
                    f"{part.name} has a sentence with the id {' '.join(key)!r}, and {other.name} "
                    "has none. Sentences are paired by id when both files have ids."
                )
    return [rows.get(key) for key in keys]


def _keys(file: FileContent, with_docs: bool) -> list[Key]:
    columns = [file.of("docs")[0].lines] if with_docs else []
    return list(zip(*columns, file.ids or (), strict=True))


def _check_line_order(lead: FileContent, files: list[FileContent], orders: list[Order]) -> None:
    """A file without ids follows the order of `lead`, unless there is reason to doubt it."""
    unnumbered = [file for file in files if file.ids is None]
    if not (lead.ids and unnumbered):
        return
    numbers = [int(found[1]) for text in lead.ids if (found := re.fullmatch(r"\D*(\d{1,9})", text))]
    counting = list(range(min(numbers, default=0), min(numbers, default=0) + len(lead)))
    is_shuffled = numbers != counting and sorted(numbers) == counting
    met = ([row for row in order if row is not None] for order in orders)
    if is_shuffled or (files[0].ids is None and any(rows != sorted(rows) for rows in met)):
        raise InputError(
            f"{unnumbered[0].name} has no ids, and the ids of {lead.name} are out of order or in "
            "another order elsewhere. Sort the files by id, or give each of them ids."
        )


def _check_documents(files: list[FileContent]) -> None:
    with_docs = [file for file in files if file.of("docs") and file.roles != ("docs",)]
    for file in with_docs[1:]:
        if file.of("docs")[0].lines != with_docs[0].of("docs")[0].lines:
            raise InputError(
                f"{with_docs[0].name} and {file.name} do not have the same documents in the same "
                "order, so their sentences cannot be paired."
            )


def _check_echoes(files: list[FileContent]) -> None:
    """Copies may be tokenized or inside a prompt, so only texts that have changed places count."""
    for role in ("src", "ref"):
        own = [(file.name, texts.lines) for file in files for texts in file.of(role)]
        copies = [
            (f.name, texts.lines) for f in files for texts in f.of(ECHO) if texts.name == role
        ]
        for name, lines in copies:
            first, expected = (own or copies)[0]
            pairs = [(a, b) for a, b in zip(expected, lines, strict=True) if a != b]
            moved = Counter(a for a, _ in pairs) & Counter(b for _, b in pairs)
            if 2 * moved.total() > len(pairs) and all(lines != other for _, other in own):
                raise InputError(
                    f"{first} and {name} have their sentences in different orders: where one has "
                    f"{pairs[0][0][:40]!r}, the other has {pairs[0][1][:40]!r}. Sort them alike, "
                    "or give both a column of ids to pair them by."
                )


def _taken(file: FileContent, rows: Order) -> FileContent:
    present = [row for row in rows if row is not None]

    def kept(values: Any) -> Any:
        return values and [values[row] for row in present]

    texts = [replace(t, lines=kept(t.lines), further=kept(t.further)) for t in file.texts]
    return replace(file, texts=texts, ids=None, bad=frozenset(), clips=kept(file.clips))
