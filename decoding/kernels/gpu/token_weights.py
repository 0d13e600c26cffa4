"""Sampling's two passes over a row's scores, in PyTorch's own operations."""

from torch import Tensor
from torch.nn import functional

from decoding.kernels.cpu.token_weights import CHUNK


def best_scores(scores: Tensor, rows: Tensor, size: int) -> Tensor:
    return scores[rows].topk(size).values


def chunk_weights(
    scores: Tensor, rows: Tensor, highest: Tensor, floors: Tensor, temperature: float
) -> Tensor:
    own = scores[rows]
    below = own < floors[:, None]
    weights = own.sub_(highest[:, None]).div_(temperature).exp_().masked_fill_(below, 0)
    return functional.pad(weights, (0, -own.shape[1] % CHUNK)).view(len(rows), -1, CHUNK).sum(dim=2)
