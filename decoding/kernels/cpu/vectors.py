"""Vectors of a fixed length for numba's loops, which then keep them in registers.

numba vectorizes a simple loop by itself, but holds no vector from one pass of an outer loop to the
next. A vector may be longer than a register. All of this works only in compiled loops.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from decoding.kernels.compiled import cpu_has, inlined

LANES = 16 if cpu_has("avx512bw") else 8 if cpu_has("avx") else 4  # floats in a register
HAS_VNNI = cpu_has("avx512vnni" if LANES == 16 else "avxvnni")

_i8, _i16, _i32, _f32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()
# A primitive is called with numba's types of a call's arguments, and emits its instructions.
primitive: Callable[[Any], Any] = intrinsic(prefer_literal=True)


class Vector(types.Type):
    def __init__(self, size: int, of_integers: bool = False) -> None:
        self.size, self.of_integers = size, of_integers
        super().__init__(f"Vector({size}, {of_integers})")

    @property
    def compiled(self) -> Any:
        return ir.VectorType(_i32 if self.of_integers else _f32, self.size)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.compiled)


@primitive
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    result = types.CPointer(dtype.instance_type)
    return result(address, dtype), lambda c, b, _, x: b.inttoptr(x[0], c.get_value_type(result))


@primitive
def zeros(_: Any, size: Any, dtype: Any) -> Any:
    result = Vector(size.literal_value, dtype.instance_type == numba.int32)
    return result(size, dtype), lambda *_: result.compiled(None)


@primitive
def load(_: Any, source: Any, start: Any, size: Any) -> Any:
    """From a pointer, or a contiguous array read as flat. Widens as `compiled.widened` does."""
    result = Vector(size.literal_value, source.dtype == numba.int32)
    stored = {numba.uint16: ir.HalfType(), numba.int16: _i16}.get(source.dtype)

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> Any:
        kind = ir.VectorType(stored or result.compiled.element, result.size)
        values = b.load(_at(context, b, source, arguments, kind), align=2)
        if source.dtype == numba.int16:
            bits = Vector(result.size, True).compiled
            return b.bitcast(b.shl(b.zext(values, bits), bits(16)), result.compiled)
        return b.fpext(values, result.compiled) if stored else values

    return result(source, numba.int64, size), emit


@primitive
def store(_: Any, target: Any, start: Any, vector: Any) -> Any:
    """As int16, values are rounded, and clamped to ±32,767. NaN becomes the highest."""

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> None:
        values = arguments[2]
        if target.dtype == numba.int16:
            for comparison, limit in ("<", values.type(32_767.0)), (">", values.type(-32_767.0)):
                values = b.select(b.fcmp_ordered(comparison, values, limit), values, limit)
            values = _call(b, f"llvm.rint.v{vector.size}f32", values.type, values)
            values = b.fptosi(values, Vector(vector.size, True).compiled)
            values = b.trunc(values, ir.VectorType(_i16, vector.size))
        b.store(values, _at(context, b, target, arguments, values.type), align=2)

    return numba.void(target, numba.int64, vector), emit


@primitive
def prefetch(_: Any, source: Any, place: Any) -> Any:
    """Start fetching that place into the second-level cache. It need not exist."""

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> None:
        address = _at(context, b, source, arguments, _i8)
        _call(b, "llvm.prefetch.p0", ir.VoidType(), address, _i32(0), _i32(2), _i32(1))

    return numba.void(source, numba.int64), emit


@primitive
def _mask_above(_: Any, vector: Any, floor: Any) -> Any:
    def emit(_: Any, b: Any, __: Any, arguments: Any) -> Any:
        above = b.fcmp_unordered(">", arguments[0], _spread(b, arguments[1], 64))
        return b.bitcast(above, ir.IntType(64))

    return numba.uint64(vector, numba.float32), emit


@primitive
def _lowest_bit(_: Any, mask: Any) -> Any:
    return numba.int64(mask), lambda c, b, _, x: b.cttz(x[0], cgutils.true_bit)


@inlined
def list_above(values: NDArray, floor: float, places: NDArray, count: int) -> int:
    """Puts the places of `values` above `floor`, or NaN, into `places` from `count` on."""
    whole = len(values) - len(values) % 64
    for start in range(0, whole, 64):
        mask = _mask_above(load(values, start, 64), floor)
        while mask:
            places[count] = start + _lowest_bit(mask)
            mask, count = mask & (mask - np.uint64(1)), count + 1
    for place in range(whole, len(values)):
        if not values[place] <= floor:
            places[count], count = place, count + 1
    return count


@primitive
def add_products(_: Any, total: Any, factor: Any, weights: Any) -> Any:
    """`total + factor * weights`. An int32 holds several terms: for a total of floats two bfloat16,
    and else four uint8 in `factor` and four int8 in `weights`, which without VNNI must fit 7 bits.
    """

    def emit(_: Any, b: Any, __: Any, arguments: Any) -> Any:
        if not weights.of_integers:
            factors = _spread(b, arguments[1], total.size), arguments[2]
            name = f"llvm.fmuladd.v{total.size}f32"
            return _call(b, name, total.compiled, *factors, arguments[0])
        add = _add_byte_products if total.of_integers else _add_pair_products
        return _by_register(
            b, add, arguments[0], _spread(b, arguments[1], total.size), arguments[2]
        )

    return total(total, numba.int32 if weights.of_integers else numba.float32, weights), emit


@primitive
def add_in_place(_: Any, total: Any, left: Any, right: Any) -> Any:
    """`total + left * right` on x86. Left to choose, LLVM overwrites `left` and moves it back."""

    def add(b: Any, *parts: Any) -> Any:
        binding.initialize_native_asmparser()
        kind = ir.FunctionType(parts[0].type, [part.type for part in parts])
        return b.asm(kind, "vfmadd231ps $3, $2, $0", "=v,0,v,v", parts, side_effect=False)

    return total(total, left, right), lambda c, b, _, x: _by_register(b, add, *x)


def _by_register(b: Any, operation: Callable[..., Any], *vectors: Any) -> Any:
    parts = [
        operation(b, *(_pick(b, x, x, range(start, start + LANES)) for x in vectors))
        for start in range(0, vectors[0].type.count, LANES)
    ]
    while parts[1:]:
        both = range(2 * parts[0].type.count)
        parts = [_pick(b, parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)]
    return parts[0]


def _add_pair_products(b: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    return _call(b, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, inputs, weights)


@primitive
def as_bfloat16(_: Any, vector: Any) -> Any:
    """Rounded to the nearest, and to the even one of two."""

    def emit(_: Any, b: Any, __: Any, arguments: Any) -> Any:
        whole = Vector(vector.size, True).compiled
        bits = b.bitcast(arguments[0], whole)
        half = b.add(b.and_(b.lshr(bits, whole(16)), whole(1)), whole(0x7FFF))
        return b.bitcast(b.and_(b.add(bits, half), whole(-0x10000)), vector.compiled)

    return vector(vector), emit


@primitive
def maximum(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda c, b, _, x: b.select(b.fcmp_ordered(">", *x), *x)


@primitive
def folded(_: Any, vector: Any, size: Any) -> Any:
    """The sum of its parts of that size."""
    count = size.literal_value

    def emit(_: Any, b: Any, __: Any, x: Any) -> Any:
        parts = [_pick(b, x[0], x[0], range(i, i + count)) for i in range(0, vector.size, count)]
        return reduce(partial(b.fadd, flags=("contract",)), parts)

    return Vector(count)(vector, size), emit


@primitive
def reduced(_: Any, vector: Any, size: Any, operation: Any) -> Any:
    """The "sum" or "max" of each of `size` runs, a power of two long. Of one run: a number."""
    count = size.literal_value

    def emit(_: Any, b: Any, __: Any, arguments: Any) -> Any:
        values = arguments[0]
        while (length := values.type.count) > count:
            pair = [_pick(b, values, values, range(first, length, 2)) for first in (0, 1)]
            is_sum = operation.literal_value == "sum"
            values = b.fadd(*pair) if is_sum else b.select(b.fcmp_ordered(">", *pair), *pair)
        return values if count > 1 else b.extract_element(values, _i32(0))

    return (Vector(count) if count > 1 else numba.float32)(vector, size, operation), emit


def _add_byte_products(b: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    if HAS_VNNI:
        return _call(b, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", sums.type, sums, inputs, weights)
    in_pairs, in_fours = {
        8: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
        16: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    }[LANES]
    shorts, octets = ir.VectorType(_i16, 2 * LANES), ir.VectorType(_i8, 4 * LANES)
    factors = b.bitcast(inputs, octets), b.bitcast(weights, octets)
    pairs = _call(b, f"llvm.x86.{in_pairs}", shorts, *factors)
    return b.add(sums, _call(b, f"llvm.x86.{in_fours}", sums.type, pairs, shorts(1)))


@primitive
def _arithmetic(_: Any, instruction: Any, left: Any, right: Any) -> Any:
    """In float32. `right` may be a number, and `left` of integers."""
    result, is_vector = Vector(left.size), isinstance(right, Vector)

    def emit(_: Any, b: Any, __: Any, arguments: Any) -> Any:
        first = b.sitofp(arguments[1], result.compiled) if left.of_integers else arguments[1]
        second = arguments[2] if is_vector else _spread(b, arguments[2], left.size)
        return getattr(b, instruction.literal_value)(first, second, flags=("contract",))

    return result(instruction, left, right if is_vector else numba.float32), emit


@overload(operator.add)
@overload(operator.iadd)
def _add(left, right):  # type: ignore[no-untyped-def]  # numba wants the signature of its result
    return (lambda left, right: _arithmetic("fadd", left, right)) if type(left) is Vector else None


@overload(operator.mul)
def _multiply(left, right):  # type: ignore[no-untyped-def]
    return (lambda left, right: _arithmetic("fmul", left, right)) if type(left) is Vector else None


def _at(context: Any, b: Any, source: Any, arguments: Any, kind: Any) -> Any:
    """The address that the first two arguments give, of an array or pointer and a place in it."""
    value, place = arguments[:2]
    if isinstance(source, types.Array):
        assert source.is_c_contig
        value = context.make_array(source)(context, b, value).data
    return b.bitcast(b.gep(value, [place]), kind.as_pointer())


def _pick(b: Any, first: Any, second: Any, places: Any) -> Any:
    return b.shuffle_vector(first, second, ir.VectorType(_i32, len(places))(list(places)))


def _spread(b: Any, value: Any, size: int) -> Any:
    single = b.insert_element(ir.VectorType(value.type, 1)(None), value, _i32(0))
    return _pick(b, single, single, [0] * size)


def _call(b: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return b.call(cgutils.get_or_insert_function(b.module, kind, name), arguments)
