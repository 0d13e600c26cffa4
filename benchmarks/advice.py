"""Replay the choice of a cell on small test sets, drawn from finished sweeps that are the truth.

python -m benchmarks.advice FOLDER... --draws 100

Regret is how far the chosen cell's true score, less the charge for its cost, lies below the best.
"""

import argparse
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.replay import Sample
from sweeps.analysis.costs import Costs, costs_of
from sweeps.analysis.recommendation import affordable, charged, recommend
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.validity import is_broken
from sweeps.folder import read_folder, read_summary

SIZES = (100, 200, 500)
RULES = ("cheapest unbeaten", "top score", "charged score", "recommended")
_EQUAL_COST = 1.1


def cheapest_unbeaten(sweep: ScoredSweep, costs: Costs, cells: list[int]) -> int:
    """Version 0.2.0's rule: the cheapest cell that no other is shown to beat beyond the margin."""
    cost, margin, merit = [each or 1 for each in costs.of], sweep.margin or 0, sweep.merit

    def is_beaten(cell: int) -> bool:
        pairs = [(cell, rival) for rival in cells if merit[rival] > merit[cell] + margin]
        return any(estimate.sign for estimate in sweep.family.estimates(pairs))

    left = cells
    while True:
        use = next(c for c in left if cost[c] <= min(cost[each] for each in left) * _EQUAL_COST)
        if not is_beaten(use):
            break
        left = [cell for cell in left if merit[cell] > merit[use]]
    first = sweep.baseline
    if first not in cells or cost[first] > cost[use] * _EQUAL_COST or is_beaten(first):
        return use
    noise = max(margin, math.hypot(*sweep.family.errors((first, use))))
    is_level = not sweep.family.estimate(first, use).sign and merit[use] - merit[first] <= noise
    return first if is_level else use


def replay(whole: ScoredSweep, size: int, draws: int) -> dict[str, float]:
    """Means over the draws: each rule's regret, and how the stated bound on the loss fared."""
    costs = costs_of(whole)
    truth, found = charged(whole, costs), defaultdict(list)
    stream = np.random.default_rng(size)
    for _ in range(draws):
        places = stream.integers(len(whole.outputs.lines), size=size).tolist()
        sample = Sample(whole, places, are_draws=True)
        cells = [cell for cell in affordable(sample, costs) if not is_broken(sample, cell)]
        advice = recommend(sample, costs)
        use, plain = whole.names.index(advice.use), max(cells, key=charged(sample, costs).item)
        choices = cheapest_unbeaten(sample, costs, cells), cells[0], plain, use
        for rule, cell in zip(RULES, choices, strict=True):
            found[rule].append(truth.max() - truth[cell])
        loss = whole.merit.max() - whole.merit[use]
        found["loss"].append(loss)
        found["bound"].append(advice.shortfall or 0)
        found["bound holds"].append(loss <= max(advice.shortfall or 0, 0))
    return {name: float(np.mean(values)) for name, values in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="complete sweeps, without a race")
    parser.add_argument("--draws", type=int, default=100)
    given = parser.parse_args()

    def show(name: str, size: int, row: dict[str, float]) -> None:
        figures = " | ".join(f"{value:.3f}" for value in row.values())
        print(f"| {name} | {size} | {figures} |", flush=True)

    print("| grid | inputs |", " | ".join(RULES), "| loss | bound | bound holds |")
    rows: dict[int, list[dict[str, float]]] = defaultdict(list)
    for folder in given.folders:
        options = replace(read_summary(folder).options, baseline=None, cost="work")
        whole = ScoredSweep(read_folder(folder), options, only_deciding=True)
        for size in SIZES:
            rows[size].append(replay(whole, size, given.draws))
            show(f"{folder.name}, {whole.main.metric.label}", size, rows[size][-1])
    for size, own in rows.items():
        show("mean", size, {name: float(np.mean([row[name] for row in own])) for name in own[0]})


if __name__ == "__main__":
    main()
