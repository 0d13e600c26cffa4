"""Compiling loops with numba, which needs no C compiler and caches its work on disk."""

from typing import Any

import numba
import numpy as np

# Without the GIL, so that worker threads run side by side.
compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy")
# Sums may be reordered, which lets them use vector instructions. Infinities keep their meaning.
vectorized: Any = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"}
)

_f = np.float32


@numba.njit(error_model="numpy", fastmath={"contract"})
def exp(x: np.float32) -> np.float32:
    """e^x for x <= 0, to float32 precision. Unlike a call to libm, this can be vectorized."""
    x = x if x > _f(-80) else _f(-80)
    twos = np.int32(x * _f(1.442695041) - _f(0.5))
    r = x - _f(twos) * _f(0.693359375) + _f(twos) * _f(2.12194440e-4)  # ln 2, in two parts
    series = _f(1 / 120) + r * _f(1 / 720)
    series = _f(1 / 6) + r * (_f(1 / 24) + r * series)
    series = _f(1) + r * (_f(1) + r * (_f(0.5) + r * series))
    return series * np.int32((twos + 127) << 23).view(np.float32)
