"""What was learnt about a file, kept in the user's cache. Losing it costs only time."""

import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from decoding.hashes import fingerprint

# Without a home folder, `Path.home` raises a RuntimeError.
_UNAVAILABLE = (OSError, RuntimeError)


class Note:
    """One JSON value, found again only by an equal `subject`."""

    def __init__(self, *subject: object) -> None:
        self._name = f"{fingerprint(*subject)}.json"

    def read(self) -> Any:
        """None if there is none."""
        with suppress(*_UNAVAILABLE, ValueError):
            return json.loads((_folder() / self._name).read_bytes())
        return None

    def write(self, value: object) -> None:
        with suppress(*_UNAVAILABLE):
            _folder().mkdir(parents=True, exist_ok=True)
            draft = _folder() / uuid.uuid4().hex  # other processes may be reading the note
            draft.write_text(json.dumps(value))
            draft.replace(_folder() / self._name)


def _folder() -> Path:
    if chosen := os.environ.get("DECODING_SWEEP_CACHE"):
        return Path(chosen, "checks")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "decoding-sweep/checks")
