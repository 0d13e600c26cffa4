"""What was learnt about a file, kept in the user's cache. Losing it costs only time."""

import json
import zlib
from contextlib import suppress
from typing import Any

from decoding.cache import UNAVAILABLE, cache_folder, replacing
from decoding.hashes import fingerprint


class Note:
    """One JSON value behind a checksum, found again only by an equal `subject`."""

    def __init__(self, *subject: object) -> None:
        self._name = f"checks/{fingerprint(*subject)}.note"

    def read(self) -> Any:
        """None if there is none, or if it is damaged."""
        with suppress(*UNAVAILABLE):
            checksum, _, text = (cache_folder() / self._name).read_bytes().partition(b" ")
            if checksum == self._checksum(text):
                return json.loads(text)
        return None

    def write(self, value: object) -> None:
        text = json.dumps(value).encode()
        with suppress(*UNAVAILABLE), replacing(cache_folder() / self._name) as file:
            file.write(self._checksum(text) + b" " + text)

    def _checksum(self, text: bytes) -> bytes:
        return b"%08x" % zlib.crc32(self._name.encode() + text)
