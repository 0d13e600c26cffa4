"""A result as a notebook shows it: the answer, the table and the main plot."""

from base64 import b64encode

from sweeps.report.page import render
from sweeps.report.plots import plots_of
from sweeps.report.plots.figures import as_file, plot_style
from sweeps.report.selection import leading_cells
from sweeps.report.tables.score_columns import describe_names, score_table
from sweeps.report.text.advice import answer
from sweeps.report.view import View

_MOST_ROWS = 12
# As in page.css. A browser may lack the paper's font, and a wider one would be cut off.
_FONT = b"<style>text { font: 8px system-ui, sans-serif !important; }</style></svg>"


def notebook_html(view: View, title: str = "") -> str:
    """The plot is an image, since an SVG element's style sheet would apply to the notebook."""
    with plot_style():
        plot = next(plots_of(view), None)
        image = plot and b64encode(as_file(plot, "svg").replace(b"</svg>", _FONT)).decode()
    cells, searches = leading_cells(view, _MOST_ROWS), len(view.distinct_cells)
    shown = f"These are {len(cells)} of {searches:,} searches. " * (len(cells) < searches)
    table = score_table(view, cells)._replace(title=shown + describe_names(view))
    return render(
        "notebook.html", title=title, answer=answer(view), table=table, plot=plot, image=image
    )
