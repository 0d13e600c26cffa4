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

    def plain(text: str) -> str:
        if outputs.tokenizer.script:  # it puts no spaces between words
            text = " ".join(outputs.tokenizer(text.translate(_WITHOUT_PUNCTUATION)))
        return text.lower().translate(_WITHOUT_PUNCTUATION)

    def score(output: str, reference: str) -> float:
        # Without its articles, the choice "A" would equal an empty output.
        if reference.strip() and not _without_articles(reference):
            return measure(output.split(), reference.split())
        return measure(_without_articles(output), _without_articles(reference))

    return [
        100 * max(score(plain(text), plain(reference)) for reference in references)
        for text, references in zip(outputs.texts, outputs.references, strict=True)
    ]


def _without_articles(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text).split()
