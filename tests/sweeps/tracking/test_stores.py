"""Stores that are new, shared, remote or broken."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from sweeps.folder import read_folder, read_summary
from sweeps.tracking import experiment_folders, log_sweep
from sweeps.tracking.address import Address, sqlite_uri

pytestmark = pytest.mark.slow

PASSWORD = "s3cr%40t-word"
ARTIFACT_ROUTE = "api/2.0/mlflow-artifacts/artifacts"


def query(database, statement):
    with closing(sqlite3.connect(database)) as db, db:
        return db.execute(statement).fetchall()


@pytest.fixture
def copy(database, tmp_path):
    """A database that a test may damage."""
    (tmp_path / "project").mkdir()
    return Path(shutil.copy(Address.of(database).database, tmp_path / "project"))


@pytest.fixture
def server(copy):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(
        [*command, "--workers=1", f"--backend-store-uri={sqlite_uri(copy)}"],
        cwd=copy.parent,
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            assert any("Uvicorn running" in line for line in process.stdout)
            yield f"127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_three_processes_in_a_new_folder(sweep, tmp_path):
    (tmp_path / "mlruns/0").mkdir(parents=True)
    (tmp_path / "mlruns/0/meta.yaml").touch()  # would select MLflow's old file store
    folders = [sweep((1, 2, width), name=f"sweep-{n}") for n, width in enumerate((3, 3, 4))]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "MLFLOW_RUN_ID": "0"}
    processes = [
        subprocess.Popen([sys.executable, "-m", "sweeps.log", f], cwd=tmp_path, env=environment)
        for f in folders
    ]
    assert [process.wait() for process in processes] == [0] * 3
    runs = query(tmp_path / "mlflow.db", "SELECT name, status FROM runs ORDER BY name")
    assert runs == [(f"beam_size={width}", "FINISHED") for width in (1, 1, 2, 2, 3, 4)]


def leaks(folder):
    written = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    return [word for word in (b"Satz ", b"Source 1", b"s3cr") if any(word in w for w in written)]


def test_a_server_gets_texts_only_when_asked(sweep, server, store_at, copy):
    store, folder = store_at(f"http://alice:{PASSWORD}@{server}"), sweep()
    runs = store.log(folder)
    assert f"http://{server}/#/compare-runs" in store.printed
    assert "log_texts=true" in store.printed and "s3cr" not in store.printed
    assert not leaks(copy.parent)
    with experiment_folders(store.name, store.uri) as (downloaded,):
        assert read_summary(downloaded) == read_summary(folder)

    again = store.log(folder, log_texts=True)
    assert [run.to_dictionary() for run in again] == [run.to_dictionary() for run in runs]
    assert leaks(copy.parent) == [b"Satz ", b"Source 1"]
    assert store.read() == [read_folder(folder)]
    for run in (runs[0], runs[2]):
        store.client.delete_run(run.info.run_id)
    assert store.read()[0].cells == read_folder(folder).cells[1:2]

    # Straight into the database, in an experiment that the server made, as its UI would.
    direct = store_at(sqlite_uri(copy))
    (_, run) = direct.log(sweep((1, 2), name="direct"))
    assert f"--artifacts-destination {copy.parent / 'mlartifacts'}" in direct.printed
    served = store.client.list_artifacts(run.info.run_id)
    assert [each.path for each in served] == ["hypotheses.txt", run.data.tags["sweep"]]
    assert store.read()[-1] == direct.read()[-1] == read_folder(folder.with_name("direct"))

    # The database is local, and this experiment's files are not.
    direct.name = "files elsewhere"
    direct.client.create_experiment(direct.name, f"http://{server}/{ARTIFACT_ROUTE}/elsewhere")
    direct.log(folder)
    elsewhere = copy.parent / "mlartifacts/elsewhere"
    assert list(elsewhere.rglob("summary.json")) and not leaks(elsewhere)


def test_a_moved_project(sweep, store_at, copy):
    first, second = sweep(), sweep((1, 3), name="second")
    store_at(sqlite_uri(copy)).log(first)
    moved = copy.parent.rename(copy.parent.with_name("moved"))
    store = store_at(sqlite_uri(moved / copy.name))
    assert store.read() == [read_folder(first)]
    run, _ = store.log(second)
    assert run.info.artifact_uri.startswith(moved.as_uri()) and not copy.parent.exists()
    assert store.read() == [read_folder(first), read_folder(second)]


def test_a_closed_port_gives_the_command_for_later(sweep):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        uri = f"http://alice:{PASSWORD}@{place}"
        logged = log_sweep(sweep(), experiment="my runs", log_texts=False, uri=uri)
    cause, _, command = logged.lines
    assert not logged.ok and "s3cr" not in cause + command
    assert f"http://{place}: " in cause and "refused" in cause
    assert "-m sweeps.log" in command
    assert command.endswith("--experiment='my runs' --log-texts=false")


def test_an_older_or_broken_database_is_reported_and_left_alone(sweep, copy):
    def failure():
        before = copy.read_bytes()
        logged = log_sweep(sweep(), experiment="Default", uri=sqlite_uri(copy))
        assert not logged.ok
        assert copy.read_bytes() == before
        return logged.lines[0]

    query(copy, "DROP TABLE input_tags")  # a missing table is what makes MLflow migrate
    query(copy, "UPDATE alembic_version SET version_num = 'acf3f17fdcc7'")
    assert "mlflow db upgrade" in failure()
    copy.write_text("Not what it says it is. " * 100)
    assert "not a database" in failure()


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("https://alice:hunter2@host/mlflow", "https://host/mlflow"),
        ("https://hunter2@host", "https://host"),
        ("http://alice:hunter2/and#more@x@host:5000", "http://host:5000"),
        ("alice:hunter2@host:5000", "host:5000"),
        ("postgresql+psycopg://alice:hunter%32@host/db", "postgresql+psycopg://host/db"),
        ("mysql://host/db?user=alice&password=hunter2", "mysql://host/db"),
    ],
)
def test_credentials_are_never_shown(uri, shown):
    address = Address.of(uri)
    assert address.shown == shown
    quoted = address.without_secrets(f"{uri} failed for 'hunter2'")
    assert "hunter" not in quoted + repr(address) + address.ui_command(True)
