"""Triton's kernels, for as long as they equal the plain forms on this GPU and this model.

A kernel's first call with a model's shapes runs in both forms, and so does each call that is much
larger than any compared before. Nothing is remembered between processes, so no verdict goes stale.
"""

import os
import warnings
from collections.abc import Callable, Hashable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from decoding.hardware import TRITON_SWITCH as SWITCH
from decoding.hardware import is_out_of_memory
from decoding.kernels.gpu import plain

_GROWTH = 4


def _is_close(found: Tensor, expected: Tensor) -> Tensor:
    """By row, up to the rounding of a few operations."""
    tolerance = max(4 * torch.finfo(expected.dtype).eps, 1e-3)
    errors = (found.float() - expected).masked_fill_(found == expected, 0).norm(dim=1)
    sizes = expected.nan_to_num(0, 0, 0).norm(dim=1, dtype=torch.float32)
    return errors <= tolerance * (sizes + sizes.mean())


def _has_equal_tokens(found: Tensor, expected: Tensor) -> Tensor:
    return found.isclose(expected, rtol=0, atol=1e-3).all(dim=1)


class _Trial(NamedTuple):
    # From a call's arguments: all that the kernel is compiled for, and the amount of work.
    describe: Callable[..., tuple[Hashable, int]]
    agrees: Callable[[Tensor, Tensor], Tensor] = _is_close
    overwrites: bool = False  # its first argument


_TRIALS = {
    "attend": _Trial(
        lambda _, cache, reach, bias, heads: (
            (cache.shape[2:], cache.dtype, bias.shape, heads),
            reach.entries.numel(),
        )
    ),
    "attend_to_block": _Trial(
        lambda queries, block, _, heads: (
            (block.shape[1::2], block.dtype, block.is_contiguous(), heads),
            queries.shape[0] * block.shape[2],
        )
    ),
    "attend_within": _Trial(
        lambda projected, sources, heads: ((sources.bias.shape, heads), projected.shape[0])
    ),
    "best_tokens": _Trial(
        lambda scores, size: (scores.stride(), scores.shape[0] * size), _has_equal_tokens
    ),
    "normalize": _Trial(lambda hidden, norm: ((norm.centered, norm.dtype), hidden.shape[0])),
    "rotate": _Trial(
        lambda _, heads, turns: ((heads, turns.shape[2]), turns.shape[0]), overwrites=True
    ),
}


class Checked:
    """One device's kernels. If any fails, all give way to the plain forms."""

    def __init__(self, device: str) -> None:
        self.device = device
        can_run = device.startswith("cuda") or os.environ.get("TRITON_INTERPRET") == "1"
        self.uses_triton = can_run and os.environ.get(SWITCH) != "0" and bool(find_spec("triton"))
        self.comparisons = 0
        self._compared: dict[Hashable, int] = {}  # the most work, by kind of call

    def kernel(self, name: str) -> Callable[..., Any]:
        trial, plain_form = _TRIALS[name], getattr(plain, name)

        def call(first: Tensor, *others: Any) -> Any:
            if not self.uses_triton:
                return plain_form(first, *others)
            details, work = trial.describe(first, *others)
            kind = name, first.shape[1], first.dtype, details
            try:
                if work <= _GROWTH * self._compared.get(kind, 0):
                    return _launch(name, first, *others)
                found = _launch(name, first.clone() if trial.overwrites else first, *others)
                self._finish()
            except Exception as error:  # a missing C compiler, a card that is too old, a crash
                if is_out_of_memory(error):
                    raise
                reason = str(error).strip().partition("\n")[0]
                self._give_up(name, f"failed ({type(error).__name__}: {reason})")
                return plain_form(first, *others)
            expected = plain_form(first, *others)
            self.comparisons += 1
            if not _agree(trial, found, expected):
                self._give_up(name, "disagreed with plain PyTorch")
                return expected
            self._compared[kind] = work
            return first.copy_(found) if trial.overwrites else found  # rounded as later calls are

        return call

    def _finish(self) -> None:
        """A crash is reported late, and would otherwise be blamed on the next operation."""
        if self.device.startswith("cuda"):
            torch.cuda.synchronize(self.device)

    def _give_up(self, name: str, reason: str) -> None:
        self.uses_triton = False
        warnings.warn(
            f"On {self.device}, the Triton kernel `{name}` {reason}. Decoding goes on in plain "
            f"PyTorch, which is slower. To leave Triton out from the start, set {SWITCH}=0.",
            stacklevel=1,
        )


@cache
def checked_on(device: str) -> Checked:
    return Checked(device)


def _launch(name: str, first: Tensor, *others: Any) -> Any:
    with torch.cuda.device_of(first):  # Triton takes the current device, wherever the tensors are
        return getattr(_fused(), name)(first, *others)


@cache
def _fused() -> ModuleType:
    return import_module("decoding.kernels.gpu.fused")


def _agree(trial: _Trial, found: Any, expected: Any) -> bool:
    """Rows that are NaN in the plain form too are the model's fault, which the search names."""
    pairs = [(found, expected)] if isinstance(found, Tensor) else zip(found, expected, strict=True)
    return all((trial.agrees(a, b) | b.isnan().any(dim=1)).all() for a, b in pairs)
