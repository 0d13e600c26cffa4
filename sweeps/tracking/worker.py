"""The process that talks to MLflow: one JSON request a line in, one JSON answer a line out."""

import faulthandler
import json
import os
import signal
import sqlite3
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from sweeps.tracking.address import Address

_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Logging can be repeated later, whereas MLflow would retry a closed port for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that scratch folders are removed
    os.environ.update(_DEFAULTS | dict(os.environ))
    address, answers = Address.of(None), sys.stdout
    with redirect_stdout(sys.stderr):
        with suppress(Exception):  # the request will meet the same fault, and report it
            _answer(address, "connect")
        for line in sys.stdin:
            try:
                answer = {"result": _answer(address, *json.loads(line))}
            except Exception as error:
                answer = {"error": _cause(error)}
            print(json.dumps(answer), file=answers, flush=True)


def _answer(address: Address, action: str, folder: str = "", *arguments: Any) -> Any:
    from sweeps.tracking.connection import Connection
    from sweeps.tracking.download import download_sweeps
    from sweeps.tracking.upload import write_folder

    actions: dict[str, Callable[..., Any]] = {"write": write_folder, "read": download_sweeps}
    try:
        connection = Connection(address)
        return (
            None if action == "connect" else actions[action](connection, Path(folder), *arguments)
        )
    finally:
        faulthandler.cancel_dump_traceback_later()


def _cause(error: BaseException) -> str:
    """The operating system's or database's own words, from under the layers that wrap them."""
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, OSError | sqlite3.Error):
            error = inner
        inner = inner.__cause__ or inner.__context__
    return str(error) or type(error).__name__


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # the sweep is waiting, and unloading MLflow is slow
