"""Attention of many rows to one block of keys.

A vector holds one number from each of several queries that share a key head. So a key is read once
for them all, the softmax never adds across a vector, and no query affects another's bits.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import c_function, inlined, widened
from decoding.kernels.cpu.attention import Attended, Heads, apply_cap, exponentiate
from decoding.kernels.cpu.threads import in_threads, take_one, threads_for
from decoding.kernels.cpu.vectors import LANES, add_products, load, maximum, pointer, store, zeros
from decoding.kernels.memory import as_array, empty, to_device
from decoding.protocol import Indices

_STRETCH = 64  # so many tokens' values and weights stay in the first-level cache


@dataclass(frozen=True)
class Spans:
    bounds: Indices  # [rows, 2]: the first token that a row sees, and the one after its last
    device: str | torch.device

    @cached_property
    def on_device(self) -> Tensor:
        """Sent once for all layers."""
        return to_device(self.bounds.astype(np.int32), self.device)


def attend_to_block(queries: Tensor, block: Tensor, spans: Spans, heads: Heads) -> Attended:
    """A row whose span is empty gets zeros, with no weight.

    queries  [rows, at least heads * width]; further columns are not read
    block    [key or value, key heads, tokens, width]
    """
    (rows, columns), (_, key_heads, tokens, width) = queries.shape, block.shape
    mixed, log_sums = empty(rows, heads.count * width), empty(rows, heads.count)
    parts = threads_for(2 * rows * heads.count * tokens * width)
    scratch = empty(parts * (tokens + 2 * width + 2) + 4, LANES)  # with room to align it
    copies = empty(parts, 2 * tokens * width)  # of one head at a time, in float32
    arrays = [each.contiguous() for each in (queries.float(), block, spans.on_device)]
    addresses = [each.data_ptr() for each in (*arrays, scratch, copies, mixed, log_sums)]
    sizes = rows, columns, heads.count, key_heads, tokens, width
    factors = np.array([heads.scale, heads.cap or 0], np.float32).view(np.int32).tolist()
    in_threads(_kernel(as_array(block).dtype), parts, *sizes, *factors, *addresses)
    return Attended(mixed, log_sums)


@cache
def _kernel(dtype: np.dtype) -> Any:
    stored = dtype.type

    def attend(job: Any) -> None:
        parts, rows, columns = job[1], job[2], job[3]
        heads, key_heads, tokens, width = job[4], job[5], job[6], job[7]
        scale, cap = np.int32(job[8]).view(np.float32), np.int32(job[9]).view(np.float32)
        queries = numba.carray(pointer(job[10], np.float32), (rows, columns))
        block = numba.carray(pointer(job[11], stored), (2, key_heads, tokens * width))
        bounds = numba.carray(pointer(job[12], np.int32), (rows, 2))
        aligned = pointer(-(-job[13] // 64) * 64, np.float32)
        scratch = numba.carray(aligned, (parts, (tokens + 2 * width + 2) * LANES))
        copies = numba.carray(pointer(job[14], np.float32), (parts, 2, tokens * width))
        mixed = numba.carray(pointer(job[15], np.float32), (rows, heads, width))
        log_sums = numba.carray(pointer(job[16], np.float32), (rows, heads))
        group = heads // key_heads
        tiles, part = -(-rows * group // LANES), take_one(job)
        while part < parts:
            first, end = part * key_heads * tiles // parts, (part + 1) * key_heads * tiles // parts
            own, room = copies[part], scratch[part]
            for unit in range(first, end):
                if unit == first or unit % tiles == 0:
                    _widen(block[0, unit // tiles], own[0])
                    _widen(block[1, unit // tiles], own[1])
                tile = unit // tiles, group, unit % tiles * LANES
                _attend_tile(queries, own, bounds, scale, cap, tile, room, mixed, log_sums)
            part = take_one(job)

    return c_function(numba.void(numba.types.CPointer(numba.int64)))(attend).ctypes


@inlined
def _widen(source: NDArray, target: NDArray) -> None:
    for i in range(len(source)):
        target[i] = widened(source[i])


@inlined
def _attend_tile(
    queries: NDArray,
    block: NDArray,  # [key or value, tokens * width] of one key head
    bounds: NDArray,
    scale: np.float32,
    cap: np.float32,
    tile: tuple[int, int, int],  # that head, how many heads share it, and the first query
    scratch: NDArray,
    mixed: NDArray,
    log_sums: NDArray,
) -> None:
    (rows, _, width), (key_head, group, top) = mixed.shape, tile
    lanes, first, end, size = min(LANES, rows * group - top), block.shape[1], 0, width * LANES
    turned, sums, rest = scratch[:size], scratch[size : 2 * size], scratch[2 * size :]  # [., LANES]
    highest, total, scores = rest[:LANES], rest[LANES : 2 * LANES], rest[2 * LANES :]
    scratch[: 2 * size] = 0
    for lane in range(lanes):
        row, head = (top + lane) // group, key_head * group + (top + lane) % group
        first, end = min(first, bounds[row, 0]), max(end, bounds[row, 1])
        for i in range(width):
            turned[i * LANES + lane] = queries[row, head * width + i] * scale

    seen = scores[: max(end - first, 0) * LANES]
    seen[:] = 0
    _add_product(seen, block[0, first * width :], width, 1, turned)
    if cap:
        apply_cap(seen, cap)
    for lane in range(lanes):
        row = (top + lane) // group
        seen[lane : (bounds[row, 0] - first) * LANES : LANES] = -np.inf
        seen[max(bounds[row, 1] - first, 0) * LANES + lane :: LANES] = -np.inf
    _softmax(seen, highest, total)
    for stretch in range(first - first % _STRETCH, end, _STRETCH):
        start = max(stretch, first)
        weights = seen[(start - first) * LANES : (stretch + _STRETCH - first) * LANES]
        _add_product(sums, block[1, start * width :], 1, width, weights)

    for lane in range(lanes):
        row, head = (top + lane) // group, key_head * group + (top + lane) % group
        is_empty, share = bounds[row, 0] >= bounds[row, 1], np.float32(1) / total[lane]
        log_sums[row, head] = -np.inf if is_empty else highest[lane] + np.log(total[lane])
        for i in range(width):
            mixed[row, head, i] = np.float32(0) if is_empty else sums[i * LANES + lane] * share


@inlined
def _add_product(sums: NDArray, matrix: NDArray, down: int, across: int, vectors: NDArray) -> None:
    """`sums += matrix @ vectors`, all flat, given the steps in `matrix`. Eight sums at a time."""
    for top in range(0, len(sums) // LANES, 8):
        last = len(sums) // LANES - 1 - top
        numbers = pointer(matrix[top * down :].ctypes.data, np.float32)
        a = b = c = d = e = f = g = h = zeros(LANES, np.float32)
        for place in range(len(vectors) // LANES):
            vector, at = load(vectors, place * LANES, LANES), place * across
            a = add_products(a, numbers[at], vector)
            b = add_products(b, numbers[at + min(1, last) * down], vector)
            c = add_products(c, numbers[at + min(2, last) * down], vector)
            d = add_products(d, numbers[at + min(3, last) * down], vector)
            e = add_products(e, numbers[at + min(4, last) * down], vector)
            f = add_products(f, numbers[at + min(5, last) * down], vector)
            g = add_products(g, numbers[at + min(6, last) * down], vector)
            h = add_products(h, numbers[at + min(7, last) * down], vector)
        for offset, total in enumerate((a, b, c, d, e, f, g, h)):
            if offset <= last:
                at = (top + offset) * LANES
                store(sums, at, total + load(sums, at, LANES))


@inlined
def _softmax(scores: NDArray, highest: NDArray, total: NDArray) -> None:
    """Down each lane, in place, without dividing by the total."""
    best, sums = zeros(LANES, np.float32) + -np.inf, zeros(LANES, np.float32)
    for place in range(0, len(scores), LANES):
        best = maximum(best, load(scores, place, LANES))
    for place in range(0, len(scores), LANES):
        store(scores, place, load(scores, place, LANES) + best * -1)
    exponentiate(scores)
    for place in range(0, len(scores), LANES):
        sums += load(scores, place, LANES)
    store(highest, 0, best)
    store(total, 0, sums)
