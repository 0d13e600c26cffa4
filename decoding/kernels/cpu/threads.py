"""Running a compiled function in as many threads as its caller has cores."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

# A worker's cores, with those that others have left idle. Only our own products take them over:
# the last bits of PyTorch's depend on the number of threads, and so would depend on timing.
own_cores: ContextVar[int | None] = ContextVar("own_cores", default=None)


def thread_count() -> int:
    return own_cores.get() or torch.get_num_threads()


def in_each_thread(function: Any, address: Any) -> None:
    """Calls a C function of one address, and waits for all the calls."""
    _team()(function, address, thread_count(), 0)


@cache
def _team() -> Callable[[Any, Any, int, int], object]:
    """PyTorch's own OpenMP threads if they can be had: others would compete with their spinning."""
    if team := getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None):
        team.argtypes, team.restype = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 2, None
        return team
    pool = ThreadPoolExecutor()
    return lambda function, address, count, _flags: list(pool.map(function, [address] * count))
