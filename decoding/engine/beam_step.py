"""One step of every beam search on every sentence, as a compiled loop.

`decoding.reference` says the same in plain Python. A *search* is a beam, or with
`strategy=diverse` a few groups of them. Cells that differ only in the final choice and the
stopping rule share a search, and each keeps its own pool of finished hypotheses.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from decoding.kernels.compiled import compiled

STAY, RETIRE, SHRINK, REFILL, COLLECT = range(5)
SAFE, COUNT, HEURISTIC, TOP = range(4)
RULES = {"stay": STAY, "retire": RETIRE, "shrink": SHRINK, "refill": REFILL, "collect": COLLECT}
STOPS = {"safe": SAFE, "count": COUNT, "heuristic": HEURISTIC}
EMPTY = -np.inf  # the rank of an unused place


def _struct(**fields: type) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


HYPOTHESIS = _struct(
    rank=float,  # what its list is sorted by
    score=float,
    row=np.int32,  # its parent's row when it is made, and its own from the next step
    node=np.int32,  # its parent's node
    token=np.int32,
    length=np.int32,
    live=bool,
    ended=bool,
    cut=bool,
)
SEARCH = _struct(
    first_group=int,
    end_group=int,
    first_cell=int,
    end_cell=int,
    rule=int,
    expand_top=int,
    prune_margin=float,
    diversity_penalty=float,
    normalization=int,  # for pruning
    reach=int,  # how many of a row's best tokens are candidates, besides EOS
    needs_all_rows=bool,
)
SPAN = _struct(start=int, end=int)
CELL = _struct(
    start=int,  # its span in the pools
    end=int,
    n_best=int,
    width=int,
    stop=int,
    finish_count=int,
    cut_competes=bool,
    cut_offset=int,
    normalization=int,
)
PROGRESS = _struct(running=bool, top_ended=bool, finished=int, rows=int)

Struct = Any  # one element of an array of any of these


class Layout(NamedTuple):
    searches: NDArray  # SEARCH
    groups: NDArray  # SPAN, in the beams
    cells: NDArray  # CELL
    eos: NDArray
    candidates_per_place: int
    forces_last: bool


class State(NamedTuple):
    """Each array's first axis is the slot."""

    beams: NDArray  # HYPOTHESIS
    pools: NDArray  # HYPOTHESIS, best first
    retired: NDArray  # by group: how far `shrink` has narrowed it
    searches: NDArray  # PROGRESS
    cells: NDArray  # PROGRESS


class Step(NamedTuple):
    tokens: NDArray  # the shortlist, [scored rows, places]
    logprobs: NDArray
    ends: NDArray  # whether the token ends its row
    score_of_row: NDArray
    node_of_row: NDArray
    nodes: NDArray
    depths: NDArray
    longest: NDArray
    length_terms: NDArray  # [normalization, length, divisor or bonus]


class Scratch(NamedTuple):
    going_on: NDArray  # HYPOTHESIS: a group's candidates that do not end, best first
    ending: NDArray  # HYPOTHESIS: those that do
    accepted: NDArray  # HYPOTHESIS: a search's newly finished or cut ones
    candidate: NDArray  # one HYPOTHESIS
    times_chosen: NDArray  # by token, among earlier groups


@compiled
def advance(layout: Layout, state: State, step: Step, scratch: Scratch, counted_by: NDArray) -> int:
    """Returns how many hypotheses the last search accepted, for tracing.

    `counted_by` is zeros, one for each row.
    """
    accepted = 0
    for slot in range(len(state.beams)):
        for index in range(len(layout.searches)):
            search, progress = layout.searches[index], state.searches[slot, index]
            if not progress.running:
                continue
            first, last = layout.groups[search.first_group], layout.groups[search.end_group - 1]
            members = state.beams[slot, first.start : last.end]
            for member in members:
                if member.live and counted_by[member.row] != index + 1:  # groups can share a row
                    counted_by[member.row] = index + 1
                    progress.rows += 1

            accepted = 0
            for group in range(search.first_group, search.end_group):
                accepted = _advance_group(
                    layout, state, step, scratch, slot, search, progress, group, accepted
                )
            best_live = -np.inf
            for member in members:
                if member.rank > EMPTY:
                    scratch.times_chosen[member.token] = 0
                if member.live:
                    best_live = max(best_live, member.score)
            for hypothesis in scratch.accepted[:accepted]:
                scratch.times_chosen[hypothesis.token] = 0
                progress.finished += not hypothesis.cut

            progress.running = False
            for number in range(search.first_cell, search.end_cell):
                cell, own = layout.cells[number], state.cells[slot, number]
                if own.running:
                    pool = state.pools[slot, cell.start : cell.end]
                    _pool(cell, pool, scratch.accepted[:accepted], progress, step, slot)
                    own.rows = progress.rows
                    own.running = not _stops(cell, pool, best_live, progress, step, slot)
                    progress.running |= own.running
            for member in members:
                member.live &= progress.running
    return accepted


