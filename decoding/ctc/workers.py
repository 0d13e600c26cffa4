"""Many clips under many cells: each core takes a clip through the model and the searches."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Semaphore
from typing import cast

import torch

from decoding.audio import AudioSource
from decoding.ctc.model import Acoustics
from decoding.ctc.search import Grid
from decoding.ctc.settings import CtcSettings
from decoding.hardware import usable_cores, use_threads
from decoding.outputs import Finished, Hypothesis, Output
from decoding.protocol import Source

_SECONDS_AT_ONCE = 300  # of audio in the model, whose memory grows with them


def run_ctc(
    acoustics: Acoustics,
    sources: Sequence[Source],
    cells: Sequence[CtcSettings],
    cores: int | None,
    until: Callable[[], bool],
    kept: Path | None,
    reuse: bool,
) -> Generator[Finished, None, None]:
    """In order. Clips share no batch, since padding changes many models' scores."""
    grid, cores, is_closed = Grid(acoustics.labels, cells), cores or usable_cores(), False
    clips = cast(Sequence[AudioSource], sources)
    # Threads that split one clip wait for each other at every operator, long on a busy machine.
    at_once = min(cores, len(clips), int(_SECONDS_AT_ONCE / max(1, *(c.seconds for c in clips))))
    at_once = max(at_once, 1) if acoustics.device == "cpu" else 1
    in_model = Semaphore(at_once)

    def search(index: int) -> Finished | None:
        with in_model:
            if is_closed or until():
                return None
            frames = acoustics.frames(clips[index], kept, reuse)
        found = grid.search(frames, lambda: is_closed or until())
        if found is None:
            return None
        rows = len(frames)  # every cell needs all of them, and nothing else of the model
        outputs = [Output(tuple(_hypothesis(*each) for each in ranked), rows) for ranked in found]
        return Finished(index, outputs, rows)

    waiting: deque[Future[Finished | None]] = deque()
    with ExitStack() as ending:
        ending.callback(torch.set_num_threads, torch.get_num_threads())
        pool = ThreadPoolExecutor(cores, "ctc", use_threads, (cores // at_once,))
        ending.enter_context(pool)
        try:
            for index in range(len(clips)):
                if until():
                    break
                waiting.append(pool.submit(search, index))
                while waiting and (waiting[0].done() or len(waiting) > 2 * cores):
                    yield from filter(None, [waiting.popleft().result()])
            yield from filter(None, (each.result() for each in waiting))
        finally:
            is_closed = True


def _hypothesis(text: bytes, score: float) -> Hypothesis:
    """Many labellings spell one text, so its tokens are its bytes."""
    return Hypothesis(tuple(text), score, score, False, text.decode(errors="replace"))
