"""Hashes of files and of values."""

import hashlib
from pathlib import Path


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*parts: object) -> str:
    """One hash of several values, each of which has a stable `repr`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()
