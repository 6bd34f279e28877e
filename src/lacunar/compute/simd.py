"""Vectors of floats for use inside kernels, so that speed does not rest on auto-vectorising.

A full vector is one 64-byte cache line: 16 float32 or 8 float64. LLVM splits it into whatever
registers the processor has. Vectors do arithmetic with each other and with scalars,
and a product followed by a sum is fused. Positions are flat offsets into C-contiguous arrays.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from lacunar.compute.kernel import Floats

LINE = 64
HAS_WIDE_REGISTERS = "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features())
"""Whether one register holds a full vector."""

_FLAGS = ("reassoc", "contract")
_INT = ir.IntType(32)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def padded_width(width: int, dtype: DTypeLike) -> int:
    """Round `width` up to a whole number of vectors, at least one."""
    n_lanes = LINE // np.dtype(dtype).itemsize
    return (-(-width // n_lanes) or 1) * n_lanes


def aligned_zeros(n_rows: int, width: int, dtype: DTypeLike) -> Floats:
    """Return zeros whose rows are padded to whole vectors and start on cache lines."""
    width = padded_width(width, dtype)
    buffer = np.zeros(n_rows * width + LINE // 4, dtype)
    return np.ndarray((n_rows, width), dtype, buffer, -buffer.ctypes.data % LINE)


def padded(matrix: Floats, dtype: DTypeLike | None = None) -> Floats:
    """Return `matrix` laid out as `aligned_zeros` does, copying only if it is not already."""
    dtype = np.dtype(dtype or matrix.dtype)
    n_rows, width = matrix.shape
    fits = matrix.dtype == dtype and width > 0 and width * dtype.itemsize % LINE == 0
    if fits and matrix.flags.carray and matrix.ctypes.data % LINE == 0:
        return matrix
    out = aligned_zeros(n_rows, width, dtype)
    out[:, :width] = matrix
    return out


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, n_lanes: int | None = None) -> None:
        self.dtype, self.n_lanes = dtype, n_lanes or LINE * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype} x {self.n_lanes})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.n_lanes))


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INT, len(picks)), picks)
    )


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    if isinstance(kind, _Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT(0))
    return _shuffle(builder, first, first, [0] * vector.n_lanes)


def _fold(builder: Any, value: Any, n_lanes: int, combine: Any = ir.IRBuilder.fadd) -> Any:
    """Add, or otherwise `combine`, the two halves of a vector until `n_lanes` are left."""
    while (size := value.type.count) > n_lanes:
        low = _shuffle(builder, value, value, range(size // 2))
        high = _shuffle(builder, value, value, range(size // 2, size))
        value = combine(builder, low, high)
    return value


def _address(context: Any, builder: Any, signature: Any, args: Any, n_checked: int) -> Any:
    """Point at `array[position]`, the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    position = context.cast(builder, args[1], signature.args[1], types.intp)
    if config.BOUNDSCHECK and n_checked:
        for lane in 0, n_checked - 1:
            reached = builder.add(position, position.type(lane))
            cgutils.do_boundscheck(context, builder, reached, array.nitems)
    return builder.gep(array.data, [position], inbounds=bool(n_checked))


@_intrinsic
def lanes(_: Any, array: Any) -> Any:
    """Return the number of `array`'s elements in one vector."""
    n_lanes = _Vector(array.dtype).n_lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, n_lanes)


@_intrinsic
def epsilon(_: Any, array: Any) -> Any:
    """Return `np.finfo(array.dtype).eps`. A kernel that called that would import SciPy to load."""
    value = np.finfo(array.dtype.name).eps
    return array.dtype(array), lambda context, *_: context.get_constant(array.dtype, float(value))


