"""Tables as CSV, Markdown and LaTeX files, in which a name is never more than text."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from sweeps.folder import write_file
from sweeps.report.tables import Column, Table, flat_records, formatted_tables
from sweeps.report.view import View
from sweeps.spelling import printable

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # at a row's start, \\ would take these as its own
)
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&$~]")
_PAGE_ROWS = 40


def write_tables(view: View, folder: Path) -> None:
    for name, records in flat_records(view).items():
        if records:
            write_file(folder / f"{name}.csv", as_csv(records))
    for name, table in formatted_tables(view).items():
        write_file(folder / f"{name}.md", as_markdown(table))
        write_file(folder / f"{name}.tex", as_latex(table))


def as_csv(records: list[dict[str, Any]]) -> str:
    def inert(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
        return "'" * is_formula + printable(value)

    keys = list(dict.fromkeys(key for record in records for key in record))
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(inert, keys))
    writer.writerows([inert(record.get(key)) for key in keys] for record in records)
    return stream.getvalue()


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(lambda match: "\\" + match[0], printable(text))

    def lines(column: Column) -> list[str]:
        values = column.values if column.numeric else map(escape, column.values)
        return [escape(column.heading), "---:" if column.numeric else ":---", *values]

    rows = zip(*map(lines, table.columns), strict=True)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def as_latex(table: Table) -> str:
    def line(texts: tuple[str, ...]) -> str:
        return " & ".join(printable(text).translate(_LATEX) for text in texts) + r" \\"

    rows = table.rows
    is_long = len(rows) > _PAGE_ROWS
    kind = "longtable" if is_long else "tabular"
    alignment = "".join("r" if column.numeric else "l" for column in table.columns)
    lines = [
        rf"% Needs \usepackage{{booktabs{',longtable' * is_long}}}",
        rf"\begin{{{kind}}}{{{alignment}}}",
        r"\toprule",
        line(tuple(column.heading for column in table.columns)),
        r"\midrule" + r" \endhead" * is_long,
        *map(line, rows),
        r"\bottomrule",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"
