"""Five widths, beside transformers at its best batch size for each."""

import gc
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import torch

import decoding
from benchmarks.peers import Transformers, Tuning
from decoding.protocol import Model

WIDTHS, _ALPHA = (1, 2, 3, 5, 10), 0.6
_SHARES = (1, 2, 4, 8, 16, 32)  # the peer's batch is the sentences over one of these
_Result = TypeVar("_Result")


class Comparison(NamedTuple):
    sentences: int
    ours: float  # seconds
    theirs: float
    batch_sizes: list[int]  # theirs, by width
    equal: float  # the share of outputs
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
    # The five widths take about twice the widest, at two or three batch sizes.
    each = 5 * _at_best(peer, pilot, max(WIDTHS), max_len, tries=1)[0] / len(pilot)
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
    return Comparison(len(sentences), ours, sum(times), list(sizes), sum(equal) / len(equal), peak)


def _at_best(
    peer: Transformers, sentences: Sequence[str], width: int, max_len: int, tries: int = 6
) -> tuple[float, int, list[str]]:
    """Seconds, batch size and texts. Halves the batch until it fits, and then while that helps."""
    runs: list[tuple[float, int, list[str]]] = []
    for size in dict.fromkeys(-(-len(sentences) // share) for share in _SHARES):
        peer.tune(Tuning(size, torch.get_num_threads()))
        try:
            seconds, result = _timed(lambda: peer.translate(sentences, width, _ALPHA, max_len))
        except torch.OutOfMemoryError:
            continue
        runs.append((seconds, size, result.texts))
        if len(runs) == tries or seconds > min(runs)[0]:
            break
    return min(runs)


def _timed(work: Callable[[], _Result]) -> tuple[float, _Result]:
    """Either side ends with texts on the host, so the device has finished."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result