@_intrinsic
def at(_: Any, array: Any, position: Any) -> Any:
    """Return one element, without the test for a negative position that indexing makes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, 1))

    return array.dtype(array, position), generate


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    result = signature.return_type
    stored = context.get_value_type(_Vector(signature.args[0].dtype, result.n_lanes))
    address = _address(context, builder, signature, args, result.n_lanes)
    value = builder.load(builder.bitcast(address, stored.as_pointer()), align=4)
    wanted = context.get_value_type(result)
    if wanted == stored:
        return value
    return (builder.fpext if result.dtype == types.float64 else builder.fptrunc)(value, wanted)


@_intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """Return the full vector that starts at `array[position]`."""
    return _Vector(array.dtype)(array, position), _load


@_intrinsic
def load_four(_: Any, array: Any, position: Any, like: Any) -> Any:
    """Return the four elements from `array[position]` on, in the precision of the array `like`."""
    return _Vector(like.dtype, 4)(array, position, like), _load


@_intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write `vector` from `array[position]` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, vector.n_lanes)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=4)

    return (types.void(array, position, vector), generate) if vector.dtype == array.dtype else None


@_intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to fetch the cache line of `array[position]`, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args, 0), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, position), generate


@_intrinsic
def zeros(_: Any, array: Any) -> Any:
    """Return a full vector of zeros, of `array`'s type."""
    vector = _Vector(array.dtype)
    return vector(array), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@_intrinsic
def four(_: Any, array: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return four scalars as a vector of `array`'s type."""
    vector = _Vector(array.dtype, 4)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for position, (scalar, kind) in enumerate(zip(args[1:], signature.args[1:], strict=True)):
            element = context.cast(builder, scalar, kind, vector.dtype)
            value = builder.insert_element(value, element, _INT(position))
        return value

    return vector(array, a, b, c, d), generate


@_intrinsic
def lane(_: Any, vector: Any, position: Any) -> Any:
    """Return one element of a vector."""
    return vector.dtype(vector, position), lambda _, code, __, args: code.extract_element(*args)


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of a vector's elements."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_fold(builder, args[0], 1), _INT(0))

    return vector.dtype(vector), generate


@_intrinsic
def four_totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the sums of four vectors as one vector, at little more than the cost of one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def add_pairs(first: Any, second: Any) -> Any:
            groups = range(0, size := first.type.count, 4)
            even = [g + k for g in groups for k in (0, 2, size, size + 2)]
            odd = [k + 1 for k in even]
            return builder.fadd(*(_shuffle(builder, first, second, p) for p in (even, odd)))

        w, x, y, z = (_fold(builder, value, a.n_lanes // 2) for value in args)
        return _fold(builder, add_pairs(add_pairs(w, x), add_pairs(y, z)), 4)

    return _Vector(a.dtype, 4)(a, b, c, d), generate


@_intrinsic
def root(_: Any, vector: Any) -> Any:
    """Return the square root of each element."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{vector.n_lanes}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), generate


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@_intrinsic
def at_least(_: Any, vector: Any, bound: Any) -> Any:
    """Return `maximum(vector, bound)`, for a scalar or a vector `bound`. NaN becomes the bound."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _larger(builder, args[0], _as_vector(context, builder, args[1], bound, vector))

    return vector(vector, bound), generate


@_intrinsic
def largest(_: Any, vector: Any) -> Any:
    """Return the largest of a vector's elements."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_fold(builder, args[0], 1, _larger), _INT(0))

    return vector.dtype(vector), generate


@_intrinsic
def lanes_at_least(_: Any, vector: Any, bound: Any) -> Any:
    """Return an integer whose bit k is set where `vector >= bound` holds in lane k."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bounds = _as_vector(context, builder, args[1], bound, vector)
        bits = builder.bitcast(
            builder.fcmp_ordered(">=", args[0], bounds), ir.IntType(vector.n_lanes)
        )
        return builder.zext(bits, ir.IntType(64))

    return types.int64(vector, bound), generate


@_intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit of a non-zero integer."""
    return bits(bits), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


def _define_operator(instruction: str, symbol: Callable[..., Any]) -> None:
    # Lowering directly compiles several times faster than `overload`, which builds a function.
    @type_callable(symbol)  # type: ignore[untyped-decorator]
    def result_type(_: Any) -> Any:
        return lambda a, b: next((kind for kind in (a, b) if isinstance(kind, _Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (
            _as_vector(context, builder, value, kind, signature.return_type)
            for value, kind in zip(args, signature.args, strict=True)
        )
        return getattr(builder, instruction)(*operands, flags=_FLAGS)

    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(symbol, *kinds)(generate)


_define_operator("fadd", operator.add)
_define_operator("fadd", operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fsub", operator.isub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)
