"""How many sentences to decode next, so that a sweep which is cut short has an answer."""

import math
import time

FEWEST_SENTENCES = 10

# Taking turns costs a batch that runs empty, and perhaps loading a model.
_EMPTYING_SECONDS, _SHARE_LOST_TO_TURNS = 0.2, 0.02
_GROWTH = 1 / 4
_SHARE_OF_TIME_LEFT = 0.8  # since the pace is only an estimate


class Pace:
    """The time limit, and the speed of the latest turn."""

    def __init__(self, time_limit: float | None) -> None:
        self.deadline = time.monotonic() + (time_limit or math.inf)
        self.was_interrupted = False
        self._seconds_each: float | None = None

    @property
    def is_known(self) -> bool:
        return self._seconds_each is not None

    @property
    def has_limit(self) -> bool:
        return self.deadline < math.inf

    def is_up(self) -> bool:
        """Never in the first turn, so that every run has an answer and gets further."""
        return self.is_known and time.monotonic() >= self.deadline

    def record(self, sentences: int, seconds: float) -> None:
        if sentences:
            self._seconds_each = seconds / sentences

    def next_sentences(self, finished: int, takers: int, loading_seconds: float) -> float:
        """How many more each of those who take turns is to decode. Infinite: all the rest."""
        if takers == 1 and not self.has_limit:
            return math.inf
        if self._seconds_each is None:
            return FEWEST_SENTENCES
        seconds = (self.deadline - time.monotonic()) * _SHARE_OF_TIME_LEFT / takers
        if takers > 1:
            worth_a_turn = (loading_seconds + _EMPTYING_SECONDS) / _SHARE_LOST_TO_TURNS
            grown = _GROWTH * finished * self._seconds_each
            seconds = min(seconds - loading_seconds, max(worth_a_turn, grown))
        return max(seconds / self._seconds_each, FEWEST_SENTENCES)
