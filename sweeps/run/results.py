"""Make room for a sweep's results, and write what analysis does not: configs and n-best lists."""

import json
from collections.abc import Sequence
from pathlib import Path

from sweeps.folder import hypotheses_files, write_file
from sweeps.plan import Plan
from sweeps.records import Study, SweepOutputs
from sweeps.run import destination
from sweeps.run.config_file import resolved_config
from sweeps.run.groups import Group, groups_in
from sweeps.run.parts import LoadedPart
from sweeps.run.store import key_of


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
        _write_n_best(part, outputs, folder / replicate.folder)
    if len(parts) > 1:
        config = resolved_config(plan, group.parts)
        destination.claim(folder, config, key_of(config, identities))
    return parts


def _write_n_best(part: LoadedPart, outputs: SweepOutputs, folder: Path) -> None:
    """Beside the hypotheses of each cell with n_best above 1: one JSON object per candidate."""
    encode = json.JSONEncoder(ensure_ascii=True).encode  # so that no reader finds a line break
    names = part.names_by_row()
    for cell, file in zip(outputs.cells, hypotheses_files(outputs.cells), strict=True):
        workload = part.workload_of[name := names[cell.name]]
        search = workload.cells[name]
        if search.n_best == 1:
            continue
        candidates = (
            {
                "line": line,
                "rank": rank,
                "text": text,
                "score": score,
                "normalized": search.normalized(score, len(tokens), cut),
                "length": len(tokens),
                "cut": cut,
            }
            for line, choice in zip(part.lines, workload.choices(name), strict=True)
            for rank, (tokens, score, cut, text) in enumerate(workload.table.n_bests[choice], 1)
        )
        path = (folder / file).with_suffix(".nbest.jsonl")
        write_file(path, "".join(f"{encode(candidate)}\n" for candidate in candidates))
