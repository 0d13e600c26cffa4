"""`Packed`'s product, to the last bit, on weights that stay as they lie. For a few rows."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import compiled, widened
from decoding.kernels.cpu.microkernel import STRETCH
from decoding.kernels.cpu.panels import in_panels
from decoding.kernels.cpu.products import Linear
from decoding.kernels.cpu.vectors import LANES, add_products, load, store, zeros
from decoding.kernels.memory import as_array


class Unpacked(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, torch.zeros(len(weight)) if bias is None else bias

    def convert(self, inputs: Tensor) -> tuple[Tensor, int]:
        return in_panels(inputs, LANES), len(inputs)

    def multiply(self, inputs: tuple[Tensor, int]) -> Tensor:
        panels, rows = inputs  # [panels, depth, LANES]: here a vector holds several rows
        outputs = len(self.weight)
        sums = np.empty((len(panels), outputs + 7, LANES), np.float32)
        total = self.bias.numpy()[:, None]
        for first in range(0, panels.shape[1], STRETCH):
            _sum_stretch(panels.numpy(), as_array(self.weight), first, sums)
            total = total + sums[:, :outputs, :rows]
        return torch.from_numpy(np.ascontiguousarray(np.concatenate(total, axis=1).T[:rows]))


@compiled
def _sum_stretch(panels: NDArray, weight: NDArray, first: int, sums: NDArray) -> None:
    """Eight outputs at a time, so that no sum waits for its last term."""
    last = len(weight) - 1
    for top in range(0, len(weight), 8):
        for panel in range(len(panels)):
            a = b = c = d = e = f = g = h = zeros(LANES, np.float32)
            for place in range(np.uint64(first), np.uint64(min(first + STRETCH, weight.shape[1]))):
                rows = load(panels[panel], np.int64(place) * LANES, LANES)
                a = add_products(a, widened(weight[top, place]), rows)
                b = add_products(b, widened(weight[min(top + 1, last), place]), rows)
                c = add_products(c, widened(weight[min(top + 2, last), place]), rows)
                d = add_products(d, widened(weight[min(top + 3, last), place]), rows)
                e = add_products(e, widened(weight[min(top + 4, last), place]), rows)
                f = add_products(f, widened(weight[min(top + 5, last), place]), rows)
                g = add_products(g, widened(weight[min(top + 6, last), place]), rows)
                h = add_products(h, widened(weight[min(top + 7, last), place]), rows)
            for offset, total in enumerate((a, b, c, d, e, f, g, h)):
                store(sums[panel], (top + offset) * LANES, total)
