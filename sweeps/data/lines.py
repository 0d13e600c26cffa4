"""Lines of text: the one place where a file's bytes become strings."""

import codecs
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from decoding import InputError

MAX_LINE_LENGTH = 1_000_000  # characters
MAX_LINES = 2_000_000
MAX_FILE_LENGTH = 500_000_000  # characters, after decompression

# Undecodable bytes arrive as surrogates. NUL is valid UTF-8, but means UTF-16 or binary data.
NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_GZIP_MAGIC = b"\x1f\x8b"


def read_lines(path: str | Path) -> list[str]:
    """The lines of a text file, gzipped or not, without their ends. Empty lines are kept."""
    lines: list[str] = []
    length = 0
    # SQuAD's files are one line each, and a log's line has many samples. Each text in them is
    # limited once they are parsed.
    longest = MAX_FILE_LENGTH if suffix(Path(path)) in (".json", ".jsonl") else MAX_LINE_LENGTH
    try:
        with _open_text(Path(path).expanduser()) as stream:
            # A bounded read: a line past the limit is never held whole.
            while line := stream.readline(longest + len("\r\n")):
                length += len(line)
                lines.append(_checked(line, path, len(lines) + 1, longest))
                check_size(path, len(lines), length)
    except UnicodeError as error:
        raise InputError(f"{path} is damaged UTF-16: {error}.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return lines


def check_size(name: str | Path, lines: int, length: int) -> None:
    if lines > MAX_LINES or length > MAX_FILE_LENGTH:
        raise InputError(
            f"{name} is over the limit of {MAX_LINES:,} lines or "
            f"{MAX_FILE_LENGTH:,} characters. Use a part of it."
        )


def suffix(path: Path) -> str:
    """The extension that names the format: `.tsv` for `Test.TSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    with path.open("rb") as file:
        content = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file
        buffer = io.BufferedReader(content, buffer_size=4 * MAX_LINE_LENGTH)  # type: ignore[type-var]
        # Only one character ends lines, so that a stray CR or U+2028 cannot shift the rest.
        start = buffer.peek()
        is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_utf16 else "utf-8-sig"
        top = start.decode(encoding, "ignore")
        newline = "\r" if "\r" in top and "\n" not in top else "\n"
        with io.TextIOWrapper(buffer, encoding, "surrogateescape", newline) as stream:
            yield stream


def _checked(line: str, path: str | Path, number: int, longest: int) -> str:
    if NOT_TEXT.search(line):
        likely = "UTF-16 or binary data" if "\0" in line else "a code page such as Windows-1252"
        raise InputError(
            f"{path}, line {number:,}, is not UTF-8 (it looks like {likely}). "
            "Save the file as UTF-8 text."
        )
    line = line.removesuffix("\n").removesuffix("\r")
    if len(line) > longest:
        raise InputError(
            f"{path}, line {number:,}, is over the limit of {longest:,} characters. "
            "Put one sentence or record on each line."
        )
    return line.rstrip("\r")


def composed(lines: list[str]) -> list[str]:
    """Undo a tool's splitting of every accent from its letter, which models have seldom seen.

    Published sets with a stray decomposed letter stay as they are, so that outputs equal theirs.
    """
    if all(unicodedata.is_normalized("NFD", line) for line in lines):
        return [unicodedata.normalize("NFC", line) for line in lines]
    return lines
