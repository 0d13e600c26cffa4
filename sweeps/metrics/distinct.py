"""A grid's outputs without their repeats: neighbouring cells mostly agree."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from sweeps.metrics.loops import loops
from sweeps.metrics.pools import Pools
from sweeps.metrics.word_splitter import WordSplitter, references_by_sentence
from sweeps.records.corpus import Corpus
from sweeps.records.scorers import Judged


class DistinctOutputs:
    """Each sentence's distinct outputs. Cells that agree on every sentence are one *system*.

    `written` and `judged` have the whole texts. All else has them as built-in metrics read them.

    Where a cell has several different samples for a sentence, `index` names their pool. Pools are
    numbered after the outputs.
    """

    def __init__(
        self,
        corpus: Corpus,
        cells: list[list[str]],
        tokenizer: WordSplitter,
        further: Sequence[list[list[str]] | None] = (),  # [cell]: its samples after the first
    ) -> None:
        self.sources = corpus.sources
        self.tokenizer = tokenizer

        systems: dict[tuple[str, ...], int] = {}
        self.system = [systems.setdefault(tuple(cell), len(systems)) for cell in cells]  # [cell]
        written: list[str] = []  # [output]
        self.index = np.empty((len(systems), len(cells[0])), np.int32)  # [system, sentence]
        counts = []
        sampled = {cell: lines for cell, lines in enumerate(further) if lines}
        drawn: dict[int, list[list[int]]] = {cell: [] for cell in sampled}  # [sentence, sample]
        for sentence, column in enumerate(zip(*systems, strict=True)):
            texts = chain(column, *(lines[sentence] for lines in sampled.values()))
            ids = {text: i for i, text in enumerate(dict.fromkeys(texts), len(written))}
            self.index[:, sentence] = [ids[text] for text in column]
            for cell, lines in sampled.items():
                drawn[cell].append([ids[t] for t in (cells[cell][sentence], *lines[sentence])])
            written += ids
            counts.append(len(ids))
        self.sentence = np.repeat(np.arange(len(counts)), counts)  # [output]
        self.is_empty = np.array([not text.strip() for text in written])
        self._first = [self.index[system] for system in self.system]
        self._drawn = {cell: np.fromiter(chain(*own), np.int32) for cell, own in drawn.items()}
        self.pools = self._pool(drawn) if drawn else None

        references = references_by_sentence(corpus)
        self.empty_references = references.count([""])
        answers, expected = written, references
        if (extract := tokenizer.extract).name:  # before lower-casing: a choice is a capital
            answers = list(map(extract, written))
            expected = [[*filter(None, map(extract.of_reference, r))] or [""] for r in references]
        self.is_unmatched = ~np.fromiter(map(bool, answers), bool) & ~self.is_empty

        def cased(texts: list[str]) -> list[str]:
            return [text.lower() for text in texts] if tokenizer.lowercase else texts

        written, references = cased(written), list(map(cased, references))
        self.written, self._written_references = written, references
        self.texts = list(map(_comparable, cased(answers)))
        self._references = [list(map(_comparable, cased(each))) for each in expected]
        self.was_composed = not all(
            unicodedata.is_normalized("NFC", text) for text in chain(written, *references)
        )
        # [reference, sentence]. One that a sentence lacks is filled with its first, which changes
        # no best match and no closest length.
        self.reference_lines = [
            [each[number if number < len(each) else 0] for each in self._references]
            for number in range(len(corpus.references))
        ]

    def _pool(self, drawn: dict[int, list[list[int]]]) -> Pools | None:
        """Make `index` and `system` tell cells apart by all their samples, in whatever order."""
        pools: dict[tuple[int, ...], int] = {}

        def number(outputs: list[int]) -> int:
            pool = tuple(sorted(outputs))
            is_one = pool[0] == pool[-1]
            return pool[0] if is_one else len(self.sentence) + pools.setdefault(pool, len(pools))

        systems: dict[tuple[int, ...], int] = {}
        for cell, first in enumerate(self._first):
            own = map(number, drawn[cell]) if cell in drawn else first.tolist()
            self.system[cell] = systems.setdefault(tuple(own), len(systems))
        self.index = np.array(list(systems), np.int32)
        return Pools(list(pools)) if pools else None

    def of(self, cell: int) -> np.ndarray:
        """[sentence]: the output or the pool that a cell gave."""
        return self.index[self.system[cell]]

    def first(self, cell: int) -> np.ndarray:
        """[sentence]: the output that is in a cell's text file."""
        return self._first[cell]

    def every(self, cell: int) -> np.ndarray:
        """All of a cell's outputs, sentence by sentence."""
        return self._drawn.get(cell, self._first[cell])

    def tally(self, cell: int, flags: np.ndarray) -> int:
        """How many of a cell's outputs have a flag [output]."""
        return int(np.count_nonzero(flags[self.every(cell)]))

    def changed(self, first: int, second: int) -> int:
        """The sentences on which two cells differ."""
        return int(np.count_nonzero(self.of(first) != self.of(second)))

    @cached_property
    def is_looping(self) -> np.ndarray:
        return np.fromiter(map(loops, self.written), bool)

    @cached_property
    def references(self) -> list[list[str]]:
        """[output, reference]"""
        return [self._references[sentence] for sentence in self.sentence]

    @cached_property
    def judged(self) -> list[Judged]:
        """[output]"""
        references = list(map(tuple, self._written_references))
        return [
            Judged(text, references[sentence], self.sources[sentence] if self.sources else None)
            for text, sentence in zip(self.written, self.sentence.tolist(), strict=True)
        ]

    @cached_property
    def tokens(self) -> list[list[str]]:
        return [self.tokenizer(text) for text in self.texts]

    @cached_property
    def reference_tokens(self) -> list[list[list[str]]]:
        """[reference, sentence, token]"""
        return [[self.tokenizer(text) for text in lines] for lines in self.reference_lines]

    @cached_property
    def reference_length(self) -> float:
        """In tokens, on average."""
        sizes = ([self.tokenizer.length(text) for text in each] for each in self._references)
        return float(np.mean([sum(each) / len(each) for each in sizes]))


def _comparable(text: str) -> str:
    """sacreBLEU would join the words around a hyphen and a line break."""
    return unicodedata.normalize("NFC", text).replace("\n", " ")
