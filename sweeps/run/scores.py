"""Scores from commands, kept in the store so that each distinct output is scored once.

What a command runs cannot be seen from here: its packages and weights may change under the same
name. So each sweep has it score the same few outputs, and the results are part of every key.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from decoding.hashes import file_hash
from sweeps.metrics import full_names
from sweeps.metrics.commands import Command, load_command
from sweeps.metrics.tokenizer import references_by_sentence
from sweeps.options import AnalysisOptions
from sweeps.records import Corpus
from sweeps.run.entries import Entry
from sweeps.run.store import Store, key_of
from sweeps.scorers import Judged, Scorer, is_command
from sweeps.spelling import counted, printable

_AT_ONCE = 20_000  # outputs: the most that an interruption loses
_KIND = "score"  # stands where an output's entry names its searches


def command_scorers(
    options: AnalysisOptions, corpus: Corpus, store: Path | None, reuse: bool = True
) -> dict[str, Scorer]:
    """Tries each command that `options` names: never call it with names read from a folder."""
    names = filter(is_command, full_names(options.metrics))
    commands = [load_command(name, options.comet, corpus) for name in names]
    return {each.name: _KeptScores(each, corpus, store, reuse).scorer() for each in commands}


class _KeptScores:
    def __init__(self, command: Command, corpus: Corpus, store: Path | None, reuse: bool) -> None:
        self._command, self._path, self._reuse = command, store, reuse
        self._known: dict[Judged, float] = {}
        self._identity = self._tried(corpus)

    def scorer(self) -> Scorer:
        command = self._command
        signature = f"{command.description}|id:{self._identity[:8]}"
        return Scorer(command.name, command.label, signature, command.direction, self._score)

    def _tried(self, corpus: Corpus) -> str:
        command, key = self._command, key_of(_KIND, self._command.words)
        _say(f"Checking the metric {command.name}…")
        with Store(self._path) as store:
            held = next(store.read([key]), None) if self._reuse else None
            trial = (
                msgspec.convert(json.loads(held.record), list[Judged]) if held else _trial(corpus)
            )
            before = {file: file.stat().st_mtime_ns for file in command.files}
            results = [f"{value:.4g}" for value in command.score(trial)]  # a GPU's last digits vary
            if not held:
                store.write(Entry(key, _KIND, json.dumps(trial)))
        # A file that the command writes, such as its log, is no part of it.
        read = [file for file in command.files if file.stat().st_mtime_ns == before.get(file)]
        return key_of(command.words[1:], list(map(file_hash, read)), trial, results)

    def _score(self, outputs: Sequence[Judged]) -> list[float]:
        known = self._known
        wanted = {key_of(self._identity, each): each for each in outputs if each not in known}
        with Store(self._path) as store:
            for entry in store.read(list(wanted) * self._reuse):
                known[wanted[entry.source]] = json.loads(entry.record)
            absent = [key for key, output in wanted.items() if output not in known]
            for start in range(0, len(absent), _AT_ONCE):
                left = counted(len(absent) - start, "output")
                _say(f"{self._command.label}: {left} to score, {len(known):,} done…")
                keys = absent[start : start + _AT_ONCE]
                values = self._command.score([wanted[key] for key in keys])
                for key, value in zip(keys, values, strict=True):
                    known[wanted[key]] = value
                    store.write(Entry(key, _KIND, json.dumps(value)))
        return [known[output] for output in outputs]


def _trial(corpus: Corpus) -> list[Judged]:
    """A right, a half and a wrong output, from the test set, whose kind of text it expects."""
    references = references_by_sentence(corpus)
    line = next((i for i, each in enumerate(references) if each[0].strip()), 0)
    right, source = references[line][0], corpus.sources[line] if corpus.sources else None
    texts = right, right[: len(right) // 2 + 1], references[line - 1][0]
    return [Judged(text, tuple(references[line]), source) for text in texts]


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
