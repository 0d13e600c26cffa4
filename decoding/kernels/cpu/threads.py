"""Running a compiled function in as many threads as its caller has cores."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any

import numba
import torch

from decoding.kernels.cpu.vectors import primitive

_WORTH_A_THREAD = 2**19  # multiplications

# A worker's cores, with those that others have left idle. Only our own products take them over:
# the last bits of PyTorch's depend on the number of threads, and so would depend on timing.
own_cores: ContextVar[int | None] = ContextVar("own_cores", default=None)


def thread_count() -> int:
    return own_cores.get() or torch.get_num_threads()


def threads_for(multiplications: int) -> int:
    return min(thread_count(), multiplications // _WORTH_A_THREAD + 1)


def in_threads(function: Any, parts: int, *numbers: int) -> None:
    """Calls a C function in `parts` threads, with the address of a job: 0, `parts`, `numbers`."""
    job = (ctypes.c_int64 * (2 + len(numbers)))(0, parts, *numbers)
    if parts == 1:
        function(job)
    else:
        _team()(function, job, parts, 0)


@primitive
def take_one(_: Any, job: Any) -> Any:
    """Counts a job's first number up, for one thread at a time, and returns what it was."""
    return numba.int64(job), lambda c, b, _, x: b.atomic_rmw(
        "add", x[0], c.get_constant(numba.int64, 1), "monotonic"
    )


@cache
def _team() -> Callable[[Any, Any, int, int], object]:
    """PyTorch's own OpenMP threads if they can be had: others would compete with their spinning."""
    if team := getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None):
        team.argtypes, team.restype = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 2, None
        return team
    pool = ThreadPoolExecutor()
    return lambda function, address, count, _flags: list(pool.map(function, [address] * count))
