"""Spreading sentences over a machine's cores."""

import queue
import threading
from collections.abc import Generator, Sequence

import torch

from decoding.engine.admission import Demand, run_jobs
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
    default_threads = torch.get_num_threads()
    cores = cores or default_threads
    rows = _CPU_ROWS if model.network.device == "cpu" else _GPU_ROWS
    memory = memory_mb * 2**20 if memory_mb else _default_memory(model.network.device, cores)
    count = min(cores, _most_workers(model, sources, cells, memory))

    results: queue.SimpleQueue[list[Job] | BaseException | None] = queue.SimpleQueue()
    stop = threading.Event()
    working = count

    def work(jobs: list[Job]) -> None:
        try:
            steps = run_jobs(model, cells, jobs, rows, memory / count)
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

    threads = [
        threading.Thread(target=work, args=(hand,), daemon=True) for hand in _deal(sources, count)
    ]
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


def _most_workers(
    model: Model, sources: Sequence[Source], cells: Sequence[Settings], memory: float
) -> int:
    if model.network.device != "cpu" or not model.network.admits_midway:
        return 1
    demand = Demand(model, cells)
    longest = max(sources, key=lambda source: len(source.tokens))
    fitting = memory / (demand.bytes_per_row(longest) * max(demand.rows, demand.exact_rows))
    useful = len(sources) * demand.rows / _ROWS_WORTH_A_WORKER
    return max(1, int(min(fitting, useful, len(sources))))


def _deal(sources: Sequence[Source], workers: int) -> list[list[Job]]:
    """Longest first, so that short sentences fill the gaps at the end.

    Dealing them out in advance gives every run the same batches.
    """
    order = sorted(range(len(sources)), key=lambda index: -len(sources[index].tokens))
    hands: list[list[Job]] = [[] for _ in range(workers)]
    for place, index in enumerate(order):
        lap, seat = divmod(place, workers)
        hands[-1 - seat if lap % 2 else seat].append(Job(index, sources[index]))
    return hands


def _default_memory(device: str, cores: int) -> float:
    if device.startswith("cuda"):
        return torch.cuda.mem_get_info(device)[0] / 2
    return min(cores * _CPU_MEMORY_PER_CORE, _CPU_MEMORY)
