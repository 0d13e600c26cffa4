"""A linear layer after a ReLU, skipping the inputs that are zero: 95% of them in T5."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from decoding.kernels.compiled import compiled
from decoding.kernels.linear import make_linear
from decoding.kernels.products import Linear

_DENSEST = 0.12  # beyond this share of active inputs, the dense product is faster on some CPUs


class AfterRelu(Linear):
    """Float32, on a CPU."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.by_input = weight.T.clone(memory_format=torch.contiguous_format).float()
        self.bias = None if bias is None else bias.clone().float()

    @cached_property
    def dense(self) -> Linear:
        """Packed only if some input needs it."""
        return make_linear(self.by_input.T, self.bias, "fp32")

    def multiply(self, inputs: Tensor) -> Tensor:
        room = int(inputs.numel() * _DENSEST) + inputs.shape[1]
        columns, values = np.empty(room, np.int32), np.empty(room, np.float32)
        starts = np.empty(len(inputs), np.int32)
        count = _gather_positive(inputs.numpy(), starts, columns, values)
        if count < 0:
            return self.dense(inputs.relu_())
        outputs = functional.embedding_bag(
            torch.from_numpy(columns[:count]),
            self.by_input,
            torch.from_numpy(starts),
            mode="sum",
            per_sample_weights=torch.from_numpy(values[:count]),
        )
        return outputs if self.bias is None else outputs.add_(self.bias)


@compiled
def _gather_positive(inputs: NDArray, starts: NDArray, columns: NDArray, values: NDArray) -> int:
    """How many inputs are positive, or -1 if they do not fit."""
    count = np.uint64(0)
    for row in range(len(inputs)):
        if count + inputs.shape[1] > len(values):
            return -1
        starts[row] = count
        for column in range(inputs.shape[1]):  # no branch: it would be mispredicted
            columns[count] = column
            count += np.uint64(not inputs[row, column] <= 0)  # NaN is passed on
        for place in range(starts[row], np.int64(count)):
            values[place] = inputs[row, columns[place]]
    return np.int64(count).item()
