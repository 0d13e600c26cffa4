"""A linear layer after a ReLU, skipping the inputs that are zero: 95% of them in T5."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import compiled
from decoding.kernels.cpu.panels import in_panels
from decoding.kernels.cpu.products import Linear, float_product, narrowest
from decoding.kernels.cpu.vectors import LANES, add_products, list_above, load, prefetch, store
from decoding.kernels.memory import as_array, empty

_DENSEST = 0.2  # beyond this share of active inputs, the dense product is faster
_PANEL = 8 * LANES  # outputs, whose weights stay in the cache from row to row


class AfterRelu(Linear):
    """Float32, on a CPU."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.outputs, self.panels = len(weight), in_panels(narrowest(weight), _PANEL)
        self.bias = torch.zeros(len(self.panels) * _PANEL)
        if bias is not None:
            self.bias[: len(bias)] = bias

    @cached_property
    def dense(self) -> Linear:
        """Packed only if some input needs it."""
        weight = self.panels.transpose(1, 2).flatten(0, 1)
        return float_product(weight[: self.outputs], self.bias[: self.outputs])

    def multiply(self, inputs: Tensor) -> Tensor:
        rows, width = inputs.shape
        room = int(rows * width * _DENSEST) + width
        starts = np.empty(rows + 1, np.int64)
        active = np.empty(room, np.int32), np.empty(room, np.float32)
        if not _gather_positive(inputs.contiguous().numpy(), starts, *active):
            return self.dense(inputs.relu_())
        outputs = empty(rows, self.bias.shape[0])
        _multiply(starts, *active, as_array(self.panels), self.bias.numpy(), outputs.numpy())
        return outputs[:, : self.outputs] if self.outputs % _PANEL else outputs


@compiled
def _gather_positive(inputs: NDArray, starts: NDArray, places: NDArray, values: NDArray) -> bool:
    """Returns whether there was room."""
    starts[0] = 0
    for row in range(len(inputs)):
        if starts[row] + inputs.shape[1] > len(places):
            return False
        starts[row + 1] = list_above(inputs[row], 0, places, starts[row])
        for active in range(starts[row], starts[row + 1]):
            values[active] = inputs[row, places[active]]
    return True


@compiled
def _multiply(
    starts: NDArray,
    places: NDArray,
    values: NDArray,
    panels: NDArray,
    bias: NDArray,
    out: NDArray,
) -> None:
    width, last = panels.shape[1], starts[-1] - 1
    for panel in range(len(panels)):
        for row in range(len(out)):
            total = load(bias, panel * _PANEL, _PANEL)
            for active in range(starts[row], starts[row + 1]):
                soon = (panel * width + places[min(active + 16, last)]) * _PANEL
                for offset in range(0, _PANEL, 32):
                    prefetch(panels, soon + offset)
                weights = load(panels, (panel * width + places[active]) * _PANEL, _PANEL)
                total = add_products(total, values[active], weights)
            store(out, row * out.shape[1] + panel * _PANEL, total)
