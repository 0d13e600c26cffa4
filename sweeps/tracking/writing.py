"""Putting a sweep's runs into a tracking store, once however often it is logged."""

import json
import math
import shutil
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.entities import Experiment, Metric, Param, Run, RunData, RunTag
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from sweeps.tracking.connection import Connection, user
from sweeps.tracking.links import VIEW_TAG_PREFIX, table_view
from sweeps.tracking.runs import (
    KEY_TAG,
    LAST_SWEEP_TAG,
    RELATIVE_METRIC,
    RUN_IDS,
    TEST_SET_TAG,
    CellRun,
    SweepRuns,
    sweep_runs,
)

_ARTIFACTS = "mlartifacts/sweeps"  # beside a SQLite store
_NAME_TAG = "mlflow.runName"
_USER_TAG = "mlflow.user"


@dataclass
class _Change:
    """What one run lacks."""

    cell: CellRun
    run_id: str | None  # None until the run exists
    time: int  # its start and its end: the cells were decoded together, so none has a duration
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]


def write_sweep(connection: Connection, folder: Path, experiment_name: str) -> dict[str, Any]:
    sweep = sweep_runs(folder)
    database = connection.address.database
    # Unless told, MLflow would put artifacts under whichever directory first logged.
    home = (database.parent / _ARTIFACTS).as_uri() if database else None
    with connection.lock():
        experiment = connection.experiment(experiment_name, home)
        condition = f"tags.{TEST_SET_TAG} = '{sweep.test_set_key}'"
        logged = {run.data.tags.get(KEY_TAG): run for run in connection.runs(experiment, condition)}
        now = _now()
        # The runs table puts the newest first: these times make that the grid's order.
        changes = [
            _change(cell, logged.get(cell.key), sweep.tag, now - index)
            for index, cell in enumerate(sweep.runs)
        ]
        reused = sum(change.run_id is not None for change in changes)
        run_ids = None
        if database and home and experiment.artifact_location.endswith(_ARTIFACTS):
            with suppress(sqlite3.IntegrityError):  # a later MLflow may require more columns
                run_ids = _write_tables(connection, database, home, experiment, sweep, changes)
        run_ids = run_ids or _write_by_client(connection, experiment, sweep, changes)
        connection.client.set_experiment_tag(
            experiment.experiment_id, VIEW_TAG_PREFIX + sweep.tag, table_view(sweep.tag, run_ids[0])
        )
    return {
        "experiment": experiment.name,
        "experiment_id": experiment.experiment_id,
        "tag": sweep.tag,
        "run_ids": run_ids,
        "reused": reused,
    }


def _change(cell: CellRun, run: Run | None, sweep_tag: str, start_time: int) -> _Change:
    old = run.data if run else RunData()
    # MLflow cannot delete a metric, so one that held only for an earlier sweep becomes NaN.
    stale = {
        name: math.nan
        for name, value in old.metrics.items()
        if RELATIVE_METRIC.fullmatch(name) and not math.isnan(value)
    }
    metrics = stale | cell.metrics
    tags = cell.tags | {_NAME_TAG: cell.name, LAST_SWEEP_TAG: sweep_tag}
    tags[_USER_TAG] = old.tags.get(_USER_TAG, user())
    return _Change(
        cell,
        run.info.run_id if run else None,
        run.info.start_time if run else start_time,
        {name: value for name, value in cell.params.items() if name not in old.params},
        {name: value for name, value in metrics.items() if old.metrics.get(name) != value},
        {name: value for name, value in tags.items() if old.tags.get(name) != value},
    )


