"""Starting the worker process, and asking it.

MLflow lives in a process of its own. There its seconds of start-up overlap with loading the model
without holding this process's GIL, it can finish logging if the sweep is killed, and nothing that
it prints, credentials included, reaches the terminal.
"""

import atexit
import json
import os
import subprocess
import sys
import textwrap
from contextlib import suppress
from typing import Any

from sweeps.tracking.address import ROOT, URI_VARIABLE, Address

_idle: dict[Address, subprocess.Popen[str]] = {}


class StoreError(Exception):
    """The store failed. The message is one short line without credentials."""


def start(address: Address) -> None:
    if address in _idle and _idle[address].poll() is None:
        return
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    _idle[address] = subprocess.Popen(
        [sys.executable, "-P", "-m", "sweeps.tracking.worker"],
        # Not as an argument: other users can read those.
        env=os.environ | {URI_VARIABLE: address.uri, "PYTHONPATH": search_path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,  # out of the reach of Ctrl-C
    )


def ask(address: Address, *request: object) -> Any:
    start(address)
    worker = _idle.pop(address)  # a busy worker is left to finish when this process exits
    assert worker.stdin and worker.stdout
    with suppress(BrokenPipeError):
        print(json.dumps(request), file=worker.stdin, flush=True)
    line = worker.stdout.readline()
    _idle[address] = worker
    if not line:
        worker.wait()
        raise StoreError("it stopped answering, or the logging process was killed")
    answer = json.loads(line)
    if "error" in answer:
        cause = textwrap.shorten(address.without_secrets(answer["error"]), 400)
        raise StoreError(cause.rstrip("."))
    return answer["result"]


@atexit.register
def stop_all() -> None:
    while _idle:
        with suppress(BrokenPipeError), _idle.popitem()[1] as worker:
            worker.terminate()
