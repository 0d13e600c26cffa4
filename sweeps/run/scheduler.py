"""Gets every cell its outputs, from the store or by decoding.

Decoding follows the fixed shuffle, so that what is finished is always a fair sample.
One model on one test set keeps its batch running from the first sentence to the last. The work is
cut into turns only to share it among several, to end in time, or for a race to look at the scores.
"""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from decoding.errors import DecoderFailed
from sweeps.analysis import check_options
from sweeps.backends import backends_with
from sweeps.backends.base import InMemory
from sweeps.plan import Cell
from sweeps.plan.keys import ModelKeys, RunKeys
from sweeps.run.estimate import forecast, time_needed
from sweeps.run.launcher import Launcher, recover_shards
from sweeps.run.model_outputs import ModelOutputs
from sweeps.run.model_slot import Assignment, DecodedSource, ModelSlot
from sweeps.run.pace import Pace
from sweeps.run.preview import dry_run_report
from sweeps.run.progress import DecodingProgress, costs_of
from sweeps.run.race import Race
from sweeps.run.replicate_run import ReplicateRun
from sweeps.store.database import Store
from sweeps.store.freshness import auto_device
from sweeps.store.input_keys import EncodedTestSet

Queue = dict[ModelOutputs, ReplicateRun]  # in the order that loads the fewest models


