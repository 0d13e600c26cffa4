"""Scores from commands: each distinct output is scored once.

What a command imports or reads cannot be seen from here. So its scores go into the store only if
it has a version, which is the user's word that it is the same.
"""

import json
import sys
import uuid
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from decoding import InputError
from decoding.hashes import file_hash
from decoding.stamps import stamps
from sweeps.backends.base import key_of
from sweeps.backends.devices import free_gpu_memory
from sweeps.display import counted, printable
from sweeps.metrics import base_names, describe
from sweeps.metrics.commands import Command, Misprinted, load_command
from sweeps.metrics.word_splitter import references_by_sentence
from sweeps.records.corpus import Corpus
from sweeps.records.options import AnalysisOptions
from sweeps.records.scorers import COMET, Judged, Scorer
from sweeps.store.database import Store
from sweeps.store.entries import Entry

_AT_ONCE = 20_000  # outputs: COMET writes no score until it has them all
_KIND = "score"  # stands where an output's entry names its searches
_WITHDRAWN = "null"


def command_scorers(
    options: AnalysisOptions, corpus: Corpus, store: Path | None, reuse: bool = True
) -> dict[str, Scorer]:
    """Tries each command that `options` names: never call it with names read from a folder."""
    names = [name for name in base_names(options.metrics) if describe(name).kept_in == "store"]
    commands = [load_command(name, options.comet, corpus) for name in names]
    return {each.name: _KeptScores(each, corpus, store, reuse).scorer() for each in commands}


class _KeptScores:
    def __init__(self, command: Command, corpus: Corpus, store: Path | None, reuse: bool) -> None:
        self._command, self._path, self._reuse = command, store if command.version else None, reuse
        self._known: dict[Judged, float] = {}
        before = {file: file.stat().st_mtime_ns for file in command.files}
        _check(command, corpus)
        # A file that the command writes, such as its log, is no part of it.
        self._read = [file for file in before if file.stat().st_mtime_ns == before[file]]
        self._stamps = stamps(self._read)
        self._identity = uuid.uuid4().hex
        if command.version:
            # Equal words mean other files in another folder. COMET's are all among those read.
            place = command.name if command.name == COMET else str(command.folder.resolve())
            hashes = list(map(file_hash, self._read))
            self._identity = key_of(place, command.words, command.version, hashes)

    def scorer(self) -> Scorer:
        command = self._command
        signature = (
            f"{command.description}|{'id' if command.version else 'run'}:{self._identity[:8]}"
        )
        described = command.name, command.label, signature, command.direction
        return Scorer(*described, self._score, needs_references=command.needs_references)

    def _score(self, outputs: Sequence[Judged]) -> list[float]:
        known = self._known
        wanted = {key_of(self._identity, each): each for each in outputs if each not in known}
        with Store(self._path) as store:
            for entry in store.read(list(wanted) * self._reuse):
                if entry.record != _WITHDRAWN:
                    known[wanted[entry.source]] = json.loads(entry.record)
            absent = [key for key, output in wanted.items() if output not in known]
            for start in range(0, len(absent), _AT_ONCE):
                left = counted(len(absent) - start, "output")
                _say(f"{self._command.label}: {left} to score, {len(known):,} done…")
                self._run({key: wanted[key] for key in absent[start : start + _AT_ONCE]}, store)
        return [known[output] for output in outputs]

    def _run(self, batch: dict[str, Judged], store: Store) -> None:
        """Each score is stored as it comes, so that a command that dies loses only the rest."""
        command, keys = self._command, list(batch)
        if command.version and stamps(self._read) != self._stamps:
            raise InputError(
                f"The metric {command.name} changed during the sweep. Repeat the command."
            )
        free_gpu_memory()
        try:
            with closing(command.score(list(batch.values()))) as scores:
                for place, value in enumerate(scores):
                    self._known[batch[keys[place]]] = value
                    store.write(Entry(keys[place], _KIND, json.dumps(value)))
        except Misprinted:
            for key, output in batch.items():
                if self._known.pop(output, None) is not None:
                    store.write(Entry(key, _KIND, _WITHDRAWN))
            raise
        except InputError as error:
            if not self._known:
                raise
            fate = "are in the store: repeat the command to go on"
            if not store.path:
                fate = "are lost. To keep them, use a store and give the metric a version"
            raise InputError(f"{error}\nIts {len(self._known):,} scores so far {fate}.") from error


def _check(command: Command, corpus: Corpus) -> None:
    """That it runs at all, before hours of decoding. The scores are not used."""
    _say(f"Checking the metric {command.name}…")
    references, sources = references_by_sentence(corpus), corpus.sources
    lines = sorted(range(len(references)), key=lambda line: not references[line][0].strip())[:3]
    outputs = [
        Judged(
            references[i][0],
            tuple(references[i]) * command.needs_references,
            sources[i] if sources else None,
        )
        for i in lines
    ]
    list(command.score(outputs))


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
