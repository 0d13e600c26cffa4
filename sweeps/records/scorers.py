"""Metrics whose code is not ours: the user's functions and commands, and COMET."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from decoding import InputError

COMET = "comet"


class Judged(NamedTuple):
    """All that a metric sees of one output."""

    hypothesis: str
    references: tuple[str, ...]
    source: str | None


class NotScored(InputError):
    """A folder names the metric, and does not hold its scores for these outputs."""


@dataclass(frozen=True)
class Scorer:
    """One that was read from a folder has nothing to run, and knows only its saved scores."""

    name: str
    label: str = ""
    signature: str = ""  # equal only where scores can be compared
    direction: int = 1
    run: Callable[[Sequence[Judged]], list[float]] | None = None
    saved: Mapping[Judged, float] = field(default_factory=dict)
    needs_references: bool = True  # if not, it is shown none, and can judge candidates

    def score(self, outputs: Sequence[Judged]) -> list[float]:
        if self.run and not self.needs_references:
            return self.run([output._replace(references=()) for output in outputs])
        if self.run:
            return self.run(outputs)
        if all(output in self.saved for output in outputs):
            return [self.saved[output] for output in outputs]
        raise NotScored(
            f"Left out: {self.name!r}, which has no saved scores for these outputs, "
            "and runs only if --metrics names it."
        )
