"""Decoded outputs on SQLite, written as decoding goes.

One row holds one sentence's outputs for a whole list of searches. Most searches of a grid agree,
so this is far smaller and quicker than a row for each.
"""

import hashlib
import json
import sqlite3
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from decoding import InputError, Output

FORMAT = 1
_APPLICATION_ID = 0x44535750  # "DSWP": tells this file from other databases
_SCHEMA = (
    "CREATE TABLE grids (id INTEGER PRIMARY KEY, searches TEXT NOT NULL UNIQUE)",
    "CREATE TABLE outputs (source TEXT NOT NULL, grid INTEGER NOT NULL REFERENCES grids,"
    " record TEXT NOT NULL, UNIQUE (source, grid))",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_LOCK_WAIT_SECONDS = 120
_PAUSE_SECONDS = 0.01  # between commits: lets rows gather, and other sweeps take the lock
_SOURCES_PER_QUERY = 500
_KEPT = attrgetter("tokens", "score", "cut", "text")  # the normalized score depends on the cell


class Entry(NamedTuple):
    source: str  # the key of the sentence and of the model that read it
    searches: str  # the keys of the searches, separated by spaces
    record: str  # from `pack`


def key_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def pack(outputs: Sequence[Output]) -> str:
    """JSON: the distinct n-best lists, and for each search its list's index, rows and proof."""
    n_bests: dict[tuple[Any, ...], int] = {}
    choices = [
        n_bests.setdefault(tuple(map(_KEPT, output.n_best)), len(n_bests)) for output in outputs
    ]
    rows = [output.rows for output in outputs]
    proved = [1 if output.proved else 0 for output in outputs]
    return json.dumps([list(n_bests), choices, rows, proved], separators=(",", ":"))


class Store:
    """Use as a context manager: leaving it waits for the last write.

    It keeps SQLite's rollback journal, because a write-ahead log is unsafe on a network file
    system. Commits are then slow, so one thread makes them, each with every row that has come in.
    """

    def __init__(self, path: Path | None) -> None:
        """With no path, it lasts only for this run."""
        self.path = path
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._thread = ThreadPoolExecutor(1, "store")  # the only user of the connection
        self._waiting: deque[Entry] = deque()
        self._commits: deque[Future[None]] = deque()
        self._thread.submit(self._open).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.submit(self._db.close)
        self._thread.shutdown()
        self._raise_if_a_commit_failed()

    def write(self, entry: Entry) -> None:
        self._raise_if_a_commit_failed()
        self._waiting.append(entry)
        self._commits.append(self._thread.submit(self._commit))

    def read(self, sources: Sequence[str]) -> Iterator[Entry]:
        """Everything written for these sources, each source's newest entry first."""
        for start in range(0, len(sources), _SOURCES_PER_QUERY):
            chunk = sources[start : start + _SOURCES_PER_QUERY]
            yield from self._thread.submit(self._select, chunk).result()

    def _raise_if_a_commit_failed(self) -> None:
        while self._commits and self._commits[0].done():
            self._commits.popleft().result()

    def _open(self) -> None:
        with self._plain_errors():
            self._db = sqlite3.connect(self.path or "", _LOCK_WAIT_SECONDS, isolation_level=None)
        with self._transaction("IMMEDIATE"):  # several sweeps may be creating it at once
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _SCHEMA:
                    self._db.execute(statement)
            (application,) = self._db.execute("PRAGMA application_id").fetchone()
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            raise InputError(f"{self.path} is another program's database. Set store= elsewhere.")
        if version != FORMAT:
            raise InputError(
                f"The store {self.path} has format {version} and this version reads {FORMAT}. "
                "Upgrade decoding-sweep, or set store= to a new file."
            )

    def _commit(self) -> None:
        entries = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not entries:
            return
        with self._transaction("IMMEDIATE"):
            grids = {searches: self._grid(searches) for searches in {e.searches for e in entries}}
            self._db.executemany(
                "INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)",
                [(entry.source, grids[entry.searches], entry.record) for entry in entries],
            )
        time.sleep(_PAUSE_SECONDS)

    def _grid(self, searches: str) -> int:
        self._db.execute("INSERT OR IGNORE INTO grids (searches) VALUES (?)", [searches])
        return self._db.execute("SELECT id FROM grids WHERE searches = ?", [searches]).fetchone()[0]

    def _select(self, sources: Iterable[str]) -> list[Entry]:
        with self._transaction("DEFERRED"):
            rows = self._db.execute(
                "SELECT source, grid, record FROM outputs"
                " WHERE source IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC",
                [json.dumps(sources)],
            ).fetchall()
            grids = dict(
                self._db.execute(
                    "SELECT id, searches FROM grids WHERE id IN (SELECT value FROM json_each(?))",
                    [json.dumps([grid for _, grid, _ in rows])],
                )
            )
        return [Entry(source, grids[grid], record) for source, grid, record in rows]

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[None]:
        with self._plain_errors(), self._db:
            self._db.execute(f"BEGIN {mode}")
            yield

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise InputError(
                f"Cannot use the store {self.path}: {error}. Check its disk's free space and its "
                "permissions, then repeat the command: what is stored is kept."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"Cannot read the store {self.path}: {error}. Set store= to a new file."
            ) from error
