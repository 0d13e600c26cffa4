"""What every strategy offers the walk."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from decoding.engine.constraints import Constraints
from decoding.engine.step_scores import Scores
from decoding.outputs import Output
from decoding.protocol import Indices, Source
from decoding.settings import Settings

Cells = dict[int, Settings]  # canonical settings, by their place in the grid


@dataclass
class Job:
    index: int
    source: Source
    outputs: dict[int, Output] = field(default_factory=dict)
    model_rows: int = 0


class Walker(ABC):
    """Advances cells of one strategy and one set of constraints, on all sentences in flight."""

    # How many of a row's best tokens it asks for at first, and then. 0 asks for all the scores.
    first_shortlist = shortlist = 0

    def __init__(self, cells: Cells, constraints: Constraints) -> None:
        self.cells, self.constraints = cells, constraints
        self.tree, self.eos = constraints.tree, constraints.rules.eos
        self.endings = constraints.endings

    def wants(self, job: Job) -> bool:
        """Whether this walker has work to do on the job's next pass."""
        return next(iter(self.cells)) not in job.outputs

    def distinct_rows(self) -> Indices:
        """The live ones, in order."""
        return np.flatnonzero(np.bincount(self.live_rows()))

    def likely_needs(self) -> NDArray[np.bool_]:
        """By row: whether to score it without waiting for the others' scores."""
        return np.bincount(self.live_rows(), minlength=len(self.tree.slot_of_row)) > 0

    def could_need(self, scores: Scores) -> NDArray[np.bool_]:
        """By row: whether it is needed, now that `scores` has the likely ones."""
        return self.likely_needs()

    def needs_more(self, scores: Scores, size: int) -> NDArray[np.bool_]:
        """By row: whether a token after its `size` best, which `scores` has, could matter."""
        return np.zeros(len(scores.values), bool)

    def constrained(self, scores: Scores, rows: Indices) -> tuple[Scores, Indices]:
        """A constrained copy of these rows' scores, and the place in it of each row."""
        score_of_row = np.zeros(len(scores.values), np.int64)
        score_of_row[rows] = np.arange(len(rows))
        return self.constraints.apply(scores.copy_of(rows), rows), score_of_row

    @abstractmethod
    def start(self, slots: Indices, rows: Indices, jobs: Sequence[Job]) -> None:
        """Begin these sentences at their rows, the empty prefixes."""

    @abstractmethod
    def live_rows(self) -> Indices:
        """The row of each live hypothesis."""

    @abstractmethod
    def advance(self, scores: Scores, score_of_row: Indices) -> tuple[Indices, Indices]:
        """Take one step. Row r's scores are `scores.values[score_of_row[r]]`, among others'.

        Returns the parent row and last token of each hypothesis that is now live.
        """

    @abstractmethod
    def place(self, rows: Indices) -> None:
        """Learn which rows those hypotheses have in the next step."""

    @abstractmethod
    def outputs(self, slot: int) -> dict[int, Output]:
        """Each cell's result for a sentence that has nothing live."""
