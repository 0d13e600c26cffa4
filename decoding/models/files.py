"""Reading a model's files: clear errors for bad ones."""

import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from decoding.errors import InputError

_LFS_POINTER = b"version https://git-lfs"


def check_file(path: Path) -> None:
    """Refuse a file that is missing, or that Git left as a pointer to the real one."""
    try:
        with path.open("rb") as file:
            head = file.read(len(_LFS_POINTER))
    except OSError as error:
        raise InputError(
            f"Cannot open {path}: {error.strerror}. Check the path, or copy the model again."
        ) from error
    if head == _LFS_POINTER:
        raise InputError(
            f"{path} is a Git LFS pointer, not the file itself. "
            "Run `git lfs install && git lfs pull` in its repository."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's failure to parse `path` into a message that names the file."""
    check_file(path)
    try:
        yield
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects that would run code when loaded. "
            "Download it again, or save only tensors and plain data in it."
        ) from error
    except Exception as error:  # the parsers share no narrower class
        raise InputError(
            f"{path} is damaged ({summary(error)}). Download or copy it again."
        ) from error


def summary(error: BaseException) -> str:
    """The start of a library's message, to quote inside one of ours."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line.partition(". ")[0].rstrip(".")[:200] or type(error).__name__


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether that is `error` or its cause. On a CPU, torch tells it only in words."""
    if error is None:
        return False
    in_words = re.search("allocate memory|out of memory|not enough memory", str(error), re.I)
    return isinstance(error, MemoryError) or bool(in_words) or is_out_of_memory(error.__cause__)
