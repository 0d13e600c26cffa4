"""Seeds: disjoint blocks of one fixed shuffle of a test set.

Subsets drawn independently would overlap, and their standard errors would be too small.
"""

import random
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

from decoding import InputError
from sweeps.records.task import TEXT, Task


def split_seeds(
    line_count: int,
    seeds: int,
    sentences: int | None = None,
    docs: Sequence[str] | None = None,
    task: Task = TEXT,
) -> list[list[int]]:
    """Each seed's 1-based line numbers, ascending.

    Without `sentences` the seeds share the whole set. With `docs` they take whole documents, so
    a seed may hold more than its share.
    """
    for key, value in (("seeds", seeds), ("sentences", sentences)):
        if value is not None and value < 1:
            raise InputError(f"{key}={value} must be at least 1.")
    units = shuffled_units(line_count, docs)
    if len(units) < seeds:
        noun = task.noun if docs is None else task.unit
        raise InputError(
            f"seeds={seeds} needs a {noun} for each seed, and the test set has {len(units):,}."
            + (f" Use seeds={len(units)} or fewer." if units else "")
        )

    before = [0, *accumulate(map(len, units))]  # sentences before each unit
    if sentences is None:
        cuts = _even_cuts(before, seeds)
    else:
        cuts = _cuts(before, seeds, sentences)
        if len(cuts) <= seeds:
            raise InputError(_what_fits(before, seeds, sentences, task, has_docs=docs is not None))
    return _blocks(units, cuts)


def split_evenly(units: Sequence[list[int]], seeds: int) -> list[list[int]]:
    """Seeds for the beginning of a shuffle: as many as it has units for, up to `seeds`."""
    return _blocks(units, _even_cuts([0, *accumulate(map(len, units))], min(seeds, len(units))))


def _blocks(units: Sequence[list[int]], cuts: list[int]) -> list[list[int]]:
    return [sorted(chain(*units[start:end])) for start, end in pairwise(cuts)]


def shuffled_units(line_count: int, docs: Sequence[str] | None) -> list[list[int]]:
    """The lines of each document, or else each line alone, in the order of the fixed shuffle."""
    units: dict[object, list[int]] = {}
    for line, unit in enumerate(range(line_count) if docs is None else docs, start=1):
        units.setdefault(unit, []).append(line)
    stream = random.Random(0)  # Python promises that `random` stays the same, but not `shuffle`
    return sorted(units.values(), key=lambda _: stream.random())


def _even_cuts(before: list[int], seeds: int) -> list[int]:
    cuts = [0]
    for seeds_left in range(seeds, 0, -1):
        taken = before[cuts[-1]]
        end = bisect_left(before, taken + (before[-1] - taken) / seeds_left)
        cuts.append(min(end, len(before) - seeds_left))  # leave a unit for each later seed
    return cuts


def _cuts(before: list[int], seeds: int, size: int) -> list[int]:
    """The edges of as many blocks of at least `size` sentences as fit, up to `seeds`."""
    cuts = [0]
    while len(cuts) <= seeds and before[cuts[-1]] + size <= before[-1]:
        cuts.append(bisect_left(before, before[cuts[-1]] + size))
    return cuts


def _what_fits(before: list[int], seeds: int, sentences: int, task: Task, has_docs: bool) -> str:
    sizes = range(1, before[-1] + 1)
    largest = bisect_left(sizes, True, key=lambda size: len(_cuts(before, seeds, size)) <= seeds)
    fitting_seeds = len(_cuts(before, seeds, sentences)) - 1
    return (
        f"seeds={seeds} with sentences={sentences} needs more than the test set's "
        f"{before[-1]:,} {task.noun}s, as seeds never overlap"
        + (f" and take whole {task.unit}s" if has_docs else "")
        + f". Use sentences={largest} or fewer"
        + (f", or seeds={fitting_seeds}." if fitting_seeds else ".")
    )
