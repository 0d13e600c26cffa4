"""Each row's best few tokens and their log-probabilities."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from decoding.kernels.compiled import compiled, exp, vectorized

# The best k tokens lie in the k chunks with the highest maxima, so only those are searched.
CHUNK = 64


class Shortlist(NamedTuple):
    """Both are [rows, size + len(always)]. Unused places hold minus infinity."""

    tokens: NDArray[np.int64]
    logprobs: NDArray[np.float64]


def shortlist(scores: Tensor, normalized: bool, size: int, always: tuple[int, ...]) -> Shortlist:
    """The `size` best tokens, best first, then those of `always` that are not among them.

    Of equal scores the lower token comes first, which `torch.topk` does not promise.
    """
    size = min(size, scores.shape[1])
    select = _select_on_cpu if scores.is_cpu else _select_on_any_device
    tokens, logprobs = select(scores, normalized, size, always)
    listed = (tokens[:, :size, None] == tokens[:, None, size:]) & (
        logprobs[:, :size, None] > -np.inf
    )
    logprobs[:, size:][listed.any(axis=1)] = -np.inf
    return Shortlist(tokens, logprobs)


def _select_on_any_device(
    scores: Tensor, normalized: bool, size: int, always: tuple[int, ...]
) -> Shortlist:
    rows, vocabulary = scores.shape
    padded = functional.pad(scores, (0, -vocabulary % CHUNK), value=-torch.inf)
    maxima = padded.view(rows, -1, CHUNK).amax(dim=2)
    chunks = maxima.argsort(descending=True, stable=True)[:, :size].sort().values
    tokens = (chunks[:, :, None] * CHUNK + torch.arange(CHUNK, device=scores.device)).flatten(1)
    order = padded.gather(1, tokens).argsort(descending=True, stable=True)[:, :size]
    extra = torch.tensor(always, dtype=torch.int64).to(scores.device, non_blocking=True)
    tokens = torch.cat([tokens.gather(1, order), extra.expand(rows, -1)], dim=1)
    logprobs = padded.gather(1, tokens).double()
    if not normalized:
        logprobs -= scores.logsumexp(dim=1, keepdim=True)
    logprobs = logprobs.nan_to_num(nan=-torch.inf, neginf=-torch.inf)
    both = torch.stack([tokens.double(), logprobs]).cpu().numpy()  # the step's one synchronization
    return Shortlist(both[0].astype(np.int64), both[1])


def _select_on_cpu(
    scores: Tensor, normalized: bool, size: int, always: tuple[int, ...]
) -> Shortlist:
    tokens = np.zeros((len(scores), size + len(always)), np.int64)
    tokens[:, size:] = always
    logprobs = np.full(tokens.shape, -np.inf)
    _select(scores.contiguous().numpy(), normalized, size, tokens, logprobs)
    return Shortlist(tokens, logprobs)


@compiled
def _select(
    scores: NDArray, normalized: bool, size: int, tokens: NDArray, logprobs: NDArray
) -> None:
    """One pass for the maxima and one for the softmax's sum, while the row is in the cache."""
    maxima = np.empty(-(-scores.shape[1] // CHUNK), np.float32)
    for row in range(len(scores)):
        values, best, best_tokens = scores[row], logprobs[row, :size], tokens[row, :size]
        _chunk_maxima(values, maxima)
        for chunk in range(len(maxima)):
            if maxima[chunk] > best[-1]:
                _insert(best, best_tokens, maxima[chunk], chunk)
        highest, floor = best[0], best[-1]
        if highest == -np.inf:
            continue
        best[:] = -np.inf
        for chunk in range(len(maxima)):
            if maxima[chunk] >= floor:
                for token in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(values))):
                    if values[token] >= floor and values[token] > best[-1]:
                        _insert(best, best_tokens, values[token], token)
        total = 0.0 if normalized else highest + np.log(_sum_exp(values, np.float32(highest)))
        for place in range(tokens.shape[1]):
            value = logprobs[row, place] if place < size else values[tokens[row, place]]
            logprobs[row, place] = value - total


@compiled
def _insert(best: NDArray, labels: NDArray, value: float, label: int) -> None:
    place = len(best) - 1
    while place > 0 and value > best[place - 1]:
        best[place], labels[place] = best[place - 1], labels[place - 1]
        place -= 1
    best[place], labels[place] = value, label


@compiled
def _chunk_maxima(values: NDArray, maxima: NDArray) -> None:
    # Integer maxima are vectorized and float ones are not, so compare the bits, made monotonic.
    bits, maxima_bits = values.view(np.int32), maxima.view(np.int32)
    whole = len(values) // CHUNK
    for chunk in range(whole):
        highest = np.int32(-(2**31))
        for offset in range(CHUNK):
            highest = max(highest, _monotonic(bits[np.uint64(chunk * CHUNK + offset)]))
        maxima_bits[chunk] = _monotonic(highest)
    if whole < len(maxima):
        maxima[whole] = -np.inf
        for token in range(whole * CHUNK, len(values)):
            maxima[whole] = max(maxima[whole], values[token])


@compiled
def _monotonic(bits: np.int32) -> np.int32:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@vectorized
def _sum_exp(values: NDArray, highest: np.float32) -> float:
    total = 0.0
    for start in range(0, len(values), 1024):  # short float32 sums lose no small terms
        part, block = np.float32(0), values[start : start + 1024]
        for index in range(len(block)):
            part += exp(block[index] - highest)
        total += float(part)
    return total
