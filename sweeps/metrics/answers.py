"""Exact match and word F1 of short answers, after SQuAD's (Rajpurkar et al., 2016).

SQuAD deletes all ASCII punctuation and no other, so it takes 5 for -5 and counts `。` as an error.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache

import regex

from sweeps.metrics.distinct import DistinctOutputs

_DASH = regex.compile(r"[\p{Pd}−]")
_THOUSANDS = regex.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_MARK = r"[\p{P}$+<=>^`|~]"
_PUNCTUATION = regex.compile(
    rf"""(?P<of_number>
        (?<=\d) (?: {_MARK}++ | e- ) (?=\d)          # 1.5  1/2  1e-5
      | (?<![\p{{LC}}\d-]) - (?=[\p{{Sc}}(]?\.?\d)   # -5  -$5, but not covid-19
      | (?<![\p{{LC}}\d.]) \. (?=\d)                 # .5
    ) | {_MARK}""",
    regex.VERBOSE,
)
_ARTICLE = regex.compile(r"\b(an|the|a(?=\s+\S\S))\b")  # not the letter in "a c" or "vitamin a"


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
    tokenizer = outputs.tokenizer

    def words(text: str) -> list[str]:
        text = _THOUSANDS.sub("", _DASH.sub("-", text.lower()))
        text = _PUNCTUATION.sub(r"\g<of_number>", text)
        return tokenizer(text) if tokenizer.script else text.split()

    @cache
    def without_articles(text: str) -> list[str]:
        may_be_english = tokenizer.language in (None, "en")
        return _ARTICLE.sub(" ", " ".join(words(text))).split() if may_be_english else words(text)

    def marks(text: str) -> list[str]:
        return list("".join(text.split()))

    def score(output: str, reference: str) -> float:
        # What is all that the reference has cannot be ignored.
        splits = (split for split in (without_articles, words, marks) if split(reference))
        split = next(splits, without_articles)
        if split is marks and "." not in reference:
            output = output.rstrip().removesuffix(".")
        return measure(split(output), split(reference))

    return [
        100 * max(score(text, reference) for reference in references)
        for text, references in zip(outputs.texts, outputs.references, strict=True)
    ]
