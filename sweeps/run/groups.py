"""The parts that get one table: a single test set, or the replicates of a study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.analysis.grid import find_cell
from sweeps.analysis.sampling_seeds import over_seeds, seed_folder
from sweeps.analysis.study import check_replicates
from sweeps.folder import subfolders
from sweeps.plan.replicates import names_data
from sweeps.records import Replicate, Study, SweepOutputs
from sweeps.run.parts import LoadedPart
from sweeps.seed_rows import SEED
from sweeps.spelling import label, spelled


@dataclass(frozen=True)
class Group:
    title: str  # what sets it apart from the other groups
    folder: str  # inside the sweep's
    parts: list[LoadedPart]
    places: list[dict[str, Any]]  # [part]: what sets it apart from the other replicates

    @property
    def is_study(self) -> bool:
        return len(self.parts) > 1

    @property
    def subfolders(self) -> list[str]:
        return subfolders(self.places) if self.is_study else [""]

    @property
    def folders(self) -> list[Path]:
        own = zip(self.subfolders, self.parts, strict=True)
        seeds = [seed_folder(name, seed) for name, part in own for seed in part.planned.seeds]
        return [Path(self.folder, name) for name in ("", *self.subfolders, *seeds)]

    def joined(self, outputs: Sequence[SweepOutputs]) -> SweepOutputs | Study:
        """Its parts' outputs, as analysis takes them."""
        whole = self._study(outputs) if self.is_study else outputs[0]
        return over_seeds(whole) if self.parts[0].planned.seeds else whole

    def members(self, joined: SweepOutputs | Study) -> list[tuple[LoadedPart, SweepOutputs, str]]:
        """Each folder of outputs, with the part, or the one seed of a part, that they come from."""
        if isinstance(joined, SweepOutputs):
            return [(self.parts[0], joined, "")]
        parts = dict(zip(self.subfolders, self.parts, strict=True))
        for folder, part in list(parts.items()):
            for seed, cells in part.planned.seeds.items():
                planned = replace(
                    part.planned, cells=cells, swept=part.planned.swept | {SEED: seed}
                )
                parts[seed_folder(folder, seed)] = replace(part, planned=planned)
        return [(parts[each.folder], each.outputs, each.folder) for each in joined.replicates]

    def _study(self, outputs: Sequence[SweepOutputs]) -> Study:
        replicates = []
        for place, folder, own in zip(self.places, self.subfolders, outputs, strict=True):
            data = " ".join(spelled(value) for key, value in place.items() if names_data(key))
            name, model = label(place, place), place.get("model", "")
            replicates.append(Replicate(name, folder, model, data, own))
        return Study(replicates).aligned()


def groups_in(parts: Sequence[LoadedPart]) -> list[Group]:
    found: dict[str, tuple[dict[str, Any], list[LoadedPart]]] = {}
    for part in parts:
        apart = {k: v for k, v in part.planned.swept.items() if k not in part.planned.replicate}
        found.setdefault(label(apart, apart), (apart, []))[1].append(part)
    folders = subfolders([apart for apart, _ in found.values()])
    return [
        Group(title, folder, own, [part.planned.replicate for part in own])
        for (title, (_, own)), folder in zip(found.items(), folders, strict=True)
    ]


def check_groups(groups: Sequence[Group]) -> None:
    for group in groups:
        options, cells = group.parts[0].planned.analysis, group.parts[0].planned.cells
        for name in chain([options.baseline or ""], *options.compare):
            if name.startswith("cell "):  # a row's number. The others are checked once models load
                find_cell(name, [(row, {}) for row in dict.fromkeys(cell.row for cell in cells)])
        if not (average_over := options.average_over):
            continue
        replicates = [
            (label(place, place), part.corpus, {cell.name for cell in part.planned.cells})
            for place, part in zip(group.places, group.parts, strict=True)
        ]
        check_replicates(average_over, replicates)
        if len({part.planned.analysis for part in group.parts}) > 1:
            raise InputError("Replicates must be analysed alike, but their analysis keys differ.")
