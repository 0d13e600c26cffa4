"""The breakdown by columns of the test set: what its table, plots and text share."""

from sweeps.display import elided
from sweeps.records.summary import GroupScore
from sweeps.report.view import View

_NAME_WIDTH = 24


def rows_by_column(view: View) -> dict[str, list[GroupScore]]:
    found: dict[str, list[GroupScore]] = {}
    for row in view.summary.breakdown:
        found.setdefault(row.column, []).append(row)
    return found


def group_name(row: GroupScore) -> str:
    return elided(row.group, _NAME_WIDTH)


def describe_groups(view: View) -> list[str]:
    """For each column, where the recommended cell gains and loses. Shown losses come first."""
    sentences = []
    for column, rows in rows_by_column(view).items():
        others = [row for row in rows if row.cell != view.baseline.name]
        cells = [view.cell(name) for name in dict.fromkeys(row.cell for row in others)]
        if cells:
            cell = max(cells, key=lambda cell: (cell is view.use, view.merit(cell)))
            own = [row for row in others if row.cell == cell.name]
            own.sort(key=lambda row: (row.verdict != "worse", row.verdict != "better"))
            name = view.called(cell.name, view.baseline.name)
            opening = f"{name} against the baseline (unclear unless marked)"
            figures = [
                view.signed(r.delta) + f" ({view.verdict(r.verdict)})" * bool(r.sign) for r in own
            ]
        else:
            own, opening = rows, view.label()
            figures = [view.score(row.score) for row in own]
        listed = ", ".join(f"{group_name(r)} {text}" for r, text in zip(own, figures, strict=True))
        sentences.append(f"By {elided(column, _NAME_WIDTH)}, {opening}: {listed}.")
    return sentences
