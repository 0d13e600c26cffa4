"""What was learnt about a file, kept in the user's cache. Losing it costs only time."""

import json
from contextlib import suppress
from typing import Any

from decoding.cache import UNAVAILABLE, cache_folder, replacing
from decoding.hashes import fingerprint


class Note:
    """One JSON value, found again only by an equal `subject`."""

    def __init__(self, *subject: object) -> None:
        self._name = f"checks/{fingerprint(*subject)}.json"

    def read(self) -> Any:
        """None if there is none."""
        with suppress(*UNAVAILABLE, ValueError):
            return json.loads((cache_folder() / self._name).read_bytes())
        return None

    def write(self, value: object) -> None:
        with suppress(*UNAVAILABLE), replacing(cache_folder() / self._name) as file:
            file.write(json.dumps(value).encode())
