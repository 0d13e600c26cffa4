"""The compiled loops of CTC prefix search. `reference.py` says what they do.

A prefix is known by a 64-bit hash of its text. Only those that survive a frame are kept, each as
its parent and one label, so memory does not grow with the labels that were tried.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decoding.ctc.settings import USUAL_WORD_LENGTH
from decoding.ctc.tables import NOTHING, Bytes, Keys, Table, holds, log10_after, mixed
from decoding.kernels.compiled import compiled


def _record(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


RULES = _record(
    width="i8",
    margin="f8",
    weight="f8",  # of a log10 probability
    bonus="f8",
    penalty="f8",
    blank="i8",
    unknown="u8",  # the keys of <unk> and </s>
    end="u8",
    has_lm="?",
    apart="?",
    empty_word="?",
)
OFFER = _record(score="f8", label="i4", ends_frame="?")
PREFIX = _record(
    text="u8",
    partial="u8",  # the hash of the word that no space has ended yet
    words="f8",  # what the ended words add to the score
    added="f8",  # the same, less the partial word's penalty
    letters="i4",  # in the partial word
    parent="i4",
    label="i4",
    is_lost="?",  # the partial word begins no known word
)
# The paths that reach one prefix and end in one label.
STATE = _record(score="f8", prefix="i4", last="i4", group="i4")
# A frame's states that share a prefix.
GROUP = _record(text="u8", total="f8", prefix="i4", latest="i4", is_kept="?")

Records = NDArray[np.void]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Rules = Any  # one record of RULES

OUT_OF_ROOM = -1
_SPACE = ord(" ")


@compiled
def offer(frames: NDArray[np.float32], threshold: float, offers: Records) -> int:
    """List each frame's labels, and count them. A run that offers only one label is one frame."""
    count, only = 0, -1
    for frame in frames:
        best, first = 0, count
        for label in range(len(frame)):
            best = label if frame[label] > frame[best] else best
        for label in range(len(frame)):
            if frame[label] >= threshold or label == best:
                new = offers[count]
                new["score"], new["label"], new["ends_frame"] = frame[label], label, False
                count += 1
        if count == first + 1 and best == only:
            count -= 1
            offers[count - 1]["score"] += frame[best]
        else:
            only = best if count == first + 1 else -1
        offers[count - 1]["ends_frame"] = True
    return count


