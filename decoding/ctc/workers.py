"""Many clips under many cells: the model takes one clip at a time, and searches run beside it."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import cast

import torch

from decoding.audio import AudioSource
from decoding.ctc.model import Acoustics, Frames
from decoding.ctc.search import Grid
from decoding.ctc.settings import CtcSettings
from decoding.hardware import usable_cores
from decoding.outputs import Finished, Hypothesis, Output
from decoding.protocol import Source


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
    grid, default_threads = Grid(acoustics.labels, cells), torch.get_num_threads()
    cores, is_closed = cores or usable_cores(), False

    def search(index: int, frames: Frames) -> Finished | None:
        found = grid.search(frames, lambda: is_closed or until())
        if found is None:
            return None
        rows = len(frames)  # every cell needs all of them, and nothing else of the model
        outputs = [Output(tuple(_hypothesis(*each) for each in ranked), rows) for ranked in found]
        return Finished(index, outputs, rows)

    waiting: deque[Future[Finished | None]] = deque()
    torch.set_num_threads(cores)
    with ThreadPoolExecutor(cores, "ctc") as pool:
        try:
            for index, source in enumerate(sources):
                if until():
                    break
                frames = acoustics.frames(cast(AudioSource, source), kept, reuse)
                waiting.append(pool.submit(search, index, frames))
                while waiting and (waiting[0].done() or len(waiting) > 2 * cores):
                    yield from filter(None, [waiting.popleft().result()])
            yield from filter(None, (each.result() for each in waiting))
        finally:
            is_closed = True
            torch.set_num_threads(default_threads)


def _hypothesis(text: bytes, score: float) -> Hypothesis:
    """Many labellings spell one text, so its tokens are its bytes."""
    return Hypothesis(tuple(text), score, score, False, text.decode(errors="replace"))