@compiled
def find_floors(
    layout: Layout, state: State, step: Step, scratch: Scratch, floors: NDArray
) -> None:
    """[slot, search]: the raw score that a candidate needs to get a place.

    `step` may lack some rows, whose candidates could only raise that.
    """
    for slot in range(len(state.beams)):
        for index, search in enumerate(layout.searches):
            if search.needs_all_rows or not state.searches[slot, index].running:
                continue
            group = layout.groups[search.first_group]
            beam = state.beams[slot, group.start : group.end]
            width = len(beam) - state.retired[slot, search.first_group]
            going_on, ending = scratch.going_on[:width], scratch.ending[:width]
            _rank_candidates(layout, step, scratch, slot, search, beam, going_on, ending)
            lowest = going_on[-1].rank
            if search.rule != REFILL:  # those that end take places too
                lowest = max(lowest, ending[-1].rank)
                for place in range(width - 1):
                    lowest = max(lowest, min(going_on[place].rank, ending[-2 - place].rank))
            divisor, bonus = step.length_terms[search.normalization, step.depths[slot] + 1]
            floors[slot, index] = (lowest - bonus) * divisor - 1e-6  # no tie is lost to rounding


@compiled
def _advance_group(
    layout: Layout,
    state: State,
    step: Step,
    scratch: Scratch,
    slot: int,
    search: Struct,
    progress: Struct,
    group: int,
    accepted: int,
) -> int:
    """Replace one beam by the next, and add what it finishes to `scratch.accepted`."""
    beam = state.beams[slot, layout.groups[group].start : layout.groups[group].end]
    width = len(beam) - state.retired[slot, group]
    if width == 0:
        return accepted
    nodes, length = step.nodes[slot], step.depths[slot] + 1
    going_on = scratch.going_on[:width]
    reach = width * layout.candidates_per_place
    ending = scratch.ending[: reach if search.rule in (REFILL, COLLECT) else width]
    _rank_candidates(layout, step, scratch, slot, search, beam, going_on, ending)

    # Of the best `width` candidates, how many go on and how many end.
    goes = ends = 0
    while goes + ends < width:
        if ending[ends].rank > EMPTY and _precedes(ending[ends], going_on[goes], nodes):
            progress.top_ended |= goes + ends == 0 and group == search.first_group
            ends += 1
        else:
            goes += 1
    if search.rule == SHRINK:
        state.retired[slot, group] += ends
    if search.rule == REFILL:
        passed = ends
        while goes < width and goes + passed < reach:
            if ending[passed].rank > EMPTY and _precedes(ending[passed], going_on[goes], nodes):
                passed += 1
            else:
                goes += 1
    if search.rule == COLLECT:
        goes, ends = width, len(ending)

    _clear(beam)
    at_limit = length == step.longest[slot]
    earlier = accepted
    for place in range(goes + ends):
        chosen = going_on[place] if place < goes else ending[place - goes]
        if chosen.rank == EMPTY:
            continue
        chosen.live = not (chosen.ended or at_limit)
        chosen.cut = at_limit and (layout.forces_last or not chosen.ended)
        if search.rule == STAY or not chosen.ended:
            beam[place] = chosen
        if chosen.length == length:  # not carried over
            scratch.times_chosen[chosen.token] += 1
            if not (chosen.live or _is_among(chosen, scratch.accepted[:earlier])):
                scratch.accepted[accepted] = chosen
                accepted += 1
    return accepted


