"""Exact match and word F1 of short answers, after SQuAD's (Rajpurkar et al., 2016).

SQuAD deletes all ASCII punctuation and no other, so it takes 5 for -5 and counts `。` as an error.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import regex

from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.metric import Metric, with_count

_DASH = regex.compile(r"[\p{Pd}−]")
_THOUSANDS = regex.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_MARK = r"[\p{P}$+<=>^`|~]"
_PUNCTUATION = regex.compile(
    rf"""(?P<of_number>
        (?<=\d) (?: {_MARK}++ | e- ) (?=\d)          # 1.5  1/2  1e-5
      | (?<![\p{{LC}}\d-]) - (?=[\p{{Sc}}(]?\.?\d)   # -5  -$5, but not covid-19
      | (?<![\p{{LC}}\d.]) \. (?=\d)                 # .5
      | \A- (?=[^\s\w-]|\w\b)                        # -x  -√2, but not a list's bullet
      | (?: [<>] | (?<=\w\ ?)\+ ) (?=\ ?\d)          # <5  x+5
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


def _best_scores(
    measure: Callable[[list[str], list[str]], float], outputs: DistinctOutputs
) -> np.ndarray:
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
        if tokenizer.extract.is_built_in:  # x+1 is not x-1
            return float(output == reference)
        # What is all that the reference has cannot be ignored.
        splits = (split for split in (without_articles, words, marks) if split(reference))
        split = next(splits, without_articles)
        if split is marks and "." not in reference:
            output = output.rstrip().removesuffix(".")
        return measure(split(output), split(reference))

    pairs = zip(outputs.texts, outputs.references, strict=True)
    return with_count([100 * max(score(text, each) for each in own) for text, own in pairs])


_answer_metric = partial(
    Metric,
    sign=lambda tokenizer: "norm:answer|refs:best" + tokenizer.split_signature,
    margin=1,  # one question in a hundred
    is_coarse=True,
    ignores=("case", "punctuation"),
    check="that the outputs hold the answer alone: prompt, stop_at and extract can help",
)
EXACT_MATCH = _answer_metric("exact_match", "EM", partial(_best_scores, exact_match), meaningless=1)
F1 = _answer_metric("f1", "F1", partial(_best_scores, f1), meaningless=2)
