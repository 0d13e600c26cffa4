"""The tables, plots and page in a sweep's folder."""

from pathlib import Path

from sweeps.analysis.scored import ScoredSweep
from sweeps.folder import REPORT, write_file
from sweeps.report.export import write_tables
from sweeps.report.view import View


def write_files(view: View, sweep: ScoredSweep | None, folder: Path, report: bool) -> None:
    """Without the scored outputs, the page lacks only what needs the sentences."""
    write_tables(view, folder / "tables")
    if not report:
        (folder / REPORT).unlink(missing_ok=True)  # an earlier one would contradict the summary
        return

    # Matplotlib takes a second to import.
    from sweeps.report.page import render_page
    from sweeps.report.plots import write_plots

    plots = write_plots(view, folder / "plots")
    write_file(folder / REPORT, render_page(view, plots, sweep.outputs if sweep else None))
