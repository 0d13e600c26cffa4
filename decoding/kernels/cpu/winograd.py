"""A float32 product that keeps AMD's adders as busy as its multipliers.

Winograd (1968) takes two terms with one multiplication and two additions:

    x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1

The last two products are summed once for each row and each output. Every third term is multiplied
plainly, which fills all four units. The sums keep their digits only if both sides are of one size
(Brent 1970), so each row and each output's weights are scaled to a mean square of one.
"""

import threading
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import c_function, cpu_has, inlined, vectorized
from decoding.kernels.cpu.microkernel import (
    ADDS,
    COLUMNS,
    DEPTH,
    INPUTS,
    OUTPUTS,
    PANELS,
    PARTS,
    RANGES,
    ROWS,
    STORED,
    WEIGHTS,
)
from decoding.kernels.cpu.threads import take_one
from decoding.kernels.cpu.vectors import (
    LANES,
    add_in_place,
    add_products,
    load,
    pointer,
    prefetch,
    store,
    zeros,
)
from decoding.kernels.memory import empty

# Only AMD has SSE4a. Intel adds on its multipliers, and AVX2 has too few registers.
PAYS = cpu_has("sse4a") and LANES == 16
PANEL = 32
_ROWS, _STRETCH = 256, 576  # so many rows and terms stay in the second-level cache
_PITCH = _STRETCH + 16  # of a scaled row. Its last two places hold its sum of x0 x1, and its size
_SCRATCH = _ROWS * _PITCH + _STRETCH * PANEL + 16  # floats for each thread
_TINY = np.float32(1e-30)
# Signs alternate, or inputs that are mostly positive would make the sum of x0 x1 large.
_SIGNS = np.resize(np.array([1, 1, 1, 1, -1, 1], np.float32), _STRETCH)
_FIRSTS = np.resize(np.array([1, 0, 0], np.float32), _STRETCH)
_kept = threading.local()


def scratch(parts: int) -> Tensor:
    """Kept from call to call: that of many threads would be fresh pages each time."""
    if getattr(_kept, "parts", 0) < parts:
        _kept.parts, _kept.scratch = parts, empty(parts, _SCRATCH)
    return _kept.scratch


def columns(weight: Tensor, bias: Tensor) -> Tensor:
    """[bias | scale | size, outputs]"""
    norms = [torch.linalg.vector_norm(part.float(), dim=1) for part in weight.split(256)]
    squares = torch.cat(norms).square() / weight.shape[1]
    scales = (squares + float(_TINY)).rsqrt()
    return torch.stack([bias, scales, squares * scales])


class _Tile(NamedTuple):
    """A band of rows, a stretch of terms and a panel."""

    inputs: Any  # scaled, [rows, _PITCH]
    rows: int
    terms: int
    weights: Any  # [terms, PANEL], as they are stored
    wide: Any  # the same in float32, scaled
    columns: Any
    following: int  # how far on the next tile's weights are
    outputs: Any
    width: int  # of the outputs
    is_first: bool
    adds: bool


