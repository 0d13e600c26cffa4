"""Files that only save time: where the user's are, and how to write one that others may read."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

# Without a home folder, `Path.home` raises a RuntimeError.
UNAVAILABLE = (OSError, RuntimeError)


def cache_folder() -> Path:
    if chosen := os.environ.get("DECODING_SWEEP_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "decoding-sweep")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(uuid.uuid4().hex)
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
