"""The outputs' mean length, which every sweep reports."""

import numpy as np

from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.metric import Metric, with_count
from sweeps.metrics.ngrams import lengths
from sweeps.metrics.word_splitter import WordSplitter


def _statistics(outputs: DistinctOutputs) -> np.ndarray:
    if outputs.tokenizer.extract.name:  # the whole text's, and not the answer's
        return with_count(list(map(outputs.tokenizer.length, outputs.written)))
    if outputs.tokenizer.task.normalizes_words:
        return with_count(list(map(outputs.tokenizer.length, outputs.texts)))
    return with_count(lengths(outputs.tokens))  # which BLEU has split already


def _sign(tokenizer: WordSplitter) -> str:
    is_normalized = tokenizer.task.normalizes_words
    return tokenizer.normalizer.signature if is_normalized else f"tok:{tokenizer.name}"


MEAN_LENGTH = Metric(
    "mean_length", "length", _statistics, _sign, needs_references=False, direction=0, span=None
)
