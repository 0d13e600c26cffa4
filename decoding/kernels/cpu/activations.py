"""Activation functions, which may overwrite their input."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from decoding.kernels.compiled import exp, vectorized


def _silu(inputs: Tensor) -> Tensor:
    _times_sigmoid(inputs.view(-1).numpy(), np.float32(1), np.float32(0))
    return inputs


def _gelu_tanh(inputs: Tensor) -> Tensor:
    slope = math.sqrt(8 / math.pi)  # (1 + tanh(z)) / 2 is sigmoid(2z)
    _times_sigmoid(inputs.view(-1).numpy(), np.float32(slope), np.float32(0.044715 * slope))
    return inputs


@vectorized
def _times_sigmoid(values: NDArray, linear: np.float32, cubic: np.float32) -> None:
    for i in range(len(values)):
        x = values[i]
        # Past 40 the result is nothing, and would lead on to slow denormal numbers.
        values[i] = x / (np.float32(1) + exp(min(-x * (linear + cubic * x * x), np.float32(40))))


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": functional.gelu,
    "gelu_tanh": _gelu_tanh,
    "silu": _silu,
}
