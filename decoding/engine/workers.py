"""Spreading sentences over a machine's cores."""

import queue
import threading
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace

import torch

from decoding.engine.admission import Demand, run_jobs
from decoding.engine.order import starting_order
from decoding.engine.walker import Job
from decoding.kernels.memory import keep_freed_memory
from decoding.protocol import Model, PreparingNetwork, Source
from decoding.settings import Settings

# Rows per step. More gain nothing on a CPU, and cost cache and memory.
_CPU_ROWS, _GPU_ROWS = 2_048, 16_384
# The default budget on a CPU: this much a core, more if a core's first rows need it, and a cap.
_MEMORY_PER_CORE, _ROWS_TO_MAKE_ROOM_FOR, _CPU_MEMORY = 400 * 2**20, 48, 8 * 2**30
# With fewer rows, a worker would spend its time reading weights: better to split each product.
_ROWS_WORTH_A_WORKER = 24


def run(
    model: Model,
    sources: Sequence[Source],
    cells: Sequence[Settings],
    cores: int | None = None,
    memory_mb: float | None = None,
    in_order: bool = False,
    until: Callable[[], bool] = lambda: False,
) -> Generator[list[Job], None, None]:
    """Jobs, in groups as they are completed. Closing the iterator stops the work.

    On a CPU each core runs its own batch in a thread: that is faster than splitting every small
    operation among the cores, and the hot loops release the GIL.
    """
    keep_freed_memory()
    default_threads = torch.get_num_threads()
    cores = cores or default_threads
    rows = _CPU_ROWS if model.network.device == "cpu" else _GPU_ROWS
    if any(cell.strategy == "sample" for cell in cells):
        rows //= 4  # its many passes over whole scores are faster in the cache
    model = _prepared(model, sources, cores)
    count, memory = _workers_and_memory(model, sources, cells, cores, memory_mb)

    results: queue.SimpleQueue[list[Job] | BaseException | None] = queue.SimpleQueue()
    stop = threading.Event()
    working = count

    def work(jobs: list[Job]) -> None:
        try:
            steps = run_jobs(model, cells, jobs, rows, memory / count, in_order)
            while not (stop.is_set() or until()):
                if torch.get_num_threads() != cores // working:  # take over idle cores
                    torch.set_num_threads(cores // working)
                if (done := next(steps, None)) is None:
                    break
                if done:
                    results.put(done)
            results.put(None)
        except BaseException as error:
            results.put(error)

    hands = _deal(sources, count, in_order)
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


def _prepared(model: Model, sources: Sequence[Source], cores: int) -> Model:
    if not isinstance(model.network, PreparingNetwork):
        return model
    default_threads = torch.get_num_threads()
    torch.set_num_threads(cores)
    try:
        return replace(model, network=model.network.for_sources(sources))
    finally:
        torch.set_num_threads(default_threads)


def _workers_and_memory(
    model: Model,
    sources: Sequence[Source],
    cells: Sequence[Settings],
    cores: int,
    memory_mb: float | None,
) -> tuple[int, float]:
    device, demand = model.network.device, Demand(model, cells)
    shared, per_row, _ = demand.footprint(max(sources, key=lambda source: source.size))
    sentence = shared + per_row * max(demand.rows, demand.exact_rows)
    if memory_mb:
        memory = memory_mb * 2**20
    elif device != "cpu":
        memory = torch.cuda.mem_get_info(device)[0] / 2
    else:
        first_rows = max(sentence, (shared / demand.rows + per_row) * _ROWS_TO_MAKE_ROOM_FOR)
        memory = min(cores * max(_MEMORY_PER_CORE, first_rows), _CPU_MEMORY)
        if isinstance(model.network, PreparingNetwork):
            memory = min(memory, model.network.batch_memory or memory)
    if device != "cpu" or not model.network.admits_midway:
        return 1, memory
    useful = len(sources) * demand.rows / _ROWS_WORTH_A_WORKER
    return max(1, int(min(cores, len(sources), useful, memory / sentence + 1e-6))), memory


def _deal(sources: Sequence[Source], workers: int, in_order: bool) -> list[list[Job]]:
    """Dealing them out in advance gives every run the same batches."""
    hands: list[list[Job]] = [[] for _ in range(workers)]
    for place, index in enumerate(starting_order(sources, in_order)):
        lap, seat = divmod(place, workers)
        hands[-1 - seat if lap % 2 else seat].append(Job(index, sources[index]))
    return hands
