"""Compiling loops with numba, which needs no C compiler and caches its work on disk."""

import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, overload

# Sums may be reordered, which lets them use vector instructions. Infinities keep their meaning.
_REORDERING = {"reassoc", "contract", "nsz", "arcp"}


def _compiler(decorator: Callable[..., Any]) -> Any:
    def compile_and_keep(function: Callable[..., Any]) -> Any:
        with suppress(RuntimeError):  # neither the package's folder nor the user's can be written
            return decorator(cache=True)(function)
        with suppress(RuntimeError, OSError), _caching_in_a_temporary_folder():
            return decorator(cache=True)(function)
        return decorator()(function)

    return compile_and_keep


@contextmanager
def _caching_in_a_temporary_folder() -> Iterator[None]:
    """numba unpickles what it finds there, so no other user may be able to put anything in."""
    if os.name != "posix":
        raise PermissionError
    own = Path(tempfile.gettempdir(), f"decoding-sweep-{os.getuid()}")
    own.mkdir(mode=0o700, exist_ok=True)
    outer, inner = own.parent.stat(), own.lstat()
    can_be_swapped = outer.st_mode & 0o022 and not outer.st_mode & stat.S_ISVTX
    is_closed = stat.S_ISDIR(inner.st_mode) and not inner.st_mode & 0o077
    if can_be_swapped or not is_closed or inner.st_uid != os.getuid():
        raise PermissionError
    config: Any = numba.config
    usual, config.CACHE_DIR = config.CACHE_DIR, str(own)
    try:
        yield
    finally:
        config.CACHE_DIR = usual


def _runtime_switch() -> dict[str, bool]:
    """The private option that turns numba's runtime off, if this release's parser takes it.

    Without the runtime a loop cannot allocate, and is spared an atomic reference count at every
    slice and call. Compiling a loop to find out would add half a second to loading a model.
    """
    with suppress(Exception):
        from numba.core.compiler import Flags
        from numba.core.registry import cpu_target

        if not cpu_target.options.parse_as_flags(Flags(), {"_nrt": False}).nrt:
            return {"_nrt": False}
    return {}


_WITHOUT_RUNTIME: dict[str, Any] = _runtime_switch()
_njit = partial(numba.njit, nogil=True, error_model="numpy")  # worker threads run side by side
compiled = _compiler(partial(_njit, **_WITHOUT_RUNTIME))
inlined: Any = _njit(**_WITHOUT_RUNTIME, forceinline=True)  # and so kept with its caller
vectorized = _compiler(partial(_njit, **_WITHOUT_RUNTIME, fastmath=_REORDERING))


def c_function(signature: Any) -> Any:
    return _compiler(partial(numba.cfunc, signature, error_model="numpy"))


@cache
def cpu_has(feature: str) -> bool:
    """Of the processor that numba compiles for, by LLVM's name."""
    config: Any = numba.config
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return f"+{feature}" in features.split(",")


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


@numba.njit(error_model="numpy", fastmath={"contract"})
def capped(x: np.float32, cap: np.float32) -> np.float32:
    """cap * tanh(x / cap), in a form that can be vectorized."""
    z = x / cap
    square, grown = z * z, exp(min(z + z, _f(40)))
    # Near zero the quotient would lose digits, so Taylor's series stands in.
    tail = _f(2 / 15) + square * (_f(-17 / 315) + square * (_f(62 / 2835) - square * _f(0.00886)))
    series = x + x * square * (_f(-1 / 3) + square * tail)
    return series if not square > _f(0.1) else cap * (grown - _f(1)) / (grown + _f(1))


def widened(value: Any) -> np.float32:
    """A number from `memory.as_array` as a float32. Only in compiled loops."""
    raise NotImplementedError


@overload(widened)
def _widened(value):  # type: ignore[no-untyped-def]  # numba wants the signature of its result
    if value == numba.int16:
        return lambda value: np.int32(np.int32(value) << 16).view(np.float32)
    if value == numba.uint16:
        return lambda value: _from_half(value)
    return lambda value: value


@intrinsic
def _from_half(_context, _bits):  # type: ignore[no-untyped-def]
    def emit(_context, builder, _signature, arguments):  # type: ignore[no-untyped-def]
        return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), ir.FloatType())

    return numba.float32(numba.uint16), emit
