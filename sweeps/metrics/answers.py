"""Exact match and word F1 of short answers, as SQuAD defines them (Rajpurkar et al., 2016)."""

import re
import string
from collections import Counter
from collections.abc import Callable

from sweeps.metrics.distinct import DistinctOutputs

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(a|an|the)\b")


def exact_match(output: list[str], reference: list[str]) -> float:
    return float(output == reference)


def f1(output: list[str], reference: list[str]) -> float:
    if not (output and reference):
        return exact_match(output, reference)
    shared = (Counter(output) & Counter(reference)).total()
    return 2 * shared / (len(output) + len(reference))


def best_scores(
    measure: Callable[[list[str], list[str]], float], outputs: DistinctOutputs
) -> list[float]:
    """Out of 100, each against the reference that suits it best."""

    def words(text: str) -> list[str]:
        if outputs.tokenizer.script:  # it puts no spaces between words
            text = " ".join(outputs.tokenizer(text.translate(_WITHOUT_PUNCTUATION)))
        return _ARTICLE.sub(" ", text.lower().translate(_WITHOUT_PUNCTUATION)).split()

    return [
        100 * max(measure(words(text), words(reference)) for reference in references)
        for text, references in zip(outputs.texts, outputs.references, strict=True)
    ]
