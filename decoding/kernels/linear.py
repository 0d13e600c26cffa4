"""Linear layers at each precision. Inputs and results are always float32."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from decoding.kernels import quantize

_TILE = 1_792  # outputs: a thousand rows of them stay in the cache


class Linear(ABC):
    """`weight` is [out, in], converted and laid out once."""

    @abstractmethod
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None: ...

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


def make_linear(weight: Tensor, bias: Tensor | None, device: str, precision: str) -> Linear:
    kinds: dict[str, Callable[[Tensor, Tensor | None], Linear]] = {
        "fp32": _float_product,
        "bf16": _BFloat16,
        "fp16": _Float16,
        "int8": _PackedInt8 if device == "cpu" and _has_onednn() else _Int8,
    }
    return kinds[precision](weight.to(device), None if bias is None else bias.to(device, copy=True))


class Wide:
    """A layer with a vocabulary's worth of outputs, in tiles that fit a CPU's cache."""

    def __init__(self, weight: Tensor, bias: Tensor | None, device: str, precision: str) -> None:
        self.tile = tile = _TILE if device == "cpu" else len(weight)
        weights = weight.split(tile)
        biases = [None] * len(weights) if bias is None or not bias.any() else bias.split(tile)
        parts = zip(weights, biases, strict=True)
        self.parts = [make_linear(*part, device, precision) for part in parts]

    def tiles(self, inputs: Tensor) -> Iterator[Tensor]:
        converted = self.parts[0].convert(inputs)
        return (part.multiply(converted) for part in self.parts)


def _has_onednn() -> bool:
    """Its operators are private to PyTorch and missing from some builds."""
    return torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _cpu_has(*features: str) -> bool:
    return any(torch.cpu.get_capabilities().get(feature) for feature in features)


def _float_product(weight: Tensor, bias: Tensor | None) -> Linear:
    """The fastest of the libraries that come with PyTorch."""
    if not weight.is_cpu:
        return _Plain(weight, bias)
    # FBGEMM rearranges its inputs slowly, and rereads all outputs' weights for every few rows.
    if _has_fbgemm() and 512 <= len(weight) <= 4_096 and _fits_in_half(weight):
        return _HalfStored(weight, bias)
    # The default library can leave AVX-512 unused. Without it, the default is no slower.
    return (_Packed if _has_onednn() and _cpu_has("avx512_f") else _Plain)(weight, bias)


def _has_fbgemm() -> bool:
    on_x86 = torch.backends.quantized.engine in ("x86", "fbgemm") and _cpu_has("avx2")
    return on_x86 and hasattr(torch.ops.quantized, "linear_dynamic_fp16")


def _fits_in_half(weight: Tensor) -> bool:
    """Whether float16 would change each output's weights by less than float32's own rounding."""
    return weight.dtype == torch.float32 and all(
        ((part.half() - part).norm(dim=1) <= 2**-24 * part.norm(dim=1)).all()
        for part in weight.split(128)
    )


def _in_few_shapes(inputs: Tensor) -> Tensor:
    """oneDNN generates code for each new number of rows, so round that up."""
    missing = -len(inputs) % 8 if len(inputs) > 8 else 0
    return functional.pad(inputs, (0, 0, 0, missing)) if missing else inputs


def by_input(weight: Tensor) -> Tensor:
    """[in, out], which multiplies faster. Rows a power of two apart would share cache sets."""
    return functional.pad(weight.T, (0, 16)).contiguous()[:, : len(weight)]


class _Plain(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = by_input(weight), bias
        self.is_large = (
            weight.is_cpu and torch.backends.mkl.is_available() and weight.numel() > 2**17
        )

    def add_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        if self._splits(inputs):
            return super().add_to(total, inputs)
        total.addmm_(inputs, self.weight)
        return total if self.bias is None else total.add_(self.bias)

    def multiply(self, inputs: Tensor) -> Tensor:
        if self._splits(inputs):
            return self._by_columns(inputs)
        if self.bias is None:
            return torch.mm(inputs, self.weight)
        return torch.addmm(self.bias, inputs, self.weight)

    def _splits(self, inputs: Tensor) -> bool:
        """MKL may give each thread some rows, and then all of them read all the weights."""
        return self.is_large and 2 < len(inputs) <= 256 and torch.get_num_threads() > 1

    def _by_columns(self, inputs: Tensor) -> Tensor:
        parts = math.gcd(self.weight.shape[1], 2 ** torch.get_num_threads().bit_length())
        weights = self.weight.unflatten(1, (parts, -1)).transpose(0, 1)  # [parts, in, columns]
        outputs = torch.bmm(inputs.expand(parts, -1, -1), weights).transpose(0, 1).flatten(1)
        return outputs if self.bias is None else outputs.add_(self.bias)


class _HalfStored(Linear):
    """Float32 arithmetic on weights that 16 bits can hold, which halves the reading."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.packed = torch.ops.quantized.linear_prepack_fp16(weight.contiguous(), bias)
        self.operator = torch.ops.quantized.linear_dynamic_fp16.default

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.operator(inputs, self.packed)


class _Packed(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)
        self.bias = bias
        self.operator = torch.ops.mkldnn._linear_pointwise.default

    def multiply(self, inputs: Tensor) -> Tensor:
        padded = self.operator(_in_few_shapes(inputs), self.weight, self.bias, "none", [], "")
        return padded[: len(inputs)]


class _Float16(Linear):
    dtype = torch.float16

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # A CPU without instructions for the type gets the same roundings at float32's speed.
        native = _has_onednn() and self.dtype == torch.bfloat16 and _cpu_has("avx512_bf16")
        self.held = torch.float32 if weight.is_cpu and not native else self.dtype
        self.product = _float_product(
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
        self.product = _Plain(levels * scales, bias)

    def convert(self, inputs: Tensor) -> Tensor:
        levels, scales = quantize.symmetric(inputs, 127)
        return levels * scales

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.product(inputs)


class _PackedInt8(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights overflow.
        levels, scales = quantize.symmetric(
            weight, 127 if _cpu_has("avx512_vnni", "avx_vnni") else 63
        )
        self.weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8).contiguous(), None)
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(weight), dtype=torch.int64)
        self.sums = (levels.sum(dim=1) * self.scales).numpy()
        self.bias = (torch.zeros(len(weight)) if bias is None else bias).contiguous().numpy()
        self.operator = torch.ops.onednn.qlinear_pointwise.default

    def convert(self, inputs: Tensor) -> tuple[Tensor, NDArray]:
        levels, ranges = quantize.unsigned(inputs)
        return _in_few_shapes(levels), ranges

    def multiply(self, inputs: tuple[Tensor, NDArray]) -> Tensor:
        levels, ranges = inputs
        products = self.operator(
            *(levels, 1.0, 0),
            *(self.weight, self.scales, self.zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )[: len(ranges)]
        quantize.restore(products.numpy(), ranges, self.sums, self.bias)
        return products