@compiled
def search(
    cell: Records,
    offers: Records,
    pieces: Bytes,
    starts: Integers,
    ngrams: Table,
    beginnings: Table,
    prefixes: Records,
    contexts: Keys,
    beam: Records,
    states: Records,
    groups: Records,
    slots: NDArray[np.int32],
    ranks: Floats,
    spare: Floats,
) -> int:
    """How many texts it leaves in `groups`, with their scores in `ranks`. Or OUT_OF_ROOM.

    The first of `prefixes` is the empty one, and `contexts` [prefix, order - 1] has their words.
    """
    rules = cell[0]
    beam[0]["score"], beam[0]["prefix"], beam[0]["last"] = 0.0, 0, rules["blank"]
    live, kept, first = np.int64(1), np.int64(1), 0
    while True:
        # After the last frame comes a space, which merges texts that differ only in a final one.
        is_over, end = first == len(offers), first + 1
        while not (is_over or offers[end - 1]["ends_frame"]):
            end += 1
        most = live * (end - first)
        if most > len(states) or kept + most > len(prefixes):
            return OUT_OF_ROOM
        mask = 3
        while mask < 2 * most - 1:
            mask += mask + 1
        slots[: mask + 1] = -1

        reached, count, made = np.int64(0), np.int64(0), kept
        for at in range(first, end):
            label = len(starts) - 2 if is_over else np.int64(offers[at]["label"])
            step = 0.0 if is_over else offers[at]["score"]
            piece, own = pieces[starts[label] : starts[label + 1]], reached
            for index in range(live):
                state = beam[index]
                prefix = np.int64(state["prefix"])
                text = prefixes[prefix]["text"]
                if label != state["last"]:
                    text = _text_after(prefixes[prefix], piece)
                slot = np.int64(text >> np.uint64(32)) & mask
                while slots[slot] >= 0 and groups[slots[slot]]["text"] != text:
                    slot = (slot + 1) & mask
                if slots[slot] < 0:
                    if text != prefixes[prefix]["text"]:
                        _copy(prefixes, contexts, prefix, made)
                        new = prefixes[made]
                        new["text"], new["parent"], new["label"] = text, prefix, label
                        _extend(new, contexts[made], piece, rules, ngrams, beginnings)
                        prefix, made = made, made + 1
                    group = groups[count]
                    group["text"], group["prefix"], group["latest"] = text, prefix, -1
                    slots[slot], count = count, count + 1
                state["group"] = slots[slot]
                group, score = groups[slots[slot]], state["score"] + step
                if group["latest"] >= own:  # this label has reached it before
                    same = states[group["latest"]]
                    same["score"] = _log_sum(same["score"], score)
                else:
                    fresh = states[reached]
                    fresh["score"], fresh["last"], fresh["group"] = score, label, slots[slot]
                    group["latest"], reached = reached, reached + 1
        if is_over:
            _finish(rules, ngrams, prefixes, contexts, beam[:live], states, groups[:count], ranks)
            return count  # type: ignore[return-value]

        _prune(rules, prefixes, states[:reached], groups[:count], ranks, spare)
        live, kept = _keep(prefixes, contexts, kept, states[:reached], groups[:count], beam)
        first = end


@compiled
def _text_after(prefix: Any, piece: Bytes) -> np.uint64:
    text, is_in_word = prefix["text"], prefix["partial"] != NOTHING
    for byte in piece:
        if is_in_word or byte != _SPACE:
            text = mixed(text, np.uint64(byte))
        is_in_word = byte != _SPACE
    return text


@compiled
def _copy(prefixes: Records, contexts: Keys, source: int, target: int) -> None:
    prefixes[target] = prefixes[source]
    for word in range(contexts.shape[1]):
        contexts[target, word] = contexts[source, word]


@compiled
def _extend(
    prefix: Any, context: Keys, piece: Bytes, rules: Rules, ngrams: Table, beginnings: Table
) -> None:
    for byte in piece:
        if byte != _SPACE:
            prefix["partial"] = mixed(prefix["partial"], np.uint64(byte))
            prefix["letters"] += not 0x80 <= byte < 0xC0
        elif prefix["partial"] != NOTHING:
            if rules["has_lm"]:
                prefix["words"] += _word_score(prefix["partial"], context, rules, ngrams)
            prefix["partial"], prefix["letters"], prefix["is_lost"] = NOTHING, 0, False
    prefix["added"] = prefix["words"]
    is_partial = rules["has_lm"] and prefix["partial"] != NOTHING
    if is_partial and (prefix["is_lost"] or not holds(beginnings, prefix["partial"])):
        prefix["is_lost"] = True
        prefix["added"] -= rules["penalty"] * max(1.0, prefix["letters"] / USUAL_WORD_LENGTH)


@compiled
def _word_score(word: np.uint64, context: Keys, rules: Rules, ngrams: Table) -> float:
    """The word also joins the context."""
    word = word if holds(ngrams, word) else rules["unknown"]
    penalty = rules["penalty"] if word == rules["unknown"] else 0.0
    score = rules["weight"] * (log10_after(ngrams, context, word) - penalty) + rules["bonus"]
    for place in range(len(context)):
        context[place], word = word, context[place]
    return score


