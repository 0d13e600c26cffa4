"""A sampling seed is noise, never a choice: cells that differ only in it are one row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from decoding import InputError
from decoding.settings import CHOICES
from sweeps.display import label
from sweeps.records.options import AnalysisOptions

SEED = "sampling_seed"


def without_seed(name: str) -> str:
    return re.sub(rf"(?:^|[\s,]+){SEED}=\d+", "", name).strip(" ,")


def row_name(name: str, settings: Mapping[str, Any]) -> str:
    """What a cell and its other seeds are called together."""
    return without_seed(name) or label(settings, ["strategy"])


def seed_table(cells: Sequence[tuple[str, Mapping[str, Any]]]) -> dict[int, dict[str, int]]:
    """[seed][row] -> cell. Empty unless some cells differ only in their seed, and every row that
    samples has every seed. Any other row is the same under all of them."""
    if any("file" in settings for _, settings in cells):  # another toolkit's files
        return {}
    rows: dict[str, dict[int, int]] = {}
    drawing = set()
    for cell, (name, settings) in enumerate(cells):
        row = row_name(name, settings)
        rows.setdefault(row, {}).setdefault(settings.get(SEED, 0), cell)
        strategy, candidates = settings.get("strategy"), settings.get("candidates", "samples")
        if strategy == "sample" or (strategy in CHOICES and candidates == "samples"):
            drawing.add(row)
    seeds = dict.fromkeys(seed for row, own in rows.items() if row in drawing for seed in own)
    if len(rows) == len(cells) or any(len(rows[row]) < len(seeds) for row in drawing):
        return {}
    return {
        seed: {row: own.get(seed, min(own.values())) for row, own in rows.items()}
        for seed in seeds or [cells[0][1].get(SEED, 0)]
    }


def refuse_named_seeds(options: AnalysisOptions) -> None:
    for name in filter(None, chain([options.baseline], *options.compare)):
        if without_seed(name) != name.strip(" ,"):
            raise InputError(
                f"{name} names a seed, but each row is the mean over all values of {SEED}. "
                f"Leave {SEED} out of baseline and compare."
            )


def without_seeds(options: AnalysisOptions) -> AnalysisOptions:
    """A sweep's own options, from when its seeds were cells."""
    pairs = ((without_seed(first), without_seed(second)) for first, second in options.compare)
    compare = tuple(pair for pair in dict.fromkeys(pairs) if all(pair) and pair[0] != pair[1])
    return replace(options, baseline=without_seed(options.baseline or "") or None, compare=compare)
