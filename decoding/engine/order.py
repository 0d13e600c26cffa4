"""The order in which sentences start, and how many start first."""

from collections.abc import Sequence

from decoding.protocol import Source
from decoding.settings import Settings

_SMALLEST_ROUND = 16
# A round's size, as a multiple of the sentences before it. A network that cannot admit sources
# midway pads them to one length, which only large sorted rounds make cheap.
_ROUND_SHARE, _PADDED_ROUND_SHARE = 1 / 8, 3


def starting_order(sources: Sequence[Source], in_order: bool, admits_midway: bool) -> list[int]:
    """Longest first, so that short sentences fill the gaps at the end.

    `in_order` sorts only within rounds of consecutive sources. The rounds grow, so that the last
    one still has sentences enough for those gaps, and a round starts while the one before it runs.
    """
    order: list[int] = []
    share = _ROUND_SHARE if admits_midway else _PADDED_ROUND_SHARE
    while (start := len(order)) < len(sources):
        size = max(_SMALLEST_ROUND, int(start * share)) if in_order else len(sources)
        members = range(start, min(start + size, len(sources)))
        order += sorted(members, key=lambda index: -sources[index].size)
    return order


def first_batch(
    cells: Sequence[Settings], rows_per_sentence: float, rows: int, admits_midway: bool
) -> int:
    """Few enough sentences to end within seconds, where a full batch has `rows` rows.

    A batch's sentences end at about the same time, and under thousands of cells a full one
    takes minutes.
    """
    sentences = 4 * rows / sum(cell.beam_size for cell in cells)
    if admits_midway:  # then a small start costs no further batch
        sentences = min(sentences, rows / 4 / rows_per_sentence)
    return max(2, int(sentences))
