"""Linear layers on a CPU, at each precision. Inputs and results are always float32."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from decoding.kernels.compiled import cpu_has
from decoding.kernels.cpu import int8
from decoding.kernels.cpu.microkernel import PAIRS
from decoding.kernels.cpu.panels import Panels
from decoding.kernels.cpu.products import Linear, Packed, Plain, float_product

TILE = 1_792  # outputs: a thousand rows of them stay in the cache


def make_linear(weight: Tensor, bias: Tensor | None, precision: str) -> Linear:
    weight, bias = weight.detach(), None if bias is None else bias.detach().clone().float()
    if precision == "int8":
        return int8.make_layer(weight.float(), bias, "cpu")
    if precision != "bf16":
        return float_product(weight, bias)
    # With AMX, PyTorch's library has a matrix unit, where we have vectors.
    in_pairs = cpu_has("avx512bf16") and not cpu_has("amx-bf16") and weight.shape[1] % 2 == 0
    return (_Pairs if in_pairs else _BFloat16)(weight, bias)


def make_wide(weight: Tensor, bias: Tensor | None, precision: str) -> "Wide":
    return Wide(partial(make_linear, precision=precision), weight, bias)


class Wide:
    """A layer with a vocabulary's worth of outputs, in tiles that fit a CPU's cache."""

    tile = TILE

    def __init__(
        self, make: Callable[[Tensor, Tensor | None], Linear], weight: Tensor, bias: Tensor | None
    ) -> None:
        weights = weight.split(TILE)
        biases = [None] * len(weights) if bias is None else bias.split(TILE)
        self.parts = [make(*part) for part in zip(weights, biases, strict=True)]

    def tiles(self, inputs: Tensor) -> Iterator[Tensor]:
        converted = self.parts[0].convert(inputs)
        return (part.multiply(converted) for part in self.parts)


class _Pairs(Linear):
    """`_BFloat16`'s roundings, by the instruction that multiplies two pairs of them at once."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        bias = torch.zeros(len(weight)) if bias is None else bias.bfloat16()
        self.panels = Panels(PAIRS, self.convert(weight), bias[None])

    def convert(self, inputs: Tensor) -> Tensor:
        return inputs.bfloat16().contiguous().view(torch.int32)

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.panels.multiply(inputs)


class _BFloat16(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # A CPU without instructions for the type gets the same roundings at float32's speed.
        native = cpu_has("amx-bf16")
        self.multiplied = torch.bfloat16 if native else torch.float32
        bias = None if bias is None else self.convert(bias)
        self.product = (Plain if native else Packed)(weight.bfloat16(), bias)

    def convert(self, inputs: Tensor) -> Tensor:
        return inputs.bfloat16().to(self.multiplied)

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.product(inputs).bfloat16().float()
