"""The summary's tables as flat records, for machines."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, to_builtins

from sweeps.report.view import View

_ESTIMATE = "delta seed_se se ci_low ci_high"
_OPTIONAL = ("replicates", "dropped")


def flat_records(view: View) -> dict[str, list[dict[str, Any]]]:
    """Each table's rows, unrounded."""

    def records(rows: Sequence[Struct], first_columns: str) -> list[dict[str, Any]]:
        order = dict.fromkeys(first_columns.split())
        found = [order | row for row in to_builtins(rows)]
        for row in () if view.replicates else found:
            del row["replicate_se"]
        return found

    summary = view.summary
    tables = {
        "cells": [
            {"name": cell.name}
            | {axis: view.grid.value(i, axis) for axis in view.grid.axes}
            | cell.metrics
            | {"same_as": cell.same_as, "cost": cell.cost, "cost_kind": summary.cost_kind}
            for i, cell in enumerate(view.cells)
        ],
        "seeds": [
            {"name": cell.name, "seed": seed + 1, "sentences": len(lines)}
            | {metric: scores[seed] for metric, scores in cell.per_seed.items()}
            for cell in view.cells
            for seed, lines in enumerate(summary.seed_lines)
        ],
        "replicates": [
            {"replicate": each.name, "name": cell.name, view.main: score, "delta": delta}
            for each in summary.replicates
            for cell, score, delta in zip(
                view.cells, each.scores, view.changes_in(each, view.cells), strict=True
            )
        ],
        "comparisons": records(
            summary.comparisons,
            f"baseline cell metric {_ESTIMATE} p p_holm changed verdict axis requested",
        ),
        "interactions": records(
            summary.interactions,
            f"axis from to other other_from other_to at metric {_ESTIMATE} p p_holm verdict",
        ),
        "breakdown": records(
            summary.breakdown, f"column group sentences cell score length_ratio {_ESTIMATE}"
        ),
        "source_length": records(
            summary.by_source_length.rows,
            f"shortest longest sentences cell score length_ratio {_ESTIMATE}",
        ),
        "dropped": [
            {"name": cell.name}
            | {axis: cell.settings.get(axis) for axis in summary.axes}
            | {key: value for key, value in vars(cell).items() if key != "settings"}
            for cell in summary.dropped
        ],
    }
    return {name: rows for name, rows in tables.items() if rows or name not in _OPTIONAL}
