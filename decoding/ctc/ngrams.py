"""A word n-gram model. Its index is kept in the user's cache, and mapped from there."""

import hashlib
import json
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from decoding.cache import UNAVAILABLE, cache_folder, replacing
from decoding.ctc.arpa import END, START, UNKNOWN, Arpa, read_arpa
from decoding.ctc.tables import ENTRY, Keys, holds, key_of, log10_after
from decoding.errors import InputError

_FORMAT = 2
_HEADER_BYTES = 4_096
_CHECKSUM_BYTES = 4


class NGrams:
    def __init__(self, path: Path, arpa: Arpa) -> None:
        self.path = path
        self.digest, self.counts, self._words, self.ngrams, self.beginnings = arpa
        # numba compiles anew for arrays that differ only in this, and mapped ones are read-only.
        self.ngrams.flags.writeable = self.beginnings.flags.writeable = False

    @property
    def order(self) -> int:
        return len(self.counts)

    def sample(self, count: int) -> list[str]:
        """About this many of its words, from all through its list."""
        words = self._words.split()
        chosen = words[:: max(len(words) // count, 1)]
        return [word.decode() for word in chosen if word not in (START, END)]

    def knows(self, word: bytes) -> bool:
        return word != UNKNOWN and holds(self.ngrams, key_of(word))

    def knows_beginning(self, letters: bytes) -> bool:
        return holds(self.beginnings, key_of(letters))

    def log10(self, before: Sequence[bytes], word: bytes) -> float:
        """The word's log10 probability after these, which are the first of a sentence."""
        return log10_after(self.ngrams, self.context(before), self._key(word))

    def context(self, before: Sequence[bytes]) -> Keys:
        context = np.zeros(self.order - 1, np.uint64)
        latest = [START, *before][::-1][: len(context)]
        context[: len(latest)] = [self._key(word) for word in latest]
        return context

    def _key(self, word: bytes) -> np.uint64:
        return key_of(word if self.knows(word) else UNKNOWN)


def open_ngrams(name: str) -> NGrams:
    path = Path(name).expanduser().absolute()
    try:
        found = path.stat()
        return _open(path, f"{_FORMAT} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}")
    except OSError as error:
        raise InputError(f"Cannot read lm={name}: {error.strerror}.") from error


@lru_cache(maxsize=64)
def _open(path: Path, stamp: str) -> NGrams:
    """`stamp` changes with the file. A path has one index, so that old ones do not pile up."""
    with suppress(*UNAVAILABLE, ValueError):
        return NGrams(path, _mapped(_index_of(path), stamp))
    arpa = read_arpa(path)
    with suppress(*UNAVAILABLE, ValueError):  # losing the index costs only time
        _save(arpa, _index_of(path), stamp)
        arpa = _mapped(_index_of(path), stamp)
    return NGrams(path, arpa)


def _index_of(path: Path) -> Path:
    return cache_folder() / "ngrams" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _save(arpa: Arpa, index: Path, stamp: str) -> None:
    sizes = len(arpa.ngrams), len(arpa.beginnings)
    header = json.dumps([stamp, arpa.digest, arpa.counts, *sizes]).encode().ljust(_HEADER_BYTES)
    checksum = 0
    with replacing(index) as file:
        for part in header, arpa.ngrams.data, arpa.beginnings.data, arpa.words:
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(checksum.to_bytes(_CHECKSUM_BYTES))


def _mapped(index: Path, stamp: str) -> Arpa:
    """Raises a ValueError if it is stale or damaged."""
    whole, checksum = np.split(np.asarray(np.memmap(index, np.uint8, "r")), [-_CHECKSUM_BYTES])
    if zlib.crc32(whole.data) != int.from_bytes(checksum):
        raise ValueError(index)
    made_from, digest, counts, *sizes = json.loads(whole[:_HEADER_BYTES].tobytes())
    if made_from != stamp:
        raise ValueError(index)
    starts = np.cumsum([_HEADER_BYTES, *np.multiply(sizes, ENTRY.itemsize)])
    _, ngrams, beginnings, words = np.split(whole, starts)
    return Arpa(digest, counts, words.tobytes(), ngrams.view(ENTRY), beginnings.view(ENTRY))
