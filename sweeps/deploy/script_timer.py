"""The process in which `stopwatch.py` times deployment scripts."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

from sweeps.deploy import stopwatch


class ScriptTimer:
    """One process serves all scripts, since importing a toolkit takes longer than timing it."""

    def __init__(self, cores: int) -> None:
        self._errors = TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", stopwatch.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | {"OMP_NUM_THREADS": str(cores)},
            text=True,
        )

    def seconds(self, **arguments: Any) -> float:
        """The arguments are those of `stopwatch.time_script`."""
        assert self._process.stdin and self._process.stdout
        print(json.dumps(arguments), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return float(answer)
        status = self._process.wait()
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        raise ChildProcessError(lines[-1] if lines and status > 0 else f"exit status {status}")

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._errors, self._process:
            pass  # leaving closes its pipes and waits for it
