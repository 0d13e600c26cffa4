"""Linear layers at each precision. Inputs and results are always float32."""

from collections.abc import Callable, Iterator

import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels import products, quantize
from decoding.kernels.products import Linear, Plain, by_outputs, float_product, in_few_shapes

_TILE = 1_792  # outputs: a thousand rows of them stay in the cache


def make_linear(weight: Tensor, bias: Tensor | None, device: str, precision: str) -> Linear:
    kinds: dict[str, Callable[[Tensor, Tensor | None], Linear]] = {
        "fp32": float_product,
        "bf16": _BFloat16,
        "fp16": _Float16,
        "int8": _PackedInt8 if device == "cpu" and products.has_onednn() else _Int8,
    }
    return kinds[precision](weight.to(device), None if bias is None else bias.to(device, copy=True))


class Wide:
    """A layer with a vocabulary's worth of outputs, in tiles that fit a CPU's cache."""

    def __init__(self, weight: Tensor, bias: Tensor | None, device: str, precision: str) -> None:
        self.tile = _TILE if device == "cpu" else len(weight)
        parts = by_outputs(weight, bias, self.tile)
        self.parts = [make_linear(*part, device, precision) for part in parts]

    def tiles(self, inputs: Tensor) -> Iterator[Tensor]:
        converted = self.parts[0].convert(inputs)
        return (part.multiply(converted) for part in self.parts)


class _Float16(Linear):
    dtype = torch.float16

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # A CPU without instructions for the type gets the same roundings at float32's speed.
        native = (
            products.has_onednn()
            and self.dtype == torch.bfloat16
            and products.cpu_has("avx512_bf16")
        )
        self.held = torch.float32 if weight.is_cpu and not native else self.dtype
        self.product = float_product(
            self.convert(weight), None if bias is None else self.convert(bias)
        )

    def convert(self, inputs: Tensor) -> Tensor:
        return inputs.to(self.dtype).to(self.held)

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.product(inputs).to(self.dtype).float()


class _BFloat16(_Float16):
    dtype = torch.bfloat16


class _Int8(Linear):
    """One scale per output and one per input row, so that no row depends on its batch.

    This form has int8's roundings on any device, without its speed.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        levels, scales = quantize.symmetric(weight, 127)
        self.product = Plain(levels * scales, bias)

    def convert(self, inputs: Tensor) -> Tensor:
        levels, scales = quantize.symmetric(inputs, 127)
        return levels * scales

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.product(inputs)


class _PackedInt8(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights overflow.
        levels, scales = quantize.symmetric(
            weight, 127 if products.cpu_has("avx512_vnni", "avx_vnni") else 63
        )
        self.weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8).contiguous(), None)
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(weight), dtype=torch.int64)
        self.sums = (levels.sum(dim=1) * self.scales).numpy()
        self.bias = (torch.zeros(len(weight)) if bias is None else bias).contiguous().numpy()
        self.operator = torch.ops.onednn.qlinear_pointwise.default

    def convert(self, inputs: Tensor) -> tuple[Tensor, NDArray]:
        levels, ranges = quantize.unsigned(inputs)
        return in_few_shapes(levels), ranges

    def multiply(self, inputs: tuple[Tensor, NDArray]) -> Tensor:
        levels, ranges = inputs
        outputs = self.operator(
            *(levels, 1.0, 0),
            *(self.weight, self.scales, self.zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )[: len(ranges)]
        quantize.restore(outputs.numpy(), ranges, self.sums, self.bias)
        return outputs
