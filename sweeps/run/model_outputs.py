"""What each model has to decode, keyed by everything that can change an output."""

from array import array
from collections.abc import Container, Iterable, Sequence
from copy import copy
from typing import cast

import numpy as np
from numpy.typing import NDArray

from decoding.protocol import Indices
from sweeps.backends import backend_named
from sweeps.plan import Cell
from sweeps.records.corpus import Corpus
from sweeps.records.outputs import ModelInfo
from sweeps.run.model_slot import Assignment, DecodedSource
from sweeps.store.database import Store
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

        self.table = OutputTable(self.searches, dict.fromkeys(reading.keys))  # without repeats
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

    def reuse(self, store: Store, sources: Iterable[str] | None = None) -> None:
        keys, reader = list(sources or self.table.sources), self._reader
        if not reader.has_loaded and store.has_unsealed(keys):
            reader.sources()  # only its tokenizer can vouch for those
        for entry in store.read(keys, reader.detokenizer):
            self.table.add(entry)

    def is_finished(self, dropped: Container[str]) -> NDArray[np.bool_]:
        """For each line, whether every cell but the dropped has its output."""
        return ~np.logical_or.reduce(self._lacking(dropped))[self.source_of_line]

    def assignments(self, places: Indices, dropped: Container[str]) -> list[Assignment]:
        """What is left to decode of these lines, in their order."""
        groups: dict[bytes, Assignment] = {}
        keys, lacking = list(self.table.sources), self._lacking(dropped)
        numbers = self.source_of_line[places]
        for number in dict.fromkeys(numbers[np.logical_or.reduce(lacking)[numbers]].tolist()):
            key, absent = keys[number], lacking[:, number]
            pattern = absent.tobytes()
            if pattern not in groups:
                wanted = zip(self.searches.items(), absent, strict=True)
                searches = dict(search for search, is_absent in wanted if is_absent)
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

    def proved(self, cell: str) -> NDArray[np.bool_]:
        return self.table.proved[self._row_of(cell), self.source_of_line]

    def needs_alone(self, cell: str) -> dict[str, int]:
        """Its rows, and its multiply-adds if the model's size is known."""
        sources = np.unique(self.source_of_line)
        rows = self._by_source(self.table.rows, cell, 0)[sources]
        needs = {"rows_alone": int(rows.sum(dtype=np.int64))}
        if self._work.size:
            once, per_row = self._work[sources].T
            needs["work"] = int((once * (rows > 0) + per_row * rows).sum())
        return needs

    def _lacking(self, dropped: Container[str]) -> NDArray[np.bool_]:
        """[search, source]"""
        is_wanted = np.zeros((len(self.searches), 1), np.bool_)
        is_wanted[[self._row_of(cell) for cell in self.cells if cell not in dropped]] = True
        return self.table.absent() & is_wanted

    def _row_of(self, cell: str) -> int:
        return self.table.searches[self.search_of[cell]]

    def _by_source(self, values: NDArray[np.int32], cell: str, skipped: int) -> NDArray[np.int32]:
        """The table and the store hold what a search gives, even where the cell skips it."""
        own = values[self._row_of(cell)]
        return np.where(self._is_blank, skipped, own) if self.cells[cell].skips_blanks else own
