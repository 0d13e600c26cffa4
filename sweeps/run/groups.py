"""The parts that get one table: a single test set, or the replicates of a study."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.analysis.study import check_replicates
from sweeps.folder import subfolders
from sweeps.plan import Plan
from sweeps.plan.keys import RunKeys
from sweeps.plan.replicates import names_data
from sweeps.records import Replicate, Study, SweepOutputs
from sweeps.run.parts import LoadedPart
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
        return [Path(self.folder, name) for name in ("", *self.subfolders)]

    def joined(self, outputs: Sequence[SweepOutputs]) -> SweepOutputs | Study:
        """Its parts' outputs, as analysis takes them."""
        if not self.is_study:
            return outputs[0]
        replicates = []
        for place, folder, own in zip(self.places, self.subfolders, outputs, strict=True):
            data = " ".join(spelled(value) for key, value in place.items() if names_data(key))
            name, model = label(place, place), place.get("model", "")
            replicates.append(Replicate(name, folder, model, data, own))
        return Study(replicates).aligned()


def groups_of(plan: Plan, parts: Sequence[LoadedPart]) -> list[Group]:
    found: dict[str, tuple[dict[str, Any], list[LoadedPart]]] = {}
    for part in parts:
        apart = {key: v for key, v in part.planned.swept.items() if key not in plan.averaged}
        found.setdefault(label(apart, apart), (apart, []))[1].append(part)
    folders = subfolders([apart for apart, _ in found.values()])
    return [
        Group(title, folder, own, [{k: p.planned.swept[k] for k in plan.averaged} for p in own])
        for (title, (_, own)), folder in zip(found.items(), folders, strict=True)
    ]


def check_groups(groups: Sequence[Group], run: RunKeys) -> None:
    for group in groups:
        if not (average_over := group.parts[0].planned.analysis.average_over):
            continue
        if run.race:
            raise InputError(
                "race cannot be combined with average_over: each replicate would drop other cells. "
                "Race on one replicate, then average over the cells that are left."
            )
        replicates = [
            (label(place, place), part.corpus, {cell.name for cell in part.planned.cells})
            for place, part in zip(group.places, group.parts, strict=True)
        ]
        check_replicates(average_over, replicates)
        if len({part.planned.analysis for part in group.parts}) > 1:
            raise InputError("Replicates must be analysed alike, but their analysis keys differ.")
