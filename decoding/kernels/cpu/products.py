"""Floating-point matrix products on a CPU."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from decoding.kernels.compiled import cpu_has
from decoding.kernels.cpu import microkernel, winograd
from decoding.kernels.cpu.panels import Panels, WinogradPanels

_KINDS = {
    torch.float32: microkernel.FLOAT32,
    torch.float16: microkernel.FLOAT16,
    torch.bfloat16: microkernel.BFLOAT16,
}


class Linear(ABC):
    """Made from a weight [out, in], which it converts and lays out once."""

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.multiply(self.convert(inputs))

    def add_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        """May overwrite `total`."""
        return total.add_(self(inputs))

    def convert(self, inputs: Tensor) -> Any:
        """The part of the work that layers of one kind can share."""
        return inputs

    @abstractmethod
    def multiply(self, inputs: Any) -> Tensor: ...


def float_product(weight: Tensor, bias: Tensor | None) -> Linear:
    """In float32. On other processors than x86, PyTorch's library may have more than vectors."""
    if not cpu_has("avx2"):
        return Plain(weight.float(), bias)
    return Packed(narrowest(weight), bias, WinogradPanels if winograd.PAYS else Panels)


def narrowest(weight: Tensor) -> Tensor:
    """In 16 bits, which halves the reading, if that changes less than float32's own rounding."""
    if not cpu_has("f16c"):
        return weight.float()
    for dtype in (torch.float16, torch.bfloat16) if weight.dtype == torch.float32 else ():
        if all(
            (part.to(dtype).float().sub_(part).norm(dim=1) <= 2**-24 * part.norm(dim=1)).all()
            for part in weight.split(256)
        ):
            return weight.to(dtype)
    return weight if weight.dtype in _KINDS else weight.float()


class Plain(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight.clone(), bias

    def multiply(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weight, self.bias)


class Packed(Linear):
    """Float32 arithmetic on weights that stay as narrow as they are given."""

    def __init__(self, weight: Tensor, bias: Tensor | None, layout: type[Panels] = Panels) -> None:
        bias = torch.zeros(len(weight)) if bias is None else bias
        self.panels = layout(_KINDS[weight.dtype], weight, bias[None])

    def add_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        return self.panels.add_to(total, inputs)

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.panels.multiply(inputs)
