"""The parts that get one table: a single test set, or the replicates of a study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.analysis.sampling_seeds import over_seeds, seed_folder
from sweeps.analysis.study import check_replicates
from sweeps.folder import subfolders
from sweeps.options import AnalysisOptions
from sweeps.plan.replicates import names_data
from sweeps.records import Replicate, Study
from sweeps.run.outputs import outputs_of
from sweeps.run.parts import LoadedPart
from sweeps.seed_rows import SEED
from sweeps.spelling import label, spelled


@dataclass(frozen=True, eq=False)
class Group:
    title: str  # what sets it apart from the other groups
    folder: str  # inside the sweep's
    parts: list[LoadedPart]

    @property
    def options(self) -> AnalysisOptions:
        return self.parts[0].planned.analysis

    @property
    def places(self) -> list[dict[str, Any]]:
        """[part]: what sets it apart from the other replicates."""
        return [part.planned.replicate if self.parts[1:] else {} for part in self.parts]

    @property
    def folders(self) -> list[Path]:
        return [Path(self.folder, name) for name in ("", *self.by_folder())]

    def by_folder(self) -> dict[str, LoadedPart]:
        """Each part, and each of its sampling seeds as a part, by its folder inside the group's."""
        parts = dict(zip(subfolders(self.places), self.parts, strict=True))
        for folder, part in list(parts.items()):
            for seed, cells in part.planned.seeds.items():
                swept = part.planned.swept | {SEED: seed}
                planned = replace(part.planned, cells=cells, swept=swept)
                parts[seed_folder(folder, seed)] = replace(part, planned=planned)
        return parts

    def outputs(self) -> Study:
        """What is decoded, as analysis takes it."""
        replicates, places = [], self.places
        for place, folder, part in zip(places, subfolders(places), self.parts, strict=True):
            data = " ".join(spelled(value) for key, value in place.items() if names_data(key))
            name, model = label(place, place), place.get("model", "")
            replicates.append(Replicate(name, folder, model, data, outputs_of(part)))
        study = Study(replicates).aligned()
        return over_seeds(study) if self.parts[0].planned.seeds else study

    def check(self) -> None:
        if self.options.average_over:
            replicates = [
                (label(place, place), part.corpus, {cell.name for cell in part.planned.cells})
                for place, part in zip(self.places, self.parts, strict=True)
            ]
            check_replicates(self.options.average_over, replicates)
        if any(part.planned.analysis != self.options for part in self.parts):
            raise InputError("Replicates must be analysed alike, but their analysis keys differ.")


def groups_in(parts: Sequence[LoadedPart]) -> list[Group]:
    found: dict[str, tuple[dict[str, Any], list[LoadedPart]]] = {}
    for part in parts:
        apart = {k: v for k, v in part.planned.swept.items() if k not in part.planned.replicate}
        found.setdefault(label(apart, apart), (apart, []))[1].append(part)
    folders = subfolders([apart for apart, _ in found.values()])
    return [
        Group(title, folder, own)
        for (title, (_, own)), folder in zip(found.items(), folders, strict=True)
    ]
