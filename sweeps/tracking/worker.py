"""The process that talks to MLflow: one JSON request a line in, one JSON answer a line out."""

import faulthandler
import json
import os
import signal
import sqlite3
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from sweeps.tracking.address import Address

_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Logging can be repeated later, whereas MLflow would retry a closed port for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # hours may pass before the first request
}


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that scratch folders are removed
    os.environ.update(_DEFAULTS | dict(os.environ))
    address, answers = Address.of(None), sys.stdout
    with redirect_stdout(sys.stderr):
        with suppress(Exception):  # the request will meet the same fault, and report it
            _answer(address, {"action": "connect"})
        for line in sys.stdin:
            try:
                answer = {"result": _answer(address, json.loads(line))}
            except Exception as error:
                answer = {"error": _cause(error)}
            print(json.dumps(answer), file=answers, flush=True)


def _answer(address: Address, request: dict[str, str]) -> Any:
    import mlflow.store.db.utils

    from sweeps.tracking.connection import Connection
    from sweeps.tracking.reading import download_sweeps
    from sweeps.tracking.writing import write_sweep

    mlflow.store.db.utils.MAX_RETRY_COUNT = 1  # a database that is down would be tried for 100 s
    try:
        connection = Connection(address, _restart_watchdog)
        if request["action"] == "write":
            return write_sweep(connection, Path(request["folder"]), request["experiment"])
        if request["action"] == "read":
            return download_sweeps(connection, request["experiment"], Path(request["folder"]))
        return None
    finally:
        faulthandler.cancel_dump_traceback_later()


def _restart_watchdog() -> None:
    """End this process if one step hangs, in whichever driver, and even if the sweep is gone."""
    patience = 3 * max(int(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]), 10)
    faulthandler.dump_traceback_later(patience, exit=True)


def _cause(error: BaseException) -> str:
    """The operating system's or database's own words, from under the layers that wrap them."""
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, OSError | sqlite3.Error):
            error = inner
        inner = inner.__cause__ or inner.__context__
    return str(error) or type(error).__name__


if __name__ == "__main__":
    main()