@compiled
def _rank_candidates(
    layout: Layout,
    step: Step,
    scratch: Scratch,
    slot: int,
    search: Struct,
    beam: NDArray,
    going_on: NDArray,
    ending: NDArray,
) -> None:
    nodes, length = step.nodes[slot], step.depths[slot] + 1
    terms = step.length_terms[search.normalization]
    _clear(going_on)
    _clear(ending)
    floor = -np.inf
    for member in beam:
        if member.live:
            best = member.score + step.logprobs[step.score_of_row[member.row], 0]
            floor = max(floor, best - search.prune_margin)
        elif member.ended:
            member.rank = _normalized(member.score, member.length, terms)
            _insert(ending, member, nodes)

    candidate = scratch.candidate[0]
    candidate.length = length
    for member in beam:
        if not member.live:
            continue
        candidate.row, candidate.node = member.row, step.node_of_row[member.row]
        scored = step.score_of_row[member.row]
        for place in range(min(search.expand_top, step.tokens.shape[1])):
            candidate.score = member.score + step.logprobs[scored, place]
            if candidate.score == -np.inf or candidate.score < floor:
                break
            if (
                search.rule != COLLECT
                and _normalized(candidate.score, length, terms) < going_on[-1].rank
            ):
                break  # its other tokens are worse still
            candidate.token = step.tokens[scored, place]
            if place >= search.reach and not _is_eos(candidate.token, layout):
                continue
            penalty = search.diversity_penalty * scratch.times_chosen[candidate.token]
            candidate.rank = _normalized(candidate.score - penalty, length, terms)
            candidate.ended = step.ends[scored, place]
            if candidate.ended:
                _insert(ending, candidate, nodes)
            elif candidate.rank >= going_on[-1].rank:
                _insert(going_on, candidate, nodes)


@compiled
def _pool(
    cell: Struct, pool: NDArray, accepted: NDArray, progress: Struct, step: Step, slot: int
) -> None:
    for hypothesis in accepted:
        if not hypothesis.cut or cell.cut_competes or progress.finished == 0:
            terms = step.length_terms[cell.normalization]
            length = hypothesis.length + hypothesis.cut * cell.cut_offset
            hypothesis.rank = _normalized(hypothesis.score, length, terms)
            _insert(pool, hypothesis, step.nodes[slot])


@compiled
def _stops(
    cell: Struct, pool: NDArray, best_live: float, progress: Struct, step: Step, slot: int
) -> bool:
    if best_live == -np.inf:
        return True
    length, terms = step.depths[slot] + 1, step.length_terms[cell.normalization]
    soonest = _normalized(best_live, length + 1, terms)
    latest = _normalized(best_live, step.longest[slot] + cell.cut_offset, terms)
    if max(soonest, latest) < pool[cell.n_best - 1].rank:
        return True  # whatever the rule, running on could not change the answer
    if cell.stop == COUNT:
        return progress.finished >= cell.finish_count
    if cell.stop == HEURISTIC:
        return _normalized(best_live, length, terms) <= pool[cell.width - 1].rank
    return cell.stop == TOP and progress.top_ended and progress.finished >= cell.n_best


@compiled
def _normalized(score: float, length: int, terms: NDArray) -> float:
    return score / terms[length, 0] + terms[length, 1]


@compiled
def _is_eos(token: int, layout: Layout) -> bool:
    found = False
    for eos in layout.eos:
        found |= token == eos
    return found


@compiled
def _clear(hypotheses: NDArray) -> None:
    for hypothesis in hypotheses:
        hypothesis.rank, hypothesis.live, hypothesis.ended = EMPTY, False, False


@compiled
def _insert(ranking: NDArray, hypothesis: Struct, nodes: NDArray) -> None:
    """Into a sorted list of fixed size, from which the worst falls out."""
    place = len(ranking)
    while place > 0 and _precedes(hypothesis, ranking[place - 1], nodes):
        place -= 1
        if place + 1 < len(ranking):
            ranking[place + 1] = ranking[place]
    if place < len(ranking):
        ranking[place] = hypothesis


@compiled
def _precedes(a: Struct, b: Struct, nodes: NDArray) -> bool:
    """By rank, then by lower token ids."""
    if a.rank != b.rank:
        return a.rank > b.rank
    length = min(a.length, b.length)
    return _cut_to(a, length, nodes) < _cut_to(b, length, nodes)


@compiled
def _cut_to(hypothesis: Struct, length: int, nodes: NDArray) -> tuple[int, int]:
    node, token = hypothesis.node, hypothesis.token
    for _ in range(hypothesis.length - length):
        node, token = nodes[node].parent, nodes[node].token
    return node, token


@compiled
def _is_among(hypothesis: Struct, others: NDArray) -> bool:
    found = False
    for other in others:
        found |= other.node == hypothesis.node and other.token == hypothesis.token
    return found
