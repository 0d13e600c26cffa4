"""Which tokens end a hypothesis: an EOS, or one that completes a string of `stop_at`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from decoding.protocol import Indices, Model, Source, Spelling
from decoding.settings import Settings

_NO_MATCH, _OUTPUT_START = 0, 1  # the other states are the stop strings' beginnings


class Endings:
    """Keeps, for each row of the tree, how much of a stop string its text ends with."""

    def __init__(self, settings: Settings, model: Model) -> None:
        self.eos, self.has_strings = model.rules.eos, bool(settings.stop_strings)
        self._from_context = settings.stop_scope == "context"
        self._state_of_row = np.zeros(0, np.int64)
        if self.has_strings:
            silent = () if self._from_context else model.rules.forced_first
            self._table = _table(settings.stop_strings, model.tokenizer.spelling(), silent)

    def grow(self, parents: Indices, tokens: Indices, sources: Sequence[Source]) -> None:
        """Take the same step as `Batch.step`."""
        if self.has_strings:
            states = self._table.after[self._state_of_row[parents], self._columns(tokens)]
            self._state_of_row = np.array([*states, *map(self._first_state, sources)], np.int64)

    def ends(self, rows: Indices, tokens: Indices) -> NDArray[np.bool_]:
        """Whether each token would end its row. The two shapes broadcast."""
        ends = np.logical_or.reduce([tokens == eos for eos in self.eos])
        if self.has_strings:
            ends |= self._table.completes[self._state_of_row[rows], self._columns(tokens)]
        return ends

    def groups(self, rows: Indices) -> list[tuple[Indices, Indices]]:
        """(places in `rows`, all the tokens that would complete a stop string there)."""
        if not self.has_strings:
            return []
        states: Indices = self._state_of_row[rows]
        return [
            (np.flatnonzero(states == state), np.flatnonzero(self._table.completes[state]))
            for state in np.unique(states)
        ]

    def _first_state(self, source: Source) -> int:
        if not self._from_context:
            return _OUTPUT_START
        state, after = _NO_MATCH, self._table.after
        for column in self._columns(np.array(source.context[-len(after) :], np.int64)):
            state = after[state, column]
        return state

    def _columns(self, tokens: Indices) -> Indices:
        """Many models score more tokens than their tokenizer has. The last column is for those."""
        return np.minimum(tokens, self._table.after.shape[1] - 1)


class _Table(NamedTuple):
    after: NDArray[np.int16]  # [state, token]: the next state
    completes: NDArray[np.bool_]  # [state, token]


@lru_cache(maxsize=16)
def _table(strings: tuple[str, ...], spelling: Spelling, silent: tuple[int, ...]) -> _Table:
    """The automaton of Aho and Corasick (1975) over bytes, run through every token at once."""
    after_byte, completes_byte = _byte_automaton(strings, spelling.drops_first_space)
    lengths = np.array([*map(len, spelling.pieces), 0])
    starts, text = lengths.cumsum() - lengths, np.frombuffer(b"".join(spelling.pieces), np.uint8)
    lengths[[token for token in silent if token < len(lengths)]] = 0

    after = np.arange(len(after_byte), dtype=np.int16)[:, None].repeat(len(lengths), axis=1)
    completes = np.zeros(after.shape, bool)
    tokens = np.arange(len(lengths))
    for place in range(lengths.max()):
        tokens = tokens[lengths[tokens] > place]
        step = after[:, tokens], text[starts[tokens] + place]
        completes[:, tokens] |= completes_byte[step]
        after[:, tokens] = after_byte[step]
    return _Table(after, completes)


def _byte_automaton(strings: tuple[str, ...], drops_first_space: bool) -> _Table:
    stops = tuple(string.encode() for string in strings)
    begun = [b"", b"", *sorted({stop[:end] for stop in stops for end in range(1, len(stop))})]
    states = {text: state for state, text in enumerate(begun)} | {b"": _NO_MATCH}
    after, completes = np.zeros((len(begun), 256), np.int16), np.zeros((len(begun), 256), bool)
    for state, text in enumerate(begun):
        for byte in set(b"".join(stops)):
            longer = text + bytes([byte])
            ends = (longer[start:] for start in range(len(longer) + 1))
            after[state, byte] = next(states[end] for end in ends if end in states)
            completes[state, byte] = longer.endswith(stops)
    if drops_first_space:
        after[_OUTPUT_START, ord(" ")], completes[_OUTPUT_START, ord(" ")] = _NO_MATCH, False
    return _Table(after, completes)
