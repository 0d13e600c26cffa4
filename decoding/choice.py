"""Ways to rank one input's candidates. Each gives their places, the best first.

A text is ranked once, at its first place, and the earliest wins a tie.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def by_scores(texts: Sequence[str], scores: Sequence[float]) -> list[int]:
    best: dict[str, int] = {}
    for place in sorted(range(len(texts)), key=lambda place: -scores[place]):
        best.setdefault(texts[place], place)
    return list(best.values())


def by_votes(answers: Sequence[str]) -> list[int]:
    """Empty answers do not vote."""
    answers = [answer.strip() for answer in answers]
    votes = Counter(filter(None, answers))
    return by_scores(answers, [votes[answer] for answer in answers])


def by_utility(texts: Sequence[str], utility: NDArray[np.float64]) -> list[int]:
    """Minimum Bayes risk: the text most like all of them (Eikema and Aziz, 2020).

    `utility` is [candidate, reference], over the distinct texts of this pool or a larger one.
    """
    times = Counter(texts)  # in order of first appearance
    totals = (utility[: len(times), : len(times)] * list(times.values())).sum(axis=1)
    expected = dict(zip(times, totals.tolist(), strict=True))
    return by_scores(texts, [expected[text] for text in texts])


def widest(pools: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """For each, the one of these that begins with it and whose utilities it can share."""
    covers, cover = {}, tuple[str, ...]()
    for pool in sorted(set(pools), reverse=True):
        cover = covers[pool] = cover if cover[: len(pool)] == pool else pool
    return [covers[pool] for pool in pools]


def chrf_utility(distinct: Sequence[str]) -> NDArray[np.float64]:
    from fastchrf import pairwise_chrf  # no other strategy needs it

    return np.array(pairwise_chrf([list(distinct)], [list(distinct)])[0])
