"""Every cell's CTC search of one clip. Outputs equal those of `reference.py`."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from decoding.ctc import step
from decoding.ctc.arpa import END, UNKNOWN
from decoding.ctc.fit import check_case
from decoding.ctc.labels import Labels
from decoding.ctc.model import Frames
from decoding.ctc.ngrams import open_ngrams
from decoding.ctc.settings import CtcSettings
from decoding.ctc.tables import Keys, key_of, new_table

Ranked = list[tuple[bytes, float]]  # texts and their scores, the best first

_FIRST_ROOM = 4_096
_NO_TABLE = new_table(0)
_NO_TABLE.flags.writeable = False


class Grid:
    """Cells, ready for any clip. Several threads may search at once."""

    def __init__(self, labels: Labels, cells: Sequence[CtcSettings]) -> None:
        places: dict[CtcSettings, int] = {}
        self._places = [places.setdefault(cell.canonical(), len(places)) for cell in cells]
        self._searches = [_Search(labels, cell) for cell in places]
        for name in {cell.lm for cell in places if cell.lm}:
            check_case(open_ngrams(name), labels)
        self._longest_piece = max(map(len, labels.pieces))

    def search(
        self, frames: Frames, until: Callable[[], bool] = lambda: False
    ) -> list[Ranked] | None:
        """For each cell, from finite scores. None if `until` said so before the last search."""
        thresholds = {search.threshold for search in self._searches}
        offers = {threshold: _offers(frames, threshold) for threshold in thresholds}
        room = _Room(np.empty(len(frames) * self._longest_piece + 1, np.uint8))
        found = []
        for search in self._searches:
            if until():
                return None
            found.append(search.run(offers[search.threshold], room))
        return [found[place] for place in self._places]


def _offers(frames: Frames, threshold: float) -> step.Records:
    most = np.count_nonzero(frames >= threshold) + len(frames)
    offers = np.empty(most, step.OFFER)
    return offers[: step.offer(frames, threshold, offers)]


class _Room:
    """The arrays that the loops work in, which cannot allocate. A clip's searches share them."""

    def __init__(self, text: NDArray[np.uint8]) -> None:
        self.text = text
        self.resize(_FIRST_ROOM)

    def resize(self, size: int) -> None:
        self.size = size
        self.prefixes = np.zeros(4 * size, step.PREFIX)
        self.groups, self.ranks = np.empty(size, step.GROUP), np.empty(size)
        beam, states = np.empty((2, size), step.STATE)
        slots, spare = np.empty(2 * size, np.int32), np.empty(size)
        self.of_a_frame = beam, states, self.groups, slots, self.ranks, spare
        self._contexts: dict[int, Keys] = {}

    def contexts(self, first: Keys) -> Keys:
        if len(first) not in self._contexts:
            self._contexts[len(first)] = np.empty((len(self.prefixes), len(first)), np.uint64)
        self._contexts[len(first)][0] = first
        return self._contexts[len(first)]


class _Search:
    def __init__(self, labels: Labels, cell: CtcSettings) -> None:
        lm = open_ngrams(cell.lm) if cell.lm else None
        self.threshold = -math.inf if cell.label_threshold is None else cell.label_threshold
        self._pieces = labels.packed
        self._tables = (lm.ngrams, lm.beginnings) if lm else (_NO_TABLE, _NO_TABLE)
        self._context = lm.context([]) if lm else np.empty(0, np.uint64)
        self._most = min(cell.n_best, cell.beam_size)
        self._margin = math.inf if cell.prune_margin is None else cell.prune_margin
        rules = {
            "width": cell.beam_size,
            "margin": self._margin,
            "weight": cell.lm_weight * math.log(10),
            "bonus": cell.word_bonus,
            "penalty": cell.unknown_penalty,
            "blank": labels.blank,
            "unknown": key_of(UNKNOWN),
            "end": key_of(END),
            "has_lm": lm is not None,
            "apart": cell.endings == "apart",
            "empty_word": cell.empty_word,
        }
        self._rules = np.array([tuple(rules[name] for name in step.RULES.names or ())], step.RULES)

    def run(self, offers: step.Records, room: _Room) -> Ranked:
        while (count := self._attempt(offers, room)) == step.OUT_OF_ROOM:
            room.resize(4 * room.size)
        ranked: Ranked = []
        for index in (-room.ranks[:count]).argsort(kind="stable")[: self._most].tolist():
            score = room.ranks.item(index)
            if ranked and score < ranked[0][1] - self._margin:
                break
            prefix = room.groups["prefix"].item(index)
            start = step.spell(room.prefixes, prefix, *self._pieces, room.text)
            ranked.append((b" ".join(room.text[start:].tobytes().split()), score))
        return ranked

    def _attempt(self, offers: step.Records, room: _Room) -> int:
        given = self._rules, offers, *self._pieces, *self._tables
        return step.search(*given, room.prefixes, room.contexts(self._context), *room.of_a_frame)
