"""Layer and RMS normalization, which PyTorch computes in several passes on a CPU."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import vectorized
from decoding.kernels.memory import empty


class Norm(NamedTuple):
    weight: Tensor
    bias: Tensor
    epsilon: float
    centered: bool  # RMS normalization is the one that is not, and its bias is zero
    dtype: torch.dtype = torch.float32  # of the result


def normalize(hidden: Tensor, norm: Norm) -> Tensor:
    weight, bias, epsilon, centered, _ = norm
    out = empty(*hidden.shape)
    _normalize(hidden.numpy(), weight.numpy(), bias.numpy(), epsilon, centered, out.numpy())
    return out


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
