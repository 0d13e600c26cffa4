"""Spreading sentences over a machine's cores."""

import queue
import threading
from collections.abc import Generator, Sequence

import torch

from decoding.engine.admission import rows_per_sentence, run_jobs
from decoding.engine.walker import Job
from decoding.protocol import Model, Source
from decoding.settings import Settings

# Rows per step. More gain nothing on a CPU, and cost cache and memory.
_CPU_ROWS, _GPU_ROWS = 240, 16_384
_CPU_MEMORY_PER_CORE, _CPU_MEMORY = 2**30, 8 * 2**30
# With fewer rows, a worker would spend its time reading weights: better to split each product.
_ROWS_WORTH_A_WORKER = 24


def run(
    model: Model,
    sources: Sequence[Source],
    cells: Sequence[Settings],
    cores: int | None = None,
    memory_mb: float | None = None,
) -> Generator[list[Job], None, None]:
    """Jobs, in groups as they are completed. Closing the iterator stops the work.

    On a CPU each core runs its own batch in a thread: that is faster than splitting every small
    operation among the cores, and the hot loops release the GIL.
    """
    on_cpu = model.network.device == "cpu"
    default_threads = torch.get_num_threads()
    cores = cores or default_threads
    useful = int(len(sources) * rows_per_sentence(cells) / _ROWS_WORTH_A_WORKER)
    count = (
        max(1, min(cores, useful, len(sources))) if on_cpu and model.network.admits_midway else 1
    )
    memory = memory_mb * 2**20 if memory_mb else _default_memory(model.network.device, cores)

    # Longest first, so that short sentences fill the gaps at the end. Dealing them out in advance
    # gives every run the same batches.
    order = sorted(range(len(sources)), key=lambda index: -len(sources[index].tokens))
    hands: list[list[Job]] = [[] for _ in range(count)]
    for place, index in enumerate(order):
        lap, seat = divmod(place, count)
        hands[-1 - seat if lap % 2 else seat].append(Job(index, sources[index]))

    results: queue.SimpleQueue[list[Job] | BaseException | None] = queue.SimpleQueue()
    stop = threading.Event()
    working = count

    def work(jobs: list[Job]) -> None:
        try:
            steps = run_jobs(model, cells, jobs, _CPU_ROWS if on_cpu else _GPU_ROWS, memory / count)
            while not stop.is_set():
                if torch.get_num_threads() != cores // working:  # take over idle cores
                    torch.set_num_threads(cores // working)
                if (done := next(steps, None)) is None:
                    break
                if done:
                    results.put(done)
            results.put(None)
        except BaseException as error:
            results.put(error)

    threads = [threading.Thread(target=work, args=(hand,), daemon=True) for hand in hands]
    for thread in threads:
        thread.start()
    try:
        while working:
            result = results.get()
            if isinstance(result, BaseException):
                raise result
            if result is None:
                working -= 1
            else:
                yield result
    finally:
        stop.set()
        for thread in threads:
            thread.join()
        torch.set_num_threads(default_threads)


def _default_memory(device: str, cores: int) -> float:
    if device.startswith("cuda"):
        return torch.cuda.mem_get_info(device)[0] / 2
    return min(cores * _CPU_MEMORY_PER_CORE, _CPU_MEMORY)
