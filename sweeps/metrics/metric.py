"""What a metric says of itself.

A metric is statistics of each output that add up, and a score computed from their sums.
Resampling then needs only sums, and one output's statistics give that output's score.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.word_splitter import WordSplitter

USUAL_CHECK = "that the model, the languages and the references belong together"


def with_count(values: Any) -> np.ndarray:
    """The statistics of a metric that is the mean of these values."""
    return np.array([values, np.ones(len(values), np.int64)])


def _mean(sums: np.ndarray) -> np.ndarray:
    return sums[0] / np.maximum(sums[1], 1)


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    # -> [statistic, output]. The last is the output's weight: its reference's length, or 1.
    statistics: Callable[[DistinctOutputs], np.ndarray]
    # Gives the signature. It runs before any decoding, so it also refuses a missing package.
    sign: Callable[[WordSplitter], str]
    score: Callable[[np.ndarray], np.ndarray] = _mean  # [statistic, ...] of sums -> [...]
    signature: str = ""  # once it is loaded. Equal only where scores can be compared
    needs_references: bool = True
    # Someone else's code is not run again for a folder, which saves its scores. A command's are
    # in the store too, if it has a version. None: computed at every analysis.
    kept_in: Literal["folder", "store"] | None = None
    is_fully_signed: bool = True  # a signature cannot cover what a user's code imports
    k: int | None = None  # it takes the best of so many samples, and otherwise their mean
    best_of: str | None = None  # the name of the metric whose best that is

    direction: int = 1  # 1: higher is better; -1: lower is; 0: neither
    # From a worthless output's score to a perfect one's, if known. Scores are then never below 0,
    # nor above this if higher is better.
    span: float | None = 100
    margin: float | None = 0.3  # a difference that is too small to care about, if known
    digits: int = 2  # decimals
    is_coarse: bool = False  # most outputs get the lowest score or the highest
    ignores: tuple[Literal["case", "punctuation", "tokenize"], ...] = ()
    normalized_unit: str | None = None  # it counts these in the normalizer's text: "words"
    part_names: tuple[str, ...] = ()
    parts: Callable[[np.ndarray], dict[str, np.ndarray]] | None = None  # which add up to `score`
    length_ratio: Callable[[np.ndarray], np.ndarray] | None = None  # from the same sums

    meaningless: float | None = None  # unrelated text scores about this well
    meaningless_is: str = "near zero in every cell ({} at best)"  # completes "BLEU is ..."
    check: str = USUAL_CHECK  # completes "Check ...", for such scores

    @property
    def base_name(self) -> str:
        """The metric that scores each output."""
        return self.best_of or self.name

    @property
    def has_known_scale(self) -> bool:
        return self.margin is not None
