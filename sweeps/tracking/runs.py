"""What a sweep's folder becomes in MLflow: one flat run for each cell."""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from sweeps.backends import search_keys
from sweeps.folder import inside
from sweeps.records.seed_rows import SEED
from sweeps.records.summary import CellSummary, Comparison, Summary

SWEEP_PREFIX = "sweep_"  # with a sweep's digest, it names a tag and a folder of artifacts
SWEEP_TAG = "sweep"
PLACE_TAG = "cell"  # the cell's number in the grid, from 1
KEY_TAG = "cell_key"  # equal wherever these settings gave these outputs for these lines

# The baseline against itself, so that charts of differences show it.
_NO_CHANGE = dict.fromkeys(
    ("delta", "se", "seed_se", "replicate_se", "ci_low", "ci_high", "joint_low", "joint_high"), 0
) | {"p": 1, "p_holm": 1}
_CONFIRMED = ("score", "delta", "se", "ci_low", "ci_high", "p", "shared")
_SEARCH_KEYS = search_keys()
# Any later option counts only if it is set, so that a sweep keeps its name across versions.
_FIRST_OPTIONS = "metrics tokenize lowercase baseline compare margin max_cost detect report".split()  # noqa: SIM905
_LONGEST_NAME, _LONGEST_VALUE = 250, 6_000  # MLflow's limits


@dataclass(frozen=True)
class CellRun:
    name: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]


def cell_runs(summary: Summary, folder: Path) -> list[CellRun]:
    texts = filter(None, [summary.data.sources, summary.data.columns, *summary.data.references])
    test_set = _digest(summary.lines, [_file_digest(folder, name) for name in texts])
    comparisons, replicates = summary.against_baseline(), summary.replicates
    runs = []
    for place, cell in enumerate(summary.cells, 1):
        outputs = [each.key for each in replicates] or _file_digest(
            folder, cell.samples or cell.hypotheses
        )
        key = _digest(test_set, cell.settings | {"device": None}, outputs)
        tags = {PLACE_TAG: place, KEY_TAG: key, "folder": folder.name}
        tags |= _tags(cell, summary, comparisons[cell.name])
        # One "null" among numbers would make the UI sort them as text: 1, 10, 2.
        params = {"data": summary.data.name, "lines": len(summary.lines)} | {
            key: value
            for key, value in cell.settings.items()
            if value is not None or key not in _SEARCH_KEYS
        }
        metrics = _metrics(cell, summary, comparisons[cell.name])
        runs.append(CellRun(_name(cell, place), _as_text(params), metrics, _as_text(tags)))
    return runs


def sweep_name(summary: Summary, runs: list[CellRun]) -> str:
    """The same for the same outputs and conclusions, wherever and however fast they were had."""
    given = to_builtins(summary.options) | {"report": None}
    if given["cost"] == "auto":
        del given["cost"]
    options = {key: value for key, value in given.items() if value or key in _FIRST_OPTIONS}
    cells = [
        (
            run.name,
            [run.tags.get(tag) for tag in (KEY_TAG, "model_fingerprint", "verdict", "recommended")],
            {name: f"{value:.6f}" for name, value in run.metrics.items()},
        )
        for run in runs
    ]
    return SWEEP_PREFIX + _digest(summary.data.name, summary.seed_lines, options, cells)[:10]


def cell_files(cell: CellSummary) -> dict[str, str]:
    """A run's artifacts, and their paths in the folder."""
    files = {
        "hypotheses.txt": cell.hypotheses,
        "raw.jsonl": cell.raw,
        "samples.jsonl": cell.samples,
    }
    return {name: path for name, path in files.items() if path}


def legal(name: str) -> str:
    """`chrfpp` for `chrf++`: a single name that MLflow refuses would fail the whole run."""
    return re.sub(r"[^\w-]+", "_", name.replace("+", "p"))[-200:]


def storable(text: str) -> str:
    """A file's name need not be UTF-8, and all that MLflow stores must be."""
    return text.encode(errors="backslashreplace").decode()


def _name(cell: CellSummary, place: int) -> str:
    name = storable(cell.name)
    return name if len(name) <= _LONGEST_NAME else f"#{place} {name[:100]}…{name[-130:]}"


def _metrics(cell: CellSummary, summary: Summary, found: dict[str, Comparison]) -> dict[str, float]:
    values: dict[str, Any] = cell.metrics | {"cost": cell.cost}
    for metric in (summary.main, "bleu", "mean_length"):
        for seed, value in enumerate(cell.per_seed.get(metric, []), 1):
            values[f"{metric}_seed_{seed}"] = value
    comparisons = to_builtins(found)
    if cell.name == summary.baseline:
        own = _NO_CHANGE | {"changed": 0, "seed_se": 0 if len(summary.seed_lines) > 1 else None}
        own["replicate_se"] = 0 if summary.replicates else None
        comparisons = {metric: own for metric in summary.metrics if metric in cell.metrics}
    for metric, comparison in comparisons.items():
        values |= {f"{metric}_{part}": comparison[part] for part in _NO_CHANGE}
        values["changed"] = comparison["changed"]
    if (confirmed := summary.confirmation) and confirmed.cell == cell.name:
        own = to_builtins(confirmed)
        values |= {f"{confirmed.metric}_confirmed_{part}": own[part] for part in _CONFIRMED}
    return {
        legal(name): float(value)
        for name, value in values.items()
        if value is not None and math.isfinite(value)
    }


def _tags(cell: CellSummary, summary: Summary, found: dict[str, Comparison]) -> dict[str, Any]:
    provenance: dict[str, Any] = dict(summary.provenance)
    provenance.pop("given", None)
    models = [m for m in provenance.pop("models", []) if m["name"] == cell.settings.get("model")]
    verdict = found[summary.main].verdict if summary.main in found else None
    recommended = summary.recommendation and summary.recommendation.use == cell.name
    tags = provenance | {
        "baseline": summary.baseline,
        "deciding_metric": legal(summary.main),
        "verdict": "baseline" if cell.name == summary.baseline else verdict,
        "recommended": "yes" if recommended else None,
        "cost_kind": summary.cost_kind,
        "complete": summary.complete,
        "cells_dropped": len(summary.dropped) or None,
        "seeds": len(summary.seed_lines),
        "same_as": cell.same_as or "",
    }
    if summary.replicates:
        seeds = [SEED] * (SEED in summary.replicates[0].settings)
        tags["average_over"] = ",".join([*summary.options.average_over, *seeds])
        tags["replicates"] = [each.name for each in summary.replicates]
    if (confirmed := summary.confirmation) and confirmed.cell == cell.name:
        tags["confirmed_on"] = confirmed.data
    for key in ("fingerprint", "revision"):  # several, if the sweep is over prompts
        tags[f"model_{key}"] = " ".join(sorted({m[key] for m in models if m.get(key)})) or None
    tags |= {f"{name}_signature": about.signature for name, about in summary.metrics.items()}
    return {key: value for key, value in tags.items() if value is not None}


def _as_text(values: dict[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return {legal(key): storable(text(value))[:_LONGEST_VALUE] for key, value in values.items()}


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def _file_digest(folder: Path, name: str) -> str:
    return hashlib.sha256(inside(folder, name).read_bytes()).hexdigest()
