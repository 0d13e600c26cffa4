"""The one place that chooses each kernel, and each size of work, by device."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Protocol

import torch
from torch import Tensor

from decoding.kernels import memory
from decoding.kernels import top_tokens as summary
from decoding.kernels.cpu import (
    activations,
    attention,
    block_attention,
    norm,
    rotary,
    token_weights,
)
from decoding.kernels.cpu.attention import Attended, Heads, Reach
from decoding.kernels.cpu.block_attention import Spans
from decoding.kernels.cpu.linear import make_linear, make_wide
from decoding.kernels.cpu.norm import Norm
from decoding.kernels.cpu.products import Linear
from decoding.kernels.cpu.source_attention import Sources, attend_within
from decoding.kernels.gpu import linear as gpu_linear
from decoding.kernels.gpu import plain
from decoding.kernels.gpu import token_weights as gpu_weights
from decoding.kernels.gpu import top_tokens as gpu_summary
from decoding.kernels.gpu.checked import checked_on
from decoding.kernels.gpu.turns import library_settings
from decoding.kernels.top_tokens import Summary
from decoding.protocol import Indices

# To PyTorch this is the CPU, and to us a GPU: tests and benchmarks run the GPU's code on it.
REHEARSAL = "cpu:0"


class Projection(Protocol):
    """The product with the vocabulary."""

    tile: int  # tokens

    def tiles(self, inputs: Tensor) -> Iterator[Tensor]: ...


@dataclass(frozen=True)
class Kernels:
    """The CPU's form of each operation says what it does."""

    is_cpu: bool
    settings: Callable[[], AbstractContextManager]  # PyTorch's, for while a model runs
    activation_types: Mapping[str, torch.dtype]  # by precision, if not float32
    linear: Callable[[Tensor, Tensor | None, str], Linear]  # of a weight, a bias and a precision
    projection: Callable[[Tensor, Tensor | None, str], Projection]
    activations: Mapping[str, Callable[[Tensor], Tensor]]
    normalize: Callable[[Tensor, Norm], Tensor]
    rotate: Callable[[Tensor, int, Tensor], Tensor]
    put_rows: Callable[[Tensor, Tensor, Tensor], object]
    attend: Callable[[Tensor, Tensor, Reach, Tensor, Heads], Attended]
    attend_to_block: Callable[[Tensor, Tensor, Spans, Heads], Attended]
    attend_within: Callable[[Tensor, Sources, Heads], Tensor]
    summarize: Callable[[Iterable[Tensor], Indices, int], Summary]
    best_scores: Callable[[Tensor, Tensor, int], Tensor]
    chunk_weights: Callable[[Tensor, Tensor, Tensor, Tensor, float], Tensor]


@cache
def kernels_for(device: str) -> Kernels:
    return _on_cpu() if device == "cpu" else _on_gpu(device)


def _on_cpu() -> Kernels:
    return Kernels(
        is_cpu=True,
        settings=nullcontext,
        activation_types={},
        linear=make_linear,
        projection=make_wide,
        activations=activations.ACTIVATIONS,
        normalize=norm.normalize,
        rotate=rotary.rotate,
        put_rows=memory.put_rows,
        attend=attention.attend,
        attend_to_block=block_attention.attend_to_block,
        attend_within=attend_within,
        summarize=summary.summarize,
        best_scores=token_weights.best_scores,
        chunk_weights=token_weights.chunk_weights,
    )


def _on_gpu(device: str) -> Kernels:
    checked = checked_on(device).kernel
    return Kernels(
        is_cpu=False,
        settings=library_settings,
        activation_types=gpu_linear.HALVES,
        linear=partial(gpu_linear.make_linear, device),
        projection=partial(gpu_linear.Whole, device),
        activations=plain.ACTIVATIONS,
        normalize=checked("normalize"),
        rotate=checked("rotate"),
        put_rows=plain.put_rows,
        attend=checked("attend"),
        attend_to_block=checked("attend_to_block"),
        attend_within=checked("attend_within"),
        summarize=partial(gpu_summary.summarize, checked("best_tokens")),
        best_scores=gpu_weights.best_scores,
        chunk_weights=gpu_weights.chunk_weights,
    )
