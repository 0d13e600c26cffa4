"""What a sweep's folder becomes in MLflow: one flat run for each cell."""

import hashlib
import json
import math
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args

from msgspec import to_builtins

from decoding import Settings
from sweeps.folder import REPORT, SUMMARY, inside, read_summary
from sweeps.summary import CellSummary, Summary

KEY_TAG = "cell_key"
TEST_SET_TAG = "test_set_key"
SWEEP_PREFIX = "sweep_"  # each sweep that a run is in gives it a tag: that sweep's first run's id
LAST_SWEEP_TAG = "sweep"
HYPOTHESES = "hypotheses.txt"
RUN_IDS = "runs.json"

# Metrics that depend on the rest of the sweep, and so go stale when a run joins another one.
RELATIVE_METRIC = re.compile(r".*_(delta|se|ci_low|ci_high|p|p_holm|seed_\d+)|changed")
_COMPARISON = ("delta", "seed_se", "ci_low", "ci_high", "p", "p_holm")
_PER_SEED = ("bleu", "mean_length")
_REPORT_ON_EVERY_RUN = 25  # cells; past that, its copies would take quadratic space
_OPTIONAL_NUMBERS = {field.name for field in fields(Settings) if type(None) in get_args(field.type)}


@dataclass(frozen=True)
class CellRun:
    key: str  # the same whenever the same model gave these outputs for these lines and settings
    name: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]
    files: dict[str, Path]  # by artifact name


@dataclass(frozen=True)
class SweepRuns:
    tag: str  # marks this sweep's runs, and names its artifact folder on the first of them
    test_set_key: str
    runs: list[CellRun]
    files: dict[str, Path]  # what that folder holds


def sweep_runs(folder: Path) -> SweepRuns:
    summary = read_summary(folder)
    data, cells = summary.data, summary.cells
    texts = [name for name in (data.sources, *data.references) if name]
    test_set_key = _digest(summary.lines, [_file_digest(folder, name) for name in texts])
    comparisons = summary.against_baseline()

    runs: dict[str, CellRun] = {}
    for cell in cells:
        params = _params(cell, summary)
        outputs = _file_digest(folder, cell.hypotheses)
        key = _digest(test_set_key, cell.settings | {"device": None}, outputs)
        if key in runs:  # the sweep is over devices, or over files with equal contents
            key = _digest(key, cell.name)
        files = {HYPOTHESES: folder / cell.hypotheses}
        if (folder / REPORT).exists() and (not runs or len(cells) <= _REPORT_ON_EVERY_RUN):
            files[REPORT] = folder / REPORT
        tags = {KEY_TAG: key, TEST_SET_TAG: test_set_key, "folder": folder.name}
        tags |= _tags(cell, summary, comparisons[cell.name])
        metrics = _metrics(cell, summary, comparisons[cell.name])
        runs[key] = CellRun(key, cell.name[:250], params, metrics, tags, files)

    names = [SUMMARY, REPORT, "config.yaml", *texts, *filter(None, [data.docs])]
    return SweepRuns(
        SWEEP_PREFIX + _digest(list(runs), summary.seed_lines)[:10],
        test_set_key,
        list(runs.values()),
        {name: inside(folder, name) for name in names if (folder / name).exists()},
    )


def legal(name: str) -> str:
    """`chrfpp` for `chrf++`: a single name that MLflow refuses would fail the whole run."""
    return re.sub(r"[^\w-]+", "_", name.replace("+", "p"))[-200:]


def _params(cell: CellSummary, summary: Summary) -> dict[str, str]:
    values = {"data": summary.data.name, "lines": len(summary.lines)} | cell.settings
    return {
        legal(key): _spelled(value)
        for key, value in values.items()
        # One "null" among numbers would make the UI sort them as text: 1, 10, 2.
        if value is not None or key not in _OPTIONAL_NUMBERS
    }


def _metrics(cell: CellSummary, summary: Summary, comparisons: dict[str, Any]) -> dict[str, float]:
    values = dict(cell.metrics)
    comparisons = to_builtins(comparisons)
    for metric in _PER_SEED:
        for seed, value in enumerate(cell.per_seed.get(metric, []), 1):
            values[f"{metric}_seed_{seed}"] = value
    if cell.name == summary.baseline:  # against itself, so that charts of deltas show it
        no_change = {"delta": 0, "ci_low": 0, "ci_high": 0, "p": 1, "p_holm": 1, "changed": 0}
        seed_se = {"seed_se": 0} if len(summary.seed_lines) > 1 else {}
        comparisons = dict.fromkeys(summary.metrics, no_change | seed_se)
    for metric, comparison in comparisons.items():
        values |= {f"{metric}_{part}": comparison.get(part) for part in _COMPARISON}
        values["changed"] = comparison["changed"]
    return {
        legal(name): float(value)
        for name, value in values.items()
        if value is not None and math.isfinite(value)
    }


def _tags(cell: CellSummary, summary: Summary, comparisons: dict[str, Any]) -> dict[str, str]:
    """What may change when a run is logged again, which MLflow forbids for parameters."""
    provenance: dict[str, Any] = dict(summary.provenance)
    models = [m for m in provenance.pop("models", []) if m["name"] == cell.settings.get("model")]
    tags = provenance | {
        "baseline": summary.baseline,
        "verdict": comparisons["bleu"].verdict if "bleu" in comparisons else "baseline",
        "seeds": len(summary.seed_lines),
        "same_as": cell.same_as or "",
    }
    for key in ("fingerprint", "revision"):  # several, if the sweep is over prompts
        tags[f"model_{key}"] = " ".join(sorted({m[key] for m in models if m.get(key)})) or None
    tags |= {f"{name}_signature": about.signature for name, about in summary.metrics.items()}
    return {legal(key): _spelled(value) for key, value in tags.items() if value is not None}


def _spelled(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:6_000]  # MLflow's limit


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def _file_digest(folder: Path, name: str) -> str:
    return hashlib.sha256(inside(folder, name).read_bytes()).hexdigest()
