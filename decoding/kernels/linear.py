"""Linear layers at each precision. Inputs and results are always float32."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional

from decoding.kernels import quantize


class Linear(ABC):
    """`weight` is [out, in], converted and laid out once."""

    @abstractmethod
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None: ...

    @abstractmethod
    def __call__(self, inputs: Tensor) -> Tensor: ...

    def write(self, inputs: Tensor, out: Tensor, columns: slice) -> None:
        out[:, columns] = self(inputs)


def make_linear(weight: Tensor, bias: Tensor | None, device: str, precision: str) -> Linear:
    on_cpu = device == "cpu"
    kinds: dict[str, type[Linear]] = {
        "fp32": _float_product(on_cpu),
        "bf16": _BFloat16,
        "fp16": _Float16,
        "int8": _PackedInt8 if on_cpu and _has_onednn() else _Int8,
    }
    return kinds[precision](weight.to(device), None if bias is None else bias.to(device, copy=True))


class Wide:
    """A layer with a vocabulary's worth of outputs, written into memory that the caller reuses.

    Freshly allocated scores would cost a CPU a tenth of its time in page faults.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, device: str, precision: str) -> None:
        self.tile = 2048 if device == "cpu" else len(weight)
        weights = weight.split(self.tile)
        biases = [None] * len(weights) if bias is None or not bias.any() else bias.split(self.tile)
        parts = zip(weights, biases, strict=True)
        self.parts = [make_linear(*part, device, precision) for part in parts]

    def write(self, inputs: Tensor, out: Tensor) -> None:
        for index, part in enumerate(self.parts):
            part.write(inputs, out, slice(index * self.tile, (index + 1) * self.tile))


def _has_onednn() -> bool:
    """Its operators are private to PyTorch and missing from some builds."""
    return torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _cpu_has(*features: str) -> bool:
    return any(torch.cpu.get_capabilities().get(feature) for feature in features)


def _float_product(on_cpu: bool) -> type[Linear]:
    """PyTorch's default library can leave AVX-512 unused. Without it, the default is no slower."""
    return _Packed if on_cpu and _has_onednn() and _cpu_has("avx512_f") else _Plain


def _in_few_shapes(inputs: Tensor) -> Tensor:
    """oneDNN generates code for each new number of rows, so round that up."""
    missing = -len(inputs) % 8 if len(inputs) > 8 else 0
    return functional.pad(inputs, (0, 0, 0, missing)) if missing else inputs


class _Plain(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight.T.contiguous(), bias  # [in, out] multiplies faster

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.bias is None:
            return torch.mm(inputs, self.weight)
        return torch.addmm(self.bias, inputs, self.weight)

    def write(self, inputs: Tensor, out: Tensor, columns: slice) -> None:
        torch.mm(inputs, self.weight, out=out[:, columns])
        if self.bias is not None:
            out[:, columns].add_(self.bias)


class _Packed(Linear):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)
        self.bias = bias
        self.operator = torch.ops.mkldnn._linear_pointwise.default

    def __call__(self, inputs: Tensor) -> Tensor:
        padded = self.operator(_in_few_shapes(inputs), self.weight, self.bias, "none", [], "")
        return padded[: len(inputs)]


class _Float16(Linear):
    dtype = torch.float16

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # A CPU without instructions for the type gets the same roundings at float32's speed.
        native = _has_onednn() and self.dtype == torch.bfloat16 and _cpu_has("avx512_bf16")
        self.held = torch.float32 if weight.is_cpu and not native else self.dtype
        kind = _float_product(weight.is_cpu)
        self.product = kind(self._rounded(weight), None if bias is None else self._rounded(bias))

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.product(self._rounded(inputs)).to(self.dtype).float()

    def _rounded(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.dtype).to(self.held)


class _BFloat16(_Float16):
    dtype = torch.bfloat16


class _Int8(Linear):
    """One scale per output and one per input row, so that no row depends on its batch.

    This form has int8's roundings on any device, without its speed.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        levels, scales = quantize.symmetric(weight, 127)
        self.product = _Plain(levels * scales, bias)

    def __call__(self, inputs: Tensor) -> Tensor:
        levels, scales = quantize.symmetric(inputs, 127)
        return self.product(levels * scales)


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

    def __call__(self, inputs: Tensor) -> Tensor:
        out = torch.empty(len(inputs), len(self.sums))
        self.write(inputs, out, slice(0, None))
        return out

    def write(self, inputs: Tensor, out: Tensor, columns: slice) -> None:
        levels, ranges = quantize.unsigned(inputs)
        products = self.operator(
            *(_in_few_shapes(levels), 1.0, 0),
            *(self.weight, self.scales, self.zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )
        quantize.restore(products.numpy(), ranges, self.sums, self.bias, out.numpy(), columns.start)
