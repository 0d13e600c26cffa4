"""Each replicate's own figures, below the table of their means."""

from collections.abc import Sequence

from sweeps.display import counted, elided, printable, shortened
from sweeps.records.seed_rows import SEED
from sweeps.records.summary import CellSummary, ReplicateSummary
from sweeps.report.tables.ranking import aligned
from sweeps.report.tables.score_columns import Column, Table, column_of, name_columns, number_column
from sweeps.report.view import View

_MOST_LINES = 6
_NAME_WIDTH = 44


def replicate_names(view: View) -> list[str]:
    """Without the keys, and with long paths shortened."""
    replicates = view.replicates
    columns = []
    for values in ([each.model for each in replicates], [each.data for each in replicates]):
        if len(distinct := list(dict.fromkeys(values))) > 1:
            short = dict(zip(distinct, shortened(distinct), strict=True))
            columns.append([short[value] for value in values])
    if len(set(seeds := [each.settings.get(SEED) for each in replicates])) > 1:
        columns.append([f"seed {seed}" for seed in seeds])
    return [printable(", ".join(parts)) for parts in zip(*columns, strict=True)]


def replicate_lines(view: View) -> list[str]:
    """For the terminal: the comparison that the answer rests on, in each replicate alone."""
    replicates = view.replicates
    rows = [each.change for each in replicates[:_MOST_LINES] if each.change]
    if not rows:
        scores = sorted(each.scores[0] for each in replicates)
        ends = " to ".join(map(view.score, scores[:1] + scores[-1:]))
        return [f"The replicates score from {ends} {view.label()}."] * bool(scores)
    cell, baseline = view.index[rows[0].cell], view.index[rows[0].baseline]
    names = [elided(name, _NAME_WIDTH) for name in replicate_names(view)]
    columns = [
        Column("replicate", names[: len(rows)], False),
        column_of("baseline", replicates[: len(rows)], lambda r: view.score(r.scores[baseline])),
        column_of("change", rows, lambda row: view.signed(row.delta)),
        column_of("95% interval", rows, view.interval),
        Column("verdict", [view.verdict(row.verdict) for row in rows], False),
    ]
    rest = (
        f"See tables/replicates.csv for {counted(len(replicates) - len(rows), 'more replicate')}."
    )
    heading = f"{view.labels.called(cell)} against the baseline, in each replicate:"
    return [heading, *aligned(columns), *[rest] * (len(rows) < len(replicates))]


def replicate_table(view: View, cells: Sequence[CellSummary]) -> Table:
    def column(name: str, replicate: ReplicateSummary) -> Column:
        texts = list(map(view.signed, view.changes_in(replicate, cells)))
        if view.baseline in cells:
            score = replicate.scores[view.index[view.baseline.name]]
            texts[cells.index(view.baseline)] = f"({view.score(score)})"
        return Column(name, texts, direction=view.direction)

    columns = [number_column(view, cells), *name_columns(view, cells)]
    columns += map(column, replicate_names(view), view.replicates)
    title = (
        f"Each replicate's change in {view.label()} from the baseline, whose score is in brackets"
    )
    return Table(title, columns, cells.index(view.use) if view.use in cells else None)
