"""Give each folder of a sweep its config, and an identity that keeps other results out."""

from collections.abc import Sequence
from pathlib import Path

from sweeps.backends.base import key_of
from sweeps.plan import Plan
from sweeps.records import Study
from sweeps.run import destination
from sweeps.run.config_file import resolved_config
from sweeps.run.decoded import write_n_best
from sweeps.run.replicate_run import ReplicateRun
from sweeps.run.study_run import StudyRun, studies_in


def claim_root(plan: Plan, replicates: Sequence[ReplicateRun], root: Path) -> None:
    """Unless it is the folder of the only study."""
    if studies_in(replicates)[0].folder:
        config = resolved_config(plan, replicates)
        destination.claim(root, config, key_of(config))


def claim_study(
    plan: Plan, study: StudyRun, decoded: Study, folder: Path, second_sets: list[str]
) -> list[ReplicateRun]:
    """Returns the run behind each replicate of `decoded`, where sampling seeds are apart too."""
    by_folder, identities = study.by_folder(), []
    replicates = [by_folder[each.folder] for each in decoded.replicates]
    for replicate, each in zip(replicates, decoded.replicates, strict=True):
        config, outputs = resolved_config(plan, [replicate]), each.outputs
        texts = [key_of("\n".join(cell.hypotheses + (cell.raw or []))) for cell in outputs.cells]
        identities.append(key_of(config, outputs.provenance["data_hash"], texts, *second_sets))
        destination.claim(folder / each.folder, config, identities[-1])
        write_n_best(replicate, outputs, folder / each.folder)
    if len(replicates) > 1:
        config = resolved_config(plan, study.replicates)
        destination.claim(folder, config, key_of(config, identities))
    return replicates
