"""What a sweep left out: sentences that it had no time for, and cells that a race dropped."""

from typing import Any

from sweeps.report.tables.score_columns import Column, Table, column_of
from sweeps.report.view import View


def provisional(view: View) -> str:
    """The words that open the answer of a sweep that was cut short."""
    if not view.summary.unfinished:
        return ""
    # Models share a test set's sentences, so of each set the one that is furthest behind counts.
    replicates = sorted(view.summary.replicates, key=lambda each: each.unfinished)
    behind = {each.data: (each.sentences, each.unfinished) for each in replicates}.values()
    done, left = map(sum, zip(*behind or [(view.sentences, view.summary.unfinished)], strict=True))
    return f"Provisional, on {done:,} of {done + left:,} sentences. "


def describe_race(view: View) -> str:
    if not (dropped := view.summary.dropped):
        return ""
    first, last = (pick(cell.dropped_after for cell in dropped) for pick in (min, max))
    return (
        f"{len(dropped):,} of {len(dropped) + len(view.cells):,} cells lost and were dropped after "
        f"{first:,}{f' to {last:,}' * (last > first)} sentences (tables/dropped.csv). "
        "All that follows is about the others."
    )


def dropped_records(view: View) -> list[dict[str, Any]]:
    return [
        {"name": cell.name}
        | {axis: cell.settings.get(axis) for axis in view.summary.axes}
        | {key: value for key, value in vars(cell).items() if key != "settings"}
        for cell in view.summary.dropped
    ]


def dropped_table(view: View, most: int | None) -> Table:
    """Those that got furthest come first. Their gaps are on different sentences, and no ranking."""
    cells = sorted(view.summary.dropped, key=lambda cell: -cell.dropped_after)[:most]
    return Table(
        f"Cells that the race dropped, and their gap in {view.label()} at that time",
        [
            Column("cell", [cell.name for cell in cells], False),
            column_of("sentences", cells, lambda cell: f"{cell.dropped_after:,}"),
            Column("lost to", [cell.lost_to for cell in cells], False),
            column_of("by", cells, lambda cell: view.score(cell.behind), -1),
            column_of("by at least", cells, lambda cell: view.score(cell.at_least), -1),
        ],
    )
