"""Tables as CSV, Markdown and LaTeX files, in which a name is never more than text."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from sweeps.display import printable, spelled
from sweeps.folder import write_file
from sweeps.report.flat import flat_records
from sweeps.report.tables.details import formatted_tables
from sweeps.report.tables.paper import paper_table
from sweeps.report.tables.score_columns import Column, Table
from sweeps.report.view import View

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar\allowbreak{}", "±": r"$\pm$"}
    | {
        "×": r"$\times$",
        "Δ": r"$\Delta$",
        "†": r"$^\dagger$",
        "…": r"\ldots{}",
        "\ufffd": "?",
    }
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # at a row's start, \\ would take these as its own
)
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&$~]")
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=[`!?])(?=`)|(?<=')(?=')")  # as in -- and !`
_COLUMN_WIDTH = 72  # characters that stay legible in one column of two
_PAGE_ROWS = 40
_WRAPPED_FROM = 40  # characters


def write_tables(view: View, folder: Path) -> None:
    for name, records in flat_records(view).items():
        if records:
            write_file(folder / f"{name}.csv", as_csv(records))
    for name, table in formatted_tables(view).items():
        write_file(folder / f"{name}.md", as_markdown(table))
        write_file(folder / f"{name}.tex", as_latex(table))
    paper = paper_table(view)
    write_file(folder / "paper.md", f"{as_markdown(paper)}\nTable: {_markdown(paper.title)}\n")
    write_file(folder / "paper.tex", as_latex_float(paper))


def as_csv(records: list[dict[str, Any]]) -> str:
    def inert(value: Any) -> Any:
        if isinstance(value, list | tuple | dict):
            value = spelled(value)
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
    def lines(column: Column) -> list[str]:
        values = column.values if column.numeric else list(map(_markdown, column.values))
        values = [f"**{v}**" if v and i == table.bold else v for i, v in enumerate(values)]
        return [_markdown(column.heading), "---:" if column.numeric else ":---", *values]

    rows = zip(*map(lines, table.columns), strict=True)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def as_latex(table: Table) -> str:
    is_long = len(table.rows) > _PAGE_ROWS
    return f"% Needs \\usepackage{{booktabs{',longtable' * is_long}}}\n{_tabular(table, is_long)}\n"


def as_latex_float(table: Table) -> str:
    """With its caption. A wide one spans both columns of a page, and shrinks if it must."""
    width = sum(max(map(len, [column.heading, *column.values])) + 1 for column in table.columns)
    kind = "table*" if width > _COLUMN_WIDTH else "table"
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        rf"\begin{{{kind}}}[t]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        _tabular(table, is_long=False) + "}",
        rf"\caption{{{_latex(table.title)}}}",
        r"\label{tab:decoding-sweep}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _tabular(table: Table, is_long: bool) -> str:
    def texts(column: Column) -> list[str]:
        values = list(map(_latex, column.values))
        if column.numeric:
            # A mark hangs outside its column, so that the digits line up.
            marked = (re.sub(r"\$\^.*\$", r"\\rlap{\g<0>}", value) for value in values)
            values = [value.replace("-", "$-$") for value in marked]
        values = [rf"\textbf{{{v}}}" if v and i == table.bold else v for i, v in enumerate(values)]
        return [_latex(column.heading), *values]

    def alignment(column: Column) -> str:
        if column.numeric:
            return "r"
        return "p{6cm}" if max(map(len, column.values)) > _WRAPPED_FROM else "l"

    kind = "longtable" if is_long else "tabular"
    heading, *rows = (" & ".join(r) + r" \\" for r in zip(*map(texts, table.columns), strict=True))
    lines = [
        rf"\begin{{{kind}}}{{{''.join(map(alignment, table.columns))}}}",
        r"\toprule",
        heading,
        r"\midrule" + r" \endhead" * is_long,
        *rows,
        r"\bottomrule",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    return _LIGATURE.sub("{}", printable(text).translate(_LATEX))
