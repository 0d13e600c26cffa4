"""The replicates that get one table. A plain sweep is a study of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.analysis.sampling_seeds import over_seeds, seed_folder
from sweeps.analysis.study import check_replicates
from sweeps.display import label, spelled
from sweeps.folder import subfolders
from sweeps.plan.replicate_keys import names_data
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import Replicate, Study
from sweeps.records.seed_rows import SEED
from sweeps.run.decoded import outputs_of
from sweeps.run.replicate_run import ReplicateRun


@dataclass(frozen=True, eq=False)
class StudyRun:
    title: str  # what sets it apart from the other studies
    folder: str  # inside the sweep's
    replicates: list[ReplicateRun]

    @property
    def options(self) -> AnalysisOptions:
        return self.replicates[0].planned.analysis

    @property
    def places(self) -> list[dict[str, Any]]:
        """[replicate]: what sets it apart from the other replicates."""
        return [each.planned.place for each in self.replicates] if self.replicates[1:] else [{}]

    @property
    def folders(self) -> list[Path]:
        return [Path(self.folder, name) for name in ("", *self.by_folder())]

    def by_folder(self) -> dict[str, ReplicateRun]:
        """Each replicate, and each of its sampling seeds, by its folder inside the study's."""
        replicates = dict(zip(subfolders(self.places), self.replicates, strict=True))
        for folder, replicate in list(replicates.items()):
            for seed, cells in replicate.planned.seeds.items():
                swept = replicate.planned.swept | {SEED: seed}
                planned = replace(replicate.planned, cells=cells, swept=swept)
                replicates[seed_folder(folder, seed)] = replace(replicate, planned=planned)
        return replicates

    def outputs(self) -> Study:
        """What is decoded, as analysis takes it."""
        records, folders = [], subfolders(self.places)
        for place, folder, replicate in zip(self.places, folders, self.replicates, strict=True):
            data = " ".join(spelled(value) for key, value in place.items() if names_data(key))
            name, model = label(place, place), place.get("model", "")
            records.append(Replicate(name, folder, model, data, outputs_of(replicate)))
        study = Study(records).aligned()
        return over_seeds(study) if self.replicates[0].planned.seeds else study

    def check(self) -> None:
        if self.options.average_over:
            described = [
                (label(place, place), each.corpus, {cell.name for cell in each.planned.cells})
                for place, each in zip(self.places, self.replicates, strict=True)
            ]
            check_replicates(self.options.average_over, described)
        if any(replicate.planned.analysis != self.options for replicate in self.replicates):
            raise InputError("Replicates must be analysed alike, but their analysis keys differ.")


def studies_in(replicates: Sequence[ReplicateRun]) -> list[StudyRun]:
    found: dict[str, tuple[dict[str, Any], list[ReplicateRun]]] = {}
    for replicate in replicates:
        planned = replicate.planned
        apart = {key: value for key, value in planned.swept.items() if key not in planned.place}
        found.setdefault(label(apart, apart), (apart, []))[1].append(replicate)
    folders = subfolders([apart for apart, _ in found.values()])
    return [
        StudyRun(title, folder, own)
        for (title, (_, own)), folder in zip(found.items(), folders, strict=True)
    ]
