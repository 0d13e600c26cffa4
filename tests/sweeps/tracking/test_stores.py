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

from sweeps.folder import read_folder
from sweeps.tracking import log_sweep, read_experiment
from sweeps.tracking.address import Address, sqlite_uri

PASSWORD = "s3cr%40t-word"


def query(database, statement):
    with closing(sqlite3.connect(database)) as db, db:
        return db.execute(statement).fetchall()


@pytest.fixture
def copy(database, tmp_path):
    """A database that a test may damage."""
    return Path(shutil.copy(Address.of(database[0]).database, tmp_path))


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


def test_four_processes_in_a_new_folder(sweep, tmp_path):
    (tmp_path / "mlruns/0").mkdir(parents=True)
    (tmp_path / "mlruns/0/meta.yaml").touch()  # would select MLflow's old file store
    folders = [sweep((1, 2, width), name=f"sweep-{n}") for n, width in enumerate((3, 3, 4, 5))]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "MLFLOW_RUN_ID": "0"}
    processes = [
        subprocess.Popen([sys.executable, "-m", "sweeps.log", f], cwd=tmp_path, env=environment)
        for f in folders
    ]
    assert [process.wait() for process in processes] == [0] * 4
    runs = query(tmp_path / "mlflow.db", "SELECT name, status FROM runs ORDER BY name")
    assert runs == [(f"beam_size={width}", "FINISHED") for width in range(1, 6)]


def test_a_server_gets_what_a_database_gets(sweep, server, database, copy, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://alice:{PASSWORD}@{server}")
    folder = sweep()
    logged = log_sweep(folder, experiment="both")
    assert f"http://{server}/#/compare-runs" in logged.message

    # As if killed just after creating a run.
    query(copy, f"UPDATE runs SET status = 'RUNNING' WHERE run_uuid = '{logged.run_ids[2]}'")
    again = sweep((1, 2), seeds=2, name="again")
    assert log_sweep(again, experiment="both").run_ids == logged.run_ids[:2]
    remote = MlflowClient(sqlite_uri(copy))
    assert remote.get_run(logged.run_ids[2]).info.status == "KILLED"
    assert log_sweep(folder, experiment="both").run_ids == logged.run_ids
    assert read_experiment("both") == [read_folder(folder)]

    def contents(client, run_ids):
        runs = [client.get_run(run_id) for run_id in run_ids]
        described = [(r.info.run_name, r.info.status, r.info.user_id, r.data) for r in runs]
        return [
            (*info, *(sorted(values.items()) for values in data.to_dictionary().values()))
            for *info, data in described
        ]

    uri, local = database
    *_, direct = [log_sweep(f, experiment="both", uri=uri) for f in (folder, again, folder)]
    expected = str(contents(local, direct.run_ids)).replace(direct.run_ids[0], logged.run_ids[0])
    assert str(contents(remote, logged.run_ids)) == expected

    written = [path.read_bytes() for path in copy.parent.rglob("*") if path.is_file()]
    assert not any(b"s3cr" in content for content in [logged.message.encode(), *written])


def test_a_closed_port_gives_the_command_for_later(sweep):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        logged = log_sweep(sweep(), experiment="my runs", uri=f"http://alice:{PASSWORD}@{place}")
    assert not logged.run_ids
    assert f"http://{place}: " in logged.message
    assert "refused" in logged.message
    assert "-m sweeps.log" in logged.message
    assert "--experiment='my runs'" in logged.message
    assert "s3cr" not in logged.message


def test_a_broken_database_is_reported_and_left_alone(sweep, copy):
    def failure():
        before = copy.read_bytes()
        logged = log_sweep(sweep(), experiment="Default", uri=sqlite_uri(copy))
        assert not logged.run_ids
        assert copy.read_bytes() == before
        return logged.message

    query(copy, "UPDATE alembic_version SET version_num = 'older'")
    assert "mlflow db upgrade" in failure()
    copy.write_text("Not what it says it is. " * 100)
    assert "not a database" in failure()


def test_a_failure_midway_leaves_no_runs(sweep, copy):
    query(copy, "CREATE TRIGGER fault AFTER INSERT ON metrics BEGIN SELECT json('broken'); END")
    before = query(copy, "SELECT count(*) FROM runs")
    assert "malformed JSON" in log_sweep(sweep(), experiment="new", uri=sqlite_uri(copy)).message
    assert query(copy, "SELECT count(*) FROM runs") == before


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
    assert "hunter" not in quoted + repr(address) + address.ui_command
