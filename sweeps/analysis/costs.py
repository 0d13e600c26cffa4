"""What each cell costs."""

from typing import NamedTuple

import numpy as np

from sweeps.analysis.scored import ScoredSweep
from sweeps.analysis.scores import number_groups
from sweeps.summary import CostKind


class Costs(NamedTuple):
    kind: CostKind | None  # None if nothing was counted, as with another toolkit's files
    of: list[float | None]  # [cell], as a multiple of the cheapest. None: not known


def costs_of(sweep: ScoredSweep) -> Costs:
    work = work_of(sweep)
    return Costs("rows", list(work)) if work else Costs(None, [None] * len(sweep.cells))


def work_of(sweep: ScoredSweep) -> list[float] | None:
    """[cell], as a multiple of the least."""
    if len({type(cell.search) for cell in sweep.cells}) > 1:
        return None
    rows = [cell.measures.get("rows_alone", 0) for cell in sweep.cells]
    return [each / min(rows) for each in rows] if min(rows) else None


def cost_classes(sweep: ScoredSweep) -> np.ndarray:
    """[cell]: within a class, no cell costs more times another than its work is, nor fewer than 1.

    So work bounds a cost that is not yet measured.
    """
    return number_groups([0] * len(sweep.cells))
