"""What each cell costs, and which cells must be timed before one can be chosen."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sweeps.analysis.cell_scores import number_groups
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.validity import is_broken
from sweeps.backends import backend_of, by_backend
from sweeps.backends.base import Backend
from sweeps.records.outputs import CellOutputs
from sweeps.records.summary import CostKind

# For each cost that is timed, the measure that holds a cell's seconds for one input.
SECONDS: dict[CostKind, str] = {"throughput": "seconds_in_batches", "latency": "seconds_alone"}


class Costs(NamedTuple):
    kind: CostKind | None  # None if nothing was counted, as with another toolkit's files
    of: list[float | None]  # [cell], as a multiple of the cheapest. None: not known


def costs_of(sweep: ScoredSweep) -> Costs:
    """Under `auto`, a sweep with no times at all is costed by what was counted."""
    kind, seconds = timed_kind(sweep), _seconds(sweep)
    if kind and seconds:
        least = min(seconds.values())
        cells = range(len(sweep.cells))
        return Costs(kind, [seconds[cell] / least if cell in seconds else None for cell in cells])
    work = work_of(sweep)
    is_counted = any(backend.counts_search for backend in _backends(sweep))
    if not work or sweep.options.cost in SECONDS or (max(work) == 1 and not is_counted):
        return Costs(None, [None] * len(sweep.cells))
    return Costs(
        "work" if _has_work(sweep) else next((b.cost_unit for b in _backends(sweep)), "rows"),
        [None if cell in sweep.beside else own for cell, own in enumerate(work)],
    )


def work_of(sweep: ScoredSweep) -> list[float] | None:
    """[cell], as a multiple of the least. Model rows, unless every model's size is known."""
    measure = "work" if _has_work(sweep) else "rows_alone"
    if measure != "work" and len(_backends(sweep)) > 1:
        return None  # one backend's rows are no measure of another's
    counts = [own.measures.get(measure, 0) * sweep.draws(n) for n, own in enumerate(sweep.cells)]
    least = min(count for cell, count in enumerate(counts) if cell not in sweep.beside)
    return [max(count / least, 1.0) for count in counts] if least else None


def timed_kind(sweep: ScoredSweep) -> CostKind | None:
    """The cost that is wanted, if it is one that must be timed."""
    cost = sweep.options.cost
    if cost == "auto":
        return "throughput" if _uncounted(sweep) else None
    return None if cost == "work" else cost


def cost_classes(sweep: ScoredSweep) -> np.ndarray:
    """[cell]: within a class, no cell costs more times another than its work is, nor fewer than 1.

    So work bounds a cost that is not yet measured.
    """
    is_timed = timed_kind(sweep)
    return number_groups([is_timed and (_runner(cell), _width(cell)) for cell in sweep.cells])


def least_costs(sweep: ScoredSweep, costs: Costs) -> list[float]:
    """[cell]: its cost or, if it was not timed, that of one with less work which runs alike."""
    least = [cost or 1.0 for cost in costs.of]
    for cells in _alike(sweep, _effort(sweep)) if costs.kind in SECONDS else ():
        for cheaper, cell in pairwise(cells):
            least[cell] = costs.of[cell] or least[cheaper]
    return least


def cells_to_time(sweep: ScoredSweep) -> list[int]:
    """The baseline, the best, and of the cells that run alike, the cheapest and the choosable."""
    wanted, effort = {sweep.baseline, sweep.best}, _effort(sweep)
    for cells in _alike(sweep, effort):
        wanted |= {cells[0], *_choosable(sweep, cells, effort)}
    return sorted(wanted - {*sweep.beside})


def why_not_costed(sweep: ScoredSweep) -> str | None:
    """Why there can be no choice: it needs a time that nobody measured."""
    kind, seconds = timed_kind(sweep), _seconds(sweep)
    if not kind or (sweep.options.cost == "auto" and not seconds):
        return None
    untimed = [cell for cell in cells_to_time(sweep) if cell not in seconds]
    if not untimed:
        return None
    name = sweep.names[untimed[0]]
    lacking = f"{name} was not timed" if seconds else "the cells were not timed together"
    return (
        f"The choice depends on {kind}, and {lacking}. "
        f"Run the sweep with these options and cost={kind}, or choose by cost=work."
    )


