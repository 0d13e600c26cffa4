"""WER and CER: the fewest substitutions, deletions and insertions that turn a reference into an
output, for each hundred of the references' words or characters."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from decoding.imports import speech_package
from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.metric import Metric
from sweeps.metrics.word_splitter import WordSplitter

_KINDS = {"substitutions": "replace", "deletions": "delete", "insertions": "insert"}


def _edit_counts(unit: str, outputs: DistinctOutputs) -> np.ndarray:
    """[the three kinds and the reference's length, output], against the closest reference."""
    editops = speech_package("rapidfuzz.distance").Levenshtein.editops
    split = getattr(outputs.tokenizer.normalizer, unit)

    def count(output: Sequence[str], reference: Sequence[str]) -> list[int]:
        made = Counter(edit[0] for edit in editops(reference, output).as_list())
        return [*(made[tag] for tag in _KINDS.values()), len(reference)]

    return np.array(
        [
            min((count(split(text), split(each)) for each in references), key=lambda c: sum(c[:3]))
            for text, references in zip(outputs.texts, outputs.references, strict=True)
        ]
    ).T


def _error_rate(sums: np.ndarray) -> np.ndarray:
    return 100 * sums[:3].sum(axis=0) / np.maximum(sums[3], 1)


def _rates_by_kind(sums: np.ndarray) -> dict[str, np.ndarray]:
    """They add up to the error rate."""
    return dict(zip(_KINDS, 100 * sums[:3] / np.maximum(sums[3], 1), strict=True))


def _length_ratio(sums: np.ndarray) -> np.ndarray:
    _, deleted, inserted, wanted = sums
    return (wanted - deleted + inserted) / np.maximum(wanted, 1)


def _sign(tokenizer: WordSplitter) -> str:
    speech_package("rapidfuzz")
    tokenizer.normalizer.words("")  # which may import another package
    return tokenizer.normalizer.signature


def _rate(label: str, unit: str, margin: float, meaningless: float) -> Metric:
    return Metric(
        label.lower(),
        label,
        partial(_edit_counts, unit),
        _sign,
        _error_rate,
        direction=-1,
        margin=margin,
        ignores=("case", "punctuation"),
        normalized_unit=unit,
        part_names=tuple(_KINDS),
        parts=_rates_by_kind,
        length_ratio=_length_ratio,
        meaningless=meaningless,
        meaningless_is="that of unrelated text in every cell ({} at best)",
    )


WER = _rate("WER", "words", margin=0.2, meaningless=90)
CER = _rate("CER", "characters", margin=0.1, meaningless=70)