class Scheduler:
    def __init__(
        self, run: RunKeys, launcher: Launcher | None, in_memory: InMemory | None = None
    ) -> None:
        self.run, self._launcher = run, launcher
        self.models, self.pace = ModelSlot(in_memory), Pace(run.time_limit)
        self.failure: DecoderFailed | None = None  # to raise once what is finished is analysed
        has_store = run.store and (not run.dry_run or Path(run.store).exists())
        self.store_path = Path(run.store) if run.store and has_store else None

    def prepare(self, replicates: list[ReplicateRun], later: Sequence[ReplicateRun] = ()) -> Queue:
        """Load every model and tokenize for it, so that none can fail after hours of decoding.

        One that has read these sentences before, and has not changed, waits until it is needed.
        The `later` replicates are checked too, and are not queued.
        """
        auto = cache(self._launcher.device if self._launcher else auto_device)
        since_ns = time.time_ns() if self.run.store and self.run.reuse else None
        wanted: dict[ModelKeys, dict[ReplicateRun, list[Cell]]] = {}
        for replicate in (*replicates, *later):
            for cell in replicate.planned.cells:
                keys = replace(cell.model, langs=replicate.corpus.langs)
                if keys.device == "auto" and backends_with(keys)[0].uses_device:
                    keys = replace(keys, device=auto())
                wanted.setdefault(keys, {}).setdefault(replicate, []).append(cell)

        queue: Queue = {}
        for keys in reversed(wanted):  # so that the first to decode is still loaded
            here = keys
            if self._launcher and backends_with(keys)[0].uses_device:
                # The workers decode, and this machine may have no GPU.
                here = replace(keys, device="cpu", precision=keys.precision.replace("fp16", "fp32"))
            load = partial(self.models.load, here)
            for replicate, cells in reversed(wanted[keys].items()):
                reader = EncodedTestSet(keys, load, replicate.corpus, replicate.lines, since_ns)
                work = ModelOutputs(reader, cells, replicate.corpus)
                replicate.workload_of |= dict.fromkeys(work.cells, work)
                queue[work] = replicate
        for each in replicates:  # `baseline` may name settings that only the loaded model decides
            check_options(each.planned.analysis, each.corpus, each.rows())
        return {work: each for work, each in reversed(queue.items()) if each not in later}

    def dry_run(self, queue: Queue, replicates: Sequence[ReplicateRun]) -> None:
        with Store(self.store_path) as store:
            self._reuse(queue, store)
        print(dry_run_report(replicates), "", sep="\n", flush=True)
        spending, others = forecast(_left(queue), self.models)
        if spending:
            print(spending)
        if not self._launcher and (others or not spending):  # workers may be unlike this machine
            print(time_needed(others, self.models, self.run))
        print("This was a dry run: nothing was stored.")

    def decode(self, queue: Queue, races: Sequence[Race] = ()) -> None:
        """Until all is finished, the time is up or the user interrupts."""
        with Store(self.store_path) as store:
            if self.run.reuse:
                recover_shards(store)
            self._reuse(queue, store)
            try:
                self._take_turns(queue, races, store)
            except KeyboardInterrupt:
                if not all(replicate.finished() for replicate in queue.values()):
                    raise
                self.pace.was_interrupted = True
            except DecoderFailed as error:
                replicates = list(queue.values())
                if self._is_kept(replicates) or not all(each.finished() for each in replicates):
                    raise
                self.failure, self.pace.was_interrupted = error, True
            finally:
                self.models.release()

    def finished(self, replicates: Sequence[ReplicateRun]) -> list[ReplicateRun]:
        """The replicates, cut down to the sentences that all their cells have."""
        finished = [replicate.first(replicate.finished()) for replicate in replicates]
        if any(replicate.unfinished for replicate in finished):
            is_kept = self._is_kept(replicates)
            cause = "\nInterrupted" if self.pace.was_interrupted else "The time is up"
            cause = "The decoder failed" if self.failure else cause
            ahead = "goes on from here" if is_kept else "starts again, since it reuses nothing"
            print(f"{cause}. Analysing what is finished. Repeating the command {ahead}.")
        return finished

    def _is_kept(self, replicates: Sequence[ReplicateRun]) -> bool:
        has_fingerprints = all(work.fingerprint for each in replicates for work in each.workloads)
        return bool(self.run.reuse and self.run.store and has_fingerprints)

    def _reuse(self, queue: Queue, store: Store) -> None:
        for work in queue if self.run.reuse else ():
            work.reuse(store)
        total = sum(work.lacking().size for work in queue)
        if stored := total - sum(int(work.lacking().sum()) for work in queue):
            print(f"{stored:,} of {total:,} outputs come from the store.", flush=True)

    def _take_turns(self, queue: Queue, races: Sequence[Race], store: Store) -> None:
        out_of = 0
        while True:
            stops = {replicate: len(replicate.lines) for replicate in queue.values()}
            for race in races:
                race.catch_up()
                stops |= race.next_look
            if self.pace.is_up() or not (assignments := _left(queue)):
                return
            out_of = out_of or len(costs_of(assignments))
            noun = next(iter(stops)).corpus.task.noun
            with DecodingProgress(assignments, self.pace.deadline, out_of, noun) as progress:
                while not self.pace.is_up() and (goals := self._next_goals(queue, stops)):
                    self._take_turn(queue, goals, store, progress)

    def _next_goals(self, queue: Queue, stops: dict[ReplicateRun, int]) -> dict[ModelOutputs, int]:
        """How much of the shuffle each is to finish next: the same for all, as far as they may."""
        behind = {each: done for each, stop in stops.items() if (done := each.finished()) < stop}
        if not behind:
            return {}
        waiting = {
            work: count
            for work, replicate in queue.items()
            if replicate in behind and (count := len(replicate.assignments(work, stops[replicate])))
        }
        finished = min(behind.values())
        takers = 1 if self._launcher else sum(waiting.values())  # its workers get all at once
        goal = finished + self.pace.next_sentences(finished, takers, self.models.switch_seconds)
        order = list(waiting)
        if self.models.holds(order[-1].keys):
            order.reverse()
        if takers > 1 and not (self.pace.is_known or self.pace.has_limit):
            # This turn only measures the speed, which is not worth loading another model for.
            order = [next(work for work in order if queue[work].assignments(work, goal))]
        return {work: int(min(goal, stops[queue[work]])) for work in order}

    def _take_turn(
        self, queue: Queue, goals: dict[ModelOutputs, int], store: Store, progress: DecodingProgress
    ) -> None:
        work: list[tuple[ModelOutputs, Assignment]] = []
        seconds: list[float] = []

        def receive(index: int, done: DecodedSource) -> None:
            work[index][0].receive(done, store)
            seconds.append(done.seconds)
            progress.advance(done.entry.source)

        for workload, goal in goals.items():
            replicate = queue[workload]
            if self.run.reuse:  # another test set may have had the same sentences
                for assignment in replicate.assignments(workload, goal):
                    workload.reuse(store, assignment.sources)
            for assignment in replicate.assignments(workload, goal):
                work.append((workload, assignment))
                if not (self._launcher or self.pace.is_up()):
                    stream = self.models.decode(assignment, self.run, self.pace.is_up)
                    with closing(stream):
                        for done in stream:
                            receive(len(work) - 1, done)
        if self._launcher and work:
            self._launcher.decode([assignment for _, assignment in work], receive, store)
        self.pace.record(len(seconds), sum(seconds))


def _left(queue: Queue) -> list[Assignment]:
    return [each for work, replicate in queue.items() for each in replicate.assignments(work)]
