"""The order in which sentences start, and how many start first."""

from collections.abc import Sequence

from decoding.protocol import Source
from decoding.settings import Settings

_SMALLEST_ROUND = 16
_ROUND_SHARE = 1 / 8  # of the sentences before it


def starting_order(sources: Sequence[Source], in_order: bool) -> list[int]:
    """Longest first, so that short sentences fill the gaps at the end.

    `in_order` sorts only within rounds of consecutive sources. The rounds grow, so that the last
    one still has sentences enough for those gaps, and a round starts while the one before it runs.
    """
    order: list[int] = []
    while (start := len(order)) < len(sources):
        size = max(_SMALLEST_ROUND, int(start * _ROUND_SHARE)) if in_order else len(sources)
        members = range(start, min(start + size, len(sources)))
        order += sorted(members, key=lambda index: -sources[index].size)
    return order


def first_batch(cells: Sequence[Settings], rows_per_sentence: float, rows: int) -> int:
    """Few enough sentences to end within seconds, where a full batch has `rows` rows.

    A batch's sentences end at about the same time, and under thousands of cells a full one
    takes minutes.
    """
    hypotheses = sum(cell.beam_size for cell in cells)
    return max(2, int(min(rows / 4 / rows_per_sentence, 4 * rows / hypotheses)))
