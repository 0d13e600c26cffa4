"""Batches that share a GPU take turns at the host: one chooses its beams while the other computes.

They also share one stream, so the device runs their work in the order that it was given, and no
tensor needs guarding. Left to the GIL, the threads would instead swap at every operator.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from threading import Lock
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

_SCRATCH_SHARE, _MOST_SCRATCH = 1 / 16, 2**30

_current: ContextVar["Turns | None"] = ContextVar("turns", default=None)


class Turns:
    def __init__(self, device: str, memory_mb: float | None) -> None:
        memory = memory_mb * 2**20 if memory_mb else _free_bytes(device) / 2
        self.device, self._host, self._next = torch.device(device), Lock(), Lock()
        # Set aside twice: for a run of sources being read, and for an operation within it.
        self.scratch = min(_SCRATCH_SHARE * memory, _MOST_SCRATCH)
        self.for_batches = memory - 2 * self.scratch

    @contextmanager
    def taken(self) -> Iterator[None]:
        """The calling thread has the host, except while it waits in `to_host`."""
        self.take()
        before = _current.set(self)
        try:
            with _as_current(self.device):
                yield
        finally:
            _current.reset(before)
            self.give_up()

    def take(self) -> None:
        with self._next:  # or the batch that has just had a turn could take the next one too
            self._host.acquire()

    def give_up(self) -> None:
        self._host.release()


def scratch_bytes() -> float:
    turns = _current.get()
    return turns.scratch if turns else _MOST_SCRATCH


def to_host(tensor: Tensor) -> NDArray:
    """Waits for this tensor alone. `cpu()` would also wait for the other batch's step."""
    on_host = tensor.to("cpu", non_blocking=True)  # from a GPU, into pinned memory
    copied = torch.cuda.current_stream(tensor.device).record_event() if tensor.is_cuda else None
    with _turn_given_up():
        if copied:
            copied.synchronize()
    return on_host.numpy()


def _free_bytes(device: str) -> float:
    """With what PyTorch keeps from earlier work, which the driver counts as used."""
    if not device.startswith("cuda"):  # a rehearsal
        return 2 * _MOST_SCRATCH
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + kept


@contextmanager
def library_settings() -> Iterator[None]:
    """PyTorch's settings are the whole process's, so these are for around all of a sweep."""
    backends: Any = torch.backends
    with ExitStack() as stack:
        # cuDNN rounds float32 to 10 bits unless told not to, and so may a user's program.
        libraries = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
        for library in *libraries, backends.mkldnn.matmul:
            stack.callback(_put_back, library, library.fp32_precision)
        # Two older switches follow, since PyTorch refuses to read one that contradicts the newer.
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        for library in libraries:
            library.fp32_precision = "ieee"
        # Not cuDNN's attention, which builds a plan for each new shape.
        others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        stack.enter_context(sdpa_kernel(others))
        yield


def _put_back(library: Any, precision: str) -> None:
    """A precision that it inherits stays inherited."""
    library.fp32_precision = "none"
    if library.fp32_precision != precision:
        library.fp32_precision = precision


def _as_current(device: torch.device) -> AbstractContextManager:
    """A model's own code may use the current device, which in a new thread is the first."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


@contextmanager
def _turn_given_up() -> Iterator[None]:
    if turns := _current.get():
        turns.give_up()
    try:
        yield
    finally:
        if turns:
            turns.take()
