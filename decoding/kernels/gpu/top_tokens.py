"""A `Summary` of scores that are on a GPU. Nothing else of a beam's step leaves the device."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from decoding.kernels.gpu.turns import to_host
from decoding.kernels.memory import to_device
from decoding.kernels.top_tokens import Summary, with_the_rest_apart
from decoding.protocol import Indices


def summarize(
    best_tokens: Callable[[Tensor, int], Tensor],
    tiles: Iterable[Tensor],
    named: Indices,
    size: int,
) -> Summary:
    table = to_host(_table(best_tokens, tiles, np.where(named < 0, named[:, :1], named), size))
    values, log_sums, best = np.split(table, [-size - 1, -size], axis=1)
    values = values.astype(np.float64)
    values[:, -1] += log_sums[:, 0]
    values[:, : named.shape[1]][named < 0] = -np.inf
    tokens = np.hstack([named, best.astype(np.int64)])
    return with_the_rest_apart(Summary(tokens, values), size)


def _table(
    best_tokens: Callable[[Tensor, int], Tensor], tiles: Iterable[Tensor], named: Indices, size: int
) -> Tensor:
    """The scores are freed on return, so the other batch's step can use the same memory."""
    [scores] = tiles
    columns = to_device(named, scores.device)
    of_named = scores.gather(1, columns)
    scores.scatter_(1, columns, -torch.inf)
    return torch.cat([of_named.float(), best_tokens(scores, size)], dim=1)
