"""Hand a decoded sweep over to analysis and tracking, one folder for each test set."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sweeps.folder import hypotheses_files, write_file
from sweeps.plan import Plan
from sweeps.publish import Publisher
from sweeps.records import Study, SweepOutputs
from sweeps.run import destination
from sweeps.run.config_file import resolved_config
from sweeps.run.confirming import Confirming
from sweeps.run.groups import groups_in
from sweeps.run.parts import LoadedPart
from sweeps.run.store import key_of
from sweeps.run.timing import Timing


def publish_parts(
    plan: Plan, parts: Sequence[LoadedPart], root: Path, confirming: Confirming, timing: Timing
) -> None:
    groups = groups_in(parts)
    if groups[0].folder:
        config = resolved_config(plan, parts)
        destination.claim(root, config, key_of(config))
    with Publisher() as publisher:
        for group in groups:
            folder, second_sets = root / group.folder, confirming.key(group)
            outputs = group.joined([part.outputs() for part in group.parts])
            members = group.members(outputs)
            identities = [
                _claim(plan, part, own, folder / name, second_sets) for part, own, name in members
            ]
            if isinstance(outputs, Study):
                config = resolved_config(plan, group.parts)
                destination.claim(folder, config, key_of(config, identities))
            confirm = partial(confirming.confirm, group, publisher, folder) if second_sets else None
            options = group.parts[0].planned.analysis
            time = partial(timing.add_times, [part for part, *_ in members])
            publisher.analyse(outputs, options, folder, group.title, confirm, time)
        if plan.run.tracking:
            publisher.log(plan.run.mlflow_experiment, plan.run.log_texts)


def _claim(
    plan: Plan, part: LoadedPart, outputs: SweepOutputs, folder: Path, second_sets: list[str]
) -> str:
    """Make room for one part's results. Returns what identifies them."""
    config = resolved_config(plan, [part])
    texts = [key_of("\n".join(cell.hypotheses + (cell.raw or []))) for cell in outputs.cells]
    identity = key_of(config, outputs.provenance["data_hash"], texts, *second_sets)
    destination.claim(folder, config, identity)
    _write_n_best(part, outputs, folder)
    return identity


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
