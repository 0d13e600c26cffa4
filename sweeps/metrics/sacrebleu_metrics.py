"""sacreBLEU's BLEU, chrF and TER, computed on arrays."""

import string
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.metric import Metric
from sweeps.metrics.ngrams import Text, count_matches, count_ngrams, lengths
from sweeps.metrics.word_splitter import UNSPACED, WordSplitter


def _bleu_statistics(outputs: DistinctOutputs) -> np.ndarray:
    """Matches for 4 orders, n-grams for 4 orders, and the closest reference's length."""
    references = outputs.reference_tokens
    totals = count_ngrams(outputs.tokens, 4)
    # Sorted, so that of two equally close references the shorter wins. [reference, output]
    sizes = np.sort([lengths(reference) for reference in references], axis=0)[:, outputs.sentence]
    closest = np.take_along_axis(sizes, abs(sizes - totals[0]).argmin(axis=0)[None], axis=0)
    matches = count_matches(outputs.tokens, outputs.sentence, references, 4)
    return np.concatenate([matches, totals, closest])


def _bleu(sums: np.ndarray) -> np.ndarray:
    matches, totals, reference_length = sums[:4], sums[4:8], sums[8]
    if matches[3].min() == 0:  # each order without a match counts half as much as the one before
        smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=0))
        matches = smoothed * ((matches[0] > 0) & (totals[3] > 0))
        totals = np.maximum(totals, 1)
    brevity = np.exp(np.minimum(1 - reference_length / totals[0], 0))
    return 100 * brevity * np.sqrt(np.sqrt(matches.prod(axis=0) / totals.prod(axis=0)))


def length_ratio(bleu_sums: np.ndarray) -> np.ndarray:
    """Output tokens over reference tokens, as sacreBLEU prints it."""
    return bleu_sums[4] / np.maximum(bleu_sums[8], 1)


def _chrf_statistics(word_orders: int, outputs: DistinctOutputs) -> np.ndarray:
    """Matches, output n-grams and reference n-grams by order, against the best reference."""
    levels: list[tuple[Callable[[str], Text], int]] = [(lambda text: "".join(text.split()), 6)]
    if word_orders:
        levels.append((_chrf_words, word_orders))
    counts = []  # [level][3, order, reference, output]
    for split, orders in levels:
        texts = [split(text) for text in outputs.texts]
        totals = count_ngrams(texts, orders)
        by_reference = []
        for lines in outputs.reference_lines:
            reference = [split(line) for line in lines]
            wanted = count_ngrams(reference, orders)[:, outputs.sentence]
            matches = count_matches(texts, outputs.sentence, [reference], orders)
            by_reference.append([matches, totals * (wanted > 0), wanted])
        counts.append(np.stack(by_reference, axis=2))
    candidates = np.concatenate(np.concatenate(counts, axis=1))  # [statistic, reference, output]
    return candidates[:, _chrf(candidates).argmax(axis=0), np.arange(len(outputs.texts))]


def _chrf_words(text: str) -> list[str]:
    """chrF++ splits one punctuation mark from a word's end, or else from its start."""
    words: list[str] = []
    for word in text.split():
        cut = -1 if word[-1] in string.punctuation else int(word[0] in string.punctuation)
        words += filter(None, (word[:cut], word[cut:]))
    return words


def _chrf(sums: np.ndarray) -> np.ndarray:
    matches, totals, wanted = sums.reshape(3, -1, *sums.shape[1:])
    orders = len(totals)
    if totals.min() == 0:  # an order that either side lacks is left out of the average
        orders = np.maximum(np.count_nonzero(totals, axis=0), 1)
        totals, wanted = np.maximum(totals, 1), np.maximum(wanted, 1)
    precision = (matches / totals).sum(axis=0) / orders
    recall = (matches / wanted).sum(axis=0) / orders
    return 100 * (5 * precision * recall / np.maximum(4 * precision + recall, 1e-300))


def _chrf_metric(word_orders: int) -> Metric:
    def sign(tokenizer: WordSplitter) -> str:
        from sacrebleu.metrics import CHRF

        blank = tokenizer.blank_references
        chrf = CHRF(word_order=word_orders, lowercase=tokenizer.lowercase, references=blank)
        return str(chrf.get_signature())

    label, statistics = "chrF" + "+" * word_orders, partial(_chrf_statistics, word_orders)
    return Metric(label.lower(), label, statistics, sign, _chrf, meaningless=10)


def _ter_scorer(tokenizer: WordSplitter) -> Any:
    from sacrebleu.metrics import TER

    cjk = tokenizer.script not in (None, UNSPACED)  # its support for Asian text is for no other
    return TER(normalized=cjk, asian_support=cjk, references=tokenizer.blank_references)


def _ter_signature(tokenizer: WordSplitter) -> str:
    split = tokenizer.split_signature * (tokenizer.script == UNSPACED)
    return f"{_ter_scorer(tokenizer).get_signature()}{split}"


def _ter_statistics(outputs: DistinctOutputs) -> np.ndarray:
    tokenizer = outputs.tokenizer

    def words(text: str) -> str:
        return " ".join(tokenizer(text)) if tokenizer.script == UNSPACED else text

    references = (list(map(words, each)) for each in outputs.references)
    scores = map(_ter_scorer(tokenizer).sentence_score, map(words, outputs.texts), references)
    return np.array([(score.num_edits, score.ref_length) for score in scores]).T


def _ter(sums: np.ndarray) -> np.ndarray:
    edits, reference_length = sums
    has_words = reference_length > 1e-9
    return 100 * np.where(has_words, edits / np.where(has_words, reference_length, 1), edits > 0)


BLEU = Metric(
    "bleu",
    "BLEU",
    _bleu_statistics,
    lambda tokenizer: tokenizer.bleu_signature,
    _bleu,
    length_ratio=length_ratio,
    meaningless=2,
)
CHRF, CHRF_PLUS_PLUS = _chrf_metric(0), _chrf_metric(2)
TER = Metric(
    "ter",
    "TER",
    _ter_statistics,
    _ter_signature,
    _ter,
    direction=-1,
    ignores=("case", "tokenize"),
    meaningless=98,
    meaningless_is="no better in any cell ({} at best) than with no output",
)
