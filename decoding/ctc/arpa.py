"""Reading an ARPA file into tables, in one pass and a few megabytes at a time."""

import gzip
import hashlib
import re
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decoding.ctc.tables import (
    NOTHING,
    Bytes,
    Keys,
    Table,
    hashed,
    holds,
    key_of,
    mixed,
    new_table,
    place_of,
)
from decoding.errors import InputError
from decoding.kernels.compiled import compiled

START, END, UNKNOWN = b"<s>", b"</s>", b"<unk>"
_UNKNOWNS = (UNKNOWN, b"<UNK>")  # KenLM takes these for one word
_UNLISTED_UNKNOWN = b"-100 <unk>\n"  # as KenLM scores it
_IMPOSSIBLE = -99.0  # ARPA's usual stand-in for the logarithm of 0
_MOST_NGRAMS = 2**31
_BLOCK_BYTES = 2**22
_HEADING = re.compile(rb"\\(?:(\d+)-grams:|end\\)\s*")
_SPACE, _TAB, _NEWLINE, _RETURN, _PLUS, _MINUS, _POINT, _ZERO = b" \t\n\r+-.0"
_E, _I, _LOWER_CASE = *b"ei", 0x20


class Arpa(NamedTuple):
    digest: str  # of its text, whether or not that was compressed
    counts: list[int]  # by order
    words: bytes  # one a line, without <unk>
    ngrams: Table
    beginnings: Table  # a key for each beginning of each word


