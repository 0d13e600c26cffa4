"""Metrics whose code is not ours: the user's functions and commands, and COMET."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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

    def score(self, outputs: Sequence[Judged]) -> list[float]:
        if self.run:
            return self.run(outputs)
        if all(output in self.saved for output in outputs):
            return [self.saved[output] for output in outputs]
        raise NotScored(
            f"Left out: {self.name!r}, which has no saved scores for these outputs, "
            "and runs only if --metrics names it."
        )


def is_users(name: str) -> bool:
    """Its scale is unknown."""
    return ":" in name or _is_description(name)


def is_command(name: str) -> bool:
    return name.lower() == COMET or _is_description(name)


def runs_code(name: str) -> bool:
    return is_users(name) or is_command(name)


def _is_description(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def joined_scorers(folders: Sequence[Mapping[str, Scorer]]) -> dict[str, Scorer]:
    """Several folders' saved scores as one, for each metric that was the same code in them all."""
    joined = {}
    for name in dict.fromkeys(name for scorers in folders for name in scorers):
        own = [scorers[name] for scorers in folders if name in scorers]
        is_one = len({(scorer.signature, scorer.direction) for scorer in own}) == 1
        saved = {output: value for scorer in own for output, value in scorer.saved.items()}
        if is_users(name):  # a signature does not cover what the code imports
            pairs = ((v, saved[output]) for scorer in own for output, v in scorer.saved.items())
            is_one = is_one and all(math.isclose(*pair, rel_tol=1e-3) for pair in pairs)
        joined[name] = replace(own[0], saved=saved if is_one else {})
    return joined
