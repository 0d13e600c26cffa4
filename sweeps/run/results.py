"""Give each folder of a sweep its config, and an identity that keeps other results out."""

from collections.abc import Sequence
from pathlib import Path

from sweeps.backends.base import key_of
from sweeps.plan import Plan
from sweeps.records import Study
from sweeps.run import destination
from sweeps.run.config_file import resolved_config
from sweeps.run.groups import Group, groups_in
from sweeps.run.outputs import write_n_best
from sweeps.run.parts import LoadedPart


def claim_root(plan: Plan, parts: Sequence[LoadedPart], root: Path) -> None:
    """Unless it is the folder of the only group."""
    if groups_in(parts)[0].folder:
        config = resolved_config(plan, parts)
        destination.claim(root, config, key_of(config))


def claim_group(
    plan: Plan, group: Group, study: Study, folder: Path, second_sets: list[str]
) -> list[LoadedPart]:
    """Returns the part, or the one seed of a part, that each replicate comes from."""
    by_folder, identities = group.by_folder(), []
    parts = [by_folder[each.folder] for each in study.replicates]
    for part, replicate in zip(parts, study.replicates, strict=True):
        config, outputs = resolved_config(plan, [part]), replicate.outputs
        texts = [key_of("\n".join(cell.hypotheses + (cell.raw or []))) for cell in outputs.cells]
        identities.append(key_of(config, outputs.provenance["data_hash"], texts, *second_sets))
        destination.claim(folder / replicate.folder, config, identities[-1])
        write_n_best(part, outputs, folder / replicate.folder)
    if len(parts) > 1:
        config = resolved_config(plan, group.parts)
        destination.claim(folder, config, key_of(config, identities))
    return parts
