"""Spreading sentences over a machine's cores, or over the batches that share a GPU."""

import math
import queue
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace

import torch

from decoding.engine.admission import Demand, NoRoom, run_jobs
from decoding.engine.order import starting_order
from decoding.engine.walker import Job
from decoding.hardware import (
    explaining_gpu_errors,
    is_out_of_memory,
    usable_cores,
    use_threads,
    without_autocast,
)
from decoding.kernels.cpu.threads import own_cores
from decoding.kernels.devices import kernels_for
from decoding.kernels.gpu.turns import Turns
from decoding.kernels.memory import keep_freed_memory
from decoding.protocol import Model, PreparingNetwork, Source
from decoding.settings import Settings

# Rows per step. More gain nothing on a CPU, and cost cache and memory.
_CPU_ROWS, _GPU_ROWS = 2_048, 16_384
# The default budget on a CPU: this much a core, more if a core's first rows need it, and a cap.
_MEMORY_PER_CORE, _ROWS_TO_MAKE_ROOM_FOR, _CPU_MEMORY = 400 * 2**20, 48, 8 * 2**30
# With fewer rows, a worker would spend its time reading weights: better to split each product.
_ROWS_WORTH_A_WORKER = 24
# A core does about so many multiplications in twice the time that a step holds the GIL.
_WORK_WORTH_A_STEP = 5e8
# On a GPU, a step of fewer rows is mostly the launching of operators, which each batch repeats.
_GPU_BATCHES, _ROWS_WORTH_A_GPU_BATCH = 2, 512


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
    operation among the cores, and the hot loops release the GIL. On a GPU two batches take turns.
    """
    keep_freed_memory()
    default_threads = torch.get_num_threads()
    cores = cores or usable_cores()
    kernels = kernels_for(model.network.device)
    with explaining_gpu_errors(model.network.device):
        turns = None if kernels.is_cpu else Turns(model.network.device, memory_mb)
    rows, turn = (_GPU_ROWS, turns.taken) if turns else (_CPU_ROWS, nullcontext)
    if any(cell.strategy == "sample" for cell in cells):
        rows //= 4  # its many passes over whole scores are faster in the cache

    results: queue.SimpleQueue[list[Job] | BaseException | None] = queue.SimpleQueue()
    stop = threading.Event()

    def work(jobs: list[Job], share: int) -> None:
        try:
            use_threads(cores if turns else cores // share)
            with turn():
                steps = run_jobs(model, cells, jobs, rows, memory / share, in_order)
                while not (stop.is_set() or until()):
                    own_cores.set(cores // working)
                    if (done := next(steps, None)) is None:
                        break
                    if done:
                        results.put(done)
            results.put(None)
        except BaseException as error:
            results.put(error)

    def start(jobs: list[Job], share: int) -> None:
        thread = threading.Thread(target=work, args=(jobs, share), daemon=True)
        thread.start()
        ending.callback(thread.join)
        ending.callback(stop.set)

    with explaining_gpu_errors(model.network.device), ExitStack() as ending:
        ending.enter_context(kernels.settings())
        ending.callback(torch.set_num_threads, default_threads)
        with turn(), without_autocast(model.network.device):
            model = _prepared(model, sources, cores)
        working, memory = _workers_and_memory(model, sources, cells, cores, memory_mb, turns)
        order = starting_order(sources, in_order, model.network.admits_midway)
        is_shared, crowded_out = working > 1, list[Job]()
        for hand in _deal(sources, order, working):
            start(hand, working)
        while working:
            result = results.get()
            if isinstance(result, list):
                yield result
                continue
            if isinstance(result, NoRoom) and is_shared:  # the others may hold the memory
                crowded_out += result.jobs
            elif result is not None:
                raise result
            working -= 1
            if crowded_out and not working:
                working, is_shared = 1, False
                start(crowded_out, 1)
                crowded_out = []


def _prepared(model: Model, sources: Sequence[Source], cores: int) -> Model:
    if not isinstance(model.network, PreparingNetwork):
        return model
    torch.set_num_threads(cores)
    for _ in range(2):
        try:
            return replace(model, network=model.network.for_sources(sources))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        torch.cuda.empty_cache()  # cuBLAS cannot use what PyTorch keeps
    raise NoRoom


def _workers_and_memory(
    model: Model,
    sources: Sequence[Source],
    cells: Sequence[Settings],
    cores: int,
    memory_mb: float | None,
    turns: Turns | None,
) -> tuple[int, float]:
    demand = Demand(model, cells)
    shared, per_row, _ = demand.footprint(max(sources, key=lambda source: source.size))
    sentence = shared + per_row * max(demand.rows, demand.exact_rows)
    rows = len(sources) * demand.rows
    most, worthwhile = min(cores, _most_workers(model, rows)), _ROWS_WORTH_A_WORKER
    if turns:
        most, worthwhile, memory = _GPU_BATCHES, _ROWS_WORTH_A_GPU_BATCH, turns.for_batches
    elif memory_mb:
        memory = memory_mb * 2**20
    else:
        first_rows = max(sentence, (shared / demand.rows + per_row) * _ROWS_TO_MAKE_ROOM_FOR)
        memory = min(cores * max(_MEMORY_PER_CORE, first_rows), _CPU_MEMORY)
        if isinstance(model.network, PreparingNetwork):
            memory = min(memory, model.network.batch_memory or memory)
    if not model.network.admits_midway:
        return 1, memory
    return max(1, int(min(most, len(sources), rows / worthwhile, memory / sentence + 1e-6))), memory


def _most_workers(model: Model, rows: float) -> float:
    """Each worker's arithmetic in a step must outlast all the workers' turns with the GIL.

    More workers would add steps and wait for each other, so further cores split the products.
    """
    if model.size is None:
        return math.inf
    turns_a_row = (model.size.decoder + model.size.projection) / _WORK_WORTH_A_STEP
    return max(2, min(math.sqrt(rows * turns_a_row), _CPU_ROWS * turns_a_row))


def _deal(sources: Sequence[Source], order: Sequence[int], workers: int) -> list[list[Job]]:
    """Dealing them out in advance gives every run the same batches."""
    hands: list[list[Job]] = [[] for _ in range(workers)]
    for place, index in enumerate(order):
        lap, seat = divmod(place, workers)
        hands[-1 - seat if lap % 2 else seat].append(Job(index, sources[index]))
    return hands
