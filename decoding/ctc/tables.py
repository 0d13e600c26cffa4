"""N-grams in open-addressed hash tables, under 64-bit hashes of their words' bytes."""

import numpy as np
from numpy.typing import NDArray

from decoding.kernels.compiled import compiled

ENTRY = np.dtype([("key", "<u8"), ("score", "<f4"), ("backoff", "<f4")])  # in log10, as in ARPA
Table = NDArray[np.void]
Keys = NDArray[np.uint64]
Bytes = NDArray[np.uint8]

NOTHING = np.uint64(0)  # the hash of no text, and the key of a free entry
_u = np.uint64


def new_table(entries: int) -> Table:
    return np.zeros(entries * 3 // 2 + 2, ENTRY)  # a free entry must end every probe


@compiled
def mixed(key: np.uint64, more: np.uint64) -> np.uint64:
    """The hash of a word and one more byte, or of an n-gram and the word before it. Never 0."""
    key = (key + _u(1)) * _u(0x9E3779B97F4A7C15) + more
    key = (key ^ (key >> _u(32))) * _u(0xD6E8FEB86659FD93)
    return (key ^ (key >> _u(32))) | _u(1)


@compiled
def hashed(text: Bytes) -> np.uint64:
    key = NOTHING
    for byte in text:
        key = mixed(key, _u(byte))
    return key


def key_of(word: bytes) -> np.uint64:
    return _u(hashed(np.frombuffer(word, np.uint8)))


@compiled
def place_of(table: Table, key: np.uint64) -> int:
    """Where the key is, or else the free entry where it would go."""
    place = np.int64(((key >> _u(32)) * _u(len(table))) >> _u(32))
    while table[place]["key"] != key and table[place]["key"] != NOTHING:
        place = place + 1 if place + 1 < len(table) else np.int64(0)
    return place  # type: ignore[return-value]


@compiled
def holds(table: Table, key: np.uint64) -> bool:
    return table[place_of(table, key)]["key"] != NOTHING


@compiled
def log10_after(table: Table, context: Keys, word: np.uint64) -> np.float32:
    """The longest listed n-gram's score, plus the back-offs of the contexts that it lacks.

    `word` is in the table, and `context` is the words before it, the latest first.
    """
    score, used, key = table[place_of(table, word)]["score"], 0, word
    for length in range(1, len(context) + 1):
        key = mixed(key, context[length - 1])
        entry = table[place_of(table, key)]
        if entry["key"] != NOTHING:  # a pruned model may list it without the shorter one
            score, used = entry["score"], length
    for length in range(1, len(context) + 1):
        key = context[0] if length == 1 else mixed(key, context[length - 1])
        if length > used:
            score += table[place_of(table, key)]["backoff"]
    return score
