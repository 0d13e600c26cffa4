"""A replicate while it runs: its sentences, and how far its cells have come."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from decoding import InputError
from decoding.prompts import column_names
from decoding.protocol import Indices
from decoding.settings import SearchSettings
from sweeps.analysis import check_options
from sweeps.data import corpus_from_lists, load_corpus
from sweeps.data.seeds import shuffled_units, split_evenly, split_seeds
from sweeps.metrics.postprocess import load_postprocess
from sweeps.plan import Cell, ReplicatePlan
from sweeps.records.corpus import Corpus
from sweeps.records.dotted_keys import stated
from sweeps.records.outputs import DroppedCell
from sweeps.run.model_outputs import ModelOutputs
from sweeps.run.model_slot import Assignment

MAX_OUTPUTS = 100_000_000  # cells times sentences, all held in memory


@dataclass(eq=False)
class ReplicateRun:
    planned: ReplicatePlan
    corpus: Corpus  # the lines to decode
    test_lines: int  # how many the whole test set has
    lines: list[int]
    seed_lines: list[list[int]]
    units: list[list[int]]  # the lines again, by document if known, in the order of the shuffle
    workload_of: dict[str, ModelOutputs] = field(default_factory=dict)  # by cell, once models load
    dropped: dict[str, DroppedCell] = field(default_factory=dict)  # by a race
    unfinished: int = 0  # sentences that were planned, and are not among `lines`
    store: Path | None = None  # for what its cells choose

    @property
    def running(self) -> list[Cell]:
        return [cell for cell in self.planned.cells if cell.name not in self.dropped]

    @property
    def workloads(self) -> list[ModelOutputs]:
        return list(dict.fromkeys(self.workload_of[cell.name] for cell in self.planned.cells))

    def names_by_row(self) -> dict[str, str]:
        """Each cell's name here, by its name in the results, which leaves out `sampling_seed`."""
        return {cell.row: cell.name for cell in self.running}

    def assignments(self, work: ModelOutputs, count: float = math.inf) -> list[Assignment]:
        """What it lacks of the shuffle's first `count` sentences, and of their documents."""
        end = self._ends[bisect_left(self._ends, min(count, len(self.lines)))]
        return work.assignments(self._order[:end], self.dropped)

    def finished(self) -> int:
        """How far into the shuffle every running cell has come, in sentences of whole units.

        Sentences that ended out of turn do not count: they are mostly the short ones.
        """
        is_done = np.all([work.is_finished(self.dropped) for work in self.workloads], axis=0)
        count = int(np.append(is_done[self._order], False).argmin())
        return self._ends[bisect_right(self._ends, count) - 1]

    def first(self, count: int) -> "ReplicateRun":
        """This replicate as if its test set ended after `count` sentences of the shuffle."""
        if count == len(self.lines):
            return self
        units, places = self.units[: self._ends.index(count)], np.sort(self._order[:count])
        views = {work: work.only(places) for work in self.workloads}
        return replace(
            self,
            corpus=self.corpus.only(places.tolist()),
            lines=sorted(itertools.chain(*units)),
            seed_lines=split_evenly(units, len(self.seed_lines)),
            units=units,
            workload_of={name: views[work] for name, work in self.workload_of.items()},
            unfinished=len(self.lines) - count,
        )

    @cached_property
    def _order(self) -> Indices:
        """The shuffle, as places in `lines`."""
        return np.searchsorted(self.lines, list(itertools.chain(*self.units)))

    @cached_property
    def _ends(self) -> list[int]:
        """The sentences before each unit, and then all."""
        return [0, *itertools.accumulate(map(len, self.units))]

    def settings(self, cell: Cell) -> dict[str, Any]:
        """Everything that describes a cell, its place on every axis included."""
        work = self.workload_of[cell.name]
        resolved = vars(cell.model) | {
            "langs": self.corpus.langs,
            "prompt": cell.point.values["prompt"],
            "preset": work.presets[cell.name],
            "postprocess": cell.point.values["postprocess"],
        }
        resolved |= stated(work.cells[cell.name])
        if resolved.get("strategy") == "vote":  # a later analysis may extract otherwise
            resolved["extract"] = self.planned.analysis.extract
        return resolved | {k: v for k, v in cell.point.swept.items() if k not in resolved}

    def rows(self) -> list[tuple[str, dict[str, Any]]]:
        """The name and settings of each row of the results."""
        return list({cell.row: self.settings(cell) for cell in self.planned.cells}.items())

    def same_as(self) -> dict[str, str | None]:
        """For each cell, the earlier one that is the same search, if any."""
        first: dict[tuple[ModelOutputs, SearchSettings, str | None], str] = {}
        found = {}
        for cell in self.running:
            name, work = cell.name, self.workload_of[cell.name]
            kind = work, work.cells[name].canonical(), cell.point.values["postprocess"]
            twin = first.setdefault(kind, name)
            found[name] = None if twin == name else twin
        return found


def load_replicate(plan: ReplicatePlan, lists: Mapping[str, Any] | None = None) -> ReplicateRun:
    """Read the test set, and refuse analysis options that do not fit it."""
    keys = plan.data
    prompts = dict.fromkeys(cell.model.prompt for cell in plan.cells)
    for name in dict.fromkeys(cell.point.values["postprocess"] for cell in plan.cells):
        load_postprocess(name)
    placeholders = list(dict.fromkeys(itertools.chain(*map(column_names, prompts))))
    files = {key: getattr(keys, key) for key in ("data", "src", "ref", "docs", "columns")}
    read = partial(corpus_from_lists, **lists) if lists else partial(load_corpus, **files)
    whole = read(langs=plan.langs, groups=plan.analysis.breakdown, placeholders=placeholders)
    size = len(whole.references[0])
    seed_lines = split_seeds(size, keys.seeds, keys.sentences, whole.docs, whole.task)
    lines = sorted(itertools.chain(*seed_lines))
    if len(plan.cells) * len(lines) > MAX_OUTPUTS:
        raise InputError(
            f"{len(plan.cells):,} cells of {len(lines):,} {whole.task.noun}s are above the limit "
            f"of {MAX_OUTPUTS:,} outputs. Shrink the grid, or set sentences=."
        )
    corpus = whole.only([line - 1 for line in lines])
    check_options(replace(plan.analysis, baseline=None, compare=()), corpus, [])
    units, wanted = shuffled_units(size, whole.docs), set(lines)
    units = [unit for unit in units if unit[0] in wanted]
    return ReplicateRun(plan, corpus, size, lines, seed_lines, units)
