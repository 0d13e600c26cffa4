"""What a sweep left out: sentences that it had no time for, and cells that a race dropped."""

from sweeps.report.view import View


def provisional(view: View) -> str:
    """The words that open the answer of a sweep that was cut short."""
    if not view.summary.unfinished:
        return ""
    planned = view.sentences + view.summary.unfinished
    return f"Provisional, on {view.sentences:,} of {planned:,} sentences. "


def describe_race(view: View) -> str:
    if not (dropped := view.summary.dropped):
        return ""
    first, last = (pick(cell.dropped_after for cell in dropped) for pick in (min, max))
    return (
        f"{len(dropped):,} of {len(dropped) + len(view.cells):,} cells lost and were dropped after "
        f"{first:,}{f' to {last:,}' * (last > first)} sentences (tables/dropped.csv). "
        "All that follows is about the others."
    )
