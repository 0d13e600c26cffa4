"""The tables, plots and page in a sweep's folder."""

import re
from pathlib import Path

from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.folder import REPORT, write_file
from sweeps.report.tables.export import write_tables
from sweeps.report.view import View

# Only these are ever removed: a user may keep files of their own beside them.
_OURS = re.compile(
    r"(cells|seeds|replicates|paper|alpha|source_length|breakdown|dropped"
    r"|(comparisons|interactions)(-.*)?)\.(csv|md|tex)"
    r"|(cells|replicates|cost|alpha|heat-map|source-length|(axis|breakdown)-.*)\.(svg|pdf)"
)


def write_files(view: View, sweep: ScoredSweep | None, folder: Path, report: bool) -> None:
    """Without the scored outputs, the page lacks only what needs the sentences."""
    # What an earlier analysis wrote would contradict the summary.
    (folder / REPORT).unlink(missing_ok=True)
    for path in (*folder.glob("tables/*"), *folder.glob("plots/*")):
        if _OURS.fullmatch(path.name):
            path.unlink(missing_ok=True)

    write_tables(view, folder / "tables")
    if report:
        # Matplotlib takes a second to import.
        from sweeps.report.page import render_page
        from sweeps.report.plots import write_plots

        plots = write_plots(view, folder / "plots")
        write_file(folder / REPORT, render_page(view, sweep, plots, folder))
