"""Decode in the order of the fixed shuffle, so that what is finished is always a fair sample.

One model on one test set keeps its batch running from the first sentence to the last. The work is
cut into turns only to share it among several, to end in time, or for a race to look at the scores.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from sweeps.plan.keys import RunKeys
from sweeps.run.decode import Assignment, Done, Models
from sweeps.run.launcher import Launcher
from sweeps.run.pace import Pace
from sweeps.run.progress import DecodingProgress, costs_of
from sweeps.run.race import Race
from sweeps.run.replicate_run import ReplicateRun
from sweeps.run.store import Store
from sweeps.run.workload import Workload


def assignments_left(replicate_of: dict[Workload, ReplicateRun]) -> list[Assignment]:
    return [
        each for work, replicate in replicate_of.items() for each in replicate.assignments(work)
    ]


@dataclass
class Rounds:
    replicate_of: dict[Workload, ReplicateRun]  # in the order that loads the fewest models
    run: RunKeys
    models: Models
    launcher: Launcher | None
    store: Store
    pace: Pace

    def decode(self, races: Sequence[Race]) -> None:
        """Until every replicate is finished or time is up. Ctrl-C leaves them fit to analyse."""
        out_of = 0
        while True:
            stops = {replicate: len(replicate.lines) for replicate in self.replicate_of.values()}
            for race in races:
                race.catch_up()
                stops |= race.next_look
            if self.pace.is_up() or not (assignments := assignments_left(self.replicate_of)):
                return
            out_of = out_of or len(costs_of(assignments))
            noun = next(iter(stops)).corpus.task.noun
            with DecodingProgress(assignments, self.pace.deadline, out_of, noun) as progress:
                while not self.pace.is_up() and (goals := self._next_goals(stops)):
                    self._take_turn(goals, progress)

    def _next_goals(self, stops: dict[ReplicateRun, int]) -> dict[Workload, int]:
        """How much of the shuffle each is to finish next: the same for all, as far as they may."""
        behind = {
            replicate: done
            for replicate, stop in stops.items()
            if (done := replicate.finished()) < stop
        }
        if not behind:
            return {}
        waiting = {
            work: count
            for work, replicate in self.replicate_of.items()
            if replicate in behind and (count := len(replicate.assignments(work, stops[replicate])))
        }
        finished = min(behind.values())
        takers = 1 if self.launcher else sum(waiting.values())  # its workers get all at once
        goal = finished + self.pace.next_sentences(finished, takers, self.models.switch_seconds)
        order = list(waiting)
        if self.models.holds(order[-1].keys):
            order.reverse()
        if takers > 1 and not (self.pace.is_known or self.pace.has_limit):
            # This turn only measures the speed, which is not worth loading another model for.
            order = [
                next(work for work in order if self.replicate_of[work].assignments(work, goal))
            ]
        return {work: int(min(goal, stops[self.replicate_of[work]])) for work in order}

    def _take_turn(self, goals: dict[Workload, int], progress: DecodingProgress) -> None:
        work: list[tuple[Workload, Assignment]] = []
        seconds: list[float] = []

        def receive(index: int, done: Done) -> None:
            work[index][0].receive(done, self.store)
            seconds.append(done.seconds)
            progress.advance(done.entry.source)

        for workload, goal in goals.items():
            replicate = self.replicate_of[workload]
            if self.run.reuse:  # another test set may have had the same sentences
                for assignment in replicate.assignments(workload, goal):
                    workload.reuse(self.store, assignment.sources)
            for assignment in replicate.assignments(workload, goal):
                work.append((workload, assignment))
                if not (self.launcher or self.pace.is_up()):
                    stream = self.models.decode(assignment, self.run, self.pace.is_up)
                    with closing(stream):
                        for done in stream:
                            receive(len(work) - 1, done)
        if self.launcher and work:
            self.launcher.decode([assignment for _, assignment in work], receive, self.store)
        self.pace.record(len(seconds), sum(seconds))
