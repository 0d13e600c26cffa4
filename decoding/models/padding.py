"""Batching for models that run their own forward pass."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from decoding.protocol import Batch, Indices, Source


def padded(
    sources: Sequence[Source], pad: int, device: str, left: bool = False
) -> tuple[Tensor, Tensor]:
    """Tokens and a mask that is 1 on the real ones, both [sources, longest]."""
    lengths = np.array([len(source.tokens) for source in sources])
    real = np.arange(lengths.max()) < lengths[:, None]
    real = real[:, ::-1] if left else real
    tokens = np.full(real.shape, pad, dtype=np.int64)
    tokens[real] = [token for source in sources for token in source.tokens]
    return torch.as_tensor(tokens).to(device), torch.as_tensor(real.astype(np.int64)).to(device)


class UnpaddedBatch:
    """One inner batch for each run of equally long sources, for a model that padding may change."""

    def __init__(self, new_batch: Callable[[], Batch[Tensor]]) -> None:
        self._new_batch = new_batch
        self._batches: list[Batch[Tensor]] = []
        self._starts = np.zeros(1, dtype=np.int64)  # each batch's first row, then the total

    def step(self, parents: Indices, tokens: Indices, admitted: Sequence[Source]) -> Tensor:
        cuts = np.searchsorted(parents, self._starts)
        scores = {
            batch: batch.step(parents[begin:end] - start, tokens[begin:end], ())
            for batch, start, begin, end in zip(
                self._batches, self._starts, cuts, cuts[1:], strict=False
            )
            if end > begin
        }
        for _, alike in groupby(admitted, key=lambda source: len(source.tokens)):
            batch = self._new_batch()
            scores[batch] = batch.step(parents[:0], tokens[:0], list(alike))
        self._batches = list(scores)
        self._starts = np.cumsum([0, *map(len, scores.values())])
        return torch.cat(list(scores.values()))
