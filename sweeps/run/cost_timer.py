"""Times the cells that the choice needs, where they would be deployed, and keeps the times."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from platform import node
from statistics import fmean
from typing import Any

from decoding.prompts import SOURCE
from sweeps.analysis.costs import SECONDS, cells_to_time, timed_kind
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.backends import deployment
from sweeps.backends.base import DecodeOptions, key_of
from sweeps.deploy.script_timer import ScriptTimer
from sweeps.deploy.stopwatch import least_seconds, spread
from sweeps.display import counted, printable
from sweeps.plan.keys import RunKeys
from sweeps.records.corpus import Corpus
from sweeps.records.outputs import CellOutputs, Provenance
from sweeps.run.model_outputs import ModelOutputs
from sweeps.run.model_slot import ModelSlot
from sweeps.run.pace import Pace
from sweeps.run.replicate_run import ReplicateRun
from sweeps.store.database import Store
from sweeps.store.entries import Entry
from sweeps.store.freshness import surroundings

_KIND = "time"  # stands where an output's entry names its searches
_SHARE, _FEWEST, _MOST = 1 / 10, 4, 128  # of the inputs, in batches
_SMALL_WORK = 6e10  # multiply-adds: about two seconds of one core
_SLOWER_ALONE = 4
_MOST_TO_BATCH = 2_000  # inputs from which a script forms its batches


@dataclass(frozen=True)
class Trial:
    """One cell on a sample of one test set."""

    replicate: ReplicateRun
    cell: str
    script: str | None  # None: in our own library
    places: list[int]  # of its inputs in the corpus, the shortest first
    batched: int | None  # how many of them to decode in batches. None: all, each alone

    @property
    def workload(self) -> ModelOutputs:
        return self.replicate.workload_of[self.cell]

    @property
    def loads(self) -> tuple[str, ...]:
        """Trials in this order load each model the fewest times."""
        work = self.workload
        return work.keys.model, work.keys.precision, work.keys.device, str(work.presets[self.cell])

    @property
    def is_small(self) -> bool:
        work = (self.workload.typical_work or 0) * (self.batched or len(self.places))
        return self.workload.keys.device == "cpu" and 0 < work <= 5 * _SMALL_WORK

    @cached_property
    def key(self) -> str:
        work = self.workload
        sources = list(work.table.sources)  # their keys cover the model and its precision
        sample = [sources[number] for number in work.source_of_line[self.places]]
        key = work.backend.search_key(work.cells[self.cell].seeded(0))  # any seed takes as long
        return key_of(key, work.device, self.script, sample, self.batched)


class Timing:
    def __init__(self, run: RunKeys, store: Path | None, pace: Pace, models: ModelSlot) -> None:
        self._run, self._path, self._pace, self._models = run, store, pace, models

    def add_times(self, replicates: Sequence[ReplicateRun], sweep: ScoredSweep) -> None:
        """To the cells' measures: all that the choice needs, or none if any cannot be had."""
        if not (kind := timed_kind(sweep)):
            return
        members = sweep.sweeps
        cells = cells_to_time(sweep)
        trials = [
            _trial(replicate, own.outputs.provenance, own.cells[cell], kind == "throughput")
            for replicate, own in zip(replicates, members, strict=True)
            for cell in cells
        ]
        place = "deployment scripts"
        if not all(trial.script for trial in trials):  # or libraries would be compared, not cells
            trials = [replace(trial, script=None) for trial in trials]
            place = "the sweep's own decoder"
        try:
            seconds = self._seconds(trials, f"for {kind} in {place}")
        except KeyboardInterrupt:
            self._pace.was_interrupted = True
            return
        except Exception as error:  # a toolkit may raise anything, and no result must be lost
            print(printable(f"Timing the cells in {place} failed: {error}"), file=sys.stderr)
            return
        finally:
            self._models.release()
        if seconds is None:
            return

        each = [seconds[start :: len(cells)] for start in range(len(cells))]  # [cell][member]
        by_search = dict(zip(sweep.search[cells], each, strict=True))
        for cell, search in enumerate(sweep.search):
            if times := by_search.get(search):
                for own, own_time in zip([*members, sweep], [*times, fmean(times)], strict=True):
                    own.cells[cell].measures[SECONDS[kind]] = own_time
        cores = counted(self._cores(trials), "core")
        for own in (*members, sweep):
            own.outputs.provenance["timed_in"] = f"{place}, {cores} of machine {key_of(node())[:8]}"

    def _cores(self, trials: Sequence[Trial]) -> int:
        """A small model's threads stall whenever another program runs, so it gets only one."""
        if all(trial.is_small for trial in trials):
            return 1
        has_affinity = hasattr(os, "sched_getaffinity")
        usable = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count()
        return self._run.workers or usable or 1

    def _seconds(self, trials: Sequence[Trial], purpose: str) -> list[float] | None:
        """None if some are not kept, and the user has asked to stop."""
        cores = self._cores(trials)
        machine = surroundings(), cores, self._run.memory_mb
        keys = [key_of(_KIND, machine, trial.key) for trial in trials]
        with Store(self._path) as store, ExitStack() as stack:
            kept = store.read(keys * self._run.reuse)
            known = {entry.source: json.loads(entry.record) for entry in kept}
            absent = {key: each for key, each in zip(keys, trials, strict=True) if key not in known}
            if not absent:
                return [known[key] for key in keys]
            if self._pace.was_interrupted:
                return None
            print(f"Timing {counted(len(absent), 'cell')} {purpose}…", flush=True)
            started = time.monotonic()
            measure: Callable[[Trial], float] = partial(self._in_library, cores)
            if trials[0].script:
                timer = stack.enter_context(closing(ScriptTimer(cores)))
                measure = partial(_in_script, timer)
            for key, trial in sorted(absent.items(), key=lambda item: item[1].loads):
                known[key] = measure(trial)
                if trial.workload.fingerprint:
                    store.write(Entry(key, _KIND, json.dumps(known[key])))
        print(f"Timing took {time.monotonic() - started:.0f} s.")
        return [known[key] for key in keys]

    def _in_library(self, cores: int, trial: Trial) -> float:
        work, options = trial.workload, DecodeOptions(cores, self._run.memory_mb)
        backend, model = self._models.load(work.keys)
        search = work.cells[trial.cell].searched()
        if work.cells[trial.cell].scored_samples > 1:  # whoever deploys it draws one
            search = search.with_samples(1)

        def decode(corpus: Corpus) -> object:
            sources = backend.encode(model, work.keys, corpus)
            return list(backend.decode(model, sources, [search], options))

        only, alone = trial.replicate.corpus.only, [[place] for place in trial.places]
        batches = [spread(trial.places, trial.batched)] if trial.batched else alone
        decode(only(alone[0]))
        seconds = least_seconds([partial(decode, only(batch)) for batch in batches])
        return sum(seconds) / sum(map(len, batches))


