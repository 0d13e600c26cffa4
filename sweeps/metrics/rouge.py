"""ROUGE's F1 from `rouge-score`, for every script."""

from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import regex

from decoding import InputError
from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.metric import Metric, with_count
from sweeps.metrics.word_splitter import WordSplitter


def _statistics(kind: str, outputs: DistinctOutputs) -> np.ndarray:
    from rouge_score.rouge_scorer import RougeScorer

    @cache
    def split(text: str) -> list[str]:
        # rouge-score's own rule would delete all but a-z and 0-9.
        spaced = " ".join(outputs.tokenizer(text)) if outputs.tokenizer.script else text
        return regex.findall(r"[\p{L}\p{M}\p{N}]+", spaced.lower())

    scorer = RougeScorer([kind], tokenizer=SimpleNamespace(tokenize=split))
    scores = map(scorer.score_multi, outputs.references, outputs.texts)
    return with_count([100.0 * score[kind].fmeasure for score in scores])


def _sign(tokenizer: WordSplitter) -> str:
    try:
        import_module("rouge_score.rouge_scorer")
    except ImportError as error:
        raise InputError("ROUGE needs the rouge extra: pip install rouge-score") from error
    return "rouge-score|f1|stem:no|words:unicode" + tokenizer.split_signature


_rouge = partial(Metric, sign=_sign, ignores=("case", "punctuation"), meaningless=2)
ROUGE = [
    _rouge(f"rouge{n.lower()}", f"ROUGE-{n}", partial(_statistics, f"rouge{n}")) for n in "12L"
]
