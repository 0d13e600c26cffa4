"""Getting arrays onto the device, and into place there."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_BITS = {torch.bfloat16: torch.int16, torch.float16: torch.uint16}


def to_device(array: NDArray, device: str | torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    if device == "cpu":
        return tensor
    if str(device).startswith("cuda"):  # from other memory, a copy may wait for the queued work
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def as_array(tensor: Tensor) -> NDArray:
    """The same memory. numba has no 16-bit floats, so those come as their bits."""
    return (tensor.view(_BITS[tensor.dtype]) if tensor.dtype in _BITS else tensor).numpy()


def empty(rows: int, columns: int, dtype: type = np.float32) -> Tensor:
    """On the CPU. `torch.empty` lets go of the GIL, and getting that back can take far longer."""
    return torch.from_numpy(np.empty((rows, columns), dtype))


def large_buffer(shape: tuple[int, ...], device: str, dtype: torch.dtype = torch.float32) -> Tensor:
    """Uninitialized. NumPy asks for huge pages, which are far cheaper to touch first."""
    if device == "cpu":
        size = math.prod(shape) * dtype.itemsize
        spare = np.empty(size + 64, np.uint8)
        start = -spare.ctypes.data % 64  # so that no vector straddles two lines of the cache
        return torch.from_numpy(spare[start : start + size]).view(dtype).view(shape)
    return torch.empty(shape, device=device, dtype=dtype)


def keep_freed_memory() -> None:
    """Otherwise glibc returns a step's temporaries to the system, and the next faults them in.

    It keeps blocks up to the size of the largest freed so far, if under 32 MB (see mallopt(3)).
    """
    np.empty(31 * 2**20, np.uint8)


def take_rows(table: Tensor, rows: NDArray) -> Tensor:
    return table.index_select(0, to_device(rows, table.device))


def put_rows(table: Tensor, rows: Tensor, values: Tensor) -> None:
    """NumPy copies whole rows, where PyTorch on a CPU copies one number at a time."""
    as_array(table)[rows.numpy()] = as_array(values)
