"""Five widths, beside transformers at its best batch size for each."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

import torch

import decoding
from benchmarks.peers import Transformers, Tuning
from decoding.protocol import Model
from decoding.transformer.network import TransformerNetwork

WIDTHS, _ALPHA = (1, 2, 3, 5, 10), 0.6
_Run = tuple[float, int, list[str]]  # seconds, batch size and texts
_Result = TypeVar("_Result")


class Comparison(NamedTuple):
    sentences: int
    ours: float  # seconds
    theirs: float
    batch_sizes: list[int]  # theirs, by width
    equal: float  # the share of outputs
    is_fast: bool  # on the fast decoder, and not the general adapter
    peak_mb: float | None  # ours, beyond the weights; only a GPU tells


def five_widths(model: Model, sentences: Sequence[str], max_len: int, memory_mb: float) -> list:
    grid = [
        decoding.resolve(
            "transformers", model.generation, beam_size=w, alpha=_ALPHA, max_len=max_len
        )
        for w in WIDTHS
    ]
    return decoding.decode(model, sentences, grid, memory_mb=memory_mb).texts


def compare(
    model: Model,
    peer: Transformers,
    sentences: Sequence[str],
    max_len: int,
    memory_mb: float,
    seconds: float,
) -> Comparison:
    """On as many of the sentences as should take about that long. Both sides are warm."""
    pilot = sentences[: max(len(sentences) // 8, 1)]
    peer.tune(Tuning(len(pilot), torch.get_num_threads()))
    peer.translate(pilot[:2], 2, _ALPHA, 2)
    # The five widths take about twice the widest, and each runs three or four times.
    each = 7 * next(_by_batch_size(peer, pilot, max(WIDTHS), max_len))[0] / len(pilot)
    sentences = sentences[: max(int(seconds / each), len(pilot))]
    times, sizes, expected = zip(
        *(_at_best(peer, sentences, w, max_len) for w in WIDTHS), strict=True
    )

    five_widths(model, sentences, max_len, memory_mb)  # compiles the kernels, and checks them
    gc.collect()
    if is_cuda := model.network.device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats()
        weights = torch.cuda.memory_allocated()
    ours, found = _timed(lambda: five_widths(model, sentences, max_len, memory_mb))
    peak = (torch.cuda.max_memory_allocated() - weights) / 2**20 if is_cuda else None
    equal = [
        a == b for cells in zip(found, expected, strict=True) for a, b in zip(*cells, strict=True)
    ]
    is_fast, share = isinstance(model.network, TransformerNetwork), sum(equal) / len(equal)
    return Comparison(len(sentences), ours, sum(times), list(sizes), share, is_fast, peak)


def _at_best(peer: Transformers, sentences: Sequence[str], width: int, max_len: int) -> _Run:
    """Halves the batch while that helps. The best runs again, now that its shapes are known."""
    runs: list[_Run] = []
    for run in _by_batch_size(peer, sentences, width, max_len):
        runs.append(run)
        if run > min(runs):
            break
    return min([*runs, *islice(_by_batch_size(peer, sentences, width, max_len, min(runs)[1]), 1)])


def _by_batch_size(
    peer: Transformers, sentences: Sequence[str], width: int, max_len: int, size: int = 0
) -> Iterator[_Run]:
    """From `size`, or all the sentences, down by halves. Batches that do not fit are left out."""
    largest = size or len(sentences)
    for halvings in range(largest.bit_length()):
        peer.tune(Tuning(size := -(-largest // 2**halvings), torch.get_num_threads()))
        try:
            seconds, result = _timed(lambda: peer.translate(sentences, width, _ALPHA, max_len))
        except torch.OutOfMemoryError:
            continue
        yield seconds, size, result.texts


def _timed(work: Callable[[], _Result]) -> tuple[float, _Result]:
    """Either side ends with texts on the host, so the device has finished."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result
