"""Rebuilding sweep folders from an experiment's runs and artifacts."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from sweeps.folder import SUMMARY, inside, read_summary, write_summary
from sweeps.records.summary import CellSummary, Summary
from sweeps.tracking.connection import Connection
from sweeps.tracking.runs import (
    KEY_TAG,
    PLACE_TAG,
    SWEEP_PREFIX,
    SWEEP_TAG,
    cell_files,
    storable,
)

# Runs without a PLACE_TAG can be in several sweeps, each of which lists its own in this file.
_RUN_IDS = "runs.json"


def download_sweeps(connection: Connection, destination: Path, name: str) -> list[str]:
    """One folder for each sweep, oldest first, but none for a sweep that another one contains."""
    experiments = connection.experiments(storable(name))
    if not experiments:
        names = [each.name for each in connection.client.search_experiments(max_results=20)]
        raise LookupError(f"it has no experiment {name!r}, only {', '.join(map(repr, names))}")

    members: dict[str, list[Run]] = {}
    for experiment in reversed(experiments):
        for run in connection.runs(experiment, "attributes.status = 'FINISHED'"):
            for tag in run.data.tags:
                if re.fullmatch(SWEEP_PREFIX + "[0-9a-f]{10}", tag):
                    members.setdefault(tag, []).append(run)
    keys = {sweep: set(map(_identity, runs)) for sweep, runs in members.items()}

    # The same outputs may have been analysed otherwise since: the last to be logged wins.
    def rank(sweep: str) -> tuple[int, bool]:
        return len(keys[sweep]), all(run.data.tags[SWEEP_TAG] == sweep for run in members[sweep])

    whole: list[set[str]] = []
    for sweep in sorted(members, key=rank, reverse=True):
        is_contained = any(keys[sweep] <= others for others in whole)
        if not is_contained and _download(connection, sweep, members[sweep], destination / sweep):
            whole.append(keys[sweep])
    return [str(destination / s) for s in reversed(members) if (destination / s).exists()]


def _identity(run: Run) -> str:
    """Its outputs, and the subfolder that kept it apart from others, as `max_cost=1,5` does."""
    folder = run.data.tags.get("folder", "")
    return run.data.tags[KEY_TAG] + folder * ("=" in folder)


def _download(connection: Connection, sweep: str, runs: list[Run], folder: Path) -> bool:
    """False if there is only a summary: of replicates, or of a sweep logged without its texts."""
    keeper = _keeper(connection, sweep, runs)
    connection.download(keeper, f"{sweep}/{SUMMARY}", folder / SUMMARY)
    summary = read_summary(folder)
    data = summary.data
    if summary.replicates or not connection.has_file(keeper, f"{sweep}/{data.references[0]}"):
        return False
    for name in data.files:
        connection.download(keeper, f"{sweep}/{name}", inside(folder, name))

    if PLACE_TAG in runs[0].data.tags:
        by_place = {int(run.data.tags[PLACE_TAG]): run for run in runs}
    else:
        connection.download(keeper, f"{sweep}/{_RUN_IDS}", folder / _RUN_IDS)
        by_id = {run.info.run_id: run for run in runs}
        listed = json.loads((folder / _RUN_IDS).read_bytes())
        by_place = {place: by_id[each] for place, each in enumerate(listed, 1) if each in by_id}
    cells = []
    for place, cell in enumerate(summary.cells, 1):
        if place in by_place:
            for artifact, path in cell_files(cell).items():
                connection.download(by_place[place], artifact, inside(folder, path))
            cells.append(cell)
    if len(cells) < len(summary.cells):
        _keep_only(cells, summary)
        write_summary(summary, folder)
    return True


def _keeper(connection: Connection, sweep: str, runs: list[Run]) -> Run:
    """A run with the sweep's own files: the last, or the first, which has them even if deleted."""
    last = max(runs, key=lambda run: int(run.data.tags.get(PLACE_TAG, 0)))
    if connection.has_file(last, f"{sweep}/{SUMMARY}"):
        return last
    with suppress(MlflowException):
        return connection.client.get_run(runs[0].data.tags[sweep])
    raise LookupError(f"the files of {sweep} are gone. Log its folder again, or delete its runs")


def _keep_only(cells: list[CellSummary], summary: Summary) -> None:
    """Leave nothing that a new analysis reads pointing at another cell."""
    first: dict[str, str] = {}  # of the remaining cells that are one search
    for cell in cells:
        twin = first.setdefault(cell.same_as or cell.name, cell.name)
        cell.same_as = None if twin == cell.name else twin
    baseline = summary.baseline if any(cell.name == summary.baseline for cell in cells) else None
    summary.options = replace(summary.options, baseline=baseline, compare=())
    summary.cells = cells
