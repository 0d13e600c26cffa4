"""A matrix product for packed weights, compiled by numba for this processor's vectors.

The method is that of Goto and van de Geijn (2008): a block of results stays in registers while a
*panel* of weights streams past. numba would not keep them there, so the block is written with its
extension API. A result's terms are added in one order, whatever the other rows or the threads.
"""

from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from decoding.kernels.compiled import c_function, cpu_has

FLOAT32, FLOAT16, BFLOAT16, INT8, INT8_TO_FIXED = range(5)  # kinds of product
FIXED_POINT = 256  # the last kind's results are int16, in steps of one over this

LANES = 16 if cpu_has("avx512bw") else 8 if cpu_has("avx") else 4
_VECTORS = 2 if LANES == 8 else 4  # as many as the registers allow
PANEL = LANES * _VECTORS  # outputs
HAS_VNNI = cpu_has("avx512vnni" if LANES == 16 else "avxvnni")

# A job is an array of int64. The last five are addresses:
#   inputs   [rows, depth] float32, or four uint8 in each place
#   weights  [panels, depth, PANEL] of the kind, or four int8 in each place
#   columns  [panels, bias | step | sum of weights, PANEL] float32; floats have only the first
#   ranges   [rows, lowest input | step] float32, for int8
#   outputs  [rows, panels * PANEL]
TAKEN, PARTS, ADDS, ROWS, DEPTH, PANELS, INPUTS, WEIGHTS, COLUMNS, RANGES, OUTPUTS = range(11)

# So many rows, and so much of a panel, stay in the second-level cache together.
_ROWS, _DEPTH = 192, 1_024
_BYTES = {FLOAT32: 4, FLOAT16: 2, BFLOAT16: 2, INT8: 4, INT8_TO_FIXED: 4}  # of a place in a panel


