"""One compact table for a paper, with its caption."""

from collections.abc import Sequence
from pathlib import PurePath

from sweeps.display import counted
from sweeps.metrics import LENGTH
from sweeps.records.summary import Comparison
from sweeps.report.selection import leading_cells
from sweeps.report.tables.score_columns import (
    Column,
    Table,
    baseline_columns,
    column_of,
    describe_names,
    name_columns,
    score_columns,
)
from sweeps.report.text.confirmation import confirmation_caption
from sweeps.report.text.scope import describe_scope
from sweeps.report.view import View

_PAPER_ROWS = 12


def paper_table(view: View) -> Table:
    """The leading searches, under a caption that needs no other text."""

    def marked(row: Comparison) -> str:
        return view.signed(row.delta) + "†" * (row.verdict in ("better", "worse"))

    # The top scores alone would be near copies of each other, and show no key's effect.
    cells = leading_cells(view, _PAPER_ROWS, near_first=True)
    metrics = [metric for metric in view.metrics if metric != LENGTH]
    names = name_columns(view, cells, mark_ignored=True)
    columns = names + score_columns(view, cells, metrics)
    columns.append(column_of("ratio", cells, lambda cell: f"{cell.metrics['length_ratio']:.2f}"))
    columns += baseline_columns(view, cells, f"Δ{view.label()}", marked)
    if len(cells) > 1:
        intervals = next(column for column in columns if column.heading == "95% interval")
        intervals.values[cells.index(view.baseline)] = "baseline"
    bold = cells.index(view.use) if view.use and len(cells) > 1 else None
    return Table(_caption(view, names), columns, bold)


def _caption(view: View, names: Sequence[Column]) -> str:
    data, rows, searches = view.summary.data, len(names[0].values), len(view.distinct_cells)
    paths = (PurePath(model["name"]) for model in view.summary.provenance.get("models", []))
    models = ", ".join(dict.fromkeys(p.name if p.is_absolute() else str(p) for p in paths))
    rules = dict(describe_scope(view)).get("Search", "").partition(". ")[0]  # without its advice
    size = counted(view.summary.test_sentences, view.noun)
    dropped = len(view.summary.dropped)
    choice, replicates = "chosen by score", len(view.replicates)
    if len(view.grid.axes) > 1:
        choice += f" and for differing from the {'bold' if view.use else 'best'} one in one key"
    sentences = [
        f"{models or 'Results'} on {size} of {data.name}"
        + f" ({data.langs})" * bool(data.langs)
        + f", with {rules}" * bool(rules),
        f"Scores are means of {replicates} replicates" * bool(replicates),
        "The figures are provisional: the sweep was cut short" * bool(view.summary.unfinished),
        f"A race dropped {counted(dropped, 'losing setting')}" * bool(dropped),
        f"Shown are {rows} of the {searches:,} settings {'left' if dropped else 'tried'}, {choice}"
        * (rows < searches),
        describe_names(view).removesuffix("."),
        "Any marks a key that the row's search ignores" * any("any" in c.values for c in names),
        "Ratio is output length over reference length",
    ]
    if rows > 1:
        intervals = "95% paired bootstrap intervals that hold jointly; † if one excludes zero"
        if not view.has_joint_intervals:
            intervals = "a 95% interval for each row alone († significant in a separate test)"
        sentences += [
            f"Δ is against the baseline, with {intervals}",
            f"Seed SE is the standard error of Δ across {view.seeds} disjoint subsets"
            * (view.seeds > 1),
            "Replicate SE is that across replicates, whose spread the intervals allow for"
            * bool(replicates),
            f"{view.cost_name.capitalize()} is relative to the cheapest setting"
            * view.costs_differ,
            "The recommended row is in bold" * bool(view.use),
        ]
    sentences.append(confirmation_caption(view))
    sentences.append(f"{view.label()}: {view.summary.metrics[view.main].signature}")
    return ". ".join(filter(None, sentences)) + "."
