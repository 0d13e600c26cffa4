"""Branch and bound for the best hypothesis of all (after Stahlberg and Byrne, 2019).

It goes breadth first, so that a whole level is one batch, on a second pass over the sentence
that starts from the beam's answer. Its cost is exponential, and capped by `exact_budget`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.engine.constraints import Constraints
from decoding.engine.step_scores import Scores
from decoding.engine.walker import Cells, Job, Walker
from decoding.outputs import Hypothesis, Output
from decoding.protocol import Indices

MAX_LEVEL = 2_000  # prefixes of one length, whose scores are all in memory at once
_NONE = np.zeros(0, np.int64)


@dataclass
class _Sentence:
    beam: Output
    best: Hypothesis
    rows: Indices  # of the live prefixes
    scores: NDArray[np.float64]
    spent: int = 0
    proved: bool = True


class ExactWalker(Walker):
    """One cell. `beam_cell` is the grid's beam search with the same objective."""

    def __init__(self, cells: Cells, constraints: Constraints, beam_cell: int) -> None:
        super().__init__(cells, constraints)
        [(self.index, self.settings)] = cells.items()
        self.beam_cell = beam_cell
        self.sentences: dict[int, _Sentence] = {}

    def wants(self, job: Job) -> bool:
        return self.beam_cell in job.outputs and super().wants(job)

    def start(self, slots: Indices, rows: Indices, jobs: Sequence[Job]) -> None:
        for slot, row, job in zip(slots.tolist(), rows, jobs, strict=True):
            beam = job.outputs[self.beam_cell]
            self.sentences[slot] = _Sentence(beam, beam.best, np.array([row]), np.zeros(1))

    def live_rows(self) -> Indices:
        return np.concatenate([_NONE, *(sentence.rows for sentence in self.sentences.values())])

    def advance(self, scores: Scores, score_of_row: Indices) -> tuple[Indices, Indices]:
        logprobs = scores.logprobs()
        tokens = [
            self._branch(slot, own, _rows_of(logprobs, score_of_row[own.rows]))
            for slot, own in self.sentences.items()
            if len(own.rows)
        ]
        return self.live_rows(), np.concatenate(tokens)

    def place(self, rows: Indices) -> None:
        for sentence in self.sentences.values():
            sentence.rows, rows = np.split(rows, [len(sentence.rows)])

    def outputs(self, slot: int) -> dict[int, Output]:
        done = self.sentences.pop(slot)
        # Any finished hypothesis outranks a cut one, even the first and worst that came by.
        best = (
            done.beam.best
            if self._is_last_resort(done.beam.best) and not done.proved
            else done.best
        )
        return {self.index: Output((best,), done.beam.rows + done.spent, done.proved)}

    def _branch(self, slot: int, sentence: _Sentence, logprobs: Tensor) -> Indices:
        """Replace the live prefixes by the extensions that could still win; return their tokens."""
        sentence.spent += len(sentence.rows)
        length, longest = int(self.tree.depths[slot]) + 1, int(self.constraints.longest[slot])
        cut = length == longest and self.constraints.forces_last
        for eos in self.eos:
            self._offer(slot, sentence, logprobs[:, eos], np.full(len(logprobs), eos), length, cut)
            logprobs[:, eos] = -torch.inf
        for rows, ending in self.endings.groups(sentence.rows):
            if len(ending := ending[ending < logprobs.shape[1]]):
                best, last = logprobs.new_full([len(logprobs)], -torch.inf), 0 * sentence.rows
                best[rows], places = logprobs[rows[:, None], ending].max(dim=1)
                last[rows] = ending[places.cpu().numpy()]
                self._offer(slot, sentence, best, last, length, cut)
                logprobs[rows[:, None], ending] = -torch.inf
        parents = tokens = _NONE
        if length == longest:
            best, best_tokens = logprobs.max(dim=1)
            self._offer(slot, sentence, best, best_tokens.cpu().numpy(), length, cut=True)
        else:
            floors = self._floor(sentence.best, length, longest) - sentence.scores
            # A little slack: the floors are rounded to float32, and a tie must not be lost.
            hopeful = logprobs > torch.from_numpy(floors - 1e-4).to(logprobs)[:, None]
            if hopeful.count_nonzero() > min(
                self.settings.exact_budget - sentence.spent, MAX_LEVEL
            ):
                sentence.proved = False
            else:
                parents, tokens = hopeful.nonzero().T.cpu().numpy()
        sentence.scores = sentence.scores[parents] + logprobs[parents, tokens].cpu().numpy()
        sentence.rows = sentence.rows[parents]
        return tokens

    def _floor(self, best: Hypothesis, length: int, longest: int) -> float:
        """The raw score below which a prefix cannot win, however it goes on."""
        if self._is_last_resort(best):
            return -np.inf
        terms = map(self.settings.length_terms, (length + 1, longest + self.settings.cut_offset))
        return min((best.normalized - bonus) * divisor for divisor, bonus in terms)

    def _offer(
        self,
        slot: int,
        sentence: _Sentence,
        logprobs: Tensor,
        last: Indices,
        length: int,
        cut: bool,
    ) -> None:
        """Let the best of the prefixes, each with one `last` token, challenge the answer."""
        scores = sentence.scores + logprobs.cpu().numpy()
        winner = scores.argmax()  # the first of equals, which has the lowest token ids
        if (score := float(scores[winner])) > -np.inf:
            node = int(self.tree.node_of_row[sentence.rows[winner]])
            [tokens] = self.tree.spell(slot, [(node, int(last[winner]))])
            challenger = Hypothesis(
                tokens, score, self.settings.normalized(score, length, cut), cut
            )
            sentence.best = min(
                sentence.best,
                challenger,
                key=lambda each: (self._is_last_resort(each), -each.normalized, each.tokens),
            )

    def _is_last_resort(self, hypothesis: Hypothesis) -> bool:
        return hypothesis.cut and self.settings.at_limit == "fallback"


def _rows_of(logprobs: Tensor, rows: Indices) -> Tensor:
    """A level's scores are large, so they are copied only if other rows lie among them."""
    first, end = rows[0], rows[-1] + 1
    return logprobs[first:end] if end - first == len(rows) else logprobs[rows]
