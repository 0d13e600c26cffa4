"""Hand a decoded sweep over to analysis and tracking, one folder for each test set."""

import json
from collections.abc import Sequence
from pathlib import Path

from sweeps.folder import hypotheses_files, write_file
from sweeps.plan import Plan, label
from sweeps.publish import Publisher
from sweeps.records import SweepOutputs
from sweeps.run import destination
from sweeps.run.config_file import resolved_config
from sweeps.run.parts import LoadedPart
from sweeps.run.store import key_of


def publish_parts(plan: Plan, parts: Sequence[LoadedPart], root: Path) -> None:
    folders = [root / name for name in destination.subfolders(plan.parts)]
    if folders != [root]:
        config = resolved_config(plan, parts)
        destination.claim(root, config, key_of(config))
    with Publisher() as publisher:
        for part, folder in zip(parts, folders, strict=True):
            outputs, config = part.outputs(), resolved_config(plan, [part])
            texts = [
                key_of("\n".join(cell.hypotheses + (cell.raw or []))) for cell in outputs.cells
            ]
            identity = key_of(config, outputs.provenance["data_hash"], texts)
            destination.claim(folder, config, identity)
            _write_n_best(part, outputs, folder)
            title = label(part.planned.swept, part.planned.swept)
            publisher.analyse(outputs, part.planned.analysis, folder, title)
        if plan.run.tracking:
            publisher.log(plan.run.mlflow_experiment, plan.run.log_texts)


def _write_n_best(part: LoadedPart, outputs: SweepOutputs, folder: Path) -> None:
    """Beside the hypotheses of each cell with n_best above 1: one JSON object per candidate."""
    encode = json.JSONEncoder(ensure_ascii=True).encode  # so that no reader finds a line break
    for cell, name in zip(outputs.cells, hypotheses_files(outputs.cells), strict=True):
        workload = part.workload_of[cell.name]
        search = workload.cells[cell.name]
        if search.n_best == 1:
            continue
        candidates = (
            {
                "line": line,
                "rank": rank,
                "text": text,
                "score": score,
                "normalized": search.normalized(score, len(tokens)),
                "length": len(tokens),
                "cut": cut,
            }
            for line, choice in zip(part.lines, workload.choices(cell.name), strict=True)
            for rank, (tokens, score, cut, text) in enumerate(workload.table.n_bests[choice], 1)
        )
        path = (folder / name).with_suffix(".nbest.jsonl")
        write_file(path, "".join(f"{encode(candidate)}\n" for candidate in candidates))
