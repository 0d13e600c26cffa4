"""Decoded outputs on SQLite, written as decoding goes. A damaged file is mended when it shows."""

import json
import shutil
import sqlite3
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from decoding import InputError
from sweeps.backends.base import Detokenizer
from sweeps.store.entries import Entry, sealed, unsealed

FORMAT = 2  # a store of format 1 becomes one when it first gets an entry with a checksum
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
_Result = TypeVar("_Result")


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

    def flush(self) -> None:
        """Wait until all that was written is on the disk."""
        while self._commits:
            self._commits.popleft().result()

    def read(self, sources: Sequence[str], spell: Detokenizer | None = None) -> Iterator[Entry]:
        """Everything written for these sources, each source's newest entry first."""
        for start in range(0, len(sources), _SOURCES_PER_QUERY):
            chunk = sources[start : start + _SOURCES_PER_QUERY]
            selecting = self._thread.submit(self._transact, "DEFERRED", self._select, chunk, spell)
            yield from selecting.result()

    def has_unsealed(self, sources: Sequence[str]) -> bool:
        """Whether any of their entries is of format 1, which has no checksum."""
        query = (
            "SELECT 1 FROM outputs WHERE source IN (SELECT value FROM json_each(?))"
            " AND record LIKE '[%'"
        )

        def find() -> bool:
            return bool(self._db.execute(query, [json.dumps(sources)]).fetchone())

        return self._thread.submit(self._transact, "DEFERRED", find).result()

    def _raise_if_a_commit_failed(self) -> None:
        while self._commits and self._commits[0].done():
            self._commits.popleft().result()

    def _open(self) -> None:
        with self._plain_errors():
            self._db = sqlite3.connect(self.path or "", _LOCK_WAIT_SECONDS, isolation_level=None)
        self._db.text_factory = lambda raw: raw.decode("latin-1")  # ASCII, unless it is damaged
        self._transact("IMMEDIATE", self._create)  # several sweeps may be creating it at once

    def _create(self) -> None:
        if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in _SCHEMA:
                self._db.execute(statement)
        self._check_kind()

    def _check_kind(self) -> None:
        (application,) = self._db.execute("PRAGMA application_id").fetchone()
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            raise InputError(f"{self.path} is another program's database. Set store= elsewhere.")
        if version not in (1, FORMAT):
            raise InputError(
                f"The store {self.path} has format {version}, and this version reads up to "
                f"{FORMAT}. Upgrade decoding-sweep, or set store= to a new file."
            )

    def _commit(self) -> None:
        if entries := [self._waiting.popleft() for _ in range(len(self._waiting))]:
            self._transact("IMMEDIATE", self._insert, entries)
            time.sleep(_PAUSE_SECONDS)

    def _insert(self, entries: list[Entry]) -> None:
        self._db.execute(f"PRAGMA user_version = {FORMAT}")
        grids = {searches: self._grid(searches) for searches in {e.searches for e in entries}}
        self._db.executemany(
            "INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)",
            [(entry.source, grids[entry.searches], sealed(entry)) for entry in entries],
        )

    def _grid(self, searches: str) -> int | None:
        found = self._db.execute("SELECT id FROM grids WHERE searches = ?", [searches]).fetchone()
        insert = "INSERT INTO grids (searches) VALUES (?)"
        return found[0] if found else self._db.execute(insert, [searches]).lastrowid

    def _select(self, sources: Sequence[str], spell: Detokenizer | None) -> list[Entry]:
        rows = self._db.execute(  # `hit` comes from the index, and must agree with the row itself
            "SELECT own.source, own.grid, own.record FROM outputs AS hit LEFT JOIN outputs AS own"
            " ON (own.rowid, +own.source, +own.grid) = (hit.rowid, hit.source, hit.grid)"
            " WHERE hit.source IN (SELECT value FROM json_each(?)) ORDER BY hit.rowid DESC",
            [json.dumps(sources)],
        ).fetchall()
        grids = dict(
            self._db.execute(
                "SELECT id, searches FROM grids WHERE id IN (SELECT value FROM json_each(?))",
                [json.dumps([grid for _, grid, _ in rows if isinstance(grid, int)])],
            )
        )
        entries, wanted = [], set(sources)
        for row in rows:
            if row[0] in wanted and (entry := _entry(row, grids, spell)):
                entries.append(entry)
            elif not _entry(row, grids):  # not merely a text that its tokenizer spells otherwise
                raise sqlite3.DatabaseError("a damaged row")
        return entries

    def _transact(self, mode: str, action: Callable[..., _Result], *arguments: Any) -> _Result:
        def attempt() -> _Result:
            with self._db:
                self._db.execute(f"BEGIN {mode}")
                return action(*arguments)

        with self._plain_errors():
            with _stopping_at_damage():
                return attempt()
            self._mend()
            return attempt()

    def _mend(self) -> None:
        """Rebuild the file from its sound rows. Writing among damaged ones would destroy more."""
        self._db.execute("PRAGMA writable_schema = ON")  # or SQLite reads no file that is cut off
        self._check_kind()
        self._db.execute("SELECT id, searches, source, grid, record FROM grids, outputs LIMIT 0")
        grids = {key: text for _, key, text in self._readable("grids") if isinstance(text, str)}
        with closing(sqlite3.connect("")) as sound:
            sound.executescript(";".join(_SCHEMA))
            sound.executemany("INSERT OR IGNORE INTO grids VALUES (?, ?)", grids.items())
            sound.executemany(
                "INSERT OR IGNORE INTO outputs (rowid, source, grid, record) VALUES (?, ?, ?, ?)",
                (row for row in self._readable("outputs") if _entry(row[1:], grids)),
            )
            sound.commit()
            copy = shutil.copyfile(str(self.path), f"{self.path}.damaged")
            sound.backup(self._db)  # in place and under its lock: other sweeps may have it open
        self._db.execute("PRAGMA writable_schema = RESET")
        print(
            f"The store was damaged, and what it lost is decoded again. {copy} is the old file.",
            file=sys.stderr,
        )

    def _readable(self, table: str) -> Iterator[Any]:
        """Its rows from each end, as far as the first damaged page."""
        for order in "ASC", "DESC":
            with _stopping_at_damage():
                yield from self._db.execute(f"SELECT rowid, * FROM {table} ORDER BY rowid {order}")

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            with _stopping_at_damage():
                yield
                return
        except (sqlite3.OperationalError, OSError) as error:
            raise InputError(
                f"Cannot use the store {self.path}: {error}. Check its disk's free space and its "
                "permissions, then repeat the command: what is stored is kept."
            ) from error
        raise InputError(
            f"Cannot read the store {self.path}: it is no store, or is damaged beyond repair. "
            "Restore it from a backup, or set store= to a new file."
        )


def _entry(row: Any, grids: dict[int, Any], spell: Detokenizer | None = None) -> Entry | None:
    source, grid, record = row
    texts: tuple[Any, Any, Any] = source, grids.get(grid), record
    return unsealed(*texts, spell) if all(isinstance(each, str) for each in texts) else None


@contextmanager
def _stopping_at_damage() -> Iterator[None]:
    """Only errors of the disk, of permissions and of locks get through."""
    with suppress(UnicodeDecodeError):  # SQLite's message quoted the damage
        try:
            yield
        except sqlite3.DatabaseError as error:
            is_operational = isinstance(error, sqlite3.OperationalError)
            if is_operational and error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
