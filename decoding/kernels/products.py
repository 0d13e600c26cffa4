"""Floating-point matrix products, through the fastest of the libraries that come with PyTorch.

They run near the processor's peak. ONNX Runtime, oneDNN's convolutions and Strassen's algorithm
gain at most 8%, at the price of a dependency, erratic shapes, or twice the weights and more error.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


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


def float_product(weight: Tensor, bias: Tensor | None) -> Linear:
    # FBGEMM rearranges its inputs slowly, which takes many outputs to repay.
    if weight.is_cpu and len(weight) >= 512 and has_fbgemm() and _fits_in_half(weight):
        return (HalfStored if len(weight) > 512 else _HalfStoredForFewRows)(weight, bias)
    return _fully_stored(weight, bias)


def widening_product(weight: Tensor, bias: Tensor | None) -> Linear:
    """Float32 arithmetic on a CPU, with 16-bit weights that stay 16 bits wide."""
    return (_Rescaled if has_fbgemm() else _WidenedInParts)(weight, bias)


def _fully_stored(weight: Tensor, bias: Tensor | None) -> Linear:
    """The default library can leave AVX-512 unused. Without it, the default is no slower."""
    packs = weight.is_cpu and cpu_has("avx512_f") and has_onednn(weight.dtype)
    return (_Packed if packs else Plain)(weight, bias)


@cache
def works(kind: Callable[[Tensor, Tensor], Linear], dtype: torch.dtype = torch.float32) -> bool:
    """Whether such a layer gives the right result here.

    The fast ones call operators that are private to PyTorch, which a release may drop or change.
    """
    # Exact at every precision, and as large as 8 bits allow, so that an overflow shows.
    weight = torch.tensor([[1.0], [-2.0]], dtype=dtype, device="cpu").repeat(8, 64)
    bias, inputs = weight[:, 0].clone(), weight.new_ones(3, 64).triu(1)
    try:
        with warnings.catch_warnings(action="ignore"):
            found = kind(weight, bias)(inputs)
        return found.allclose(functional.linear(inputs, weight, bias), rtol=1e-4)
    except Exception:
        return False


def has_onednn(dtype: torch.dtype = torch.float32) -> bool:
    return works(_Packed, dtype)


def has_fbgemm() -> bool:
    on_x86 = torch.backends.quantized.engine in ("x86", "fbgemm") and cpu_has("avx2")
    return on_x86 and works(HalfStored)


def cpu_has(*features: str) -> bool:
    return any(torch.cpu.get_capabilities().get(feature) for feature in features)


def _fits_in_half(weight: Tensor) -> bool:
    """Whether float16 would change each output's weights by less than float32's own rounding."""
    return weight.dtype == torch.float32 and all(
        (part.half().float().sub_(part).norm(dim=1) <= 2**-24 * part.norm(dim=1)).all()
        for part in weight.split(256)
    )


def in_few_shapes(inputs: Tensor) -> Tensor:
    """oneDNN generates code for each new number of rows, so round that up."""
    missing = -len(inputs) % 8 if len(inputs) > 8 else 0
    return functional.pad(inputs, (0, 0, 0, missing)) if missing else inputs


def by_outputs(weight: Tensor, bias: Tensor | None, size: int) -> list[tuple[Tensor, Any]]:
    """The weights and bias of each `size` outputs."""
    weights = weight.split(size)
    biases = [None] * len(weights) if bias is None or not bias.any() else bias.split(size)
    return list(zip(weights, biases, strict=True))


class Plain(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # [in, out] multiplies faster. Rows a power of two apart would compete for cache sets.
        self.weight = functional.pad(weight.T, (0, 16)).contiguous()[:, : len(weight)]
        self.bias = bias
        self.may_split = weight.is_cpu and torch.backends.mkl.is_available()

    def add_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        if self._splits(inputs):
            return super().add_to(total, inputs)
        return self._with_bias(total.addmm_(inputs, self.weight))

    def multiply(self, inputs: Tensor) -> Tensor:
        if self._splits(inputs):
            return self._with_bias(self._by_columns(inputs))
        if self.bias is None:
            return torch.mm(inputs, self.weight)
        return torch.addmm(self.bias, inputs, self.weight)

    def _splits(self, inputs: Tensor) -> bool:
        """MKL may give each thread some rows, and then all of them read all the weights."""
        reading_dominates = 2 < len(inputs) <= 256 and self.weight.numel() > 2**17
        return self.may_split and reading_dominates and torch.get_num_threads() > 1

    def _by_columns(self, inputs: Tensor) -> Tensor:
        parts = math.gcd(self.weight.shape[1], 2 ** torch.get_num_threads().bit_length())
        weights = self.weight.unflatten(1, (parts, -1)).transpose(0, 1)  # [parts, in, columns]
        return torch.bmm(inputs.expand(parts, -1, -1), weights).transpose(0, 1).flatten(1)

    def _with_bias(self, outputs: Tensor) -> Tensor:
        return outputs if self.bias is None else outputs.add_(self.bias)


class _Packed(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)
        self.bias = bias
        self.operator = torch.ops.mkldnn._linear_pointwise.default

    def multiply(self, inputs: Tensor) -> Tensor:
        padded = self.operator(in_few_shapes(inputs), self.weight, self.bias, "none", [], "")
        return padded[: len(inputs)]


class HalfStored(Linear):
    """Float32 arithmetic on weights that 16 bits can hold, which halves the reading."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # A part is read again for every few rows, so it must fit the cache.
        parts = by_outputs(weight.contiguous(), bias, 4_096)
        self.parts = [torch.ops.quantized.linear_prepack_fp16(*part) for part in parts]
        self.operator = torch.ops.quantized.linear_dynamic_fp16.default

    def multiply(self, inputs: Tensor) -> Tensor:
        outputs = [self.operator(inputs, part) for part in self.parts]
        return torch.cat(outputs, dim=1) if outputs[1:] else outputs[0]


class _Rescaled(Linear):
    """Moved to the top of float16's range, bfloat16 weights lose only those 2**31 times smaller."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        _, exponent = math.frexp(max(-float(weight.amin()), float(weight.amax())))
        self.scale = 2.0 ** (exponent - 15)
        self.product = HalfStored(weight.float().div_(self.scale), bias)

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.product(inputs * self.scale)


class _WidenedInParts(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.parts = by_outputs(weight.contiguous(), bias, max(2**20 // weight.shape[1], 64))

    def multiply(self, inputs: Tensor) -> Tensor:
        outputs = [functional.linear(inputs, weight.float(), bias) for weight, bias in self.parts]
        return torch.cat(outputs, dim=1)


class _HalfStoredForFewRows(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.few, self.many = HalfStored(weight, bias), _fully_stored(weight, bias)

    def add_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        return self._suited_to(inputs).add_to(total, inputs)

    def multiply(self, inputs: Tensor) -> Tensor:
        return self._suited_to(inputs)(inputs)

    def _suited_to(self, inputs: Tensor) -> Linear:
        return self.few if len(inputs) < 160 else self.many
