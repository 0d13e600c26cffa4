"""A `Summary` of scores that are on a GPU. Nothing else of a beam's step leaves the device."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from decoding.kernels.gpu.turns import to_host
from decoding.kernels.memory import to_device
from decoding.kernels.summary import Summary, with_the_rest_apart


def summarize(
    best_tokens: Callable[[Tensor, int], Tensor],
    tiles: Iterable[Tensor],
    rows: int,
    special: tuple[int, ...],
    size: int,
) -> Summary:
    [scores] = tiles
    named = np.array(special, np.int64)
    columns = to_device(named, scores.device).expand(rows, -1)
    of_named = scores.gather(1, columns)
    scores.scatter_(1, columns, -torch.inf)
    table = to_host(torch.cat([of_named.float(), best_tokens(scores, size)], dim=1))
    values, log_sums, best = np.split(table, [-size - 1, -size], axis=1)
    values = values.astype(np.float64)
    values[:, -1] += log_sums[:, 0]
    tokens = np.hstack([np.broadcast_to(named, of_named.shape), best.astype(np.int64)])
    return with_the_rest_apart(Summary(tokens, values), size)
