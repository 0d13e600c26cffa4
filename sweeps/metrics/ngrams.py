"""Clipped n-gram matches for many outputs at once: the inner loop of BLEU and chrF."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count, pairwise

import numpy as np

Text = str | list[str]  # characters or words

BLOCK_SYMBOLS = 60_000  # small enough for the processor's cache
_SHIFT = 32  # two ids are packed into one int64


def count_matches(
    outputs: Sequence[Text], sentence: np.ndarray, references: Sequence[Sequence[Text]], orders: int
) -> np.ndarray:
    """[order, output]: n-grams matched, each at most as often as one reference holds it.

    `sentence[output]` is ascending, and indexes `references[reference][sentence]`.
    """
    ends = np.cumsum(lengths(outputs) + 1)
    cuts = np.unique([*np.searchsorted(ends, range(0, ends[-1], BLOCK_SYMBOLS)), len(outputs)])
    blocks = []
    for start, end in pairwise(cuts):
        first, last = sentence[start], sentence[end - 1]
        own = [reference[first : last + 1] for reference in references]
        blocks.append(_count_block(outputs[start:end], sentence[start:end] - first, own, orders))
    return np.concatenate(blocks, axis=1)


def count_ngrams(texts: Sequence[Text], orders: int) -> np.ndarray:
    """[order, text]"""
    return np.maximum(lengths(texts) - np.arange(orders)[:, None], 0)


def lengths(texts: Sequence[Text]) -> np.ndarray:
    return np.fromiter(map(len, texts), np.int64, len(texts))


def _count_block(
    outputs: Sequence[Text], sentence: np.ndarray, references: list[Sequence[Text]], orders: int
) -> np.ndarray:
    """Grow every n-gram by one symbol per order, and drop those that no reference holds.

    A gram's id is its rank among the references' grams of that order. The empty gram's id is
    its sentence, so grams of different sentences never meet.
    """
    sentences = len(references[0])
    texts = [*chain(*references), *outputs]
    first_output = len(texts) - len(outputs)
    symbols, sizes = _symbols(texts), lengths(texts)
    text = np.repeat(np.arange(len(texts)), sizes)  # [symbol]
    text_end = np.cumsum(sizes)[text]
    gram = np.concatenate([np.arange(first_output) % sentences, sentence])[text]
    position = np.arange(len(symbols))  # of the symbol that each gram takes next

    matches = np.zeros((orders, len(outputs)), np.int64)
    for order in range(orders):
        keys = gram << _SHIFT | symbols[position]
        split = np.searchsorted(text, first_output)
        known = np.unique(keys[:split], return_counts=True)[0]  # sorts; without counts it hashes
        if not len(known):
            break
        gram = np.searchsorted(known, keys).clip(max=len(known) - 1)
        found = known[gram] == keys

        pairs, counts = np.unique((text << _SHIFT | gram)[found], return_counts=True)
        pair_text, pair_gram = pairs >> _SHIFT, pairs & (1 << _SHIFT) - 1
        split = np.searchsorted(pair_text, first_output)
        allowed = np.zeros(len(known), np.int64)
        np.maximum.at(allowed, pair_gram[:split], counts[:split])
        clipped = np.minimum(counts[split:], allowed[pair_gram[split:]])
        matches[order] = np.bincount(pair_text[split:] - first_output, clipped, len(outputs))

        grows = np.flatnonzero(found & (position + 1 < text_end))
        gram, text, text_end = gram[grows], text[grows], text_end[grows]
        position = position[grows] + 1
    return matches


def _symbols(texts: list[Text]) -> np.ndarray:
    if isinstance(texts[0], str):
        joined = "".join(texts)  # type: ignore[arg-type]
        return np.frombuffer(joined.encode("utf-32-le"), "<u4").astype(np.int64)
    ids: dict[str, int] = defaultdict(count().__next__)
    return np.fromiter(map(ids.__getitem__, chain.from_iterable(texts)), np.int64)
