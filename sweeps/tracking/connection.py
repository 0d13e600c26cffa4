"""Opening a tracking store, and finding experiments and runs in it."""

import getpass
import hashlib
import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import _verify_schema
from sqlalchemy import NullPool, create_engine

from sweeps.tracking.address import Address, sqlite_uri

_LOCK_WAIT = 600  # seconds; the holder is alive and working, or its own watchdog would end it


class Connection:
    """`progress` is called after each step, to show that the store still answers."""

    def __init__(self, address: Address, progress: Callable[[], None]) -> None:
        self.address = address
        self.progress = progress
        if address.database:
            with self.lock():
                _create_if_absent(address.database)
            # The client would migrate an older MLflow's database in place, with no way back.
            _verify_schema(create_engine(address.uri, poolclass=NullPool))
        progress()
        self.client = MlflowClient(address.uri)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Sweeps take turns, so that none creates what another has just found missing."""
        if database := self.address.database:
            lock = FileLock(database.with_name(database.name + ".lock"))
        else:
            owner = hashlib.sha256(f"{user()} {self.address.shown}".encode()).hexdigest()
            lock = FileLock(Path(tempfile.gettempdir(), f"decoding-sweep-{owner[:16]}.lock"))
        for _ in range(_LOCK_WAIT):
            with suppress(Timeout):
                lock.acquire(timeout=1)
                break
            self.progress()
        else:
            raise Timeout(lock.lock_file)
        try:
            yield
        finally:
            lock.release()

    def find_experiment(self, name: str) -> tuple[str, Experiment | None]:
        """A deleted experiment keeps its name for good, so `name-2` takes its place."""
        for number in itertools.count(1):
            free_name = name if number == 1 else f"{name}-{number}"
            found = self.client.get_experiment_by_name(free_name)
            if found is None or found.lifecycle_stage == "active":
                break
        return free_name, found

    def experiment(self, name: str, artifact_location: str | None) -> Experiment:
        name, found = self.find_experiment(name)
        if found:
            return found
        # The tag makes the UI open on the runs, and not on its empty GenAI view.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        try:
            self.client.create_experiment(name, artifact_location, tags)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another machine was quicker
                raise
        created = self.client.get_experiment_by_name(name)
        assert created is not None
        return created

    def runs(self, experiment: Experiment, condition: str = "") -> Iterator[Run]:
        """All that match, newest first. A single search would stop at 1,000."""
        token = None
        while True:
            page = self.client.search_runs([experiment.experiment_id], condition, page_token=token)
            self.progress()
            yield from page
            if not (token := page.token):
                return


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _create_if_absent(database: Path) -> None:
    """MLflow builds a database in many steps, and cannot open one that was left half built."""
    if database.exists() and database.stat().st_size:
        return
    with tempfile.TemporaryDirectory() as scratch:
        built, partial = Path(scratch, "new.db"), database.with_name(database.name + ".new")
        MlflowClient(sqlite_uri(built))
        shutil.copyfile(built, partial)
        partial.replace(database)