@compiled
def _log_sum(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@compiled
def _prune(
    rules: Rules, prefixes: Records, states: Records, groups: Records, ranks: Floats, spare: Floats
) -> None:
    """Mark the groups that stay, and give each state that does not the group -1."""
    for group in groups:
        group["total"], group["is_kept"] = -np.inf, False
    for index, state in enumerate(states):
        group = groups[state["group"]]
        score = state["score"]
        if not rules["apart"]:
            if group["total"] > -np.inf:
                score = _log_sum(group["total"], score)
            group["total"] = score
        place = index if rules["apart"] else state["group"]
        ranks[place] = score + prefixes[group["prefix"]]["added"]
    _drop_worst(ranks[: len(states) if rules["apart"] else len(groups)], rules, spare)
    for index, state in enumerate(states):
        if ranks[index if rules["apart"] else state["group"]] > -np.inf:
            groups[state["group"]]["is_kept"] = True
        else:
            state["group"] = -1


@compiled
def _drop_worst(ranks: Floats, rules: Rules, spare: Floats) -> None:
    """Set to -inf those beyond the margin or the width. Of equals, the first stay."""
    floor, close, width = -np.inf, 0, rules["width"]
    for rank in ranks:
        floor = max(floor, rank - rules["margin"])
    for rank in ranks:
        spare[close] = rank
        close += rank >= floor
    equals = width  # how many may stay at the floor itself
    if close > width:
        floor = _largest(spare[:close], width - 1)
        for rank in spare[:width]:
            equals -= rank > floor
    for place, rank in enumerate(ranks):
        equals -= rank == floor
        if rank < floor or (rank == floor and equals < 0):
            ranks[place] = -np.inf


@compiled
def _largest(values: Floats, place: int) -> float:
    """Hoare's selection: the value at this place in falling order, with all larger before it."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, left, right = values[place], low, high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low = left if right < place else low
        high = right if place < left else high
    return values[place]


@compiled
def _keep(
    prefixes: Records, contexts: Keys, kept: int, states: Records, groups: Records, beam: Records
) -> tuple[int, int]:
    """Make the next beam, and close the gaps among new prefixes. Returns how many of each."""
    old, live = kept, 0
    for group in groups:
        if group["is_kept"] and group["prefix"] >= old:
            _copy(prefixes, contexts, np.int64(group["prefix"]), kept)  # type: ignore[arg-type]
            group["prefix"], kept = kept, kept + 1
    for state in states:
        if state["group"] >= 0:
            beam[live] = state
            beam[live]["prefix"] = groups[state["group"]]["prefix"]
            live += 1
    return live, kept


@compiled
def _finish(
    rules: Rules,
    ngrams: Table,
    prefixes: Records,
    contexts: Keys,
    beam: Records,
    states: Records,
    groups: Records,
    ranks: Floats,
) -> None:
    """Rank the texts, each of which is one group and one state."""
    for group in groups:
        group["total"] = np.inf
    for state in beam:  # leave in `latest` the prefix of each text's worst state
        group, rank = groups[state["group"]], state["score"] + prefixes[state["prefix"]]["added"]
        if rank <= group["total"]:
            group["total"], group["latest"] = rank, state["prefix"]
    for index, group in enumerate(groups):
        added, context = prefixes[group["prefix"]]["words"], contexts[group["prefix"]]
        if rules["has_lm"]:
            if rules["empty_word"] and prefixes[group["latest"]]["partial"] == NOTHING:
                added += _word_score(rules["unknown"], context, rules, ngrams)
            added += rules["weight"] * log10_after(ngrams, context, rules["end"])
        ranks[index] = states[index]["score"] + added


@compiled
def spell(prefixes: Records, prefix: int, pieces: Bytes, starts: Integers, text: Bytes) -> int:
    """Write its labels' pieces at the end of `text`. Returns where they begin."""
    at = len(text)
    while prefix:
        label = prefixes[prefix]["label"]
        for place in range(starts[label + 1] - 1, starts[label] - 1, -1):
            at -= 1
            text[at] = pieces[place]
        prefix = prefixes[prefix]["parent"]
    return at
