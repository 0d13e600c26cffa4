"""Which combinations of the swept values are cells: all, those that move together, or a sample.

A grid is the product of its dimensions. A dimension lists the values that some keys take jointly:
one swept key, the keys of one group of `together`, or those of the list `cells`.
"""

import itertools
import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from decoding import InputError
from sweeps.display import counted, has_settings, spelled
from sweeps.plan.keys import GridKeys

MAX_CELLS = 10_000
_DRAWS_PER_CELL = 100  # before giving up on a grid of mostly impossible combinations

Place = dict[str, Any]  # a value for each of some swept keys
Dimension = list[Place]


def dimensions_of(
    swept: dict[str, list[Any]], listed: Dimension, grid: GridKeys
) -> list[Dimension]:
    """Outermost first: the listed cells, and then each group where its first key was typed."""
    grouped = [key for group in grid.together for key in group]
    for key in grouped:
        if key not in swept:
            raise InputError(f"together names {key}, which is not swept. Give it several values.")
        if grouped.count(key) > 1:
            raise InputError(f"together names {key} twice. Put all that move with it in one list.")
    for key in (key for key in keys_of(listed) if key in swept):
        raise InputError(f"{key} is swept, and cells sets it too. Leave it out of one of them.")

    dimensions = [listed] * bool(listed)
    group_of = {key: group for group in grid.together for key in group}
    for group in dict.fromkeys(group_of.get(key, (key,)) for key in swept):
        if len({len(swept[key]) for key in group}) > 1:
            sizes = ", ".join(f"{key} has {counted(len(swept[key]), 'value')}" for key in group)
            raise InputError(f"Keys that move together need equally many values: {sizes}.")
        rows = zip(*(swept[key] for key in group), strict=True)
        dimensions.append([dict(zip(group, row, strict=True)) for row in rows])
    return list(map(_distinct, dimensions))


def keys_of(places: Iterable[Place]) -> list[str]:
    return list(dict.fromkeys(key for place in places for key in place))


def _distinct(places: Iterable[Place]) -> list[Place]:
    """`alpha=0,0.0` is one place."""
    return list({spelled(sorted(place.items())): place for place in places}.values())


def every_place(dimensions: Sequence[Dimension]) -> list[Place]:
    refuse_above_limit(math.prod(map(len, dimensions)), " random_cells=500 would try 500 of them.")
    return list(map(_merged, itertools.product(*dimensions)))


def random_places(
    dimensions: Sequence[Dimension],
    grid: GridKeys,
    whole: Collection[str],
    named: Sequence[str],
    is_possible: Callable[[Place], bool],
) -> list[Place]:
    """A sample in the grid's order. A larger one with the same seed includes it.

    Each value of the keys in `whole` gets the same sample. It holds the grid's first cell and the
    `named` ones, since the others are compared with those.
    """
    count = grid.random_cells or 0
    drawn = [i for i, each in enumerate(dimensions) if not set(keys_of(each)) & set(whole)]
    kept = [i for i in range(len(dimensions)) if i not in drawn]
    sizes = [len(dimensions[i]) for i in drawn]
    repeats = math.prod(len(dimensions[i]) for i in kept)
    refuse_above_limit(min(count, math.prod(sizes)) * repeats)

    def spread(draw: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """Its positions in all dimensions, for each combination of the kept ones."""
        for rest in itertools.product(*(range(len(dimensions[i])) for i in kept)):
            yield tuple(at for _, at in sorted(zip(drawn + kept, draw + rest, strict=True)))

    def place(positions: tuple[int, ...]) -> Place:
        return _merged(each[at] for each, at in zip(dimensions, positions, strict=True))

    first = (0,) * len(drawn)
    sample = {tuple(_position(dimensions[i], name) for i in drawn) for name in named}
    draws = itertools.islice(_shuffled(sizes, grid.random_cells_seed), _DRAWS_PER_CELL * count)
    for draw in itertools.chain([first], draws):
        if len(sample) >= count:
            break
        if all(is_possible(place(positions)) for positions in spread(draw)):
            sample.add(draw)
    # If none is possible, the first cell's error says why.
    return list(map(place, sorted(each for draw in sample or [first] for each in spread(draw))))


def refuse_above_limit(cells: int, remedy: str = "") -> None:
    if cells > MAX_CELLS:
        raise InputError(f"The grid has {cells:,} cells and the limit is {MAX_CELLS:,}.{remedy}")


def _merged(places: Iterable[Place]) -> Place:
    return {key: value for place in places for key, value in place.items()}


def _position(dimension: Dimension, name: str) -> int:
    return next((i for i, at in enumerate(dimension) if has_settings(at, name, partly=True)), 0)


def _shuffled(sizes: Sequence[int], seed: int) -> Iterator[tuple[int, ...]]:
    """Every combination once, in random order, without ever listing them."""
    stream, total = random.Random(seed), math.prod(sizes)
    seen: set[tuple[int, ...]] = set()
    while len(seen) < total:
        # Of the module's methods, only `random` promises the same numbers in every Python.
        draw = tuple(int(stream.random() * size) for size in sizes)
        if draw not in seen:
            seen.add(draw)
            yield draw
