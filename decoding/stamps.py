"""Telling that files have changed, without reading them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """Changes with every write, as in Git's index. No program can put back `changed`."""

    path: str
    size: int
    inode: int
    modified: int
    changed: int


def stamps(paths: Iterable[Path]) -> list[Stamp]:
    """Of these files and of those directly in these folders. One that is absent has none."""
    files = (
        file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    )
    return [_stamp(file) for file in files if file.is_file()]


def _stamp(file: Path) -> Stamp:
    with file.open("rb") as opened:  # which makes NFS ask its server
        found = os.fstat(opened.fileno())
    return Stamp(str(file), found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)
