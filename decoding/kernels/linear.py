"""Linear layers at each precision. Inputs and results are always float32."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor], Tensor]


def make_linear(weight: Tensor, bias: Tensor | None, device: str, precision: str) -> Linear:
    """`weight` is [out, in]. It is converted and laid out once, here."""
    weight = weight.to(device).contiguous()
    bias = None if bias is None else bias.to(device)
    if precision == "fp32":
        return _product(weight, bias)
    if precision == "int8":
        return _int8(weight, bias)
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    # A CPU without bfloat16 instructions gets the same roundings at float32's speed.
    native = not weight.is_cpu or (_has_onednn() and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    held = dtype if native else torch.float32
    product = _product(weight.to(dtype).to(held), None if bias is None else bias.to(dtype).to(held))
    return lambda inputs: product(inputs.to(dtype).to(held)).to(dtype).float()


def _has_onednn() -> bool:
    """Its operators are private to PyTorch and missing from some builds."""
    return torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _product(weight: Tensor, bias: Tensor | None) -> Linear:
    if not (weight.is_cpu and _has_onednn()):
        return partial(functional.linear, weight=weight, bias=bias)
    # Packed once, oneDNN is up to twice as fast as the MKL call behind `functional.linear`.
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 256)
    operator = torch.ops.mkldnn._linear_pointwise.default
    return lambda inputs: operator(inputs, packed, bias, "none", [], "")


def _int8(weight: Tensor, bias: Tensor | None) -> Linear:
    raise NotImplementedError
