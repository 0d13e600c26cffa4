"""The summary's tables: as flat records for machines, and formatted for people."""

from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, to_builtins

from sweeps.folder import file_stem
from sweeps.metrics import LENGTH
from sweeps.report.alpha import judge_placement, judge_strength
from sweeps.report.ranking import SHORT_VERDICTS, axis_value, leading_cells
from sweeps.report.scope import describe_scope
from sweeps.report.view import MISSING, View, p_value
from sweeps.spelling import counted, elided, spelled
from sweeps.summary import AlphaFinding, CellSummary, Comparison, Estimate, Interaction, Placement

Row = TypeVar("Row")

# What is counted beside the metrics: key -> heading, format.
_COUNTS = {
    "length_ratio": ("length ratio", ".3f"),
    "equal_to_greedy": ("same as greedy", ".0%"),
    "empty": ("empty", ",.0f"),
    "cut": ("cut off", ",.0f"),
    "truncated": ("sources shortened", ",.0f"),
    "rows_alone": ("model rows", ",.0f"),
    "search_error_rate": ("search errors", ".1%"),
    "proved_share": ("proved optimal", ".1%"),
    "distinct_ngrams": ("distinct n-grams in n-best", ".1%"),
}
_ESTIMATE = "delta seed_se se ci_low ci_high"
_MOST_KEY_COLUMNS = 3
_PAPER_ROWS = 12
_ALPHA_ROWS = 20
_VALUE_WIDTH = 32


class Column(NamedTuple):
    heading: str
    values: list[str]
    numeric: bool = True


class Table(NamedTuple):
    title: str
    columns: list[Column]
    bold: int | None = None  # a row

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.values for column in self.columns), strict=True))


def flat_records(view: View) -> dict[str, list[dict[str, Any]]]:
    """Each table's rows, unrounded."""

    def records(rows: Sequence[Struct], first_columns: str) -> list[dict[str, Any]]:
        order = dict.fromkeys(first_columns.split())
        return [order | row for row in to_builtins(rows)]

    summary = view.summary
    return {
        "cells": [
            {"name": cell.name}
            | {axis: view.grid.value(i, axis) for axis in view.grid.axes}
            | cell.metrics
            | {"same_as": cell.same_as, "cost": cell.cost}
            for i, cell in enumerate(view.cells)
        ],
        "seeds": [
            {"name": cell.name, "seed": seed + 1, "sentences": len(lines)}
            | {metric: scores[seed] for metric, scores in cell.per_seed.items()}
            for cell in view.cells
            for seed, lines in enumerate(summary.seed_lines)
        ],
        "comparisons": records(
            summary.comparisons,
            f"baseline cell metric {_ESTIMATE} p p_holm changed verdict axis requested",
        ),
        "interactions": records(
            summary.interactions,
            f"axis from to other other_from other_to at metric {_ESTIMATE} p p_holm verdict",
        ),
        "source_length": records(
            summary.by_source_length.rows,
            f"shortest longest sentences cell score length_ratio {_ESTIMATE}",
        ),
    }


def formatted_tables(view: View, most: int | None = None) -> dict[str, Table]:
    """Every table that has rows, by its file's name, with at most this many rows each."""
    summary = view.summary
    tables = {"cells": _cell_table(view, shown_cells(view, most)), "alpha": _alpha_table(view)}
    for metric in view.metrics:
        pairs = [row for row in summary.comparisons if row.metric == metric]
        if most and len(pairs) > most:  # the scores already have those against the baseline
            pairs.sort(key=lambda row: (not row.requested, not row.axis, not row.sign))
        tables[f"comparisons-{file_stem(metric)}"] = _comparison_table(view, pairs[:most], metric)
    for metric in view.metrics:
        squares = [row for row in summary.interactions if row.metric == metric]
        squares = sorted(squares, key=lambda row: not row.sign)[:most]
        tables[f"interactions-{file_stem(metric)}"] = _interaction_table(view, squares, metric)
    tables["source_length"] = _source_length_table(view)
    return {name: table for name, table in tables.items() if table.columns[0].values}


