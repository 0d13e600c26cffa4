"""Putting a sweep's runs into a tracking store, once however often it is logged."""

import time
from pathlib import Path

from mlflow.entities import Metric, Param, RunTag

from sweeps.folder import REPORT, SUMMARY, inside, read_summary, replicate_folders
from sweeps.records.summary import Summary
from sweeps.tracking.address import user
from sweeps.tracking.connection import Connection, restart_watchdog
from sweeps.tracking.links import Links
from sweeps.tracking.runs import (
    PLACE_TAG,
    SWEEP_TAG,
    cell_files,
    cell_runs,
    storable,
    sweep_name,
)


def write_folder(connection: Connection, folder: Path, name: str, texts: bool | None) -> list[str]:
    """A sweep, after any replicates of which it is the mean."""
    below = replicate_folders(folder / SUMMARY)
    for each in below:
        _write_sweep(connection, each, name, texts)
    lines = _write_sweep(connection, folder, name, texts)
    if below:
        lines[0] = (
            lines[0].removesuffix(".") + f", and as many for each of {len(below)} replicates."
        )
    return lines


def _write_sweep(connection: Connection, folder: Path, name: str, texts: bool | None) -> list[str]:
    """Add what the store lacks of this sweep, and say how to see it."""
    client, address = connection.client, connection.address
    with connection.lock():
        summary = read_summary(folder)
        cells = cell_runs(summary, folder)
        sweep = sweep_name(summary, cells)
        experiment = connection.experiments(storable(name), create=True)[-1]
        with_texts = connection.is_local(experiment) if texts is None else texts
        shared = {f"{sweep}/{n}": inside(folder, n) for n in _shared(summary, folder, with_texts)}
        links = Links(address, experiment, sweep, summary)
        earlier = connection.runs(experiment, f"tags.{SWEEP_TAG} = '{sweep}'")
        by_place = {run.data.tags.get(PLACE_TAG): run for run in earlier}

        now, run_ids = time.time_ns() // 1_000_000, list[str]()
        for place, cell in enumerate(cells):
            restart_watchdog()
            tags = cell.tags | {SWEEP_TAG: sweep, "mlflow.user": storable(user())}
            # A plain table puts the newest first: these times make that the grid's order.
            run = by_place.get(tags[PLACE_TAG]) or client.create_run(
                experiment.experiment_id, now - place, tags, cell.name
            )
            run_ids.append(run.info.run_id)
            # Twice, so that the sweep can be analysed after either run has been purged.
            files = dict(shared) if place in (0, len(cells) - 1) else {}
            if with_texts and not summary.replicates:  # whose own runs have the outputs
                own = cell_files(summary.cells[place])
                files |= {artifact: inside(folder, path) for artifact, path in own.items()}
            finished = run.info.status == "FINISHED"
            for file_name, path in files.items():
                if not (finished and connection.has_file(run, file_name)):
                    connection.upload(run, file_name, path)
            if finished:
                continue
            start = run.info.start_time  # also its end: cells are decoded together
            note = links.description(run_ids[0], f"{sweep}/{REPORT}" in shared)
            client.log_batch(
                run_ids[-1],
                [Metric(key, value, start, 0) for key, value in cell.metrics.items()],
                [Param(*param) for param in cell.params.items() if param[0] not in run.data.params],
                [RunTag(sweep, run_ids[0]), RunTag("mlflow.note.content", note)],
                synchronous=True,
            )
            client.set_terminated(run_ids[-1], "FINISHED", start)
        client.set_experiment_tag(experiment.experiment_id, *links.saved_view())

    lines = links.directions(run_ids, is_repeat=len(by_place) == len(cells))
    if texts is None and not with_texts:
        lines.append("The test set, outputs and report were not sent. log_texts=true sends them.")
    return lines


def _shared(summary: Summary, folder: Path, with_texts: bool) -> list[str]:
    """The files of the sweep as a whole."""
    names = ["config.yaml", "deploy/run.py", "deploy/generation_config.json", SUMMARY]
    if with_texts:  # the report quotes the test set
        names += [REPORT, *summary.data.files]
    return [name for name in names if (folder / name).exists()]
