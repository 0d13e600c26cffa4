"""What each model has to decode, keyed by everything that can change an output."""

from array import array
from collections.abc import Container, Iterable, Sequence
from copy import copy
from dataclasses import fields
from itertools import repeat
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from decoding.outputs import Hypothesis, Output
from decoding.protocol import Indices
from sweeps.backends import backend_named, resolve_search
from sweeps.backends.base import key_of
from sweeps.plan import Cell
from sweeps.records.corpus import Corpus
from sweeps.records.outputs import ModelInfo
from sweeps.run.model_slot import Assignment, DecodedSource
from sweeps.store.database import Store
from sweeps.store.entries import Entry, pack
from sweeps.store.input_keys import EncodedTestSet
from sweeps.store.output_table import OutputTable, StoredHypothesis


class ModelOutputs:
    """The cells of one replicate that share a model. It keeps no hold on the weights."""

    def __init__(self, reader: EncodedTestSet, cells: Sequence[Cell], corpus: Corpus) -> None:
        self.keys, self._reader, reading = reader.keys, reader, reader.reading
        self.backend, self.device = backend_named(reading.backend), reading.device
        self.fingerprint, own = reading.about.get("fingerprint"), reading.about.get("preset")
        self.first_input, self.seconds, self.model_rows = reading.first_input, reader.seconds, 0

        self.presets = {cell.name: cell.preset(own) for cell in cells}
        self.cells = {cell.name: cell.search(reading.defaults, own, self.backend) for cell in cells}
        # The table and the store hold these. `choices` turns their outputs into each cell's.
        searched = {name: settings.searched() for name, settings in self.cells.items()}
        self.search_of = {name: self.backend.search_key(each) for name, each in searched.items()}
        self.searches = {self.search_of[name]: settings for name, settings in searched.items()}
        found = self.backend.check(lambda: reader.load().model, list(searched.values()), corpus)
        self.about = cast(ModelInfo, {**reading.about, **found})

        # Of the row with each cell's outputs.
        self.key_of = self.search_of | {
            cell.name: self._choice_key(cell) for cell in cells if self.cells[cell.name].chooses
        }
        self._source_keys = sources = list(dict.fromkeys(reading.keys))  # without repeats
        self.table = OutputTable(self.backend, self.searches, self.key_of.values(), sources)
        self.source_of_line = np.array([self.table.sources[key] for key in reading.keys])
        self._is_truncated = np.isin(np.arange(len(reading.keys)), reading.truncated)  # by line
        self._is_blank = np.zeros(len(self.table.sources), np.bool_)
        self._is_blank[self.source_of_line[reading.blank]] = True
        work = dict(zip(reading.keys, reading.work, strict=False))
        self._work = np.array(list(work.values()), np.float64)  # [source, once or for each row]
        self._empty = len(self.table.n_bests)  # the output of a source that is skipped
        self.table.n_bests.append([StoredHypothesis(array("i"), 0.0, False, "")])

    @property
    def truncated(self) -> int:
        return int(self._is_truncated.sum())

    @property
    def typical_work(self) -> float | None:
        """The multiply-adds for an average source and 20 rows."""
        return float(self._work.mean(axis=0) @ (1, 20)) if self._work.size else None

    def only(self, places: Indices) -> "ModelOutputs":
        """A view of the outputs for these lines, given by their places in the corpus."""
        view = copy(self)
        view.source_of_line = self.source_of_line[places]
        view._is_truncated = self._is_truncated[places]
        return view

    def changed_keys(self, cell: Cell) -> set[str]:
        """Those in which it differs from what its preset and the checkpoint would give."""
        search, defaults = self.cells[cell.name], self._reader.reading.defaults
        values = {"extract": cell.point.values["extract"]}  # which lengthens the limit

        def usual(**keys: str) -> dict[str, Any]:
            return vars(
                resolve_search(values | keys, self.presets[cell.name], self.backend, defaults)
            )

        implied = usual(strategy="sample") if search.draws else usual()
        implied = implied | {"strategy": usual()["strategy"]}
        return {
            each.name for each in fields(search) if getattr(search, each.name) != implied[each.name]
        }

    def reuse(self, store: Store, sources: Iterable[str] | None = None) -> None:
        keys, reader = list(sources or self.table.sources), self._reader
        if not reader.has_loaded and store.has_unsealed(keys):
            reader.sources()  # only its tokenizer can vouch for those
        for entry in store.read(keys, reader.detokenizer):
            self.table.add(entry)

    def is_finished(self, dropped: Container[str]) -> NDArray[np.bool_]:
        """For each line, whether every cell but the dropped has its output."""
        return ~np.logical_or.reduce(self.lacking(dropped))[self.source_of_line]

    def assignments(self, places: Indices, dropped: Container[str]) -> list[Assignment]:
        """What is left to decode of these lines, in their order."""
        groups: dict[bytes, Assignment] = {}
        keys, lacking = self._source_keys, self.lacking(dropped)
        numbers = self.source_of_line[places]
        for number in dict.fromkeys(numbers[np.logical_or.reduce(lacking)[numbers]].tolist()):
            key, absent = keys[number], lacking[:, number]
            pattern = absent.tobytes()
            if pattern not in groups:
                rows = set(np.flatnonzero(absent).tolist())
                rows -= self.table.covered(rows)
                searches = dict(s for row, s in enumerate(self.searches.items()) if row in rows)
                groups[pattern] = Assignment(self.keys, self.fingerprint, searches, {})
            groups[pattern].sources[key] = self._reader.sources()[key]
        return list(groups.values())

    def receive(self, done: DecodedSource, store: Store) -> None:
        if self.fingerprint is not None:
            store.write(done.entry)
        self.table.add(done.entry)
        self.model_rows += done.model_rows
        self.seconds += done.seconds

    def choices(self, cell: str) -> NDArray[np.int32]:
        """For each line, which of the table's n-best lists is this cell's output."""
        return self._by_source(self.table.choices, cell, self._empty)[self.source_of_line]

    def samples(self, cell: str) -> list[list[StoredHypothesis]]:
        """[line, sample]: all that is scored."""
        count, n_bests = self.cells[cell].scored_samples, self.table.n_bests
        choices = self.choices(cell).tolist()
        return [n_bests[i] * count if i == self._empty else n_bests[i][:count] for i in choices]

    def is_stored(self, cell: str) -> NDArray[np.bool_]:
        """For each line, whether this cell needs nothing decoded."""
        pool = self.table.choices[self._pool_of(cell), self.source_of_line]
        return (pool >= 0) | (self.choices(cell) >= 0)

    def unchosen(self, cell: str) -> list[int]:
        """One line for each source whose candidates this cell has yet to rank."""
        sources, places = np.unique(self.source_of_line, return_index=True)
        return places[self.table.choices[self._row_of(cell), sources] < 0].tolist()

    def candidates(self, cell: str, place: int) -> list[StoredHypothesis]:
        pool = self.table.choices[self._pool_of(cell), self.source_of_line[place]]
        return self.table.n_bests[pool][: self.cells[cell].pool_size]

    def keep_choice(self, cell: str, place: int, ranking: list[int]) -> None:
        """It costs all its candidates."""
        pool, source = self.candidates(cell, place), self.source_of_line[place]
        best = [pool[each] for each in ranking[: self.cells[cell].n_best]]
        self.table.put(
            self._row_of(cell), source, best, self.table.rows[self._pool_of(cell), source]
        )

    def entry(self, cells: Sequence[str], place: int) -> Entry:
        """These cells' outputs for one line."""
        table, source, outputs = self.table, self.source_of_line[place], []
        for row in map(self._row_of, cells):
            n_best = table.n_bests[table.choices[row, source]]
            whole = (Hypothesis(tuple(c.tokens), c.score, c.score, c.cut, c.text) for c in n_best)
            outputs.append(Output(tuple(whole), int(table.rows[row, source])))
        keys = " ".join(map(self.key_of.__getitem__, cells))
        return Entry(self._source_keys[source], keys, pack(outputs))

    def proved(self, cell: str) -> NDArray[np.bool_]:
        return self.table.proved[self._row_of(cell), self.source_of_line]

    def needs_alone(self, cell: str) -> dict[str, int]:
        """Its rows, and its multiply-adds if the model's size is known."""
        sources = np.unique(self.source_of_line)
        rows = self._by_source(self.table.rows, cell, 0)[sources]
        if self.cells[cell].scored_samples > 1:  # whoever deploys it draws one
            choices = self._by_source(self.table.choices, cell, self._empty)[sources]
            pools = ([each.tokens for each in self.table.n_bests[choice]] for choice in choices)
            first = map(self.backend.rows_of_first, repeat(1), pools, rows.tolist())
            rows = np.minimum(rows, list(first))
        needs = {"rows_alone": int(rows.sum(dtype=np.int64))}
        if self._work.size:
            once, per_row = self._work[sources].T
            needs["work"] = int((once * (rows > 0) + per_row * rows).sum())
        return needs

    def lacking(self, dropped: Container[str] = ()) -> NDArray[np.bool_]:
        """[search, source]"""
        absent = self.table.absent()
        running = [cell for cell in self.cells if cell not in dropped]
        is_wanted = np.zeros((len(absent), 1), np.bool_)
        is_wanted[list(map(self._row_of, running))] = True
        lacking = (absent & is_wanted)[: len(self.searches)]
        for pool, row in {(self._pool_of(cell), self._row_of(cell)) for cell in running}:
            if pool != row:
                lacking[pool] |= absent[pool] & absent[row]
        return lacking

    def _choice_key(self, cell: Cell) -> str:
        """MBR by chrF is stored under it, in older stores without the samples."""
        key = self.backend.search_key(search := self.cells[cell.name])
        return (
            key
            if search.canonical().strategy == "mbr"
            else key_of(key, cell.point.values["postprocess"])
        )

    def _row_of(self, cell: str) -> int:
        return self.table.searches[self.key_of[cell]]

    def _pool_of(self, cell: str) -> int:
        return self.table.searches[self.search_of[cell]]

    def _by_source(self, values: NDArray[np.int32], cell: str, skipped: int) -> NDArray[np.int32]:
        """The table and the store hold what a search gives, even where the cell skips it."""
        own = values[self._row_of(cell)]
        return np.where(self._is_blank, skipped, own) if self.cells[cell].skips_blanks else own
