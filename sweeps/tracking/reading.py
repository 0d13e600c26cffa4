"""Rebuilding sweep folders from an experiment's runs and artifacts."""

import json
import re
import tempfile
from pathlib import Path

from mlflow.entities import Run

from sweeps.folder import inside, read_summary, write_summary
from sweeps.tracking.connection import Connection
from sweeps.tracking.runs import HYPOTHESES, LAST_SWEEP_TAG, RUN_IDS, SWEEP_PREFIX


def download_sweeps(connection: Connection, name: str, destination: Path) -> list[str]:
    """One folder for each sweep, oldest first, but none for a sweep that another one contains."""
    _, experiment = connection.find_experiment(name)
    if experiment is None:
        names = [each.name for each in connection.client.search_experiments(max_results=20)]
        raise LookupError(f"it has no experiment {name!r}, only {', '.join(map(repr, names))}")

    members: dict[str, list[Run]] = {}
    for run in connection.runs(experiment, "attributes.status = 'FINISHED'"):
        for tag in run.data.tags:
            if re.fullmatch(SWEEP_PREFIX + "[0-9a-f]{10}", tag):
                members.setdefault(tag, []).append(run)

    # The same runs may have been split into other seeds since: the last to be logged wins.
    def rank(tag: str) -> tuple[int, int]:
        return len(members[tag]), sum(
            run.data.tags.get(LAST_SWEEP_TAG) == tag for run in members[tag]
        )

    kept: dict[str, set[str]] = {}
    for tag in sorted(members, key=rank, reverse=True):
        run_ids = {run.info.run_id for run in members[tag]}
        if not any(run_ids <= others for others in kept.values()):
            kept[tag] = run_ids
    return [
        str(_download(connection, tag, members[tag], kept[tag], destination))
        for tag in reversed(members)
        if tag in kept
    ]


def _download(
    connection: Connection, tag: str, runs: list[Run], run_ids: set[str], destination: Path
) -> Path:
    def fetch(run_id: str, name: str) -> Path:
        scratch = tempfile.mkdtemp(dir=destination)
        path = connection.client.download_artifacts(run_id, name, scratch)
        connection.progress()
        return Path(path)

    # A deleted run keeps its artifacts, so the first run serves even if it was deleted.
    folder = fetch(runs[0].data.tags[tag], tag)
    summary = read_summary(folder)
    logged = json.loads((folder / RUN_IDS).read_text())
    cells = []
    for cell, run_id in zip(summary.cells, logged, strict=True):
        if run_id in run_ids:
            path = inside(folder, cell.hypotheses)
            path.parent.mkdir(parents=True, exist_ok=True)
            fetch(run_id, HYPOTHESES).rename(path)
            cells.append(cell)

    first: dict[str, str] = {}  # of the remaining cells that are one search
    for cell in cells:
        twin = first.setdefault(cell.same_as or cell.name, cell.name)
        cell.same_as = None if twin == cell.name else twin
    summary.cells = cells
    write_summary(summary, folder)
    return folder
