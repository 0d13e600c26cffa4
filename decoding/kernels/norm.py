"""Layer and RMS normalization, which PyTorch computes in several passes on a CPU."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from decoding.kernels.compiled import vectorized


def normalize(
    hidden: Tensor, weight: Tensor, bias: Tensor, epsilon: float, centered: bool
) -> Tensor:
    """RMS normalization is the one that is not `centered`, and has no bias."""
    if hidden.is_cpu:
        out = torch.empty_like(hidden)
        _normalize(hidden.numpy(), weight.numpy(), bias.numpy(), epsilon, centered, out.numpy())
        return out
    if centered:
        return functional.layer_norm(hidden, list(weight.shape), weight, bias, epsilon)
    return functional.rms_norm(hidden, list(weight.shape), weight, epsilon)


@vectorized
def _normalize(
    hidden: NDArray, weight: NDArray, bias: NDArray, epsilon: float, centered: bool, out: NDArray
) -> None:
    for row in range(len(hidden)):
        mean = squares = np.float32(0)
        for i in range(len(weight) * centered):
            mean += hidden[row, i]
        mean /= np.float32(len(weight))
        for i in range(len(weight)):
            squares += (hidden[row, i] - mean) * (hidden[row, i] - mean)
        scale = np.float32(1 / np.sqrt(squares / len(weight) + epsilon))
        for i in range(len(weight)):
            out[row, i] = (hidden[row, i] - mean) * scale * weight[i] + bias[i]
