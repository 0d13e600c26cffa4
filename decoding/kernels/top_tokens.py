"""All that a beam needs of a row's scores, gathered while each tile of them is in the cache."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import compiled, exp, vectorized
from decoding.protocol import Indices

# The best k tokens lie in the k groups with the highest maxima, so only those are searched.
_GROUP = 64


class Summary(NamedTuple):
    """A small vocabulary for each row, with the same softmax as the whole one.

    First come the *named* tokens, which a constraint may act on, then the best others in any
    order. The last column of `values` stands for all the rest together. Unused places hold minus
    infinity.
    """

    tokens: NDArray[np.int64]  # [rows, named + size]
    values: NDArray[np.float64]  # [rows, named + size + 1]


def blank_summary(named: Indices, size: int) -> Summary:
    tokens = np.zeros((len(named), named.shape[1] + size), np.int64)
    tokens[:, : named.shape[1]] = named
    return Summary(tokens, np.full((len(named), tokens.shape[1] + 1), -np.inf))


def padded(summary: Summary, places: int) -> Summary:
    """With room for more of the best tokens."""
    tokens, values = summary
    wider = blank_summary(tokens, places)
    wider.values[:, : tokens.shape[1]], wider.values[:, -1] = values[:, :-1], values[:, -1]
    return wider


def summarize(tiles: Iterable[Tensor], named: Indices, size: int) -> Summary:
    """`tiles` are [rows, some tokens], in the vocabulary's order. They are overwritten.

    `named` has distinct tokens for each row, and -1 in unused places. Of equal scores the lower
    token is kept, which `torch.topk` does not promise.
    """
    tokens, values = blank_summary(named, size)
    totals, maxima, first_token = np.zeros(len(named)), np.empty(_GROUP, np.float32), 0
    for tile in tiles:
        _absorb(tile.contiguous().numpy(), first_token, size, tokens, values, totals, maxima)
        first_token += tile.shape[1]
    values[:, -1] += np.log(np.maximum(totals, 1))
    return with_the_rest_apart(Summary(tokens, values), size)


def with_the_rest_apart(summary: Summary, size: int) -> Summary:
    """So far the last column sums all but the named tokens. Take the `size` best out of it."""
    best, others = summary.values[:, -1 - size : -1], summary.values[:, -1]
    with np.errstate(divide="ignore", invalid="ignore"):
        others += np.log1p(-np.fmin(np.exp(best - others[:, None]).sum(axis=1), 1))
    return summary


def ranked(tokens: NDArray, values: NDArray) -> tuple[NDArray, NDArray]:
    """A summary's tokens and their values, best first."""
    tokens, values = tokens.copy(), values[:, :-1].copy()
    _sort(tokens, values)
    return tokens, values


@compiled
def _absorb(
    tile: NDArray,
    first_token: int,
    size: int,
    tokens: NDArray,
    values: NDArray,
    totals: NDArray,
    maxima: NDArray,
) -> None:
    """The last of `values` is the highest score so far, and the unit of the softmax's `totals`."""
    for row in range(len(tile)):
        scores = tile[row]
        for place, token in enumerate(tokens[row, :-size]):
            if 0 <= token - first_token < len(scores):
                values[row, place] = scores[token - first_token]
                scores[token - first_token] = -np.inf
        best, best_tokens = values[row, -1 - size : -1], tokens[row, -size:]
        highest = _keep_best(scores, first_token, best, best_tokens, maxima)
        if highest > values[row, -1]:
            totals[row] *= np.exp(values[row, -1] - highest)
            values[row, -1] = highest
        totals[row] += _sum_exp(scores, np.float32(values[row, -1]))


@compiled
def _keep_best(
    scores: NDArray, first_token: int, heap: NDArray, tokens: NDArray, maxima: NDArray
) -> float:
    """Returns the highest score that entered the heap."""
    _group_maxima(scores, maxima)
    floor, highest = heap[0], -np.inf
    if floor == -np.inf and len(heap) <= _GROUP:
        floor = _kth_highest(maxima, len(heap))
    for group in range(_GROUP):
        if maxima[group] >= floor:
            for column in range(group, len(scores), _GROUP):
                score, token = scores[column], first_token + column
                if score >= floor and _is_worse(heap[0], tokens[0], score, token):
                    _sink(heap, tokens, 0, score, token)
                    floor, highest = max(floor, heap[0]), max(highest, score)
    return highest


@vectorized
def _group_maxima(scores: NDArray, maxima: NDArray) -> None:
    """A group is every 64th column, so that groups are compared side by side in a vector."""
    maxima[:] = -np.inf
    whole = len(scores) - len(scores) % (4 * _GROUP)
    for start in range(0, whole, 4 * _GROUP):  # four at a time, to store a quarter as often
        four = scores[start:]
        for group in range(_GROUP):
            first = max(four[group], four[group + _GROUP])
            second = max(four[group + 2 * _GROUP], four[group + 3 * _GROUP])
            maxima[group] = max(maxima[group], max(first, second))
    for column in range(whole, len(scores)):
        maxima[column % _GROUP] = max(maxima[column % _GROUP], scores[column])


@vectorized
def _kth_highest(maxima: NDArray, k: int) -> float:
    """By counting, which has no branches to mispredict."""
    kth = -np.inf
    for maximum in maxima:
        as_high = np.int32(0)
        for group in range(_GROUP):
            as_high = np.int32(as_high + (maxima[group] >= maximum))
        kth = max(kth, maximum if as_high >= k else -np.inf)
    return kth


@compiled
def _sort(tokens: NDArray, values: NDArray) -> None:
    """Each row, by heapsort."""
    for row in range(len(tokens)):
        heap, own, used = values[row], tokens[row], 0
        for place in range(len(heap)):  # under a wide beam, most rows leave most places unused
            if heap[place] > -np.inf:
                value, token = heap[place], own[place]
                heap[place], own[place] = heap[used], own[used]
                heap[used], own[used], used = value, token, used + 1
        heap = heap[:used]
        for place in range(len(heap) // 2 - 1, -1, -1):
            _sink(heap, own, place, heap[place], own[place])
        for last in range(len(heap) - 1, 0, -1):
            value, token = heap[last], own[last]
            heap[last], own[last] = heap[0], own[0]
            _sink(heap[:last], own, 0, value, token)


@compiled
def _sink(heap: NDArray, tokens: NDArray, place: int, value: float, token: int) -> None:
    """Replace one item of a heap whose root is its worst."""
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap):
            child += _is_worse(heap[child + 1], tokens[child + 1], heap[child], tokens[child])
        if not _is_worse(heap[child], tokens[child], value, token):
            break
        heap[place], tokens[place], place = heap[child], tokens[child], child
    heap[place], tokens[place] = value, token


@compiled
def _is_worse(value: float, token: int, other_value: float, other_token: int) -> bool:
    return (value < other_value) | ((value == other_value) & (token > other_token))


@vectorized
def _sum_exp(scores: NDArray, highest: np.float32) -> float:
    total = 0.0
    for start in range(0, len(scores), 1024):  # short float32 sums lose no small terms
        part, block = np.float32(0), scores[start : start + 1024]
        for index in range(len(block)):
            part += exp(block[index] - highest)
        total += float(part)
    return total
