"""Keeping a batch full, and within its memory budget, as sentences end."""

from collections import deque
from collections.abc import Iterator, Sequence

import torch

from decoding.engine.exact import MAX_LEVEL
from decoding.engine.sampling import stream_of
from decoding.engine.walk import Walk
from decoding.engine.walker import Job
from decoding.errors import InputError
from decoding.protocol import Model, Source
from decoding.settings import Settings

# Admitting only once this much of the batch is free gives the encoder batches too.
_WORTH_ADMITTING = 0.15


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

    def bytes_per_row(self, source: Source) -> int:
        limits = [cell.length_limits(source.length, source.room) for cell in self.limits]
        # Outputs are about as long as their sources, and few run on to the limit.
        likely = max(min(most, max(least, 1.25 * source.length) + 10) for least, most in limits)
        return self.network.bytes_per_row(source, int(likely))


def run_jobs(
    model: Model, cells: Sequence[Settings], jobs: Sequence[Job], rows: int, memory: float
) -> Iterator[list[Job]]:
    """After each step, the jobs that it completed. Aims at `rows` rows in `memory` bytes."""
    waiting, demand = deque(jobs), Demand(model, cells)
    slots = min(len(jobs), int(2 * rows / demand.rows) + 1)
    while waiting:
        walk = Walk(model.network, model.rules, cells, slots)
        try:
            yield from _Admission(walk, waiting, demand, rows, memory).run()
        except torch.OutOfMemoryError:
            if not (slots := len(walk.jobs) // 2):
                raise InputError(
                    "The device has too little memory for one sentence. "
                    "Use a smaller width, max_len or precision."
                ) from None
            waiting.extendleft(walk.jobs.values())


class _Admission:
    def __init__(
        self, walk: Walk, waiting: deque[Job], demand: Demand, rows: int, memory: float
    ) -> None:
        self.walk, self.waiting, self.demand = walk, waiting, demand
        self.rows, self.memory = rows, memory
        self.rows_per_job = demand.rows  # follows what the batch really has
        self.row_shares: dict[int, float] = {}  # of the batch, that one row of each job takes
        self.exact_shares: dict[int, float] = {}  # that each job on its second pass takes

    def run(self) -> Iterator[list[Job]]:
        walk = self.walk
        while self.waiting or walk.jobs:
            if walk.jobs and not self.exact_shares:
                self.rows_per_job += 0.1 * (len(walk.parents) / len(walk.jobs) - self.rows_per_job)
            done: list[Job] = []
            for job in walk.step(self._admit()):
                del self.row_shares[job.index]
                self.exact_shares.pop(job.index, None)
                (done.append if walk.is_done(job) else self.waiting.appendleft)(job)
            yield done

    def _admit(self) -> list[Job]:
        walk = self.walk
        load = sum(self.row_shares.values()) * self.rows_per_job + sum(self.exact_shares.values())
        if walk.jobs and (load > 1 - _WORTH_ADMITTING or not walk.network.admits_midway):
            return []
        admitted: list[Job] = []
        while self.waiting and len(admitted) < len(walk.free_slots):
            job = self.waiting[0]
            share = max(1 / self.rows, self.demand.bytes_per_row(job.source) / self.memory)
            exact_share = share * self.demand.exact_rows if job.outputs else 0
            load += share * self.rows_per_job + exact_share
            if load > 1 and self.row_shares:
                break
            self.row_shares[job.index] = share
            if exact_share:
                self.exact_shares[job.index] = exact_share
            admitted.append(self.waiting.popleft())
        return admitted
