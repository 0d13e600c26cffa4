"""What a model makes of a test set, remembered so that finding stored outputs needs no model."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from decoding import InputError
from decoding.errors import SourceTooLong
from decoding.hashes import fingerprint
from decoding.notes import Note
from decoding.protocol import Model, Source, Tokenizer
from decoding.stamps import Stamp, stamps
from sweeps.corpus import Corpus
from sweeps.data.speech import inputs_for
from sweeps.plan.keys import ModelKeys
from sweeps.records import ModelInfo
from sweeps.run.decode import device_name
from sweeps.run.identity import source_keys
from sweeps.run.unchanged import are_older, cpu_features, surroundings


class Reading(msgspec.Struct):
    about: ModelInfo
    generation: dict[str, Any]
    device: str  # for people
    first_input: str
    keys: list[str]  # [line]: in the store
    blank: list[bool]  # [line]
    truncated: list[bool]  # [line]
    work: list[tuple[int, int]] | None  # [line]: `Size.work`
    origins: list[str]  # the model's files and folders


class Reader:
    """One model on one test set. If it recalls their reading, it loads only when asked to."""

    def __init__(
        self,
        keys: ModelKeys,
        load: Callable[[], Model],
        corpus: Corpus,
        lines: list[int],
        since_ns: int | None,
    ) -> None:
        """`since_ns` is a time before any model was loaded, or None to remember nothing."""
        self.keys, self.load, self._corpus, self._lines = keys, load, corpus, lines
        self._since_ns = since_ns
        self._note = Note("reading", Path.cwd(), keys, corpus.inputs, corpus.clips)
        self._sources: dict[str, Source] = {}
        self.tokenizer: Tokenizer | None = None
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
                raise InputError(f"{self.keys.model} changed during the sweep. Repeat the command.")
        return self._sources

    def _read(self) -> Reading:
        model, corpus = self.load(), self._corpus
        inputs = inputs_for(self.keys.model, model.reads_audio, corpus)
        started = time.perf_counter()
        try:
            sources = model.tokenizer.encode(inputs, corpus.columns)
        except SourceTooLong as error:
            line = self._lines[error.index]
            raise InputError(f"Line {line:,} of {corpus.name} {error.reason}") from None
        self.seconds = time.perf_counter() - started
        # The store checks texts with it. A user's own tokenizer may be the model itself.
        self.tokenizer = None if model.framing.get("kind") == "custom" else model.tokenizer

        reading = Reading(
            about={
                "name": self.keys.model,
                "description": model.description,
                "fingerprint": model.fingerprint,
                "revision": model.revision,
                "preset": model.preset,
                "framing": dict(model.framing),
            },
            generation=dict(model.generation),
            device=device_name(self.keys.device),
            first_input=model.tokenizer.spell(sources[0]),
            keys=source_keys(model, self.keys, sources),
            blank=[source.blank for source in sources],
            truncated=[source.truncated for source in sources],
            work=list(map(model.size.work, sources)) if model.size else None,
            origins=list(map(str, model.origins)),
        )
        self._sources = dict(zip(reading.keys, sources, strict=True))
        self._remember(reading)
        return reading

    def _remember(self, reading: Reading) -> None:
        if not (self._since_ns and reading.origins and reading.about["fingerprint"]):
            return
        with suppress(OSError):
            files = self._stamps(reading)
            # A file that is newer may not be the one that was loaded.
            if are_older(list(map(Path, reading.origins)), files, self._since_ns):
                text = json.dumps(msgspec.to_builtins(reading))
                self._note.write([text, self._seal(text, files)])

    def _recalled(self) -> Reading | None:
        with suppress(OSError, TypeError, ValueError):
            text, seal = self._note.read()
            reading = msgspec.convert(json.loads(text), Reading)
            if seal == self._seal(text, self._stamps(reading)):
                return reading
        return None

    def _stamps(self, reading: Reading) -> list[Stamp]:
        recordings = dict.fromkeys(clip.path for clip in self._corpus.clips or ())
        return stamps(map(Path, [*reading.origins, *recordings]))

    def _seal(self, text: str, files: Sequence[Stamp]) -> str:
        rounding = cpu_features() if self.keys.precision == "int8" else None
        return fingerprint(text, files, surroundings(), rounding)
