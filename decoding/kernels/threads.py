"""Sharing a compiled loop among as many threads as PyTorch would use."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_WORTH_A_THREAD = 2**21  # bytes read: a thread that enters Python may have to wait for the GIL


def by_rows(work: Callable[[slice], object], rows: int, bytes_read: int) -> None:
    """`work` is called for parts of the rows, and must let go of the GIL."""
    count = min(torch.get_num_threads(), rows, bytes_read // _WORTH_A_THREAD + 1)
    if count < 2:
        work(slice(None))
        return
    parts = iter([slice(rows * i // count, rows * (i + 1) // count) for i in range(count)])
    errors: list[BaseException] = []

    def take_parts(_: object) -> None:
        try:
            for part in parts:
                work(part)
        except BaseException as error:  # it cannot pass through C
            errors.append(error)

    in_each_thread(_Callback(take_parts), None)
    if errors:
        raise errors[0]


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
