"""What every command does about errors, Ctrl-C and a reader that has left."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from yaml import YAMLError

from decoding import InputError
from sweeps.display import printable


@contextmanager
def input_errors() -> Iterator[None]:
    """Whatever the user can put right becomes an `InputError`."""
    try:
        yield
    except (OSError, YAMLError) as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        remedy = "The disk is full. Free some space and repeat the command: it will resume."
        raise InputError(remedy if is_full else str(error)) from error


@contextmanager
def plain_errors(interrupted: str = "Interrupted.") -> Iterator[None]:
    """Exit with a message, and no traceback, on whatever the user can put right."""
    out, err = _Outlasting(sys.stdout), _Outlasting(sys.stderr)
    try:
        with input_errors(), redirect_stdout(out), redirect_stderr(err):  # type: ignore[type-var]
            yield
            out.flush()
    except InputError as error:
        print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=err)
        raise SystemExit(1) from None
    except (KeyboardInterrupt, Exception) as error:
        if not _began_with_ctrl_c(error):
            raise
        print(f"\n{interrupted}", file=err)
        raise SystemExit(130) from None


def _began_with_ctrl_c(error: BaseException | None) -> bool:
    """A library that is interrupted while being imported may raise an error of its own."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


class _Outlasting:
    """A stream that outlasts its reader, so that `| head` costs no file and no MLflow run."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __eq__(self, other: object) -> bool:
        """Some logging handlers, such as ROUGE's, close a stream that is not a standard one."""
        return self._stream == other

    def __hash__(self) -> int:
        return hash(self._stream)

    def write(self, text: str) -> int:
        with self._discarding_once_broken():
            # A file's name may not be UTF-8, and a sentence may not fit the terminal's encoding.
            encoding = self._stream.encoding or "utf-8"
            self._stream.write(text.encode(encoding, "replace").decode(encoding))
            if "\n" in text:  # which also keeps a log file's output and errors in order
                self._stream.flush()
        return len(text)

    def flush(self) -> None:
        with self._discarding_once_broken():
            self._stream.flush()

    @contextmanager
    def _discarding_once_broken(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self._stream.fileno())
            os.close(nowhere)
