"""Gets every cell its outputs: from the store where it can, and otherwise from the models."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from sweeps.analysis import check_options
from sweeps.backends import backends_with
from sweeps.backends.base import InMemory
from sweeps.plan import Cell
from sweeps.plan.keys import ModelKeys, RunKeys
from sweeps.run.decode import Models
from sweeps.run.estimate import time_needed
from sweeps.run.launcher import Launcher, recover_shards
from sweeps.run.pace import Pace
from sweeps.run.preview import dry_run_report
from sweeps.run.race import Race
from sweeps.run.reading import Reader
from sweeps.run.replicate_run import ReplicateRun
from sweeps.run.rounds import Rounds, assignments_left
from sweeps.run.store import Store
from sweeps.run.unchanged import auto_device
from sweeps.run.workload import Workload


class Scheduler:
    def __init__(
        self, run: RunKeys, launcher: Launcher | None, in_memory: InMemory | None = None
    ) -> None:
        self.run, self._launcher = run, launcher
        self.models, self.pace = Models(in_memory), Pace(run.time_limit)
        has_store = run.store and (not run.dry_run or Path(run.store).exists())
        self.store_path = Path(run.store) if run.store and has_store else None
        self._part_of: dict[Workload, ReplicateRun] = {}

    def prepare(self, replicates: Sequence[ReplicateRun]) -> None:
        """Load every model and tokenize for it, so that none can fail after hours of decoding.

        One that has read these sentences before, and has not changed, waits until it is needed.
        """
        auto = cache(self._launcher.device if self._launcher else auto_device)
        since_ns = time.time_ns() if self.run.store and self.run.reuse else None
        wanted: dict[ModelKeys, dict[ReplicateRun, list[Cell]]] = {}
        for replicate in replicates:
            for cell in replicate.planned.cells:
                keys = replace(cell.model, langs=replicate.corpus.langs)
                if keys.device == "auto" and backends_with(keys)[0].uses_device:
                    keys = replace(keys, device=auto())
                wanted.setdefault(keys, {}).setdefault(replicate, []).append(cell)

        self._part_of = {}
        for keys in reversed(wanted):  # so that the first to decode is still loaded
            # With a launcher the workers decode, and this machine may have no GPU.
            on_cpu = replace(keys, device="cpu", precision=keys.precision.replace("fp16", "fp32"))
            load = partial(self.models.load, on_cpu if self._launcher else keys)
            for replicate, cells in reversed(wanted[keys].items()):
                reader = Reader(keys, load, replicate.corpus, replicate.lines, since_ns)
                work = Workload(reader, cells, replicate.corpus)
                replicate.workload_of |= dict.fromkeys(work.cells, work)
                self._part_of[work] = replicate
        for (
            replicate
        ) in replicates:  # `baseline` may name settings that only the loaded model decides
            check_options(replicate.planned.analysis, replicate.corpus, replicate.rows())

    def decode(self, replicates: Sequence[ReplicateRun], races: Sequence[Race] = ()) -> None:
        """Until the replicates are finished, the time is up or the user interrupts."""
        replicate_of = self._workloads(replicates)
        with Store(self.store_path) as store:
            if self.run.reuse:
                recover_shards(store)
                _reuse(replicate_of, store)
            try:
                Rounds(
                    replicate_of, self.run, self.models, self._launcher, store, self.pace
                ).decode(races)
            except KeyboardInterrupt:
                if not all(replicate.finished() for replicate in replicates):
                    raise
                self.pace.was_interrupted = True
            finally:
                self.models.release()

    def finished(self, replicates: Sequence[ReplicateRun]) -> list[ReplicateRun]:
        """The replicates, cut down to the sentences that all their cells have."""
        finished = [replicate.first(replicate.finished()) for replicate in replicates]
        if any(replicate.unfinished for replicate in finished):
            has_fingerprints = all(work.fingerprint for work in self._workloads(replicates))
            is_kept = self.run.reuse and self.run.store and has_fingerprints
            cause = "\nInterrupted" if self.pace.was_interrupted else "The time is up"
            ahead = "goes on from here" if is_kept else "starts again, since it reuses nothing"
            print(f"{cause}. Analysing what is finished. Repeating the command {ahead}.")
        return finished

    def dry_run(self, replicates: Sequence[ReplicateRun]) -> None:
        if self.run.reuse:
            with Store(self.store_path) as store:
                _reuse(self._workloads(replicates), store)
        print(dry_run_report(replicates), "", sep="\n", flush=True)
        if not self._launcher:  # whose workers may be nothing like this machine
            print(time_needed(assignments_left(self._workloads(replicates)), self.models, self.run))
        print("This was a dry run: nothing was stored.")

    def _workloads(self, replicates: Sequence[ReplicateRun]) -> dict[Workload, ReplicateRun]:
        """In the order that loads the fewest models."""
        return {
            work: replicate
            for work, replicate in reversed(self._part_of.items())
            if replicate in replicates
        }


def _reuse(workloads: Collection[Workload], store: Store) -> None:
    for workload in workloads:
        workload.reuse(store)
    total = sum(workload.table.choices.size for workload in workloads)
    if stored := total - sum(int(workload.table.absent().sum()) for workload in workloads):
        print(f"{stored:,} of {total:,} outputs come from the store.", flush=True)
