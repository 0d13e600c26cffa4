"""Minimum Bayes risk: the sample most like the others (Eikema and Aziz, 2020), by chrF."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from decoding.outputs import Hypothesis


class Consensus:
    """Ranks the first n of one sentence's samples, for any n. Quadratic in the distinct texts."""

    def __init__(self, samples: Sequence[Hypothesis]) -> None:
        from fastchrf import pairwise_chrf  # no other strategy needs it

        self.samples = samples
        texts = list(dict.fromkeys(sample.text for sample in samples))
        self.utility = np.array(pairwise_chrf([texts], [texts])[0])  # [candidate, reference]

    def ranked(self, count: int) -> tuple[Hypothesis, ...]:
        """Distinct texts by expected chrF against all `count` samples; of equals, the earliest."""
        samples = self.samples[:count]
        times = Counter(sample.text for sample in samples)  # in order of first appearance
        first = {sample.text: sample for sample in reversed(samples)}
        expected = (self.utility[: len(times), : len(times)] * list(times.values())).sum(axis=1)
        texts = list(times)
        return tuple(first[texts[index]] for index in np.argsort(-expected, kind="stable"))
