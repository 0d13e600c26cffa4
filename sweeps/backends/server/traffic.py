"""Keeps a server busy, and keeps each reply as it comes, so that none is paid for twice."""

import json
import sqlite3
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import takewhile
from queue import SimpleQueue
from threading import Event, Thread
from typing import NamedTuple

from decoding import InputError
from sweeps.backends.base import DecodeOptions, changed
from sweeps.backends.server.client import Body, Reply, ServerError
from sweeps.backends.server.served_model import ServedModel
from sweeps.display import elided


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
            kept = json.dumps([reply.text, reply.cut, reply.tokens])
            self._database.execute("REPLACE INTO replies VALUES (?, ?)", [key, kept])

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
    departures: SimpleQueue[Request | None] = SimpleQueue()
    arrivals: SimpleQueue[tuple[Request, Reply | Exception | None]] = SimpleQueue()
    journal, halt, fingerprint = Journal(options), Event(), model.fingerprint
    unanswered = 0
    senders: list[Thread] = []  # daemons, unlike an executor's, so that Ctrl-C can leave them

    def send() -> None:
        while request := departures.get():
            try:
                is_wanted = not (halt.is_set() or options.until())
                arrivals.put((request, model.client.ask(request.body, halt) if is_wanted else None))
            except Exception as error:
                arrivals.put((request, error))

    def receive(until_at_most: int) -> Iterator[tuple[Request, Reply, bool]]:
        nonlocal unanswered
        while unanswered > until_at_most:
            request, reply = arrivals.get()
            unanswered -= 1
            if isinstance(reply, Reply):
                journal.write(request.key, reply)
                yield request, reply, True
            elif reply:
                raise _explained(reply, request.body)

    try:
        for request in takewhile(lambda _: not options.until(), requests):
            if kept := journal.read(request.key):
                yield request, kept, False
                continue
            yield from receive(2 * model.concurrency)  # so that no sender waits for this thread
            if model.client.was_down:  # it may have come back with other weights
                yield from receive(0)
                if model.identify() != fingerprint:
                    raise changed(model.name)
            model.was_used = True
            departures.put(request)
            unanswered += 1
            if len(senders) < model.concurrency:
                senders.append(Thread(target=send, daemon=True))
                senders[-1].start()
        yield from receive(0)
    except (KeyboardInterrupt, GeneratorExit):
        print("\nWaiting for the requests in flight. Ctrl-C gives them up.", file=sys.stderr)
        raise
    finally:
        halt.set()
        for _ in senders:
            departures.put(None)
        with closing(journal):
            for sender in filter(Thread.is_alive, senders):
                sender.join()
            while not arrivals.empty():
                request, reply = arrivals.get()
                if isinstance(reply, Reply):
                    journal.write(request.key, reply)


def _explained(error: Exception, body: Body) -> Exception:
    if not isinstance(error, ServerError):
        return error
    prompt = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
    request = f"\nThe prompt was {elided(prompt, 160)!r}." * bool(error.status)
    return ServerError(f"{error}{request}\nRepeating the command goes on from what is stored.")
