"""CTC prefix beam search (Hannun et al. 2014) in plain Python: the specification of `search.py`.

A prefix is a text, so labellings that spell the same words are one hypothesis. Its paths are
summed apart by their last label, since that decides whether the next frame's label is a repeat.
With characters, that makes two sums: for a blank, and for the prefix's last letter.
"""

import math
from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from decoding.ctc.arpa import END
from decoding.ctc.labels import Labels
from decoding.ctc.ngrams import NGrams, open_ngrams
from decoding.ctc.settings import USUAL_WORD_LENGTH, CtcSettings

Beam = dict[tuple[bytes, int], float]  # (prefix, last label) -> its paths' log-probability
Place = TypeVar("Place", bound=Hashable)


def search(
    frames: NDArray[np.float32], labels: Labels, cell: CtcSettings
) -> list[tuple[bytes, float]]:
    """The best texts and their scores. `frames` is log-probabilities, [frame, label]."""
    cell = cell.canonical()
    scorer = _WordScorer(open_ngrams(cell.lm) if cell.lm else None, cell)
    beam: Beam = {(b"", labels.blank): 0.0}
    for frame in frames.tolist():
        beam = _pruned(_advanced(beam, frame, labels, cell), scorer, cell)

    totals: dict[bytes, float] = {}
    for (prefix, _), score in beam.items():
        _add(totals, prefix.rstrip(), score)
    # Where a text is in the beam both with and without a final space, the worse one decides.
    best_first = sorted(beam, key=lambda state: -(beam[state] + scorer.so_far(state[0])))
    spelled = {prefix.rstrip(): prefix for prefix, _ in best_first}
    finals = {text: total + scorer.final(spelled[text]) for text, total in totals.items()}
    return [(text, finals[text]) for text in _best(finals, cell)[: cell.n_best]]


def _advanced(beam: Beam, frame: Sequence[float], labels: Labels, cell: CtcSettings) -> Beam:
    threshold = -math.inf if cell.label_threshold is None else cell.label_threshold
    best = frame.index(max(frame))
    advanced: Beam = {}
    for label, step in enumerate(frame):
        if step >= threshold or label == best:
            for (prefix, last), score in beam.items():
                longer = prefix if label == last else _joined(prefix, labels.pieces[label])
                _add(advanced, (longer, label), score + step)
    return advanced


def _joined(prefix: bytes, piece: bytes) -> bytes:
    """A space that ends no word adds nothing."""
    *ended, partial = (prefix + piece).split(b" ")
    return b" ".join([*filter(None, ended), partial])


def _pruned(beam: Beam, scorer: "_WordScorer", cell: CtcSettings) -> Beam:
    def place_of(state: tuple[bytes, int]) -> tuple[bytes, int | None]:
        return state if cell.endings == "apart" else (state[0], None)

    totals: dict[tuple[bytes, int | None], float] = {}
    for state, score in beam.items():
        _add(totals, place_of(state), score)
    kept = set(_best({at: total + scorer.so_far(at[0]) for at, total in totals.items()}, cell))
    return {state: score for state, score in beam.items() if place_of(state) in kept}


def _best(ranks: dict[Place, float], cell: CtcSettings) -> list[Place]:
    """Best first. Of equals, the one that was reached first."""
    margin = math.inf if cell.prune_margin is None else cell.prune_margin
    floor = max(ranks.values()) - margin
    close = [place for place, rank in ranks.items() if rank >= floor]
    return sorted(close, key=lambda place: -ranks[place])[: cell.beam_size]


def _add(sums: dict[Place, float], place: Place, score: float) -> None:
    sums[place] = float(np.logaddexp(sums.get(place, -math.inf), score))


class _WordScorer:
    """What the n-gram model adds to a prefix's log-probability."""

    def __init__(self, lm: NGrams | None, cell: CtcSettings) -> None:
        self._lm, self._cell = lm, cell

    def so_far(self, prefix: bytes) -> float:
        if self._lm is None:
            return 0.0
        *words, partial = prefix.split(b" ")
        score = self._of(self._lm, words)
        if partial and not self._lm.knows_beginning(partial):
            letters = sum(not 0x80 <= byte < 0xC0 for byte in partial)  # characters, in UTF-8
            score -= self._cell.unknown_penalty * max(1, letters / USUAL_WORD_LENGTH)
        return score

    def final(self, prefix: bytes) -> float:
        if self._lm is None:
            return 0.0
        words = prefix.split(b" ") if self._cell.empty_word else prefix.split()
        return self._of(self._lm, words) + self._weighted(self._lm.log10(words, END))

    def _of(self, lm: NGrams, words: list[bytes]) -> float:
        score = 0.0
        for count, word in enumerate(words):
            penalty = 0.0 if lm.knows(word) else self._cell.unknown_penalty
            score += self._weighted(lm.log10(words[:count], word) - penalty) + self._cell.word_bonus
        return score

    def _weighted(self, log10: float) -> float:
        return self._cell.lm_weight * math.log(10) * log10
