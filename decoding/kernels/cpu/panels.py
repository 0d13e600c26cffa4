"""Weights laid out for `microkernel`."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from decoding.kernels.cpu import microkernel, winograd
from decoding.kernels.cpu.microkernel import INT8_TO_FIXED, PAIRS, PANEL
from decoding.kernels.cpu.threads import in_threads, threads_for
from decoding.kernels.memory import empty


class Panels:
    """`weight` is [outputs, depth], and `columns` [1 or 3, outputs], as a job describes them."""

    size, compiled = PANEL, staticmethod(microkernel.kernel)

    def __init__(self, kind: int, weight: Tensor, columns: Tensor) -> None:
        self.outputs, self.depth = weight.shape
        self.weight = in_panels(weight, self.size)
        self.columns = in_panels(columns.T.float(), self.size)
        self.panels = len(self.weight)
        self.reads = torch.int32 if kind >= PAIRS else torch.float32
        self.writes = np.int16 if kind == INT8_TO_FIXED else np.float32
        self.kernel = self.compiled(kind).ctypes

    def multiply(self, inputs: Tensor, ranges: Tensor | None = None) -> Tensor:
        outputs = self.multiply_padded(inputs, ranges)
        return outputs[:, : self.outputs].contiguous() if self.outputs % self.size else outputs

    def multiply_padded(self, inputs: Tensor, ranges: Tensor | None = None) -> Tensor:
        outputs = empty(inputs.shape[0], self.panels * self.size, self.writes)
        self._run(outputs, False, inputs, ranges)
        return outputs

    def add_to(self, total: Tensor, inputs: Tensor, ranges: Tensor | None = None) -> Tensor:
        fits = total.shape == (inputs.shape[0], self.panels * self.size)
        if not (fits and total.dtype == torch.float32 and total.is_contiguous()):
            return total.add_(self.multiply(inputs, ranges))
        self._run(total, True, inputs, ranges)
        return total

    def _run(self, outputs: Tensor, adds: bool, inputs: Tensor, ranges: Tensor | None) -> None:
        rows, depth = inputs.shape
        if depth != self.depth or inputs.dtype != self.reads or not inputs.is_cpu:
            raise ValueError(f"Cannot multiply {inputs.dtype} {inputs.shape} by these weights.")
        if not rows:
            return
        inputs = inputs.contiguous()
        parts = threads_for(max(rows, 8) * depth * self.outputs)  # few rows still read all weights
        in_threads(
            self.kernel,
            parts,
            *(adds, rows, depth, self.panels),
            *(inputs.data_ptr(), self.weight.data_ptr(), self.columns.data_ptr()),
            *(self._extra(ranges, parts), outputs.data_ptr()),
        )

    def _extra(self, ranges: Tensor | None, parts: int) -> int:
        return 0 if ranges is None else ranges.data_ptr()


class WinogradPanels(Panels):
    size, compiled = winograd.PANEL, staticmethod(winograd.kernel)

    def __init__(self, kind: int, weight: Tensor, columns: Tensor) -> None:
        super().__init__(kind, weight, winograd.columns(weight, *columns))

    def _extra(self, ranges: Tensor | None, parts: int) -> int:
        return winograd.scratch(parts).data_ptr()


def in_panels(weight: Tensor, size: int) -> Tensor:
    """A copy of [outputs, depth] as [panels, depth, size], filled up with zeros."""
    if missing := -len(weight) % size:
        weight = functional.pad(weight, (0, 0, 0, missing))
    return weight.unflatten(0, (-1, size)).mT.clone(memory_format=torch.contiguous_format)