def shown_cells(view: View, most: int | None) -> list[CellSummary]:
    """All, or the leading ones and those that the user asked to compare."""
    if not most or len(view.cells) <= most:
        return view.cells
    names = {cell.name for cell in (*leading_cells(view, most), *requested_cells(view)[:most])}
    return [cell for cell in view.cells if cell.name in names]


def requested_cells(view: View) -> list[CellSummary]:
    """Two for each pair of the option `compare`."""
    rows = (row for row in view.summary.comparisons if row.requested and row.metric == view.main)
    return [view.cell(name) for row in rows for name in (row.baseline, row.cell)]


def score_table(view: View, cells: Sequence[CellSummary]) -> Table:
    """The page's main table: each cell against the baseline."""

    def verdict(cell: CellSummary) -> str:
        row = view.against_baseline[cell.name].get(view.main)
        return SHORT_VERDICTS.get(row.verdict, row.verdict) if row else "baseline"

    columns = [_numbers(view, cells), *_name_columns(view, cells, view.labels.value)]
    columns += _score_columns(view, cells, view.metrics)
    columns += _baseline_columns(view, cells, "change ± SE", view.with_se)
    if len(view.cells) > 1:
        columns.append(Column("verdict", list(map(verdict, cells)), False))
    return Table("Scores", columns, cells.index(view.use) if view.use in cells else None)


def paper_table(view: View) -> Table:
    """The leading searches, under a caption that needs no other text."""

    def marked(row: Comparison) -> str:
        return view.signed(row.delta) + "†" * (row.verdict in ("better", "worse"))

    def value(cell: int, axis: str) -> str:
        return axis_value(view, view.cells[cell], axis)

    cells = leading_cells(view, _PAPER_ROWS, near_first=not _has_key_columns(view))
    metrics = [metric for metric in view.metrics if metric != LENGTH]
    names = _name_columns(view, cells, value)
    columns = names + _score_columns(view, cells, metrics)
    columns.append(_column("ratio", cells, lambda cell: f"{cell.metrics['length_ratio']:.2f}"))
    columns += _baseline_columns(view, cells, f"Δ{view.label()}", marked, "baseline")
    bold = cells.index(view.use) if view.use and len(cells) > 1 else None
    return Table(_caption(view, names), columns, bold)


def _caption(view: View, names: Sequence[Column]) -> str:
    data, rows, searches = view.summary.data, len(names[0].values), len(view.distinct_cells)
    paths = (PurePath(model["name"]) for model in view.summary.provenance.get("models", []))
    models = ", ".join(dict.fromkeys(p.name if p.is_absolute() else str(p) for p in paths))
    rules = dict(describe_scope(view)).get("Search", "").partition(". ")[0]  # without its advice
    sentences = [
        f"{models or 'Results'} on {counted(view.sentences, 'sentence')} of {data.name}"
        + f" ({data.langs})" * bool(data.langs)
        + f", with {rules}" * bool(rules),
        f"Shown are {rows} of the {searches:,} settings tried" * (rows < searches),
        describe_names(view).removesuffix("."),
        "A key that has no effect on a row reads any" * any("any" in c.values for c in names),
        "Ratio is output length over reference length",
    ]
    if rows > 1:
        intervals = "95% paired bootstrap intervals that hold jointly († excludes zero)"
        if view.summary.format == 1:
            intervals = "a 95% interval for each row alone († significant in a separate test)"
        sentences += [
            f"Δ is against the baseline, with {intervals}",
            f"Seed SE is its standard error across {view.seeds} disjoint subsets"
            * (view.seeds > 1),
            "Cost is decoder work relative to the cheapest setting" * bool(view.baseline.cost),
            "The recommended row is in bold" * bool(view.use),
        ]
    sentences.append(f"{view.label()}: {view.summary.metrics[view.main].signature}")
    return ". ".join(filter(None, sentences)) + "."