@cache
def kernel(kind: int) -> Any:
    """A C function of a job's address. Each thread that calls it takes parts until none is left."""
    height = 6 if kind < INT8 or HAS_VNNI else 4  # rows in a block
    stretch, line = _DEPTH if kind < INT8 else 2**31, PANEL * _BYTES[kind]

    def multiply(job: Any) -> None:
        rows, depth, panels = job[ROWS], job[DEPTH], job[PANELS]
        bands = -(-rows // _ROWS)
        band = -(-rows // (bands * height)) * height
        units, part = bands * panels, _take_one(job)
        while part < job[PARTS]:
            for unit in range(part * units // job[PARTS], (part + 1) * units // job[PARTS]):
                top, panel = unit // panels * band, unit % panels
                for first in range(0, depth, stretch):
                    row, bottom, length = top, min(top + band, rows), min(stretch, depth - first)
                    # Each block fetches a share of the next weights, which follow these in memory.
                    share = line if bottom - top <= height else min(line, 2 * line * height // band)
                    ahead = line * length
                    while row < bottom:
                        if bottom - row >= height - 1:
                            _block(kind, height, job, row, panel, first, length, ahead, share)
                            row += height
                        else:
                            _block(kind, 2, job, row, panel, first, length, ahead, share)
                            row += 2
                        ahead = min(ahead + share * length, (2 * line - share) * length)
            part = _take_one(job)

    return c_function(numba.void(numba.types.CPointer(numba.int64)))(multiply)


_i8, _i16, _i32, _i64 = map(ir.IntType, (8, 16, 32, 64))
_f32 = ir.FloatType()
_Floats, _Ints, _Shorts = (ir.VectorType(each, LANES) for each in (_f32, _i32, _i16))


@intrinsic
def _take_one(_context: Any, address: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", arguments[0], _i64(1), "monotonic")

    return numba.int64(address), emit


@intrinsic(prefer_literal=True)
def _block(  # type: ignore[no-untyped-def]  # these are numba's types of the arguments
    _context, kind, height, job, row, panel, first, length, ahead, share
):
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        _Block(builder, kind.literal_value, arguments[2]).emit(height.literal_value, *arguments[3:])

    return numba.void(kind, height, job, *[numba.int64] * 6), emit


class _Block:
    """Emits the instructions for a few rows times one panel."""

    def __init__(self, builder: Any, kind: int, job: Any) -> None:
        self.b, self.kind = builder, kind
        self.job = [builder.load(builder.gep(job, [_i64(field)])) for field in range(OUTPUTS + 1)]
        self.job[INPUTS:] = [builder.inttoptr(each, _i8.as_pointer()) for each in self.job[INPUTS:]]

    def emit(
        self, height: int, top: Any, panel: Any, first: Any, length: Any, ahead: Any, share: Any
    ) -> None:
        b, job, size = self.b, self.job, _BYTES[self.kind]
        scalar, vector = (_f32, _Floats) if self.kind < INT8 else (_i32, _Ints)
        rows = [b.add(top, _i64(row)) for row in range(height)]
        exist = [b.icmp_signed("<", row, job[ROWS]) for row in rows]
        read = [b.select(exists, row, top) for exists, row in zip(exist, rows, strict=True)]
        inputs = [self.at(job[INPUTS], b.add(b.mul(row, job[DEPTH]), first), 4) for row in read]
        start = self.at(job[WEIGHTS], b.add(b.mul(panel, job[DEPTH]), first), PANEL * size)
        sums = [[cgutils.alloca_once_value(b, vector(None)) for _ in range(_VECTORS)] for _ in rows]

        with cgutils.for_range(b, length) as loop:
            wanted = self.at(start, b.add(ahead, b.mul(loop.index, share)), 1)
            for line in range(max(PANEL * size // 128, 1)):
                self.prefetch(self.at(wanted, _i64(line), 64))
            line = self.at(start, loop.index, PANEL * size)
            weights = [self.weights(self.at(line, _i64(i), LANES * size)) for i in range(_VECTORS)]
            for address, own in zip(inputs, sums, strict=True):
                value = self.spread(self.load(self.at(address, loop.index, 4), scalar))
                for weight, total in zip(weights, own, strict=True):
                    b.store(self.add_product(b.load(total), value, weight), total)

        for row, exists, own in zip(rows, exist, sums, strict=True):
            with b.if_then(exists, likely=True):
                for number, total in enumerate(own):
                    self.finish(b.load(total), row, panel, number, first)

    def weights(self, address: Any) -> Any:
        b = self.b
        if self.kind == FLOAT16:
            return b.fpext(self.load(address, ir.VectorType(ir.HalfType(), LANES)), _Floats)
        if self.kind == BFLOAT16:
            return b.bitcast(b.shl(b.zext(self.load(address, _Shorts), _Ints), _Ints(16)), _Floats)
        return self.load(address, _Floats if self.kind == FLOAT32 else _Ints)

    def add_product(self, total: Any, value: Any, weight: Any) -> Any:
        if self.kind < INT8:
            return self.call(f"llvm.fmuladd.v{LANES}f32", _Floats, value, weight, total)
        if HAS_VNNI:
            return self.call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", _Ints, total, value, weight)
        # This sums pairs in 16 bits, which holds them only for weights of 7 bits.
        names = (
            ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512")
            if LANES == 16
            else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
        )
        pairs, eights = ir.VectorType(_i16, 2 * LANES), ir.VectorType(_i8, 4 * LANES)
        factors = (self.b.bitcast(each, eights) for each in (value, weight))
        paired = self.call(f"llvm.x86.{names[0]}", pairs, *factors)
        return self.b.add(total, self.call(f"llvm.x86.{names[1]}", _Ints, paired, pairs(1)))

    def finish(self, total: Any, row: Any, panel: Any, number: int, first: Any) -> None:
        b, job = self.b, self.job
        columns = self.at(job[COLUMNS], panel, 4 * PANEL * (1 if self.kind < INT8 else 3))

        def column(which: int) -> Any:
            return self.load(self.at(columns, _i64(which * PANEL + number * LANES), 4), _Floats)

        if self.kind >= INT8:
            ranges = self.at(job[RANGES], row, 8)
            low, step = (self.spread(self.load(self.at(ranges, _i64(i), 4), _f32)) for i in (0, 1))
            scaled = b.fmul(b.fmul(b.sitofp(total, _Floats), column(1)), step)
            total = b.fadd(scaled, b.fmul(low, column(2)))
        begins = b.icmp_signed("==", first, _i64(0))
        total = b.fadd(total, b.select(begins, column(0), _Floats(None)))

        size = 2 if self.kind == INT8_TO_FIXED else 4
        outputs = self.at(job[OUTPUTS], b.add(b.mul(row, job[PANELS]), panel), PANEL * size)
        address = self.at(outputs, _i64(number), LANES * size)
        if self.kind == INT8_TO_FIXED:
            self.store(self.fixed(total), address)
            return
        adds = b.or_(b.not_(begins), b.icmp_signed("!=", job[ADDS], _i64(0)))
        with b.if_else(adds) as (adding, replacing):
            with adding:
                self.store(b.fadd(total, self.load(address, _Floats)), address)
            with replacing:
                self.store(total, address)

    def fixed(self, values: Any) -> Any:
        """What is out of range, or NaN, becomes the lowest or the highest number."""
        b = self.b
        values = b.fmul(values, _Floats(float(FIXED_POINT)))
        for comparison, limit in ("<", _Floats(32_767.0)), (">", _Floats(-32_767.0)):
            values = b.select(b.fcmp_ordered(comparison, values, limit), values, limit)
        return b.trunc(
            b.fptosi(self.call(f"llvm.rint.v{LANES}f32", _Floats, values), _Ints), _Shorts
        )

    def at(self, address: Any, index: Any, size: int) -> Any:
        return self.b.gep(address, [self.b.mul(index, _i64(size))])

    def load(self, address: Any, kind: Any) -> Any:
        return self.b.load(self.b.bitcast(address, kind.as_pointer()), align=2)

    def store(self, value: Any, address: Any) -> None:
        self.b.store(value, self.b.bitcast(address, value.type.as_pointer()), align=2)

    def spread(self, value: Any) -> Any:
        empty = ir.VectorType(value.type, LANES)(None)
        return self.b.shuffle_vector(self.b.insert_element(empty, value, _i32(0)), empty, _Ints(0))

    def prefetch(self, address: Any) -> None:
        self.call("llvm.prefetch.p0", ir.VoidType(), address, _i32(0), _i32(2), _i32(1))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.b.call(cgutils.get_or_insert_function(self.b.module, kind, name), arguments)
