"""A matrix product for packed weights, compiled by numba for this processor's vectors.

The method is that of Goto and van de Geijn (2008): a block of results stays in registers while a
*panel* of weights streams past. A result's terms are added in one order, whatever the other rows
or the threads.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from decoding.kernels.compiled import c_function, inlined
from decoding.kernels.cpu.threads import take_one
from decoding.kernels.cpu.vectors import (
    HAS_VNNI,
    LANES,
    add_products,
    as_bfloat16,
    load,
    pointer,
    prefetch,
    store,
    zeros,
)

# Kinds of product. The first three multiply in float32, and PAIRS gives results in bfloat16.
FLOAT32, FLOAT16, BFLOAT16, PAIRS, INT8, INT8_TO_FIXED = range(6)
FIXED_POINT = 256  # the last kind's results are int16, in steps of one over this
PANEL = 64 if LANES == 16 else 16  # outputs: six rows of them all but fill the registers

# A job is an array of int64. The last five are addresses:
#   inputs   [rows, depth] float32, or two bfloat16 or four uint8 in each place
#   weights  [panels, depth, PANEL] of the kind, or two bfloat16 or four int8 in each place
#   columns  [panels, bias | step | sum of weights, PANEL] float32; floats have only the first
#   ranges   [rows, lowest input | step] float32, for int8
#   outputs  [rows, panels * PANEL]
TAKEN, PARTS, ADDS, ROWS, DEPTH, PANELS, INPUTS, WEIGHTS, COLUMNS, RANGES, OUTPUTS = range(11)

# So many rows, and so much of a panel, stay in the second-level cache together.
_ROWS, STRETCH = 192, 1_024
STORED = np.float32, np.uint16, np.int16, np.int32, np.int32, np.int32  # by kind


class _Product(NamedTuple):
    """A job, and what its kind makes constant."""

    rows: int
    depth: int
    panels: int
    adds: int
    inputs: Any
    weights: Any
    columns: Any
    ranges: Any
    outputs: Any
    floats: bool
    rounds: bool
    unit: int  # of the results
    line: int  # weights in a line of the cache


@cache
def kernel(kind: int) -> Any:
    """A C function of a job's address. Each thread that calls it takes parts until none is left."""
    floats = kind < INT8
    height = 6 if floats or HAS_VNNI or LANES == 16 else 4  # rows in a block
    stretch = STRETCH if floats else 2**31
    read, stored = np.float32 if kind < PAIRS else np.int32, STORED[kind]
    added = np.float32 if floats else np.int32
    written, unit = (np.int16, FIXED_POINT) if kind == INT8_TO_FIXED else (np.float32, 1)
    line = 64 // np.dtype(stored).itemsize

    def multiply(job: Any) -> None:
        rows, depth, panels = job[ROWS], job[DEPTH], job[PANELS]
        product = _Product(
            rows,
            depth,
            panels,
            job[ADDS],
            pointer(job[INPUTS], read),
            pointer(job[WEIGHTS], stored),
            pointer(job[COLUMNS], np.float32),
            pointer(job[RANGES], np.float32),
            pointer(job[OUTPUTS], written),
            floats,
            kind == PAIRS,
            unit,
            line,
        )
        bands, blank = -(-rows // _ROWS), zeros(PANEL, added)
        band = -(-rows // (bands * height)) * height
        # Each block fetches a share of the weights that come next, which follow in memory.
        share = min(PANEL, 2 * PANEL * height // band)
        units, part = bands * panels, take_one(job)
        while part < job[PARTS]:
            for number in range(part * units // job[PARTS], (part + 1) * units // job[PARTS]):
                top, panel = number // panels * band, number % panels
                for first in range(0, depth, stretch):
                    row, bottom, end = top, min(top + band, rows), min(first + stretch, depth)
                    ahead = (panel * depth + end) * PANEL - first * share
                    furthest = ahead + (PANEL - share) * (end - first)
                    while row < bottom:
                        if bottom - row >= height - 1:
                            _block(product, height, blank, row, panel, first, end, ahead, share)
                            row += height
                        else:
                            _block(product, 2, blank, row, panel, first, end, ahead, share)
                            row += 2
                        ahead = min(ahead + share * (end - first), furthest)
            part = take_one(job)

    return c_function(numba.void(numba.types.CPointer(numba.int64)))(multiply)


@inlined
def _block(
    product: _Product,
    height: int,
    blank: Any,
    top: int,
    panel: int,
    first: int,
    end: int,
    ahead: int,
    share: int,
) -> None:
    """`height` is a constant, so the work on unused rows is compiled away."""
    inputs, weights, depth = product.inputs, product.weights, product.depth
    start, last = top * depth, (product.rows - 1) * depth
    a = b = c = d = e = f = blank
    for place in range(first, end):
        for offset in range(0, max(PANEL // 2, product.line), product.line):
            prefetch(weights, ahead + place * share + offset)
        own = load(weights, (panel * depth + place) * PANEL, PANEL)
        a = add_products(a, inputs[start + place], own)
        b = add_products(b, inputs[min(start + depth, last) + place], own)
        c = add_products(c, inputs[min(start + 2 * depth, last) + place], own)
        d = add_products(d, inputs[min(start + 3 * depth, last) + place], own)
        e = add_products(e, inputs[min(start + 4 * depth, last) + place], own)
        f = add_products(f, inputs[min(start + 5 * depth, last) + place], own)
    _finish(product, a, top, panel, first, end)
    _finish(product, b, top + 1, panel, first, end)
    if height > 2:
        _finish(product, c, top + 2, panel, first, end)
        _finish(product, d, top + 3, panel, first, end)
    if height > 4:
        _finish(product, e, top + 4, panel, first, end)
        _finish(product, f, top + 5, panel, first, end)


@inlined
def _finish(product: _Product, total: Any, row: int, panel: int, first: int, end: int) -> None:
    if row >= product.rows:
        return
    columns, ranges, outputs = product.columns, product.ranges, product.outputs
    place, bias = (row * product.panels + panel) * PANEL, panel * PANEL
    result = total * 1
    if not product.floats:
        bias *= 3
        result = total * load(columns, bias + PANEL, PANEL) * ranges[2 * row + 1]
        result += load(columns, bias + 2 * PANEL, PANEL) * ranges[2 * row]
    if first == 0:
        result += load(columns, bias, PANEL)
    if first > 0 or product.adds:
        result += load(outputs, place, PANEL)
    if product.rounds and end == product.depth:
        result = as_bfloat16(result)
    store(outputs, place, result * product.unit)
