"""From what is decoded to the records that analysis takes, and to the files of n-best lists."""

import json
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from decoding.imports import import_folder
from decoding.presets import RELATIVE_LIMIT_KEYS
from decoding.settings import SEMANTICS_VERSION
from sweeps.backends.base import key_of
from sweeps.folder import hypotheses_files, write_file
from sweeps.metrics import describe
from sweeps.metrics.postprocess import postprocessed
from sweeps.plan.keys import SEARCH_KEYS
from sweeps.records.dotted_keys import TABLES, dotted
from sweeps.records.outputs import CellOutputs, ModelInfo, SweepOutputs
from sweeps.run.choice import choose
from sweeps.run.measures import Measures
from sweeps.run.replicate_run import ReplicateRun

_PACKAGES = ("decoding-sweep", "torch", "transformers", "numba", "numpy", "sacrebleu", "hydra-core")


def outputs_of(replicate: ReplicateRun) -> SweepOutputs:
    choose(replicate)
    workloads, same_as = replicate.workloads, replicate.same_as()
    measures = {work: Measures(work, replicate.dropped) for work in workloads}
    texts = {work: [n_best[0].text for n_best in work.table.n_bests] for work in workloads}
    cells = []
    for cell in replicate.running:
        work = replicate.workload_of[cell.name]
        hypotheses = list(map(texts[work].__getitem__, work.choices(cell.name).tolist()))
        cells.append(
            CellOutputs(
                name=cell.name,
                settings=replicate.settings(cell),
                hypotheses=hypotheses,
                search=work.cells[cell.name],
                same_as=same_as[cell.name],
                measures=measures[work].of(cell.name),
            )
        )
        if work.cells[cell.name].scored_samples > 1:
            samples = [[each.text for each in own] for own in work.samples(cell.name)]
            cells[-1] = cells[-1].with_samples(samples)
    corpus, columns = replicate.corpus, [replicate.corpus.columns] * bool(replicate.corpus.columns)
    generated = SweepOutputs(
        corpus=corpus,
        lines=replicate.lines,
        seed_lines=replicate.seed_lines,
        cells=cells,
        axes=replicate.planned.axes,
        decode_seconds=sum(work.seconds for work in workloads),
        model_rows=sum(work.model_rows for work in workloads),
        provenance={
            "models": _models(replicate),
            "data_hash": key_of(corpus.sources, corpus.references, corpus.docs, *columns),
            "test_lines": replicate.test_lines,
            "versions": _versions(),
            "given": _given(replicate),
            "device": ", ".join(dict.fromkeys(work.device for work in workloads)),
        },
        unfinished=replicate.unfinished,
        dropped=list(replicate.dropped.values()),
    )
    outputs = postprocessed(generated)
    metrics = {getattr(cell.search, "choosing_metric", "") for cell in cells}
    for name in (name for name in sorted(metrics) if describe(name).kept_in == "folder"):
        outputs.provenance.setdefault("postprocess_folders", {})[name] = str(import_folder(name))
    return outputs


def _given(replicate: ReplicateRun) -> list[str]:
    """A sweep's saved config states every key, so a file's count only if they change something."""
    planned = replicate.planned
    stated = {key for cell in planned.cells for key in cell.point.values}
    changed = {*planned.typed, *planned.axes, *TABLES}
    if (stated - changed).intersection(SEARCH_KEYS):
        changed.update(*(replicate.workload_of[c.name].changed_keys(c) for c in planned.cells))
    changed.update(RELATIVE_LIMIT_KEYS if "max_len" in changed else ())  # which switch it off
    points = [cell.point.values for cell in planned.cells]
    keys = (key for key in SEARCH_KEYS if key in changed)
    return list(
        dict.fromkeys(n for k in keys for own in points if k in own for n in dotted({k: own[k]}))
    )


def _models(replicate: ReplicateRun) -> list[ModelInfo]:
    """One for each prompt as it was given: two files with the same content share a workload."""
    pairs = dict.fromkeys(
        (replicate.workload_of[cell.name], cell.point.values["prompt"])
        for cell in replicate.planned.cells
    )
    models: list[ModelInfo] = [{**work.about, "prompt": prompt} for work, prompt in pairs]
    return list({str(model): model for model in models}.values())


def write_n_best(replicate: ReplicateRun, outputs: SweepOutputs, folder: Path) -> None:
    """Beside the hypotheses of each cell with n_best above 1: one JSON object per candidate."""
    encode = json.JSONEncoder(ensure_ascii=True).encode  # so that no reader finds a line break
    names = replicate.names_by_row()
    for cell, file in zip(outputs.cells, hypotheses_files(outputs.cells), strict=True):
        workload = replicate.workload_of[name := names[cell.name]]
        search, n_bests = workload.cells[name], workload.table.n_bests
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
            for line, choice in zip(replicate.lines, workload.choices(name), strict=True)
            for rank, (tokens, score, cut, text) in enumerate(n_bests[choice][: search.n_best], 1)
        )
        path = (folder / file).with_suffix(".nbest.jsonl")
        write_file(path, "".join(f"{encode(candidate)}\n" for candidate in candidates))


def _versions() -> dict[str, Any]:
    versions: dict[str, Any] = {"python": python_version(), "search": SEMANTICS_VERSION}
    for package in _PACKAGES:
        for installed in metadata.distributions(name=package):  # none for an uninstalled clone
            versions.setdefault(package, installed.version)
    return versions
