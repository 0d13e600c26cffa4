"""Replay races on a finished sweep's outputs, each in another order of its sentences.

python -m benchmarks.race FOLDER --replays 200
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.replay import Sample
from sweeps.analysis.costs import costs_of
from sweeps.analysis.race_rule import looks, losers
from sweeps.analysis.recommendation import recommend
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.folder import read_folder, read_summary
from sweeps.records.outputs import DroppedCell


def replay(whole: ScoredSweep, seed: int) -> list[DroppedCell]:
    unit = whole.design.unit
    rank = np.random.default_rng(seed).permutation(whole.design.units)[unit]
    order, ends = np.argsort(rank, kind="stable").tolist(), looks(np.bincount(rank).tolist())
    dropped: list[DroppedCell] = []
    for end in ends:
        dropped = dropped + losers(Sample(whole, sorted(order[:end]), dropped), len(ends))
    return dropped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a complete sweep, without a race")
    parser.add_argument("--replays", type=int, default=200)
    parser.add_argument("--advised", type=int, default=40, help="replays that also recommend")
    given = parser.parse_args()

    whole = ScoredSweep(read_folder(given.folder), read_summary(given.folder).options, True)
    merit, margin = dict(zip(whole.names, whole.merit, strict=True)), whole.margin or 0
    use, sentences = recommend(whole, costs_of(whole)).use, len(whole.outputs.lines)
    winners = {name for name in merit if merit[name] >= whole.merit.max() - margin}
    found: dict[str, list[float]] = defaultdict(list)
    for seed in range(given.replays):
        dropped = replay(whole, seed)
        gone = {cell.name for cell in dropped}
        spared = sum(1 - cell.dropped_after / sentences for cell in dropped)
        found["no cell within the margin of the full grid's top score is dropped"].append(
            winners.isdisjoint(gone)
        )
        found["the full grid's recommended cell is not dropped"].append(use not in gone)
        found["cells dropped"].append(len(gone) / len(merit))
        found["outputs spared"].append(spared / len(merit))
        if seed < given.advised:  # which takes longer than the race itself
            left = Sample(whole, list(range(sentences)), dropped)
            own = recommend(left, costs_of(left)).use
            found["the same cell is recommended"].append(own == use)
    print(f"{len(merit):,} cells on {sentences:,} sentences")
    for name, values in found.items():
        print(f"{np.mean(values):7.1%} in {len(values)} replays: {name}")


if __name__ == "__main__":
    main()
