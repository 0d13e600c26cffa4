"""A tracking store, through MLflow's client: its experiments, runs and files."""

import faulthandler
import hashlib
import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from sqlalchemy import Engine, NullPool, create_engine, event, inspect

from sweeps.folder import write_file
from sweeps.tracking.address import Address, sqlite_uri, user

_OURS = "/mlartifacts/sweeps"
# A SQLite store's files lie beside it, even after its folder has moved, and even in an experiment
# made in the UI, whose location the client cannot reach.
_BESIDE = re.compile(r"(?:file:///.*/mlartifacts/(?=sweeps/)|mlflow-artifacts:/(?!/))(.*)")


class Connection:
    def __init__(self, address: Address) -> None:
        self.address, database = address, address.database
        # Unless told, MLflow would put artifacts under whichever directory first logged.
        self._location = database.parent.as_uri().removesuffix("/") + _OURS if database else None
        if database:
            with self.lock():
                _create_if_absent(database)
        restart_watchdog()
        if re.match(r"(sqlite|postgresql|mysql|mssql)\b", address.uri):
            _forbid_migration(address.uri)
        self.client = MlflowClient(address.uri)

    def lock(self) -> FileLock:
        """Sweeps take turns, so that none creates what another has just found missing."""
        faulthandler.cancel_dump_traceback_later()  # the holder has its own watchdog
        owner = hashlib.sha256(ascii([user(), self.address.shown]).encode()).hexdigest()
        path = self.address.database or Path(tempfile.gettempdir(), f"decoding-sweep-{owner[:16]}")
        return FileLock(f"{path}.lock", timeout=3_600)

    def experiments(self, name: str, create: bool = False) -> list[Experiment]:
        """Those that go by this name. The last takes new runs.

        MLflow frees no deleted name and moves no artifact location, so `name-2` takes over.
        """
        restart_watchdog()
        found = []
        for current in itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2))):
            if (experiment := self.client.get_experiment_by_name(current)) is None:
                break
            if experiment.lifecycle_stage == "active":
                found.append(experiment)
                location = experiment.artifact_location
                if not location.endswith(_OURS) or self._location in (None, location):
                    return found
        if create:
            # The tag makes the UI open on the runs, and not on its empty GenAI view.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            created = self.client.create_experiment(current, self._location, tags)
            found.append(self.client.get_experiment(created))
        return found

    def is_local(self, experiment: Experiment) -> bool:
        """No server is: a tunnel to another machine looks just like a server on this one."""
        on_disk = re.match(r"(file://|mlflow-artifacts:)?/(?!/)", experiment.artifact_location)
        return bool(self.address.database and on_disk)

    def runs(self, experiment: Experiment, condition: str) -> Iterator[Run]:
        """All that match and are not deleted, newest first."""
        ids, token = [experiment.experiment_id], None
        while True:
            restart_watchdog()
            page = self.client.search_runs(ids, condition, max_results=250, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def has_file(self, run: Run, name: str) -> bool:
        if (path := self._beside(run, name)) and path.exists():
            return True
        listed = self.client.list_artifacts(run.info.run_id, name.rpartition("/")[0] or None)
        return any(each.path == name for each in listed)

    def upload(self, run: Run, name: str, source: Path) -> None:
        restart_watchdog()
        if path := self._beside(run, name):
            write_file(path, source.read_bytes())
            return
        with tempfile.TemporaryDirectory() as scratch:  # MLflow takes the name from the disk
            write_file(Path(scratch, name), source.read_bytes())
            self.client.log_artifacts(run.info.run_id, scratch)

    def download(self, run: Run, name: str, target: Path) -> None:
        restart_watchdog()
        with tempfile.TemporaryDirectory() as scratch:
            if not ((path := self._beside(run, name)) and path.exists()):
                path = Path(self.client.download_artifacts(run.info.run_id, name, scratch))
            write_file(target, path.read_bytes())

    def _beside(self, run: Run, name: str) -> Path | None:
        folder, match = self.address.artifacts, _BESIDE.fullmatch(run.info.artifact_uri)
        return folder / match[1] / name if folder and match else None


def restart_watchdog() -> None:
    """End this process if one step hangs, in whichever driver, and even if the sweep is gone."""
    patience = 3 * max(int(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]), 10)
    faulthandler.dump_traceback_later(patience, exit=True)


def _create_if_absent(database: Path) -> None:
    """MLflow builds a database in many steps, and cannot open one that was left half built."""
    if not (database.exists() and database.stat().st_size):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            MlflowClient(sqlite_uri(built := Path(scratch, "new.db")))
            write_file(database, built.read_bytes())


def _forbid_migration(uri: str) -> None:
    """Merely opening an older MLflow's database would migrate it in place, with no way back.

    Looking first also reports at once a database that is down, which MLflow tries for 100 s.
    """
    if inspect(create_engine(uri, poolclass=NullPool)).has_table("alembic_version"):
        event.listen(Engine, "before_cursor_execute", _refuse_schema_change, named=True)


def _refuse_schema_change(statement: str, **_: object) -> None:
    if re.match(r"\s*(CREATE|ALTER|DROP)\b", statement, re.IGNORECASE):
        raise PermissionError("an older MLflow wrote it. Back it up, then run 'mlflow db upgrade'")
