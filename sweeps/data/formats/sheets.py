"""Excel workbooks."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.data.lines import check_size
from sweeps.data.tables import Row, checked_length, filled


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The rows of each visible sheet that holds anything."""
    from openpyxl import load_workbook

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            check_size("It", 0, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            # Only the second shows a formula whose result was never stored.
            values, formulas = (
                load_workbook(file, read_only=True, data_only=only) for only in (True, False)
            )
            sheets = {
                sheet.title: _rows(sheet, formulas[sheet.title])
                for sheet in values.worksheets
                if sheet.sheet_state == "visible"
            }
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(
            f"It is not a whole .xlsx workbook ({error}). Unpack it, or save it again as .xlsx."
        ) from None
    return {title: rows for title, rows in sheets.items() if filled(rows)}


def _rows(values: Any, formulas: Any) -> list[Row]:
    values.reset_dimensions()  # some writers state a wrong size
    formulas.reset_dimensions()
    rows = []
    length = 0
    for number, cells in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        rows.append(Row(number, list(map(_text, *cells))))
        length += checked_length(number, rows[-1].cells)
        check_size("It", number, length)
    width = max((len(row.cells) for row in rows), default=0)
    check_size("It", 0, width * len(rows))
    return [Row(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def _text(cell: Any, formula: Any) -> str | None:
    """None for an error or a date: what was typed there is lost."""
    from openpyxl.utils.escape import unescape

    if cell.value is None:
        return None if formula.data_type == "f" and cell.data_type != "str" else ""
    return None if cell.data_type in ("e", "d") else unescape(str(cell.value))