def _trial(
    replicate: ReplicateRun, provenance: Provenance, cell: CellOutputs, in_batches: bool
) -> Trial:
    name = replicate.names_by_row()[cell.name]
    corpus, work = replicate.corpus, replicate.workload_of[name]
    settings = cell.settings | {"device": work.keys.device, "postprocess": None}
    script, text = deployment(settings, provenance).script, None
    if script and script.packages and all(map(find_spec, script.packages)):
        text, *_ = script.files("", "").values()

    rows = zip(*corpus.references, strict=True) if corpus.clips else corpus.inputs or ()
    lengths = [sum(map(len, texts)) for texts in rows]
    places = sorted(range(len(lengths)), key=lengths.__getitem__)
    count = min(round(_SHARE * len(places)), _MOST)
    if work.typical_work:  # with a small model, a larger sample costs less than the imports
        count = max(count, min(int(_SMALL_WORK / work.typical_work), len(places) // 3, 3 * _MOST))
    if in_batches and not corpus.clips:  # scripts take recordings one at a time
        return Trial(replicate, name, text, spread(places, _MOST_TO_BATCH), max(count, _FEWEST))
    places = spread(places, max(count // _SLOWER_ALONE, _FEWEST))
    return Trial(replicate, name, text, places, len(places) if in_batches else None)


def _in_script(timer: ScriptTimer, trial: Trial) -> float:
    corpus, work = trial.replicate.corpus, trial.workload
    inputs: list[Any] = corpus.clips or corpus.sources or []
    if work.about.get("framing", {}).get("columns"):
        names = SOURCE, *corpus.columns
        inputs = [json.dumps(dict(zip(names, row, strict=True))) for row in corpus.inputs or ()]
    return timer.seconds(
        script=trial.script,
        device=work.keys.device.partition(":")[0],
        inputs=[inputs[place] for place in trial.places],
        batched=None if corpus.clips else trial.batched,
    )
