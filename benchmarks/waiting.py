"""How long a user waits for a sweep: `python -m benchmarks.waiting beam_size=1,2,3,5,10`.

It runs the sweep on a terminal, where the answer shows while the report and MLflow are still busy.
"""

import os
import pty
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from sweeps.folder import read_summary

_SWEEP = Path(__file__).parents[1] / "sweep.py"
_OPENINGS = (b"Use ", b"No recommendation")


def main(keys: list[str]) -> None:
    screen, terminal = pty.openpty()
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, str(_SWEEP), *keys, f"out={out}"]
        started, shown, answered = time.perf_counter(), b"", None
        environment = os.environ | {"TERM": "xterm"}
        sweep = subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment)
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the terminal has closed
            while more := os.read(screen, 65_536):
                shown += more
                if answered is None and any(opening in shown for opening in _OPENINGS):
                    answered = time.perf_counter() - started
        _, status, usage = os.wait4(sweep.pid, 0)
        ended = time.perf_counter() - started
        if status or answered is None:
            sys.exit(shown.decode(errors="replace"))
        decoding = read_summary(out).decode_seconds
    print(
        f"answer {answered:.2f} s, exit {ended:.2f} s, decoding {decoding:.2f} s, "
        f"peak {usage.ru_maxrss / 1024:,.0f} MB"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
