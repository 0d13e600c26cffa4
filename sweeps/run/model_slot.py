"""Loads one model at a time, and has its backend decode what is assigned to it."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from decoding.protocol import Source
from decoding.settings import SearchSettings
from sweeps.backends import backends_with
from sweeps.backends.base import DecodeOptions, InMemory, Loaded, ModelKeys, changed
from sweeps.backends.devices import free_gpu_memory
from sweeps.plan.keys import RunKeys
from sweeps.store.entries import Entry, pack


@dataclass(frozen=True)
class Assignment:
    """Sources that all need the same searches, each under its key in the store."""

    model: ModelKeys
    fingerprint: str | None
    searches: dict[str, SearchSettings]
    sources: dict[str, Source]  # in the order of the shuffle


class DecodedSource(NamedTuple):
    """One source of an assignment, and what it cost."""

    entry: Entry
    model_rows: int
    seconds: float  # since the source before


class ModelSlot:
    """Holds one model at a time, so that sweeping over models takes no more memory."""

    def __init__(self, in_memory: InMemory | None = None) -> None:
        self._in_memory = in_memory or {}
        self._loaded: dict[ModelKeys, Loaded] = {}
        self.switch_seconds = 0.0  # what it last took to put one in another's place

    def holds(self, keys: ModelKeys) -> bool:
        return keys in self._loaded

    def load(self, keys: ModelKeys) -> Loaded:
        if keys not in self._loaded:
            started, is_switch = time.monotonic(), bool(self._loaded)
            backends, earlier = backends_with(keys), self._lender(keys)
            self._loaded.clear()
            model = backends[0].load(keys, earlier, self._in_memory)
            self._loaded[keys] = Loaded(next(each for each in backends if each.runs(model)), model)
            self.switch_seconds = (time.monotonic() - started) * is_switch
        return self._loaded[keys]

    def release(self) -> None:
        """Leave its memory to the metrics, or to another process."""
        self._loaded.clear()
        free_gpu_memory()

    def decode(
        self, assignment: Assignment, run: RunKeys, until: Callable[[], bool] = lambda: False
    ) -> Generator[DecodedSource, None, None]:
        backend, model = self.load(assignment.model)

        def refuse_another_model() -> None:
            if backend.fingerprint(model) != assignment.fingerprint:
                raise changed(assignment.model.model)

        refuse_another_model()
        for name in backend.changed_files(assignment.searches):
            raise changed(name)
        backend.warm_up(model)
        keys, sources = list(assignment.sources), list(assignment.sources.values())
        searches, before = " ".join(assignment.searches), time.perf_counter()
        options = DecodeOptions(run.workers, run.memory_mb, run.store, run.reuse, True, until)
        stream = backend.decode(model, sources, list(assignment.searches.values()), options)
        try:
            with closing(stream):
                for index, outputs, model_rows in stream:
                    entry, now = Entry(keys[index], searches, pack(outputs)), time.perf_counter()
                    yield DecodedSource(entry, model_rows, now - before)
                    before = now
        except (KeyboardInterrupt, GeneratorExit):  # what is finished will be analysed
            refuse_another_model()
            raise
        refuse_another_model()

    def _lender(self, keys: ModelKeys) -> Any:
        """Another prompt or language needs no new weights, which can take minutes to load."""
        for held, (backend, model) in self._loaded.items():
            framed = replace(held, prompt=keys.prompt, langs=keys.langs, truncate=keys.truncate)
            if framed == keys and backend.lends(model):
                return model
        return None
