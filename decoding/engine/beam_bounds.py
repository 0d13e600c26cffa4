"""Which of the beams' rows the model has to score."""

import numpy as np
from numpy.typing import NDArray

from decoding.engine.beam_step import (
    COLLECT,
    REFILL,
    Plan,
    Record,
    Scratch,
    State,
    Step,
    normalized,
    rank_candidates,
)
from decoding.kernels.compiled import compiled

_BOTTOM = 0.15  # of the gap between a beam's worst and best scores; only speed depends on it


@compiled
def mark_likely(plan: Plan, state: State, rows: NDArray) -> None:
    for slot in range(len(state.beams)):
        for search in plan.searches:
            first, last = plan.groups[search.first_group], plan.groups[search.end_group - 1]
            members = state.beams[slot, first.start : last.end]
            worst, best = np.inf, -np.inf
            for member in members:
                if member.live:
                    worst, best = min(worst, member.score), max(best, member.score)
            floor = -np.inf if _needs_all(search) else worst + _BOTTOM * (best - worst)
            for member in members:
                if member.live and member.score >= floor:
                    rows[member.row] = True


@compiled
def mark_needed(plan: Plan, state: State, step: Step, scratch: Scratch, rows: NDArray) -> None:
    """`step` lacks some rows. Their candidates could only raise the rank that a place takes."""
    for slot in range(len(state.beams)):
        for index, search in enumerate(plan.searches):
            if not state.searches[slot, index].running or _needs_all(search):
                continue
            group = plan.groups[search.first_group]
            beam = state.beams[slot, group.start : group.end]
            width = len(beam) - state.retired[slot, search.first_group]
            going_on, ending = scratch.going_on[:width], scratch.ending[:width]
            rank_candidates(plan, step, scratch, slot, search, beam, going_on, ending)
            lowest = going_on[-1].rank if search.rule == REFILL else _last_of_both(going_on, ending)
            length, terms = step.depths[slot] + 1, step.length_terms[search.normalization]
            for member in beam:
                if member.live and normalized(member.score, length, terms) >= lowest:
                    rows[member.row] = True


@compiled
def _needs_all(search: Record) -> bool:
    """`collect` accepts every row's EOS, and a group's ranks wait on the groups before it."""
    return search.rule == COLLECT or search.end_group - search.first_group > 1


@compiled
def _last_of_both(first: NDArray, second: NDArray) -> float:
    """The k-th best rank in two sorted lists of k."""
    last = max(first[-1].rank, second[-1].rank)
    for place in range(len(first) - 1):
        last = max(last, min(first[place].rank, second[-2 - place].rank))
    return last
