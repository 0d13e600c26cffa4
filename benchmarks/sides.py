"""Each side of a comparison, in a process of its own so that threads and memory stay apart."""

import resource
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any, NamedTuple

import decoding

Cell = tuple[int, float]  # width, alpha


@dataclass(frozen=True)
class Setup:
    model: str
    prompt: str
    peer: str
    device: str
    precision: str
    max_len: int
    sentences: tuple[str, ...]


class Timing(NamedTuple):
    seconds: float  # tokenizing, decoding and detokenizing
    texts: list[list[str]]  # [cell][sentence]
    peak_mb: float  # of the whole process so far, loading included


class Side:
    def __init__(self, kind: type["Ours | Theirs"], setup: Setup) -> None:
        self._process = ProcessPoolExecutor(1, get_context("spawn"), _load, (kind, setup))

    def time(self, *arguments: Any) -> Timing:
        return self._process.submit(_time, *arguments).result()


class Ours:
    def __init__(self, setup: Setup) -> None:
        from decoding.api import warm_up

        self.setup = setup
        self.model = decoding.load_model(
            setup.model, prompt=setup.prompt, device=setup.device, precision=setup.precision
        )
        warm_up(self.model)

    def time(self, cells: Sequence[Cell]) -> tuple[float, list[list[str]]]:
        setup, own = self.setup, self.model.generation
        start = time.perf_counter()
        grid = [
            decoding.resolve(setup.peer, own, beam_size=width, alpha=alpha, max_len=setup.max_len)
            for width, alpha in cells
        ]
        texts = decoding.decode(self.model, setup.sentences, grid).texts
        return time.perf_counter() - start, texts


class Theirs:
    def __init__(self, setup: Setup) -> None:
        from benchmarks.peers import PEERS

        self.setup = setup
        self.peer = PEERS[setup.peer](setup.model, setup.prompt, setup.device, setup.precision)

    def time(self, cell: Cell, tuning: Any) -> tuple[float, list[list[str]]]:
        self.peer.tune(tuning)
        self.peer.translate(["a", "b"], cell[0], cell[1], max_len=2)  # warm, as ours is
        start = time.perf_counter()
        texts = self.peer.translate(self.setup.sentences, *cell, self.setup.max_len).texts
        return time.perf_counter() - start, [texts]


_side: Any = None


def _load(kind: type, setup: Setup) -> None:
    global _side
    _side = kind(setup)


def _time(*arguments: Any) -> Timing:
    seconds, texts = _side.time(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Timing(seconds, texts, peak / 2 ** (20 if sys.platform == "darwin" else 10))
