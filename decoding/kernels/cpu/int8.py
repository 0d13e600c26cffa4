"""8-bit layers. Each way of rounding, or quantizer, gives its own outputs, and so has a name.

All have one scale per output and one per input row, so that no row depends on its batch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional

from decoding.kernels.compiled import cpu_has
from decoding.kernels.cpu import microkernel, quantize
from decoding.kernels.cpu.panels import Panels
from decoding.kernels.cpu.products import Linear, Plain
from decoding.kernels.cpu.vectors import HAS_VNNI

# The names are part of the store's keys: a change to a quantizer's rounding needs a new name.
_HIGHEST_LEVELS = {"balanced-127": 127, "balanced-63": 63}
_ON_ANY_DEVICE = "balanced-symmetric"
_adopted: str | None = None


class Calibrated(Linear):
    """Takes its first inputs as a sample of all, and only then reads and rounds its weights."""

    def __init__(self, read: Callable[[], tuple[Tensor, Tensor | None]], device: str) -> None:
        self.read, self.device = read, device
        self.layer: Linear | None = None

    def add_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        return self.layer.add_to(total, inputs) if self.layer else super().add_to(total, inputs)

    def multiply(self, inputs: Tensor) -> Tensor:
        if self.layer:
            return self.layer(inputs)
        weight, bias = self.read()
        weight = weight.to(self.device).float()
        bias = None if bias is None else bias.to(self.device).float()
        self.layer = make_layer(weight, bias, self.device, inputs)
        del self.read  # it keeps the checkpoint's file in memory
        return functional.linear(inputs, weight, bias)


def make_layer(
    weight: Tensor, bias: Tensor | None, device: str, sample: Tensor | None = None
) -> Linear:
    """Inputs like `sample` are centred, and scaled so that they and the weights spread alike."""
    centre, scale = weight.new_zeros(weight.shape[1]), weight.new_ones(weight.shape[1])
    if sample is not None:
        centre = sample.median(dim=0).values  # an input that is mostly zero stays so
        variances, squares = (sample - centre).square().mean(dim=0), weight.square().mean(dim=0)
        # An input that is quiet in the sample may not be quiet in use.
        variances, squares = variances + variances.mean(), squares + 1e-4 * squares.mean()
        scale = (squares / variances).pow(0.25).nan_to_num(1, 1).clamp(min=1e-20)
    bias = functional.linear(centre, weight, bias)
    weight, balance, name = weight / scale, torch.stack([centre, scale]), quantizer(device)
    if name == _ON_ANY_DEVICE:
        return _Symmetric(weight, bias, balance)
    kind = _Unsigned if _HIGHEST_LEVELS[name] <= highest_level() else _Emulated
    return kind(*quantize.symmetric(weight, _HIGHEST_LEVELS[name]), bias, balance)


def quantizer(device: str) -> str:
    """The name of the one that this process uses on the device."""
    if device != "cpu":
        return _ON_ANY_DEVICE
    native = (name for name, level in _HIGHEST_LEVELS.items() if level == highest_level())
    return _adopted or next(native, _ON_ANY_DEVICE)


def highest_level() -> int:
    """Of the weights that this CPU multiplies as integers, or 0 if it does not."""
    return 127 if HAS_VNNI else 63 if cpu_has("avx2") else 0


@contextmanager
def rounding_as(name: str | None) -> Iterator[None]:
    """Layers made meanwhile round as another machine's CPU does, slowly if need be."""
    global _adopted
    _adopted = name
    try:
        yield
    finally:
        _adopted = None


def pack(kind: int, levels: Tensor, steps: Tensor, bias: Tensor) -> Panels:
    """`levels` and `steps` are those of `quantize.symmetric`."""
    sums = levels.sum(dim=1, dtype=torch.int32) * steps[:, 0]
    padded = functional.pad(levels.to(torch.int8), (0, -levels.shape[1] % 4))
    fours = padded.contiguous().view(-1).view(torch.int32).view(len(levels), -1)
    return Panels(kind, fours, torch.stack([bias, steps[:, 0], sums]))


class _Unsigned(Linear):
    def __init__(self, levels: Tensor, steps: Tensor, bias: Tensor, balance: Tensor) -> None:
        self.panels, self.balance = pack(microkernel.INT8, levels, steps, bias), balance.numpy()

    def convert(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return quantize.unsigned(inputs, self.balance)

    def add_to(self, total: Tensor, inputs: Tensor) -> Tensor:
        return self.panels.add_to(total, *self.convert(inputs))

    def multiply(self, inputs: tuple[Tensor, Tensor]) -> Tensor:
        return self.panels.multiply(*inputs)


class _Emulated(Linear):
    """`_Unsigned`'s roundings, without its speed."""

    def __init__(self, levels: Tensor, steps: Tensor, bias: Tensor, balance: Tensor) -> None:
        self.product, self.balance = Plain(levels * steps, bias), balance.numpy()

    def multiply(self, inputs: Tensor) -> Tensor:
        levels, ranges = quantize.unsigned(inputs, self.balance)
        levels = levels.view(torch.uint8)[:, : inputs.shape[1]]
        return self.product(levels * ranges[:, 1:] + ranges[:, :1])


class _Symmetric(Linear):
    """Int8's roundings on any device, without its speed."""

    def __init__(self, weight: Tensor, bias: Tensor, balance: Tensor) -> None:
        self.product, self.balance = (
            Plain(torch.mul(*quantize.symmetric(weight, 127)), bias),
            balance,
        )

    def multiply(self, inputs: Tensor) -> Tensor:
        balanced = (inputs - self.balance[0]) * self.balance[1]
        return self.product(torch.mul(*quantize.symmetric(balanced, 127)))
