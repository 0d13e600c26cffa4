"""Running a program that ends when we do, and that is never silent for long."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from decoding import InputError
from sweeps.display import elided, printable

REPORT_SECONDS = 30.0
_ERROR_LINES = 5


def printed_lines(
    name: str, words: Sequence[str], folder: Path, given: str = ""
) -> Generator[str, None, None]:
    """What the metric's program prints, as it comes. A line cut off by its death is left out."""
    said: deque[str] = deque(maxlen=_ERROR_LINES)
    printed: list[str] = []
    with tempfile.TemporaryFile() as stdin, _process_group() as group:
        stdin.write(given.encode())
        stdin.seek(0)
        try:
            process = subprocess.Popen(
                words,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=folder,
                env=os.environ | {"PYTHONUNBUFFERED": "1"},  # or a crash takes its scores along
                encoding="utf-8",
                errors="replace",
                process_group=group,
            )
        except OSError as error:
            raise InputError(f"The metric {name} cannot start: {error}.") from error
        listener = threading.Thread(target=_listen, args=(process.stderr, said), daemon=True)
        listener.start()
        assert process.stdout
        with process.stdout, _reporting(name, printed, said):
            try:
                for line in process.stdout:
                    printed.append(line)
                    if line.endswith("\n") or process.wait() == 0:
                        yield line
                process.wait()
            finally:
                process.kill()
                process.wait()
    if process.returncode:
        listener.join(REPORT_SECONDS)
        last = [f"  {elided(line.strip(), 300)}" for line in said or printed[-_ERROR_LINES:]]
        failed = f"The metric {name} failed with exit status {process.returncode}."
        raise InputError("\n".join([failed, *last]))


def _listen(stream: IO[str], said: deque[str]) -> None:
    with stream:
        said.extend(filter(str.strip, stream))


@contextmanager
def _reporting(name: str, printed: Sequence[str], said: Sequence[str]) -> Iterator[None]:
    started, ended = time.monotonic(), threading.Event()

    def report() -> None:
        while not ended.wait(REPORT_SECONDS):
            text = f"The metric {name} has run for {time.monotonic() - started:,.0f} s"
            text += f" and printed {len(printed):,} scores." if printed else "."
            text += f" It last said: {elided(said[-1].strip(), 120)}" if said else ""
            print(printable(text), file=sys.stderr, flush=True)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextmanager
def _process_group() -> Iterator[int | None]:
    """Its leader kills the whole group when our pipe closes, as it does even on `kill -9`."""
    if sys.platform == "win32":
        yield None
        return
    watch = ["/bin/sh", "-c", "read _; kill -KILL 0"]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
