"""Running a compiled function in as many threads as PyTorch would use."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch


def in_each_thread(function: Any, address: Any) -> None:
    """Calls a C function of one address, and waits for all the calls."""
    _team()(function, address, torch.get_num_threads(), 0)


@cache
def _team() -> Callable[[Any, Any, int, int], object]:
    """PyTorch's own OpenMP threads if they can be had: others would compete with their spinning."""
    if team := getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None):
        team.argtypes, team.restype = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 2, None
        return team
    pool = ThreadPoolExecutor()
    return lambda function, address, count, _flags: list(pool.map(function, [address] * count))
