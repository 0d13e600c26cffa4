"""Which of a row's rough scores must be computed again, for the row to be as good as exact."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from decoding.kernels.compiled import compiled, exp, vectorized
from decoding.kernels.cpu.int8_vocabulary import Rough
from decoding.kernels.cpu.microkernel import FIXED_POINT
from decoding.kernels.cpu.vectors import list_above
from decoding.protocol import Indices

# The standard deviation allowed in the logarithm of the softmax's sum, were the tokens' errors
# independent. They are not quite, and this keeps the real error under 1e-4.
_TOLERANCE = 1.3e-5
_MARGIN = 6  # standard deviations of the least exact token: so far below the best, none is missed
_FEWEST = 16  # best tokens, so that a row's sum is the same in all grids of narrower beams
_DEPTH = 40  # a score further below the best counts as that far, so that no square is denormal


class Shortlists(NamedTuple):
    tokens: NDArray[np.int32]  # [rows, room]: the named ones, then the others in order
    counts: Indices  # 0 for a row that cannot be vouched for
    rest: NDArray  # the logarithm of the sum over all other tokens


def shortlists(
    rough: Rough, vocabulary: int, named: Indices, keeps_first: NDArray, size: int, most: int
) -> Shortlists:
    """Each holds a row's `size` best tokens, and has at most `most` besides the named ones."""
    rows, first = named.shape
    found = Shortlists(
        np.empty((rows, first + most), np.int32), np.zeros(rows, np.int64), np.zeros(rows)
    )
    masses = np.empty(vocabulary, np.float32)
    _choose(*rough, named, keeps_first, max(size, _FEWEST), most, masses, *found)
    return found


@compiled
def _choose(
    scores: NDArray,
    offsets: NDArray,
    errors: NDArray,
    worst: float,
    crowds: NDArray,
    named: NDArray,
    keeps_first: NDArray,
    wanted: int,
    most: int,
    masses: NDArray,
    tokens: NDArray,
    counts: NDArray,
    rest: NDArray,
) -> None:
    for row, error in enumerate(errors):
        own, count = scores[row, : len(masses)], named.shape[1]
        kept = own[named[row, 0]] if keeps_first[row] else -(2**15)
        for place, token in enumerate(named[row]):
            tokens[row, place] = max(token, 0)
            if token >= 0:  # it may be banned, and then the others' sum must stand alone
                own[token] = -(2**15)
        highest = _highest(own)
        if not abs(highest) < 2**15 - 1 - _DEPTH * FIXED_POINT or not error < 1:  # or NaN
            continue
        total = _exponentiate(own, highest, masses) + math.exp((kept - highest) / FIXED_POINT)
        allowed = (_TOLERANCE * total / error) ** 2
        floor = _floor(masses, crowds, wanted, math.exp(_MARGIN * worst * error), allowed, most)
        if not floor:
            continue
        # Errors that average zero in a score raise its exponential.
        unit = highest / FIXED_POINT + offsets[row] - error**2 / 2
        rest[row] = math.log(_sum_to(masses, floor)) + unit
        counts[row] = list_above(masses, floor, tokens[row], count)


@compiled
def _floor(
    masses: NDArray, crowds: NDArray, wanted: int, margin: float, allowed: float, most: int
) -> np.float32:
    """The mass above which tokens are recomputed, or 0 if that would be more than `most`.

    `wanted` masses must be `margin` times it, and the lower ones' squares sum to `allowed` at most.
    """
    too_low, too_high = 2 * math.exp(-_DEPTH), 1 / margin
    floor = min(math.sqrt(allowed) / 12, too_high / 2)
    while floor > too_low and too_high > 1.3 * too_low:
        above, clear, squares = _tally(masses, np.float32(floor), np.float32(floor * margin))
        for place, token in enumerate(crowds[0]):
            squares += crowds[1, place] * masses[token] ** 2 * (masses[token] <= floor)
        is_enough = clear >= wanted and squares <= allowed
        if is_enough and above <= most:
            return np.float32(floor)
        if above > most:
            if not is_enough:
                break
            too_low = floor
        else:
            too_high = floor
            # Guesses, by Zipf's law, at a floor just low enough. Only speed depends on them.
            for_best = 1.0 if clear >= wanted else 0.6 * ((clear + 1) / (wanted + 1)) ** 2
            floor *= min(0.85 * (allowed / squares) ** 0.8, for_best)
        if floor <= too_low:
            floor = math.sqrt(too_low * too_high)
    return np.float32(0)


@vectorized
def _highest(scores: NDArray) -> int:
    highest = scores[0]
    for i in range(len(scores)):
        highest = max(highest, scores[i])
    return highest


@vectorized
def _exponentiate(scores: NDArray, highest: int, masses: NDArray) -> float:
    total, top, unit = np.float32(0), np.float32(highest), np.float32(1 / FIXED_POINT)
    for i in range(len(scores)):
        score = (np.float32(scores[i]) - top) * unit
        masses[i] = mass = exp(score if score > np.float32(-_DEPTH) else np.float32(-_DEPTH))
        total += mass
    return float(total)


@vectorized
def _tally(masses: NDArray, floor: np.float32, high: np.float32) -> tuple[int, int, float]:
    """How many masses exceed `floor`, how many exceed `high`, and the others' sum of squares."""
    above = clear = np.int32(0)
    squares = np.float32(0)
    for i in range(len(masses)):
        mass = masses[i]
        above, clear = np.int32(above + (mass > floor)), np.int32(clear + (mass > high))
        low = np.float32(0) if mass > floor else mass
        squares += low * low
    return int(above), int(clear), float(squares)


@vectorized
def _sum_to(masses: NDArray, floor: np.float32) -> float:
    total = np.float32(0)
    for i in range(len(masses)):
        total += np.float32(0) if masses[i] > floor else masses[i]
    return float(total)
