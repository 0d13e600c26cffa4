"""Compiling loops with numba, which needs no C compiler and caches its work on disk."""

from typing import Any

import numba
import numpy as np

# Without the GIL, so that worker threads run side by side. Without numba's runtime, a loop cannot
# allocate, and is spared an atomic reference count at every slice and call.
_OPTIONS: Any = {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": False}
# Sums may be reordered, which lets them use vector instructions. Infinities keep their meaning.
_REORDERING: Any = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}}

compiled: Any = numba.njit(**_OPTIONS)
vectorized: Any = numba.njit(**_OPTIONS | _REORDERING)
vectorized_allocating: Any = numba.njit(**_OPTIONS | _REORDERING | {"_nrt": True})

_f = np.float32


@numba.njit(error_model="numpy", fastmath={"contract"})
def exp(x: np.float32) -> np.float32:
    """e^x for x <= 80, to float32 precision. Unlike a call to libm, this can be vectorized."""
    x = x if x > _f(-80) else _f(-80)
    # e^x = 2^whole * 2^r. The sum rounds to a whole number, left in its lowest bits plus 127.
    shifted = x * _f(1.442695041) + _f(1.5 * 2**23 + 127)
    r = x * _f(1.442695041) - (shifted - _f(1.5 * 2**23 + 127))
    # A minimax polynomial, in three parts that do not wait for each other.
    low = _f(1) + r * _f(0.693146978)
    middle = _f(0.240222421) + r * _f(0.0555073375)
    high = _f(0.00967151265) + r * _f(0.00132647265)
    series = low + r * r * (middle + r * r * high)
    return series * np.int32(_f(shifted).view(np.int32) << 23).view(np.float32)
