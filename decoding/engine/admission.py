"""Keeping a batch full, and within its memory budget, as sentences end."""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import torch

from decoding.engine.exact import MAX_LEVEL
from decoding.engine.order import first_batch
from decoding.engine.sampling import shortlist_of, stream_of
from decoding.engine.walk import Walk
from decoding.engine.walker import Job
from decoding.errors import InputError
from decoding.hardware import is_out_of_memory
from decoding.kernels.devices import Kernels, kernels_for
from decoding.protocol import Footprint, Model, Source
from decoding.settings import Settings

# Admitting only once this much of the batch is free gives the encoder batches too.
_WORTH_ADMITTING = 0.15
# A batch that memory halved takes six batches to grow back, so that failing again costs little.
_GROWTH_AFTER_FAILURE = 1 / 8


class NoRoom(InputError):
    def __init__(self, jobs: Sequence[Job] = ()) -> None:
        super().__init__()
        self.jobs = jobs  # those that are left

    def __str__(self) -> str:
        return (
            "The device has too little memory for one sentence. Close other programs, use a "
            "smaller width, max_len, prompt or precision, or in place of a GPU use device=cpu."
        )


class Demand:
    """What one sentence is likely to need under a grid."""

    def __init__(self, model: Model, cells: Sequence[Settings]) -> None:
        self.network = model.network
        self.limits = {cell.constraints() for cell in cells}
        # Beams mostly lie within the widest one. Independent streams of samples share little.
        widths = [sum(cell.group_widths) for cell in cells if cell.strategy != "sample"]
        samplers = sorted((c for c in cells if c.strategy == "sample"), key=lambda c: c.n_best)
        draws = {stream_of(cell): cell.n_best for cell in samplers}
        self.rows = min(sum(widths), 1.25 * max(widths, default=0)) + sum(draws.values())
        budgets = [cell.exact_budget for cell in cells if cell.strategy == "exact"]
        self.exact_rows = min(max(budgets, default=0) / 8, MAX_LEVEL)
        kernels = kernels_for(model.network.device)
        self.copies_of_scores = max(_copies_of_scores(cell, kernels) for cell in cells)

    def footprint(self, source: Source) -> Footprint:
        limits = [cell.length_limits(source.length, source.room) for cell in self.limits]
        # Outputs are about as long as their sources, and few run on to the limit.
        likely = max(min(most, max(least, 1.25 * source.length) + 10) for least, most in limits)
        shared, per_row, scores = self.network.footprint(source, int(likely))
        return Footprint(shared, per_row + self.copies_of_scores * scores)


def _copies_of_scores(cell: Settings, kernels: Kernels) -> int:
    if cell.strategy == "sample" and not shortlist_of(cell, kernels):
        return 4  # as they come, its own rows, and on a GPU their weights, plain and padded
    return 2 if cell.strategy == "exact" else 0


def run_jobs(
    model: Model,
    cells: Sequence[Settings],
    jobs: Sequence[Job],
    rows: int,
    memory: float,
    starts_small: bool = False,
) -> Iterator[list[Job]]:
    """After each step, the jobs that it completed. Aims at `rows` rows in `memory` bytes."""
    waiting, demand = deque(jobs), Demand(model, cells)
    slots = min(len(jobs), int(2 * rows / demand.rows) + 1)
    midway = model.network.admits_midway
    first = first_batch(cells, demand.rows, rows, midway) if starts_small else math.inf
    most, growth = first, 1.0  # one more for each job that ends, so it doubles each batch
    while waiting:
        batch = _Admission(Walk(model, cells, slots), waiting, demand, rows, memory, most, growth)
        try:
            yield from batch.run()
            return
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        waiting.extendleft(batch.walk.jobs.values())
        was_alone = min(batch.most_jobs, slots) < 2  # or an earlier crowd may have grown its pools
        most, growth = max(len(batch.walk.jobs) // 2, 1), _GROWTH_AFTER_FAILURE
        del batch
        torch.cuda.empty_cache()  # cuBLAS cannot use what PyTorch keeps
        if was_alone:
            raise NoRoom(list(waiting))


class _Admission:
    def __init__(
        self,
        walk: Walk,
        waiting: deque[Job],
        demand: Demand,
        rows: int,
        memory: float,
        jobs: float,
        growth: float,
    ) -> None:
        self.walk, self.waiting, self.demand = walk, waiting, demand
        self.rows, self.memory = rows, memory
        self.most_jobs, self.growth = jobs, growth  # in flight, and more for each that ends
        self.rows_per_job = demand.rows  # follows what the batch really has
        self.footprints: dict[int, Footprint] = {}  # by the job's index

    def run(self) -> Iterator[list[Job]]:
        walk = self.walk
        while self.waiting or walk.jobs:
            if walk.jobs and not any(job.outputs for job in walk.jobs.values()):
                self.rows_per_job += 0.1 * (len(walk.parents) / len(walk.jobs) - self.rows_per_job)
            done: list[Job] = []
            for job in walk.step(self._admit()):
                del self.footprints[job.index]
                (done.append if walk.is_done(job) else self.waiting.appendleft)(job)
            self.most_jobs += self.growth * len(done)
            yield done

    def _admit(self) -> list[Job]:
        walk = self.walk
        if not self.waiting or (walk.jobs and not walk.network.admits_midway):
            return []
        load = sum(map(self._share, walk.jobs.values()))
        admitted: list[Job] = []
        if load <= 1 - _WORTH_ADMITTING:
            while self.waiting and len(admitted) < len(walk.free_slots):
                load += self._share(self.waiting[0])
                if load > 1 and (walk.jobs or admitted):
                    break
                admitted.append(self.waiting.popleft())
        return admitted

    def _share(self, job: Job) -> float:
        """Of the batch's rows, memory or jobs, whichever is most."""
        if job.index not in self.footprints:
            self.footprints[job.index] = self.demand.footprint(job.source)
        shared, per_row, _ = self.footprints[job.index]
        rows = self.demand.exact_rows if job.outputs else self.rows_per_job  # second pass, or first
        return max(rows / self.rows, (shared + rows * per_row) / self.memory, 1 / self.most_jobs)
