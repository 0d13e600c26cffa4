"""A summary, shown to people: in the terminal, as tables and plots, and as one HTML page."""

from pathlib import Path

from sweeps.folder import REPORT, write_file
from sweeps.records import SweepOutputs
from sweeps.report.export import write_tables
from sweeps.report.terminal import print_results
from sweeps.report.view import View
from sweeps.spelling import printable
from sweeps.summary import Summary


def present(
    summary: Summary, outputs: SweepOutputs | None, folder: Path | None, report: bool
) -> None:
    """Without the outputs, the page lacks only its example sentences."""
    view = View(summary)
    print_results(view)
    if folder is None:
        return
    write_tables(view, folder / "tables")
    if not report:
        (folder / REPORT).unlink(missing_ok=True)  # an earlier one would contradict the summary
        return

    from sweeps.report.page import render_page
    from sweeps.report.plots import write_plots

    write_file(folder / REPORT, render_page(view, write_plots(view, folder / "plots"), outputs))
    print("\nReport:", printable(str(folder / REPORT)))