def cost_caveat(sweep: ScoredSweep) -> str | None:
    """What the costs leave out, if `auto` would have timed the cells and they were not."""
    uncounted = _uncounted(sweep)
    if sweep.options.cost != "auto" or not uncounted or _seconds(sweep):
        return None
    return f"These cells were not timed together, so the choice ignores the cost of {uncounted}."


def _effort(sweep: ScoredSweep) -> list[float]:
    """[cell]: among cells that run alike, time rises with it, and no faster."""
    work = work_of(sweep) or [1.0] * len(sweep.cells)
    return [own * _width(cell) for own, cell in zip(work, sweep.cells, strict=True)]


def _alike(sweep: ScoredSweep, effort: list[float]) -> list[list[int]]:
    """The cells that run alike, from cheap to dear."""
    alike: dict[object, list[int]] = {}
    for cell in sorted(range(len(effort)), key=lambda cell: (effort[cell], -sweep.merit[cell])):
        alike.setdefault(_runner(sweep.cells[cell]), []).append(cell)
    return list(alike.values())


def _choosable(sweep: ScoredSweep, cells: list[int], effort: list[float]) -> Iterator[int]:
    """Those that no other beats at every time that it could take."""
    leaders: list[int] = []
    for cell in cells:
        is_better = not leaders or sweep.merit[cell] > sweep.merit[leaders[-1]]
        if is_better and not is_broken(sweep, cell):
            leaders.append(cell)
    best = -math.inf
    for cell in reversed(leaders):
        charged = sweep.merit[cell] - (sweep.margin or 0) * math.log2(effort[cell])
        if charged >= best or sweep.options.max_cost:  # which may rule out the dearer ones
            yield cell
        best = max(best, charged)


def _uncounted(sweep: ScoredSweep) -> str | None:
    """What differs between the cells, and takes time that their work does not show."""
    cells = [cell for cell in sweep.cells if cell.search]
    for key in ("precision", "device", *["model"] * (not _has_work(sweep))):
        if len({cell.settings.get(key) for cell in cells}) > 1:
            return f"each {key}"
    has_budget = bool(sweep.options.max_cost)
    must_time = (
        backend.must_time({search.canonical() for search in own}, has_budget)
        for backend, own in by_backend(cell.search for cell in cells)
    )
    return "each search" if any(must_time) else None


def _runner(cell: CellOutputs) -> tuple[object, ...]:
    """Equal for cells that run the same code."""
    runner = tuple(map(cell.settings.get, ("model", "precision", "device", "preset")))
    if cell.search is None:
        return runner
    backend = backend_of(cell.search)
    chosen_by = map(cell.settings.get, backend.choosing_keys)
    return *runner, *chosen_by, *backend.code_path(cell.search.canonical())


def _width(cell: CellOutputs) -> int:
    """What multiplies its time, and is not in its work."""
    return backend_of(cell.search).effort(cell.search.canonical()) if cell.search else 1


def _seconds(sweep: ScoredSweep) -> dict[int, float]:
    """By cell. Joined sweeps have `timed_in` only if all were timed alike."""
    kind = timed_kind(sweep)
    if not (kind and "timed_in" in sweep.outputs.provenance):
        return {}
    found = (cell.measures.get(SECONDS[kind]) for cell in sweep.cells)
    return {cell: own * sweep.draws(cell) for cell, own in enumerate(found) if own}


def _has_work(sweep: ScoredSweep) -> bool:
    costed = (own for cell, own in enumerate(sweep.cells) if cell not in sweep.beside)
    return all("work" in cell.measures for cell in costed)


def _backends(sweep: ScoredSweep) -> list[Backend]:
    return [backend for backend, _ in by_backend(cell.search for cell in sweep.cells)]
