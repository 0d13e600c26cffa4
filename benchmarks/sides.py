"""Each side of a comparison, in a process of its own so that threads and memory stay apart."""

import resource
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from typing import Any, NamedTuple

import decoding
from decoding.choice import by_utility, chrf_utility


class Cell(NamedTuple):
    width: int  # of the beam; with a temperature, the samples that MBR chooses among
    alpha: float = 0.6
    temperature: float | None = None

    def keys(self) -> dict[str, Any]:
        if self.temperature is None:
            return {"beam_size": self.width, "alpha": self.alpha}
        mbr = {"strategy": "mbr", "samples": self.width} if self.width > 1 else {}
        return {"strategy": "sample", "temperature": self.temperature, "top_k": 0} | mbr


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
    texts: list[list[Any]]  # [cell][sentence]: texts, or tokens
    peak_mb: float  # of the whole process so far, loading included


class Side:
    def __init__(self, kind: type, setup: Setup) -> None:
        self._start = partial(ProcessPoolExecutor, 1, get_context("spawn"), _load, (kind, setup))
        self._process = self._start()

    def restart(self) -> None:
        self._process.shutdown()
        self._process = self._start()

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
        model = replace(self.model, network=copy(self.model.network))  # it would keep the prompt
        start = time.perf_counter()
        # A preset's own minimum would replace the checkpoint's.
        limits = {"max_len": setup.max_len} | {key: own[key] for key in own.keys() & {"min_len"}}
        grid = [decoding.resolve(setup.peer, own, **cell.keys(), **limits) for cell in cells]
        texts = decoding.decode(model, setup.sentences, grid).texts
        return time.perf_counter() - start, texts


class Theirs:
    def __init__(self, setup: Setup) -> None:
        from benchmarks.peers import PEERS

        self.setup = setup
        self.peer = PEERS[setup.peer](setup.model, setup.prompt, setup.device, setup.precision)

    def time(
        self, cell: Cell, tuning: Any, count: int | None = None
    ) -> tuple[float, list[list[str]]]:
        self.peer.tune(tuning)
        self._decode(["a", "b"], cell._replace(width=min(cell.width, 2)), 2)  # warm, as ours is
        start = time.perf_counter()
        texts = self._decode(self.setup.sentences[:count], cell, self.setup.max_len)
        return time.perf_counter() - start, [texts]

    def _decode(self, sentences: Sequence[str], cell: Cell, max_len: int) -> list[str]:
        width, alpha, temperature = cell
        if temperature is None:
            return self.peer.translate(sentences, width, alpha, max_len).texts
        texts = self.peer.sample(sentences, width, temperature, max_len).texts
        if width == 1:
            return texts
        pools = (texts[start : start + width] for start in range(0, len(texts), width))
        return [each[by_utility(each, chrf_utility([*dict.fromkeys(each)]))[0]] for each in pools]


_side: Any = None


def _load(kind: type, setup: Setup) -> None:
    global _side
    _side = kind(setup)


def _time(*arguments: Any) -> Timing:
    seconds, texts = _side.time(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Timing(seconds, texts, peak / 2 ** (20 if sys.platform == "darwin" else 10))