def _write_by_client(
    connection: Connection, experiment: Experiment, sweep: SweepRuns, changes: list[_Change]
) -> list[str]:
    client = connection.client
    for run in list(connection.runs(experiment, "attributes.status = 'RUNNING'")):
        if KEY_TAG in run.data.tags:
            client.set_terminated(run.info.run_id, "KILLED")

    run_ids = []
    for change in changes:
        run_id = change.run_id
        if run_id is None:
            identity = {t: change.tags[t] for t in (KEY_TAG, TEST_SET_TAG, _NAME_TAG, _USER_TAG)}
            created = client.create_run(experiment.experiment_id, change.time, identity)
            run_id = created.info.run_id
            # A run is born RUNNING. Until it is whole, it has the status that a crash should leave.
            client.set_terminated(run_id, "KILLED", change.time)
        run_ids.append(run_id)
        with _staged(change.cell.files) as files:
            client.log_artifacts(run_id, str(files))
        client.log_batch(
            run_id,
            [Metric(name, value, _now(), 0) for name, value in change.metrics.items()],
            [Param(*param) for param in change.params.items()],
            [RunTag(*tag) for tag in (change.tags | {sweep.tag: run_ids[0]}).items()],
            synchronous=True,
        )
        client.set_terminated(run_id, "FINISHED", change.time)
        connection.progress()
    with _sweep_files(sweep, run_ids) as files:
        client.log_artifacts(run_ids[0], str(files), sweep.tag)
    return run_ids


def _write_tables(
    connection: Connection,
    database: Path,
    home: str,
    experiment: Experiment,
    sweep: SweepRuns,
    changes: list[_Change],
) -> list[str]:
    """The rows that the client would write, but in one transaction.

    So a crash leaves all of the runs or none, and the client's ten or so transactions for each
    run are saved. A test holds the two ways equal.
    """
    run_ids = [change.run_id or uuid.uuid4().hex for change in changes]
    places = [f"{home}/{run_id}/artifacts" for run_id in run_ids]
    for change, place in zip(changes, places, strict=True):
        with _staged(change.cell.files) as files:
            get_artifact_repository(place).log_artifacts(str(files))
        connection.progress()
    with _sweep_files(sweep, run_ids) as files:
        get_artifact_repository(places[0]).log_artifacts(str(files), sweep.tag)

    now, owner, experiment_id = _now(), user(), experiment.experiment_id
    with closing(sqlite3.connect(database, timeout=10)) as db, db:
        for change, run_id, place in zip(changes, run_ids, places, strict=True):
            db.execute(
                "INSERT INTO runs (run_uuid, name, artifact_uri, start_time, end_time, user_id,"
                " experiment_id, status, lifecycle_stage, source_type)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, 'FINISHED', 'active', 'UNKNOWN')"
                " ON CONFLICT (run_uuid) DO UPDATE SET name = excluded.name,"
                " artifact_uri = excluded.artifact_uri, status = excluded.status",
                (run_id, change.cell.name, place, change.time, change.time, owner, experiment_id),
            )
            tags = change.tags | {sweep.tag: run_ids[0]}
            for table, values in (("params", change.params), ("tags", tags)):
                db.executemany(
                    f"REPLACE INTO {table} (run_uuid, key, value) VALUES (?, ?, ?)",
                    [(run_id, *pair) for pair in values.items()],
                )
            metrics = [
                (run_id, name, 0 if math.isnan(value) else value, math.isnan(value), now)
                for name, value in change.metrics.items()
            ]
            for table in ("metrics", "latest_metrics"):
                db.executemany(
                    f"REPLACE INTO {table} (run_uuid, key, value, is_nan, timestamp, step)"
                    " VALUES (?, ?, ?, ?, ?, 0)",
                    metrics,
                )
            connection.progress()
    return run_ids


@contextmanager
def _staged(files: dict[str, Path]) -> Iterator[Path]:
    """A folder with the files under their artifact names, which MLflow takes from the disk."""
    with tempfile.TemporaryDirectory() as folder:
        for name, path in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, Path(folder, name))
        yield Path(folder)


@contextmanager
def _sweep_files(sweep: SweepRuns, run_ids: list[str]) -> Iterator[Path]:
    with _staged(sweep.files) as folder:
        (folder / RUN_IDS).write_text(json.dumps(run_ids))
        yield folder


def _now() -> int:
    return int(time.time() * 1000)
