"""The files that a run adds to those of the analysis: its config and its n-best lists."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.types import Quote, QuotedString

from sweeps.folder import describe, write_file
from sweeps.plan import Plan
from sweeps.plan.keys import ALL_KEYS, RUN_KEYS, spelled
from sweeps.records import SweepOutputs
from sweeps.run.parts import LoadedPart


def resolved_config(plan: Plan, parts: Sequence[LoadedPart]) -> str:
    """A config that repeats these parts: every key on which their cells agree, and the grid.

    Keys that change no result, such as `out`, are left out.
    """
    cells = [
        cell.point.values | part.settings(cell, part.job_of[cell.name].cells[cell.name])
        for part in parts
        for cell in part.planned.cells
    ]
    axes = list(plan.grid.axes) if len(parts) > 1 else parts[0].planned.axes
    config: dict[str, Any] = {"defaults": ["config", "_self_"]}
    for key in ALL_KEYS:
        if key not in (*RUN_KEYS, *axes) and all(cell[key] == cells[0][key] for cell in cells):
            config[key] = cells[0][key]
    if axes:
        params = {key: ",".join(map(_in_grammar, plan.grid.axes[key])) for key in axes}
        config["hydra"] = {"sweeper": {"params": params}}
    plain = json.loads(json.dumps(config))  # tuples become lists
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, width=1_000)


def _in_grammar(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{','.join(map(_in_grammar, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_in_grammar(item)}' for key, item in value.items())}}}"
    if isinstance(value, str) and not (value.isascii() and value.isalpha()):
        return QuotedString(value, Quote.double).with_quotes()
    return spelled(value)


def write_n_best(part: LoadedPart, outputs: SweepOutputs, folder: Path) -> None:
    """Beside the hypotheses of each cell with n_best above 1: one JSON object per candidate."""
    encode = json.JSONEncoder(ensure_ascii=True).encode  # so that no reader finds a line break
    for cell in describe(outputs)["cells"]:
        job = part.job_of[cell["name"]]
        search = job.cells[cell["name"]]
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
            for line, choice in zip(part.lines, job.choices(cell["name"]), strict=True)
            for rank, (tokens, score, cut, text) in enumerate(job.table.n_bests[choice], 1)
        )
        path = (folder / cell["hypotheses"]).with_suffix(".nbest.jsonl")
        write_file(path, "".join(f"{encode(candidate)}\n" for candidate in candidates))
