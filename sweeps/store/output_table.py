"""One model's outputs in memory, as arrays over [search, source]."""

import json
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeps.store.entries import Entry

_ABSENT = -1


class StoredHypothesis(NamedTuple):
    tokens: "array[int]"  # a ninth of the memory of a tuple
    score: float  # raw
    cut: bool
    text: str  # as generated, line breaks included


class OutputTable:
    def __init__(self, searches: Iterable[str], sources: Iterable[str]) -> None:
        self.searches = {key: index for index, key in enumerate(searches)}
        self.sources = {key: index for index, key in enumerate(sources)}
        shape = (len(self.searches), len(self.sources))  # column-major: filled source by source
        self.n_bests: list[list[StoredHypothesis]] = []  # shared by the searches that agree
        self.choices = np.full(shape, _ABSENT, np.int32, order="F")  # indices into n_bests
        self.rows = np.zeros(shape, np.int32, order="F")
        self.proved = np.zeros(shape, np.bool_, order="F")
        self._places: dict[str, NDArray[np.int64]] = {}

    def add(self, entry: Entry) -> None:
        """Take those of the entry's outputs that are wanted here and still absent."""
        source, places = self.sources[entry.source], self._places_of(entry.searches)
        wanted = (places != _ABSENT) & (self.choices[places, source] == _ABSENT)
        if not wanted.any():
            return
        n_bests, *by_search = json.loads(entry.record)
        choices, rows, proved = (np.array(values, np.int32)[wanted] for values in by_search)
        used = np.flatnonzero(np.bincount(choices))
        where = places[wanted], source
        numbers = len(self.n_bests) + used.searchsorted(choices)
        self.rows[where], self.proved[where] = rows, proved
        self.n_bests += [
            [StoredHypothesis(array("i", tokens), *rest) for tokens, *rest in n_bests[index]]
            for index in used.tolist()
        ]
        self.choices[where] = numbers  # last, since Ctrl-C may come at any point

    def absent(self) -> NDArray[np.bool_]:
        return self.choices == _ABSENT

    def _places_of(self, searches: str) -> NDArray[np.int64]:
        if searches not in self._places:
            places = [self.searches.get(key, _ABSENT) for key in searches.split()]
            self._places[searches] = np.array(places)
        return self._places[searches]
