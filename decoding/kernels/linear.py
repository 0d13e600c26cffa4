"""Linear layers on a CPU, at each precision. Inputs and results are always float32."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from decoding.kernels import int8, products
from decoding.kernels.products import Linear, by_outputs, float_product, widening_product

_TILE = 1_792  # outputs: a thousand rows of them stay in the cache


def make_linear(weight: Tensor, bias: Tensor | None, precision: str) -> Linear:
    kinds: dict[str, Callable[[Tensor, Tensor | None], Linear]] = {
        "fp32": float_product,
        "bf16": _BFloat16,
        "int8": partial(int8.make_layer, device="cpu"),
    }
    bias = None if bias is None else bias.clone().float()
    return kinds[precision](weight.float(), bias)


class Wide:
    """A layer with a vocabulary's worth of outputs, in tiles that fit a CPU's cache."""

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: str) -> None:
        self.tile = _TILE
        parts = by_outputs(weight, bias, self.tile)
        self.parts = [make_linear(*part, precision) for part in parts]

    def tiles(self, inputs: Tensor) -> Iterator[Tensor]:
        converted = self.parts[0].convert(inputs)
        return (part.multiply(converted) for part in self.parts)


class _BFloat16(Linear):
    dtype = torch.bfloat16

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # A CPU without instructions for the type gets the same roundings at float32's speed.
        self.multiplied = self.dtype if _has_bfloat16() else torch.float32
        product = float_product if self.multiplied == self.dtype else widening_product
        self.product = product(weight.to(self.dtype), None if bias is None else self.convert(bias))

    def convert(self, inputs: Tensor) -> Tensor:
        return inputs.to(self.dtype).to(self.multiplied)

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.product(inputs).to(self.dtype).float()


def _has_bfloat16() -> bool:
    return products.cpu_has("avx512_bf16") and products.has_onednn(torch.bfloat16)