@cache
def kernel(kind: int) -> Any:
    """As `microkernel.kernel`, but with scratch space in the place of the ranges."""
    stored = STORED[kind]
    size = np.dtype(stored).itemsize

    def multiply(job: Any) -> None:
        rows, depth, panels = job[ROWS], job[DEPTH], job[PANELS]
        inputs = numba.carray(pointer(job[INPUTS], np.float32), (rows, depth))
        bands, stretches = -(-rows // _ROWS), -(-depth // _STRETCH)
        band, stretch = -(-rows // (8 * bands)) * 8, -(-depth // (3 * stretches)) * 3
        units, part = bands * panels, take_one(job)
        while part < job[PARTS]:
            wide = -(-(job[RANGES] + 4 * part * _SCRATCH) // 64) * 64
            own = pointer(wide + 4 * _STRETCH * PANEL, np.float32)
            scaled = numba.carray(own, (_ROWS, _PITCH))
            start, end = part * units // job[PARTS], (part + 1) * units // job[PARTS]
            for number in range(start // panels, -(-end // panels)):
                top, skipped = number * band, number * panels
                height = min(band, rows - top)
                for first in range(0, depth, stretch):
                    terms, adds = min(stretch, depth - first), first > 0 or job[ADDS] > 0
                    for row in range(-(-height // 4) * 4):
                        _scale(inputs[min(top + row, rows - 1)][first : first + terms], scaled[row])
                    for panel in range(max(start - skipped, 0), min(end - skipped, panels)):
                        weights = job[WEIGHTS] + size * (panel * depth + first) * PANEL
                        outputs = job[OUTPUTS] + 4 * (top * panels + panel) * PANEL
                        tile = _Tile(
                            own,
                            height,
                            terms,
                            pointer(weights, stored),
                            pointer(wide, np.float32),
                            pointer(job[COLUMNS] + 4 * 3 * panel * PANEL, np.float32),
                            depth * PANEL,
                            pointer(outputs, np.float32),
                            panels * PANEL,
                            first == 0,
                            adds,
                        )
                        _multiply_tile(tile)
            part = take_one(job)

    return c_function(numba.void(numba.types.CPointer(numba.int64)))(multiply)


@vectorized
def _scale(values: NDArray, out: NDArray) -> None:
    squares = pairs = np.float32(0)
    for i in range(len(values)):
        squares += values[i] * values[i]
    squares /= np.float32(len(values))
    scale = np.float32(1) / np.sqrt(squares + _TINY)
    for i in range(len(values)):
        out[i] = values[i] * scale * _SIGNS[i]
    out[len(values)] = out[len(values) + 1] = 0
    for i in range(len(values)):
        pairs += out[i] * out[i + 1] * _FIRSTS[i]
    out[-2], out[-1] = -pairs, squares * scale


@inlined
def _multiply_tile(tile: _Tile) -> None:
    """Converting weights takes the adders too, so the first block does it for all."""
    blocks, pairs = -(-tile.rows // 8), zeros(PANEL, np.float32)
    share, last = -(-PANEL // blocks), 8 * (blocks - 1)
    if tile.rows - last > 4:
        pairs = _block(tile, 8, True, last, pairs, tile.following, share)
    else:
        pairs = _block(tile, 4, True, last, pairs, tile.following, share)
    for block in range(1, blocks):  # each fetches a share of the weights that come next
        ahead = tile.following + min(block * share, PANEL - share) * tile.terms
        _block(tile, 8, False, 8 * (block - 1), pairs, ahead, share)


@inlined
def _block(
    tile: _Tile, height: int, widens: bool, top: int, pairs: Any, ahead: int, share: int
) -> Any:
    """`height` and `widens` are constants. With `widens`, it adds each w0 w1 to `pairs`."""
    inputs, weights, wide, end = tile.inputs, tile.weights, tile.wide, (tile.terms - 1) * PANEL
    scales = signed = load(tile.columns, PANEL, PANEL)
    a = b = c = d = e = f = g = h = zeros(PANEL, np.float32)
    for place in range(0, tile.terms, 3):
        for offset in range(0, 3, 1 if widens else 2):
            prefetch(weights, ahead + (place + offset) * share)
        at, start = place * PANEL, top * _PITCH + place
        if widens:  # past the end, the inputs are zeros
            three = (
                load(weights, at, PANEL) * scales,
                load(weights, min(at + PANEL, end), PANEL) * signed,
                load(weights, min(at + 2 * PANEL, end), PANEL) * scales,
            )
            pairs, signed = add_in_place(pairs, three[0], three[1]), signed * -1
            if top:  # other blocks follow
                store(wide, at, three[0])
                store(wide, at + PANEL, three[1])
                store(wide, at + 2 * PANEL, three[2])
        else:
            three = (
                load(wide, at, PANEL),
                load(wide, at + PANEL, PANEL),
                load(wide, at + 2 * PANEL, PANEL),
            )
        a = _add_three(a, inputs, start, three)
        b = _add_three(b, inputs, start + _PITCH, three)
        c = _add_three(c, inputs, start + 2 * _PITCH, three)
        d = _add_three(d, inputs, start + 3 * _PITCH, three)
        if height > 4:
            e = _add_three(e, inputs, start + 4 * _PITCH, three)
            f = _add_three(f, inputs, start + 5 * _PITCH, three)
            g = _add_three(g, inputs, start + 6 * _PITCH, three)
            h = _add_three(h, inputs, start + 7 * _PITCH, three)
    _finish(tile, a, pairs, top)
    _finish(tile, b, pairs, top + 1)
    _finish(tile, c, pairs, top + 2)
    _finish(tile, d, pairs, top + 3)
    if height > 4:
        _finish(tile, e, pairs, top + 4)
        _finish(tile, f, pairs, top + 5)
        _finish(tile, g, pairs, top + 6)
        _finish(tile, h, pairs, top + 7)
    return pairs


@inlined
def _add_three(total: Any, inputs: Any, at: int, weights: Any) -> Any:
    total = add_in_place(total, weights[1] + inputs[at], weights[0] + inputs[at + 1])
    return add_products(total, inputs[at + 2], weights[2])


@inlined
def _finish(tile: _Tile, total: Any, pairs: Any, row: int) -> None:
    if row >= tile.rows:
        return
    place, end = row * tile.width, (row + 1) * _PITCH
    product = (total + pairs * -1 + tile.inputs[end - 2]) * load(tile.columns, 2 * PANEL, PANEL)
    result = load(tile.columns, 0, PANEL) if tile.is_first else zeros(PANEL, np.float32)
    if tile.adds:
        result += load(tile.outputs, place, PANEL)
    store(tile.outputs, place, add_products(result, tile.inputs[end - 1], product))
