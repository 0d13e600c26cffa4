"""Linear layers whose inputs and results are as narrow as their weights."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from decoding.kernels.cpu import int8
from decoding.kernels.cpu.products import Linear

HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def make_linear(device: str, weight: Tensor, bias: Tensor | None, precision: str) -> Linear:
    dtype = HALVES.get(precision, torch.float32)
    weight = weight.to(device, dtype, copy=True)
    bias = None if bias is None else bias.to(device, dtype, copy=True)
    return int8.make_layer(weight, bias, device) if precision == "int8" else _Dense(weight, bias)


class Whole:
    """The product with the vocabulary, as one tile."""

    def __init__(self, device: str, weight: Tensor, bias: Tensor | None, precision: str) -> None:
        self.tile = len(weight)
        # The fastest products need each row of the result to start at a multiple of 16 bytes.
        missing = -len(weight) % 16
        weight = functional.pad(weight, (0, 0, 0, missing)) if missing else weight
        bias = None if bias is None or not bias.any() else functional.pad(bias, (0, missing))
        self.product = make_linear(device, weight, bias, precision)

    def tiles(self, inputs: Tensor) -> Iterator[Tensor]:
        yield self.product(inputs)[:, : self.tile]


class _Dense(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight.T, bias

    def convert(self, inputs: Tensor) -> Tensor:
        return inputs if inputs.dtype == self.weight.dtype else inputs.to(self.weight.dtype)

    def multiply(self, inputs: Tensor) -> Tensor:
        if self.bias is None:
            return torch.mm(inputs, self.weight)
        return torch.addmm(self.bias, inputs, self.weight)

    def add_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        if self.bias is None and total.dtype == self.weight.dtype:
            return total.addmm_(self.convert(inputs), self.weight)
        return super().add_to(total, inputs)