def describe_names(view: View) -> str:
    """Where there are too many keys for a column each."""
    if _has_key_columns(view) or not view.labels.follow_axes:
        return ""
    centre = view.index[(view.use or view.best).name]
    return f"Rows list their changes from {view.labels.short(centre)}."


def _has_key_columns(view: View) -> bool:
    return view.labels.follow_axes and len(view.grid.axes) <= _MOST_KEY_COLUMNS


def _name_columns(
    view: View, cells: Sequence[CellSummary], value: Callable[[int, str], str]
) -> list[Column]:
    places, labels = [view.index[cell.name] for cell in cells], view.labels
    if _has_key_columns(view):
        return [Column(axis, [value(p, axis) for p in places], False) for axis in view.grid.axes]
    if not labels.follow_axes:
        return [
            Column("cell" if view.searches else "system", list(map(labels.short, places)), False)
        ]
    return [Column("changed settings", [row_name(view, p) or "none" for p in places], False)]


def row_name(view: View, cell: int) -> str:
    """Its settings or, where keys are many, those in which it differs from the cell to use."""
    if _has_key_columns(view) or not view.labels.follow_axes:
        return view.labels.short(cell)
    centre = view.index[(view.use or view.best).name]
    return view.labels.settings(cell, view.grid.changes(centre, cell))


def _numbers(view: View, cells: Sequence[CellSummary]) -> Column:
    return _column("#", cells, lambda cell: str(view.index[cell.name] + 1))


def _score_columns(
    view: View, cells: Sequence[CellSummary], metrics: Sequence[str]
) -> list[Column]:
    return [
        Column(view.label(metric), [view.score(cell.metrics[metric], metric) for cell in cells])
        for metric in metrics
    ]


def _baseline_columns(
    view: View,
    cells: Sequence[CellSummary],
    heading: str,
    change: Callable[[Comparison], str],
    baseline: str = "",
) -> list[Column]:
    """Those that some cell has."""
    rows = [view.against_baseline[cell.name].get(view.main) for cell in cells]
    columns = [
        _column(heading, rows, lambda row: change(row) if row else ""),
        _column(
            "95% interval",
            rows,
            lambda row: view.interval(row) if row else baseline * (len(rows) > 1),
        ),
        _column("seed SE", rows, lambda r: view.score(r.seed_se) if r and view.seeds > 1 else ""),
        _column("cost", cells, lambda cell: f"{cell.cost:.1f}×" if cell.cost else ""),
    ]
    return [column for column in columns if any(column.values)]


def _cell_table(view: View, cells: Sequence[CellSummary]) -> Table:
    columns = [_numbers(view, cells), *_name_columns(view, cells, view.labels.value)]
    columns += _score_columns(view, cells, view.metrics)
    for key, (heading, spec) in _COUNTS.items():
        values = [cell.metrics.get(key) for cell in cells]
        if any(value is not None for value in values):
            columns.append(Column(heading, ["" if v is None else format(v, spec) for v in values]))
    if any(cell.same_as for cell in cells):
        twins = [str(view.index[cell.same_as] + 1) if cell.same_as else "" for cell in cells]
        columns.append(Column("same search as #", twins))
    return Table("Each cell's lengths, counts and search diagnostics", columns)


def _comparison_table(view: View, rows: Sequence[Comparison], metric: str) -> Table:
    columns = [
        Column("from", [_called(view, row.baseline) for row in rows], False),
        Column("to", [_called(view, row.cell, row.baseline) for row in rows], False),
    ]
    title = f"{view.label(metric)}: against the baseline and between neighbours"
    return Table(title, columns + difference_columns(view, rows, metric))


def _called(view: View, name: str, beside: str | None = None) -> str:
    cell, other = view.index[name], view.index[beside] if beside else None
    if other is not None and _has_key_columns(view):  # a table has more room than a sentence
        return view.labels.settings(cell, view.grid.changes(other, cell))
    return view.labels.called(cell, other)