def read_arpa(path: Path) -> Arpa:
    try:
        with path.open("rb") as file:
            is_gzip = file.peek(2).startswith(b"\x1f\x8b")
            return _read(_blocks(gzip.GzipFile(fileobj=file) if is_gzip else file))
    except InputError as error:
        raise InputError(f"lm={path} {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"lm={path} is damaged ({error}). Download or copy it again.") from error
    except MemoryError as error:
        raise InputError(f"lm={path} does not fit in memory, at 24 bytes an n-gram.") from error


def _blocks(file: BufferedIOBase) -> Iterator[bytes]:
    """Whole lines, each with its line feed."""
    while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
        yield block if block.endswith(b"\n") else block + b"\n"


def _read(blocks: Iterator[bytes]) -> Arpa:
    block = next(blocks, b"")
    counts, at = _header(block)
    table, digest = new_table(sum(counts) + 1), hashlib.sha256()
    unknowns = np.array([key_of(word) for word in _UNKNOWNS])
    words: list[bytes] = []
    order = left = lines = 0

    def add(text: bytes, start: int, order: int, most: int) -> tuple[int, int]:
        keys = np.empty(order, np.uint64)
        return _add_lines(np.frombuffer(text, np.uint8), start, most, keys, unknowns, table)

    while True:
        stop, added = add(block, at, order, left)
        if order == 1:
            words += [fields[1] for line in block[at:stop].split(b"\n") if (fields := line.split())]
        left -= added
        if stop == len(block):
            digest.update(block)
            lines, at = lines + block.count(b"\n"), 0
            if not (block := next(blocks, b"")):
                raise InputError("is cut off: it has no \\end\\. Download or copy it again.")
            continue
        at = block.index(b"\n", stop) + 1
        heading = _HEADING.fullmatch(block, stop, at)
        is_next = heading and int(heading[1] or 0) == (order + 1) % (len(counts) + 1)
        if left or not is_next:
            line = lines + block.count(b"\n", 0, at)
            cause = _fault(block[stop:at], bool(heading), order, left)
            raise InputError(f"cannot be read at line {line:,}: {cause}.")
        if order == len(counts):
            break
        order, left = order + 1, counts[order]
    digest.update(block[:at])
    for _ in blocks:  # gzip checks its sum only at the very end
        pass
    add(_UNLISTED_UNKNOWN, 0, 1, 1)
    listed = _word_list(words, table)
    return Arpa(digest.hexdigest(), counts, listed, table, _beginnings(listed))


def _header(block: bytes) -> tuple[list[int], int]:
    """How many n-grams of each order it announces, and where it ends."""
    if block.startswith(b"mmap lm http://kheafield.com"):
        raise InputError(
            "is a KenLM binary, which only KenLM can read. "
            "Give the ARPA file that build_binary made it from, plain or gzipped."
        )
    header = re.search(rb"\\data\\\s+((?:ngram +\d+ *= *\d+\s+)+)", block)
    if not header:
        raise InputError(
            "is not an ARPA file, in UTF-8 and plain or gzipped: it has no \\data\\ header. "
            "To make one from text, use KenLM's lmplz."
        )
    counts = [int(count) for count in re.findall(rb"= *(\d+)", header[1])]
    if sum(counts) > _MOST_NGRAMS:
        raise InputError(f"has {sum(counts):,} n-grams, and the limit is {_MOST_NGRAMS:,}.")
    return counts, header.end()


def _fault(line: bytes, is_heading: bool, order: int, left: int) -> str:
    shown = repr(line.strip().decode(errors="replace")[:60])
    if is_heading and left:
        return f"there are {left:,} fewer {order}-grams than its header says"
    if is_heading or not order or line.startswith(b"\\"):
        return f"{shown} is not the section that its header calls for"
    if not left:
        return f"there are more {order}-grams than its header says"
    return f"{shown} is not a log10 probability, a {order}-gram and perhaps a back-off"


def _word_list(words: list[bytes], table: Table) -> bytes:
    for word in (START, END):
        if not holds(table, key_of(word)):
            raise InputError(f"has no {word.decode()}, in lower case, among its 1-grams.")
    listed = b"\n".join(word for word in words if word not in _UNKNOWNS)
    try:
        listed.decode()
    except UnicodeError:
        raise InputError("is not in UTF-8. Convert it, for example with iconv.") from None
    return listed


def _beginnings(words: bytes) -> Table:
    keys = np.zeros(len(words), np.uint64)
    _hash_beginnings(np.frombuffer(words, np.uint8), keys)
    keys = np.unique(keys)
    table = new_table(len(keys))
    _add_keys(keys, table)
    return table


@compiled
def _hash_beginnings(words: Bytes, keys: Keys) -> None:
    key = NOTHING
    for at, byte in enumerate(words):
        keys[at] = key = NOTHING if byte == _NEWLINE else mixed(key, np.uint64(byte))


@compiled
def _add_keys(keys: Keys, table: Table) -> None:
    for key in keys:
        table[place_of(table, key)]["key"] = key


@compiled
def _add_lines(
    text: Bytes, at: int, most: int, words: Keys, unknowns: Keys, table: Table
) -> tuple[int, int]:
    """Add up to `most` n-grams of `len(words)` words. Returns where it stopped, and how many."""
    added = 0
    while at < len(text):
        line, at = _field(text, at)
        if line == at:
            at += 1
            continue
        score = _number(text[line:at])
        if added == most or np.isnan(score):
            return line, added
        for index in range(len(words)):
            start, at = _field(text, at)
            if start == at:
                return line, added
            word = hashed(text[start:at])
            words[index] = unknowns[0] if word == unknowns[1] else word
        start, at = _field(text, at)
        backoff = _number(text[start:at]) if start < at else 0.0
        start, at = _field(text, at)
        if start < at or np.isnan(backoff):
            return line, added
        key = words[-1]
        for index in range(len(words) - 2, -1, -1):
            key = mixed(key, words[index])
        entry = table[place_of(table, key)]
        if entry["key"] == NOTHING:  # of two equal n-grams, the first counts
            entry["key"], entry["score"], entry["backoff"] = key, score, backoff
        added += 1
    return at, added


@compiled
def _field(text: Bytes, at: int) -> tuple[int, int]:
    """Where this line's next field begins and ends. At the line feed, it is empty."""
    while text[at] != _NEWLINE and (text[at] == _SPACE or _TAB <= text[at] <= _RETURN):
        at += 1
    start = at
    while not (text[at] == _SPACE or _TAB <= text[at] <= _RETURN):
        at += 1
    return start, at


@compiled
def _number(text: Bytes) -> float:
    """NaN if it is none. numba has no `float` of text."""
    if len(text) >= 4 and text[0] == _MINUS and text[1] | _LOWER_CASE == _I:  # -inf
        return _IMPOSSIBLE
    for at in range(len(text)):
        if text[at] | _LOWER_CASE == _E:
            value = _decimal(text[:at]) * 10.0 ** _decimal(text[at + 1 :])
            return value if abs(value) < 1e30 else np.nan
    return _decimal(text)


@compiled
def _decimal(text: Bytes) -> float:
    value, sign, scale, digits, has_point = 0.0, 1.0, 1.0, 0, False
    for at, byte in enumerate(text):
        if _ZERO <= byte <= _ZERO + 9:
            value, digits = value * 10 + (byte - _ZERO), digits + 1
            scale *= 10 if has_point else 1
        elif byte == _POINT and not has_point:
            has_point = True
        elif at == 0 and byte == _MINUS:
            sign = -1.0
        elif at or byte != _PLUS:
            return np.nan
    return sign * value / scale if digits else np.nan
