"""One model's outputs in memory, as arrays over [search, source]."""

import json
from array import array
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from decoding.settings import MAX_WIDTH, SearchSettings
from sweeps.backends.base import Backend
from sweeps.store.entries import Entry

_ABSENT = -1


class StoredHypothesis(NamedTuple):
    tokens: "array[int]"  # a ninth of the memory of a tuple
    score: float  # raw
    cut: bool
    text: str  # as generated, line breaks included


class OutputTable:
    def __init__(
        self,
        backend: Backend,
        searches: Mapping[str, SearchSettings],
        chosen: Iterable[str],
        sources: Iterable[str],
    ) -> None:
        """The rows of `chosen` come last. They hold what cells choose from the others."""
        self.searches = {key: row for row, key in enumerate(dict.fromkeys([*searches, *chosen]))}
        self.sources = {key: index for index, key in enumerate(sources)}
        shape = (len(self.searches), len(self.sources))  # column-major: filled source by source
        self.n_bests: list[list[StoredHypothesis]] = []  # shared by the searches that agree
        self.choices = np.full(shape, _ABSENT, np.int32, order="F")  # indices into n_bests
        self.rows = np.zeros(shape, np.int32, order="F")
        self.proved = np.zeros(shape, np.bool_, order="F")
        self._places: dict[str, NDArray[np.int64]] = {}

        pools = {row: search for row, search in enumerate(searches.values()) if search.draws}
        self._backend, self._sizes = backend, {row: pool.n_best for row, pool in pools.items()}
        self._key_of = cache(lambda row, size: backend.search_key(pools[row].with_samples(size)))

    def add(self, entry: Entry) -> None:
        """Take those of the entry's outputs that are wanted here and still absent."""
        source, places = self.sources[entry.source], self._places_of(entry.searches)
        wanted = (places != _ABSENT) & (self.choices[places, source] == _ABSENT)
        pools = [row for row in self._sizes if self.choices[row, source] == _ABSENT]
        if not (pools or wanted.any()):
            return
        n_bests, *by_search = json.loads(entry.record)

        @cache
        def stored(index: int) -> list[StoredHypothesis]:
            return [StoredHypothesis(array("i", tokens), *rest) for tokens, *rest in n_bests[index]]

        choices, rows, proved = (np.array(values, np.int32)[wanted] for values in by_search)
        used = np.flatnonzero(np.bincount(choices))
        where = places[wanted], source
        numbers = len(self.n_bests) + used.searchsorted(choices)
        self.rows[where], self.proved[where] = rows, proved
        self.n_bests += map(stored, used.tolist())
        self.choices[where] = numbers  # last, since Ctrl-C may come at any point

        # k samples are the first k of any larger pool, whose size is part of its key.
        if pools := [row for row in pools if self.choices[row, source] == _ABSENT]:
            held = dict(zip(entry.searches.split(), zip(*by_search, strict=True), strict=True))
            sizes = {len(n_best) for n_best in n_bests}
            for row in pools:
                count = self._sizes[row]
                larger = (self._key_of(row, size) for size in sizes if count < size <= MAX_WIDTH)
                if key := next((key for key in larger if key in held), None):
                    pool, spent = stored(held[key][0]), held[key][1]
                    spent = self._backend.rows_of_first(count, [c.tokens for c in pool], spent)
                    self.put(row, source, pool[:count], spent)

    def put(self, row: int, source: int, n_best: list[StoredHypothesis], rows: int) -> None:
        self.n_bests.append(n_best)
        self.rows[row, source], self.choices[row, source] = rows, len(self.n_bests) - 1

    def covered(self, rows: Iterable[int]) -> set[int]:
        """Those that are the first samples of another of these."""
        by_size = sorted((row for row in rows if row in self._sizes), key=self._sizes.__getitem__)
        largest = {self._key_of(row, 1): row for row in by_size}
        return {*by_size} - {*largest.values()}

    def absent(self) -> NDArray[np.bool_]:
        return self.choices == _ABSENT

    def _places_of(self, searches: str) -> NDArray[np.int64]:
        if searches not in self._places:
            places = [self.searches.get(key, _ABSENT) for key in searches.split()]
            self._places[searches] = np.array(places)
        return self._places[searches]
