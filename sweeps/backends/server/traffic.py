"""Keeps a server busy, and keeps each reply as it comes, so that none is paid for twice."""

import json
import sqlite3
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Event, Thread
from typing import NamedTuple

from decoding import InputError
from sweeps.backends.base import DecodeOptions, changed
from sweeps.backends.server.client import Body, Reply, ServerError
from sweeps.backends.server.served_model import ServedModel
from sweeps.display import counted, elided


class Request(NamedTuple):
    source: int
    key: str  # in the journal
    body: Body


class Journal:
    """The store takes an input only once all its cells have ended, and this takes each reply."""

    def __init__(self, options: DecodeOptions) -> None:
        self._reuse, self._path = options.reuse, options.store and f"{options.store}.replies"
        with self._errors():
            self._database = sqlite3.connect(self._path or ":memory:", 60, isolation_level=None)
            self._database.executescript(
                "PRAGMA synchronous = OFF;"
                "CREATE TABLE IF NOT EXISTS replies (request PRIMARY KEY, reply) WITHOUT ROWID"
            )

    def read(self, key: str) -> Reply | None:
        with self._errors():
            row = self._database.execute("SELECT reply FROM replies WHERE request = ?", [key])
            return next((Reply(*json.loads(text)) for (text,) in row if self._reuse), None)

    def write(self, key: str, reply: Reply) -> None:
        with self._errors():
            self._database.execute("REPLACE INTO replies VALUES (?, ?)", [key, json.dumps(reply)])

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError) as error:
            raise InputError(f"Cannot use {self._path}: {error}. It may be deleted.") from None


def replies(
    model: ServedModel, requests: Iterable[Request], options: DecodeOptions
) -> Generator[tuple[Request, Reply, bool], None, None]:
    """Each request with its reply, and whether it is new. They are sent in the order given."""
    arrivals: SimpleQueue[tuple[Request, Reply | Exception]] = SimpleQueue()
    journal, halt, fingerprint = Journal(options), Event(), model.fingerprint
    in_flight: set[tuple[int, str]] = set()

    def send(request: Request) -> None:
        try:
            arrivals.put((request, model.client.ask(request.body, halt)))
        except Exception as error:
            arrivals.put((request, error))

    def receive(until_at_most: int) -> Iterator[tuple[Request, Reply, bool]]:
        while len(in_flight) > until_at_most:
            request, reply = arrivals.get()
            in_flight.discard(request[:2])
            if isinstance(reply, Reply):
                journal.write(request.key, reply)
                yield request, reply, True
            elif not halt.is_set():
                raise _explained(reply, request.body)

    def settle() -> None:
        halt.set()
        for _ in receive(0):
            pass

    try:
        for request in requests:
            if kept := journal.read(request.key):
                yield request, kept, False
                continue
            yield from receive(model.concurrency - 1)
            if model.client.was_down:  # it may have come back with other weights
                yield from receive(0)
                if model.identify() != fingerprint:
                    raise changed(model.name)
            if options.until():
                break
            model.was_used = True
            Thread(target=send, args=[request], daemon=True).start()
            in_flight.add(request[:2])
        yield from receive(0)
    except (KeyboardInterrupt, GeneratorExit):
        if in_flight:
            waiting = counted(len(in_flight), "request")
            print(f"\nWaiting for {waiting} in flight. Ctrl-C gives up.", file=sys.stderr)
        settle()
        raise
    except ServerError:
        settle()
        raise
    finally:
        halt.set()
        journal.close()


def _explained(error: Exception, body: Body) -> Exception:
    if not isinstance(error, ServerError):
        return error
    prompt = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
    request = f"\nThe prompt was {elided(prompt, 160)!r}." * bool(error.status)
    return ServerError(f"{error}{request}\nRepeating the command goes on from what is stored.")
