"""Greedy, beam and diverse search: the tables that `beam_step` works on."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, islice, pairwise
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from decoding.engine import beam_step
from decoding.engine.beam_step import CELL, EMPTY, HYPOTHESIS, PROGRESS, SEARCH, SPAN
from decoding.engine.constraints import Constraints
from decoding.engine.step_scores import Scores
from decoding.engine.walker import Cells, Job, Walker
from decoding.kernels.top_tokens import ranked
from decoding.outputs import DEAD_END, Hypothesis, Output
from decoding.protocol import Indices
from decoding.settings import Settings

_RAW = Settings(alpha=0)
_BOTTOM = 0.13  # of the gap between a beam's worst and best scores; only speed depends on it
FIRST_SHORTLIST = 32  # few rows place more tokens in a beam, however wide

Status = Literal["kept", "finished", "cut", "carried", "pruned"]
# Told after each step of every candidate's raw score and status, by its tokens.
Watcher = Callable[[dict[tuple[int, ...], tuple[float, Status]]], None]


class _Search(NamedTuple):
    """All that decides which hypotheses are in the beam."""

    widths: tuple[int, ...]
    rule: str
    expand_top: int | None
    prune_margin: float | None
    diversity_penalty: float
    normalization: int

    @property
    def needs_all_rows(self) -> bool:
        """`collect` accepts every row's EOS, and a group's ranks wait on earlier groups."""
        return self.rule == "collect" or len(self.widths) > 1


class BeamWalker(Walker):
    def __init__(self, cells: Cells, constraints: Constraints, watcher: Watcher | None) -> None:
        super().__init__(cells, constraints)
        self._watcher = watcher
        self._normalizations = {_RAW: 0}
        sharing: dict[_Search, list[int]] = defaultdict(list)
        for index, cell in cells.items():
            sharing[self._search_of(cell)].append(index)
        self._order = [index for indices in sharing.values() for index in indices]
        self.layout = layout = self._lay_out(sharing)
        self._starts = layout.groups["start"][layout.searches["first_group"]]  # in the beams
        spans = layout.cells[["start", "n_best"]].tolist()  # a pool may hold more than it returns
        self._returned = np.array([start + i for start, n_best in spans for i in range(n_best)])

        widest = max(sum(search.widths) for search in sharing)
        most_ending = widest * layout.candidates_per_place
        self._shortlists, firsts = np.array(list(map(self._shortlists_of, sharing))).T
        self.shortlist, self.first_shortlist = int(self._shortlists.max()), int(firsts.max())
        self._length_terms = np.zeros((0, 0, 2))
        slots = len(self.tree.sizes)
        self.state = beam_step.State(
            beams=np.zeros((slots, layout.groups["end"][-1]), HYPOTHESIS),
            pools=np.zeros((slots, layout.cells["end"][-1]), HYPOTHESIS),
            retired=np.zeros((slots, len(layout.groups)), np.int64),
            searches=np.zeros((slots, len(layout.searches)), PROGRESS),
            cells=np.zeros((slots, len(layout.cells)), PROGRESS),
        )
        self._pooled = self.state.pools[["rank", "score", "cut", "node", "token"]]  # a view
        self._scratch = beam_step.Scratch(
            going_on=np.zeros(widest, HYPOTHESIS),
            ending=np.zeros(most_ending, HYPOTHESIS),
            accepted=np.zeros(widest + most_ending, HYPOTHESIS),
            candidate=np.zeros(1, HYPOTHESIS),
            times_chosen=np.zeros(0, np.int64),
        )

    def start(self, slots: Indices, rows: Indices, jobs: Sequence[Job]) -> None:
        state = self.state
        state.beams[slots] = state.pools[slots] = _blank(HYPOTHESIS, rank=EMPTY)
        state.searches[slots] = state.cells[slots] = _blank(PROGRESS, running=True)
        state.retired[slots] = 0
        roots = slots[:, None], self.layout.groups["start"]
        state.beams["row"][roots], state.beams["live"][roots] = rows[:, None], True

        longest = int(self.constraints.longest[slots].max()) + 1  # with any `cut_offset`
        if longest >= self._length_terms.shape[1]:
            self._length_terms = np.array(
                [[n.length_terms(i) for i in range(longest + 1)] for n in self._normalizations]
            )

    def live_rows(self) -> Indices:
        return self._of_live("row")

    def likely_needs(self) -> NDArray[np.bool_]:
        """By row: whether it is clear of the bottom of some beam."""
        beams, searches = self.state.beams, self.layout.searches
        scores = np.where(beams["live"], beams["score"], np.nan)
        worst, best = (f.reduceat(scores, self._starts, axis=1) for f in (np.fmin, np.fmax))
        floors = worst + _BOTTOM * (best - worst)
        needs_all = searches["needs_all_rows"] | bool(self._watcher)
        return self._rows_reaching(np.where(needs_all, -np.inf, floors))

    def could_need(self, scores: Scores) -> NDArray[np.bool_]:
        """By row: whether it could place a candidate among those that `scores` already offer."""
        floors = np.full(self.state.searches.shape, -np.inf)
        if len(rows := self.distinct_rows()):
            floors = self._floors(*self.constrained(scores, rows))
        return self._rows_reaching(floors)

    def needs_more(self, scores: Scores, size: int) -> NDArray[np.bool_]:
        if self.shortlist <= size or not len(rows := self.distinct_rows()):
            return super().needs_more(scores, size)
        own, score_of_row = self.constrained(scores, rows)
        own = Scores(own.logprobs(), True, own.tokens)
        ceilings = own.values.numpy()[:, -1 - size : -1].min(axis=1)[score_of_row]
        floors = np.maximum(self._floors(own, score_of_row), np.finfo(float).min)
        return self._rows_reaching(np.where(self._shortlists > size, floors, np.inf), ceilings)

    def advance(self, scores: Scores, score_of_row: Indices) -> tuple[Indices, Indices]:
        step, zeros = self._step(scores, score_of_row), np.zeros_like(score_of_row)
        parents = self.state.beams[self.state.beams["live"]] if self._watcher else np.zeros(0)
        accepted = beam_step.advance(self.layout, self.state, step, self._scratch, zeros)
        if self._watcher:
            self._tell(self._watcher, step, parents, self._scratch.accepted[:accepted])
        return self._of_live("row"), self._of_live("token")

    def place(self, rows: Indices) -> None:
        self.state.beams["row"][self.state.beams["live"]] = rows

    def outputs(self, slot: int) -> dict[int, Output]:
        best = self._pooled[slot, self._returned].tolist()
        ends = [(node, token) for rank, _, _, node, token in best if rank > EMPTY]
        spelled = iter(self.tree.spell(slot, ends))
        hypotheses = (
            Hypothesis(next(spelled), score, rank, cut) if rank > EMPTY else None
            for rank, score, cut, _, _ in best
        )
        outputs = {}
        for index, rows in zip(self._order, self.state.cells["rows"][slot].tolist(), strict=True):
            n_best = tuple(filter(None, islice(hypotheses, self.cells[index].n_best)))
            outputs[index] = Output(n_best or (DEAD_END,), rows)
        return outputs

    def _floors(self, scores: Scores, score_of_row: Indices) -> NDArray:
        floors = np.full(self.state.searches.shape, -np.inf)
        step = self._step(scores, score_of_row)
        beam_step.find_floors(self.layout, self.state, step, self._scratch, floors)
        return floors

    def _step(self, scores: Scores, score_of_row: Indices) -> beam_step.Step:
        if (tokens := scores.tokens) is None:
            rows, vocabulary = scores.values.shape
            size, kernels = min(self.shortlist, vocabulary), self.constraints.kernels
            tokens, values = kernels.summarize([scores.values], np.tile(self.eos, (rows, 1)), size)
            scores = Scores(torch.from_numpy(values), scores.normalized, tokens)
        tokens, logprobs = ranked(tokens, scores.logprobs().numpy())
        if (highest := tokens.max()) >= len(self._scratch.times_chosen):
            self._scratch = self._scratch._replace(times_chosen=np.zeros(2 * highest + 1, np.int64))
        tree, live = self.tree, self.live_rows()
        row_of_score = np.zeros(len(tokens), np.int64)  # any will do for those that are not read
        row_of_score[score_of_row[live]] = live
        return beam_step.Step(
            tokens,
            logprobs,
            self.endings.ends(row_of_score[:, None], tokens),
            score_of_row,
            tree.node_of_row,
            tree.nodes,
            tree.depths,
            self.constraints.longest,
            self._length_terms,
        )

    def _tell(
        self, watcher: Watcher, step: beam_step.Step, parents: NDArray, accepted: NDArray
    ) -> None:
        """For a walk of one cell and one sentence."""
        fates: dict[tuple[int, int], tuple[float, Status]] = {  # by (parent's node, token)
            (int(step.node_of_row[row]), int(token)): (float(score + logprob), "pruned")
            for row, score in parents[["row", "score"]].tolist()
            for token, logprob in zip(step.tokens[row], step.logprobs[row], strict=True)
            if logprob > -np.inf
        }
        members = self.state.beams[self.state.beams["rank"] > EMPTY]
        for node, token, score, ended in members[["node", "token", "score", "ended"]].tolist():
            fates[node, token] = score, "carried" if ended else "kept"
        for node, token, score, cut in accepted[["node", "token", "score", "cut"]].tolist():
            fates[node, token] = score, "cut" if cut else "finished"
        watcher(dict(zip(self.tree.spell(0, fates), fates.values(), strict=True)))

    def _rows_reaching(self, floors: NDArray, gains: NDArray | None = None) -> NDArray[np.bool_]:
        """`floors` are raw scores, [slot, search]. `gains` are added to each row's own."""
        beams, reaching = self.state.beams, np.zeros(len(self.tree.slot_of_row), bool)
        floors = floors.repeat(np.diff(self._starts, append=beams.shape[1]), axis=1)[beams["live"]]
        rows, scores = self.live_rows(), beams["score"][beams["live"]]
        reaching[rows[scores + (0 if gains is None else gains[rows]) >= floors]] = True
        return reaching

    def _of_live(self, field: str) -> Indices:
        return self.state.beams[field][self.state.beams["live"]].astype(np.int64)

    def _normalization(self, cell: Settings) -> int:
        key = cell.only("alpha", "penalty", "length_offset")
        return self._normalizations.setdefault(key, len(self._normalizations))

    def _search_of(self, cell: Settings) -> _Search:
        return _Search(
            cell.group_widths,
            cell.finished,
            cell.expand_top,
            cell.prune_margin,
            cell.diversity_penalty if cell.strategy == "diverse" else 0.0,
            self._normalization(cell if cell.normalize == "pruning" else _RAW),
        )

    def _shortlists_of(self, search: _Search) -> tuple[int, int]:
        """How many of a row's best tokens it can read, and how many it asks for at first."""
        width, has_strings = sum(search.widths), self.endings.has_strings
        most = max(width + 1, search.expand_top or 0)  # one more than it takes, for a trace to show
        if has_strings and search.rule in ("refill", "collect"):  # unlike EOS, they use up places
            most = max(most, width * self.layout.candidates_per_place)
        if search.needs_all_rows or has_strings or self._watcher:
            return most, most
        return most, min(most, max(FIRST_SHORTLIST, search.expand_top or 0))

    def _lay_out(self, sharing: dict[_Search, list[int]]) -> beam_step.Layout:
        per_place = self.constraints.rules.candidates_per_place
        searches = [
            (
                *groups,
                *cells,
                beam_step.RULES[search.rule],
                search.expand_top or 2**31,
                np.inf if search.prune_margin is None else search.prune_margin,
                search.diversity_penalty,
                search.normalization,
                sum(search.widths) * per_place,
                search.needs_all_rows,
            )
            for search, groups, cells in zip(
                sharing,
                _spans([len(search.widths) for search in sharing]),
                _spans([len(indices) for indices in sharing.values()]),
                strict=True,
            )
        ]
        ordered = [self.cells[index] for index in self._order]
        pooled = [max(c.n_best, c.beam_size if c.stop == "heuristic" else 1) for c in ordered]
        cells = [
            (
                *span,
                cell.n_best,
                cell.beam_size,
                beam_step.TOP if cell.stop_on_top else beam_step.STOPS[cell.stop],
                cell.finish_count,
                cell.at_limit == "compete",
                cell.cut_offset,
                self._normalization(cell),
            )
            for cell, span in zip(ordered, _spans(pooled), strict=True)
        ]
        return beam_step.Layout(
            np.array(searches, SEARCH),
            np.array(_spans([width for search in sharing for width in search.widths]), SPAN),
            np.array(cells, CELL),
            np.array(self.eos, np.int64),
            per_place,
            self.constraints.forces_last,
        )


def _spans(sizes: list[int]) -> list[tuple[int, int]]:
    """(start, end) of each size, laid end to end."""
    return list(pairwise(accumulate(sizes, initial=0)))


def _blank(dtype: np.dtype, **values: float) -> NDArray:
    struct = np.zeros((), dtype)
    for name, value in values.items():
        struct[name] = value
    return struct
