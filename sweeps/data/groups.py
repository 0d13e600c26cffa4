"""The columns that `breakdown` names, which sort sentences into groups such as domains."""

import os.path
from collections.abc import Iterator, Sequence

from decoding import InputError
from sweeps.data.columns import positions
from sweeps.data.tables import Row, Table, listed
from sweeps.data.text import read_lines

FOR_GROUPS = "groups"  # the role of such a column


def group_columns(
    table: Table, rows: list[Row], names: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    """Those that this table has, by name or number."""
    for name in names:
        found = positions(name, table.names) or positions(_number(name), table.names)
        if len(found) > 1:
            raise InputError(
                f"breakdown={name} could be any of {listed(map(table.label, found))}. Name one."
            )
        for position in found:
            yield name, [" ".join((row.cell(position) or "").split()) for row in rows]


def group_file(name: str, columns: Sequence[str]) -> list[str]:
    """A label on each line. WMT's files of documents give the domain, a tab and the document."""
    if os.path.isfile(os.path.expanduser(name)):  # noqa: PTH111, PTH113
        return [line.partition("\t")[0].strip() for line in read_lines(name)]
    among = f" (it has {listed(columns)})" if columns else ""
    raise InputError(
        f"breakdown={name} is neither a column of the test set{among}, "
        "nor a file with a label on each line."
    )


def _number(name: str) -> int:
    return int(name) if name.isdecimal() and len(name) < 9 else 0
