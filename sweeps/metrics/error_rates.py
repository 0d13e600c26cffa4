"""WER and CER: the fewest substitutions, deletions and insertions that turn a reference into an
output, for each hundred of the references' words or characters."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from decoding.importing import speech_package
from sweeps.metrics.distinct import DistinctOutputs

KINDS = {"substitutions": "replace", "deletions": "delete", "insertions": "insert"}


def edit_counts(split: Callable[[str], Sequence[str]], outputs: DistinctOutputs) -> np.ndarray:
    """[the three kinds and the reference's length, output], against the closest reference."""
    editops = speech_package("rapidfuzz.distance").Levenshtein.editops

    def count(output: Sequence[str], reference: Sequence[str]) -> list[int]:
        made = Counter(edit[0] for edit in editops(reference, output).as_list())
        return [*(made[tag] for tag in KINDS.values()), len(reference)]

    return np.array(
        [
            min((count(split(text), split(each)) for each in references), key=lambda c: sum(c[:3]))
            for text, references in zip(outputs.texts, outputs.references, strict=True)
        ]
    ).T


def error_rate(sums: np.ndarray) -> np.ndarray:
    return 100 * sums[:3].sum(axis=0) / np.maximum(sums[3], 1)


def rates_by_kind(sums: np.ndarray) -> dict[str, np.ndarray]:
    """They add up to the error rate."""
    return dict(zip(KINDS, 100 * sums[:3] / np.maximum(sums[3], 1), strict=True))


def length_ratio(sums: np.ndarray) -> np.ndarray:
    _, deleted, inserted, wanted = sums
    return (wanted - deleted + inserted) / np.maximum(wanted, 1)
