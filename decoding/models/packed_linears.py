"""Our own products in the linear layers of a model that runs in transformers."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from decoding.kernels.cpu.linear import make_linear
from decoding.kernels.cpu.products import Linear
from decoding.models.options import LoadOptions


def can_pack(options: LoadOptions) -> bool:
    return options.device == "cpu" and options.precision == "fp32"


def pack_linears(model: Any) -> Any:
    """Frees the original weights. Code that still reads them gets NaN, so try the model once."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            product = make_linear(layer.weight.detach(), layer.bias, "fp32")
            layer.forward = partial(_on_last_axis, product)  # type: ignore[method-assign]
            hollow = torch.tensor(torch.nan).expand(layer.weight.shape)
            layer.weight = nn.Parameter(hollow, requires_grad=False)
    return model


def _on_last_axis(product: Linear, inputs: Tensor) -> Tensor:
    outputs = product(inputs.reshape(-1, inputs.shape[-1]))
    return outputs.reshape(*inputs.shape[:-1], outputs.shape[1])
