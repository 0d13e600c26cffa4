"""8-bit layers. Each way of rounding, or quantizer, gives its own outputs, and so has a name.

All have one scale per output and one per input row, so that no row depends on its batch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels import products, quantize
from decoding.kernels.products import Linear, Plain, in_few_shapes


class _Symmetric(Linear):
    """Int8's roundings on any device, without its speed."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        levels, scales = quantize.symmetric(weight, 127)
        self.product = Plain(levels * scales, bias)

    def convert(self, inputs: Tensor) -> Tensor:
        levels, scales = quantize.symmetric(inputs, 127)
        return levels * scales

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.product(inputs)


class _Unsigned(Linear):
    """Inputs from 0 to 255, multiplied by oneDNN or, if not `native`, in float32."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, highest_level: int, native: bool
    ) -> None:
        levels, scales = quantize.symmetric(weight, highest_level)
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(weight), dtype=torch.int64)
        self.steps = self.scales
        self.sums = (levels.sum(dim=1) * self.scales).numpy()
        self.bias = (torch.zeros(len(weight)) if bias is None else bias).contiguous().numpy()
        self.emulation = None if native else Plain(levels, None)
        if native:
            self.weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8).contiguous(), None)
            self.operator = torch.ops.onednn.qlinear_pointwise.default

    def convert(self, inputs: Tensor) -> tuple[Tensor, NDArray]:
        levels, ranges = quantize.unsigned(inputs)
        return in_few_shapes(levels), ranges

    def convert_unbiased(self, inputs: Tensor) -> tuple[tuple[Tensor, NDArray], NDArray]:
        levels, ranges = self.convert(inputs)
        quantize.unbias(inputs.numpy(), levels.numpy(), ranges)
        return (levels, ranges), ranges[:, 1]

    def multiply(self, inputs: tuple[Tensor, NDArray]) -> Tensor:
        levels, ranges = inputs
        if self.emulation:
            outputs = self.emulation(levels.float()).mul_(self.scales)
        else:
            outputs = self.operator(
                *(levels, 1.0, 0),
                *(self.weight, self.scales, self.zeros),
                *(None, 1.0, 0, torch.float32, "none", [], ""),
            )
        outputs = outputs[: len(ranges)]
        quantize.restore(outputs.numpy(), ranges, self.sums, self.bias)
        return outputs


# The names are part of the store's keys: a change to a quantizer's rounding needs a new name.
_HIGHEST_LEVELS = {"unsigned-127": 127, "unsigned-63": 63}
_ON_ANY_DEVICE = "symmetric-127"
_adopted: str | None = None


def make_layer(weight: Tensor, bias: Tensor | None, device: str) -> Linear:
    name = quantizer(device)
    if name == _ON_ANY_DEVICE:
        return _Symmetric(weight, bias)
    return _Unsigned(weight, bias, _HIGHEST_LEVELS[name], _is_native(_HIGHEST_LEVELS[name]))


def quantizer(device: str) -> str:
    """The name of the one that this process uses on the device."""
    if device != "cpu":
        return _ON_ANY_DEVICE
    native = (name for name, level in _HIGHEST_LEVELS.items() if _is_native(level))
    return _adopted or next(native, _ON_ANY_DEVICE)


def is_fast() -> bool:
    return any(map(_is_native, _HIGHEST_LEVELS.values()))


@contextmanager
def rounding_as(name: str | None) -> Iterator[None]:
    """Layers made meanwhile round as another machine's CPU does, slowly if need be."""
    global _adopted
    _adopted = name
    try:
        yield
    finally:
        _adopted = None


@cache
def _is_native(highest_level: int) -> bool:
    # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights overflow.
    fits = highest_level < 64 or products.cpu_has("avx512_vnni", "avx_vnni")
    return fits and products.works(partial(_Unsigned, highest_level=highest_level, native=True))