def difference_columns(
    view: View, rows: Sequence[Comparison | Interaction], metric: str
) -> list[Column]:
    columns = [
        _column("change ± SE", rows, lambda row: view.with_se(row, metric)),
        _column("95% interval", rows, lambda row: view.interval(row, metric)),
        _column("seed SE", rows, lambda row: view.score(row.seed_se, metric)),
        _column("adjusted p", rows, lambda row: p_value(row.p_holm)),
    ]
    if changed := [f"{row.changed:,}" for row in rows if isinstance(row, Comparison)]:
        columns.append(Column("outputs changed", changed))
    return [*columns, Column("verdict", [row.verdict for row in rows], False)]


def _interaction_table(view: View, rows: Sequence[Interaction], metric: str) -> Table:
    def step(axis: str, start: Any, end: Any) -> str:
        return (
            f"{axis} {elided(spelled(start), _VALUE_WIDTH)} to {elided(spelled(end), _VALUE_WIDTH)}"
        )

    def at(row: Interaction) -> str:
        usual = view.grid.label(view.index[view.baseline.name], without=(row.axis, row.other))
        return "the baseline" if row.at == usual else elided(row.at, 3 * _VALUE_WIDTH)

    columns = [
        Column("the effect of", [step(r.axis, r.start, r.to) for r in rows], False),
        Column("changes with", [step(r.other, r.other_from, r.other_to) for r in rows], False),
    ]
    if any(row.at for row in rows):
        columns.append(Column("at", list(map(at, rows)), False))
    title = f"{view.label(metric)}: interactions between keys"
    return Table(title, columns + difference_columns(view, rows, metric))


def _alpha_table(view: View) -> Table:
    def placement(finding: AlphaFinding, describe: Callable[[Placement], str]) -> str:
        return describe(finding.placement) if finding.placement else MISSING

    def figures(estimate: Estimate) -> str:
        return view.with_interval(estimate).replace(", ", ",\N{NO-BREAK SPACE}")

    def interaction(found: Placement) -> str:
        return "one search" if found.one_search else figures(found.interaction)

    rows = sorted(view.summary.alpha, key=lambda row: -row.strength.best_score * view.direction)
    rows = rows[:_ALPHA_ROWS]
    strengths = [row.strength for row in rows]
    usual = spelled(rows[0].usual_alpha) if rows else ""
    return Table(
        f"Alpha's strength and placement, in {view.label()}"
        + ", where it is highest" * (len(rows) < len(view.summary.alpha)),
        [
            Column("at", [row.at or f"finished={row.finished}" for row in rows], False),
            _column("best alpha", strengths, lambda row: spelled(row.best_alpha)),
            _column(view.label(), strengths, lambda row: view.score(row.best_score)),
            _column(f"over {usual}", strengths, lambda row: figures(row.best_over_usual)),
            _column("over the worst", strengths, lambda row: figures(row.spread)),
            Column(f"{usual} is", [judge_strength(view, row) for row in rows], False),
            _column("largest interaction", rows, lambda row: placement(row, interaction)),
            Column("pruning", [judge_placement(view, row) for row in rows], False),
        ],
    )


def _source_length_table(view: View) -> Table:
    found = view.summary.by_source_length
    rows = found.rows
    return Table(
        f"{view.label()} by sentence length",
        [
            Column(found.measure, [f"{r.shortest} to {r.longest}" for r in rows], False),
            _column("sentences", rows, lambda row: f"{row.sentences:,}"),
            Column("cell", [_called(view, row.cell) for row in rows], False),
            _column(view.label(), rows, lambda row: view.score(row.score)),
            _column("against the baseline", rows, view.with_interval),
            _column("seed SE", rows, lambda row: view.score(row.seed_se)),
            _column("length ratio", rows, lambda row: f"{row.length_ratio:.3f}"),
        ],
    )


def _column(heading: str, rows: Sequence[Row], text: Callable[[Row], str]) -> Column:
    return Column(heading, [text(row) for row in rows])
