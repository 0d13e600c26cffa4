"""Keeping a batch full, and within its memory budget, as sentences end."""

from collections import deque
from collections.abc import Iterator, Sequence

import torch

from decoding.engine.exact import MAX_LEVEL
from decoding.engine.walk import Walk
from decoding.engine.walker import Job
from decoding.errors import InputError
from decoding.protocol import Model
from decoding.settings import Settings

# Admitting only once this much of the batch is free gives the encoder batches too.
_WORTH_ADMITTING = 0.15


def rows_per_sentence(cells: Sequence[Settings]) -> float:
    """A first guess at how many prefixes of one sentence are live at once."""
    widths = [
        cell.n_best if cell.strategy == "sample" else sum(cell.group_widths) for cell in cells
    ]
    return min(sum(widths), 1.25 * max(widths))


def run_jobs(
    model: Model, cells: Sequence[Settings], jobs: Sequence[Job], rows: int, memory: float
) -> Iterator[list[Job]]:
    """After each step, the jobs that it completed. Aims at `rows` rows in `memory` bytes."""
    waiting = deque(jobs)
    while waiting:
        batch = _Batch(model, cells, waiting, rows, memory)
        try:
            yield from batch.run()
        except torch.OutOfMemoryError:
            if len(batch.walk.jobs) <= 1:
                raise InputError(
                    "The device has too little memory for one sentence. "
                    "Use a smaller width, max_len or precision."
                ) from None
            waiting.extendleft(batch.walk.jobs.values())
            rows = max(1, int(len(batch.walk.jobs) * batch.expected_rows / 2))
        del batch  # its memory, before the next one takes any


class _Batch:
    def __init__(
        self, model: Model, cells: Sequence[Settings], waiting: deque[Job], rows: int, memory: float
    ) -> None:
        self.network, self.waiting, self.rows, self.memory = model.network, waiting, rows, memory
        self.expected_rows = rows_per_sentence(cells)
        self.limits = {cell.constraints() for cell in cells}
        budgets = [cell.exact_budget for cell in cells if cell.strategy == "exact"]
        self.exact_rows = min(max(budgets, default=0) / 8, MAX_LEVEL)
        slots = min(len(waiting), int(2 * rows / self.expected_rows) + 1)
        self.walk = Walk(model.network, model.rules, cells, slots)
        self.shares: dict[int, float] = {}  # of the batch, that one row of each job takes
        self.exact_share: dict[int, float] = {}

    def run(self) -> Iterator[list[Job]]:
        walk = self.walk
        while self.waiting or walk.jobs:
            admitted = self._admit()
            running = len(walk.jobs)
            if running and not self.exact_share:
                self.expected_rows += 0.1 * (len(walk.parents) / running - self.expected_rows)
            done: list[Job] = []
            for job in walk.step(admitted):
                del self.shares[job.index]
                self.exact_share.pop(job.index, None)
                (done.append if walk.is_done(job) else self.waiting.appendleft)(job)
            yield done

    def _admit(self) -> list[Job]:
        if not self.waiting or (self.walk.jobs and not self.network.admits_midway):
            return []
        load = sum(self.shares.values()) * self.expected_rows + sum(self.exact_share.values())
        if self.walk.jobs and load > 1 - _WORTH_ADMITTING:
            return []
        admitted: list[Job] = []
        while self.waiting and len(admitted) < len(self.walk.free_slots):
            job = self.waiting[0]
            share = self._share_of_a_row(job)
            extra = share * self.exact_rows if job.outputs else 0  # on its second pass
            load += share * self.expected_rows + extra
            if load > 1 and self.shares:
                break
            self.shares[job.index] = share
            if extra:
                self.exact_share[job.index] = extra
            admitted.append(self.waiting.popleft())
        return admitted

    def _share_of_a_row(self, job: Job) -> float:
        source = job.source
        limits = [cell.length_limits(source.length, source.room) for cell in self.limits]
        # Outputs are about as long as their sources, and few run on to the limit.
        likely = max(min(most, max(least, 1.25 * source.length) + 10) for least, most in limits)
        return max(1 / self.rows, self.network.bytes_per_row(source, int(likely)) / self.memory)
