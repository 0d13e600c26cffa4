"""What a model makes of a test set, remembered so that finding stored outputs needs no model."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from decoding import InputError
from decoding.errors import SourceTooLong
from decoding.hashes import fingerprint
from decoding.notes import Note
from decoding.protocol import Source
from decoding.stamps import Stamp, stamps
from sweeps.backends.base import Detokenizer, InputKeys, Loaded, ModelKeys, changed
from sweeps.records.corpus import Corpus
from sweeps.store.freshness import are_older, cpu_features, surroundings


class EncodedTestSet:
    """One model on one test set. If it recalls their reading, it loads only when asked to."""

    def __init__(
        self,
        keys: ModelKeys,
        load: Callable[[], Loaded],
        corpus: Corpus,
        lines: list[int],
        since_ns: int | None,
    ) -> None:
        """`since_ns` is a time before any model was loaded, or None to remember nothing."""
        self.keys, self.load, self._corpus, self._lines = keys, load, corpus, lines
        self._since_ns = since_ns
        self._note = Note("reading", Path.cwd(), keys, corpus.inputs, corpus.clips)
        self._sources: dict[str, Source] = {}
        self.detokenizer: Detokenizer | None = None
        self.seconds = 0.0  # spent tokenizing
        self.reading = (self._recalled() if since_ns else None) or self._read()

    @property
    def has_loaded(self) -> bool:
        return bool(self._sources)

    def sources(self) -> dict[str, Source]:
        """By their keys. Repeats are decoded once."""
        if not self.has_loaded:
            self._note.write(None)  # should it be wrong, the next run must not believe it
            if self._read().keys != self.reading.keys:
                raise changed(self.keys.model)
        return self._sources

    def _read(self) -> InputKeys:
        (backend, model), corpus = self.load(), self._corpus
        started = time.perf_counter()
        try:
            sources = backend.encode(model, self.keys, corpus)
        except SourceTooLong as error:
            line = self._lines[error.index]
            raise InputError(f"Line {line:,} of {corpus.name} {error.reason}") from None
        self.seconds = time.perf_counter() - started
        self.detokenizer = backend.detokenizer(model)
        reading = backend.read(model, self.keys, sources)
        reading.backend = backend.name
        self._sources = dict(zip(reading.keys, sources, strict=True))
        self._remember(reading)
        return reading

    def _remember(self, reading: InputKeys) -> None:
        if not (self._since_ns and reading.origins and reading.about.get("fingerprint")):
            return
        with suppress(OSError):
            files = self._stamps(reading)
            # A file that is newer may not be the one that was loaded.
            if are_older(list(map(Path, reading.origins)), files, self._since_ns):
                text = json.dumps(msgspec.to_builtins(reading))
                self._note.write([text, self._seal(text, files)])

    def _recalled(self) -> InputKeys | None:
        with suppress(OSError, TypeError, ValueError):
            text, seal = self._note.read()
            reading = msgspec.convert(json.loads(text), InputKeys)
            if seal == self._seal(text, self._stamps(reading)):
                return reading
        return None

    def _stamps(self, reading: InputKeys) -> list[Stamp]:
        recordings = dict.fromkeys(clip.path for clip in self._corpus.clips or ())
        return stamps(map(Path, [*reading.origins, *recordings]))

    def _seal(self, text: str, files: Sequence[Stamp]) -> str:
        rounding = cpu_features() if self.keys.precision == "int8" else None
        return fingerprint(text, files, surroundings(), rounding)
