"""The report: one HTML file that needs nothing else."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.display import counted, elided, printable
from sweeps.report.page.pair_data import page_data
from sweeps.report.page.quotations import as_json
from sweeps.report.selection import shown_cells
from sweeps.report.tables.details import formatted_tables
from sweeps.report.tables.score_columns import describe_names, score_table
from sweeps.report.text import advice, scope
from sweeps.report.text.alpha_answer import answer_alpha
from sweeps.report.view import View

_MOST_SCORES = 1_000  # rows
_MOST_DETAILS = 250
_LONGEST_TEXT = 2_000  # characters
_ALLOWANCE = (  # without this, an interval around "+0.00 ± 0.00" reads as a mistake
    "Intervals also allow for rare failures that this test set may have missed, so even "
    "identical outputs get one."
)


def render_page(view: View, sweep: ScoredSweep | None, plots: list[Any], folder: Path) -> str:
    cells, script = shown_cells(view, _MOST_SCORES), _asset("changes.js") + _asset("page.js")
    allowance = _ALLOWANCE * view.has_joint_intervals
    certainty = advice.describe_rule, advice.describe_power, advice.describe_selection
    return render(
        "page.html",
        view=view,
        answer=advice.answer(view),
        remarks=advice.remarks(view),
        can_deploy=(folder / "deploy/run.py").exists(),
        alpha=answer_alpha(view),
        keys=advice.describe_keys(view),
        scope=scope.describe_scope(view),
        plots=plots,
        scores=score_table(view, cells),
        score_notes=[describe_names(view), scope.describe_method(view), allowance],
        certainty=[*(say(view) for say in certainty), *scope.describe_equal_cells(view)],
        tables=formatted_tables(view, _MOST_DETAILS),
        most_details=_MOST_DETAILS,
        measured_on=_measured_on(view),
        data=Markup(as_json(page_data(view, sweep, cells, folder))),
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render(template: str, **values: Any) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=_readable
    )
    environment.filters.update(counted=counted, breakable=_breakable)
    return environment.from_string(_asset(template)).render(values)


def _asset(name: str) -> str:
    return (Path(__file__).parent / name).read_text("utf-8")


def _readable(value: Any) -> Any:
    return printable(elided(value, _LONGEST_TEXT)) if type(value) is str else value


def _breakable(text: str) -> Markup:
    """Keys such as no_repeat_ngram_size would push a table's last columns out of sight."""
    return Markup("<wbr>").join(re.split(r"(?<=\w{8}_)(?=\w{6})", _readable(text)))


def _measured_on(view: View) -> Iterator[tuple[str, str]]:
    summary = view.summary
    yield from ((view.label(name), summary.metrics[name].signature) for name in view.metrics)
    if summary.data.origin:
        yield "test set", summary.data.origin
    models = summary.provenance.get("models", [])[:_MOST_DETAILS]
    for facts in (*models, summary.provenance):
        for key, value in facts.items():
            if value and key != "models":
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                yield "model" if key == "name" else key.replace("_", " "), text
