"""RMS normalization, which PyTorch computes in several passes on a CPU."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from decoding.kernels.compiled import vectorized


def rms_norm(hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if not hidden.is_cpu:
        return functional.rms_norm(hidden, list(weight.shape), weight, epsilon)
    normalized = torch.empty_like(hidden)
    _rms_norm(hidden.numpy(), weight.numpy(), epsilon, normalized.numpy())
    return normalized


@vectorized
def _rms_norm(hidden: NDArray, weight: NDArray, epsilon: float, out: NDArray) -> None:
    for row in range(len(hidden)):
        squares = np.float32(0)
        for i in range(len(weight)):
            squares += hidden[row, i] * hidden[row, i]
        scale = np.float32(1 / np.sqrt(squares / len(weight) + epsilon))
        for i in range(len(weight)):
            out[row, i] = hidden[row, i] * scale * weight[i]
