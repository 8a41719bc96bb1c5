"""Two things that Numba's kernels cannot otherwise ask of the processor. Both are portable.

A *run* is 32 numbers in vector registers, where Numba never keeps an array.

*Prefetching* asks for memory ahead of its use. Many policies' weights do not fit in the cache. Read
as they are needed, they arrive a few lines at a time; asked for together, they arrive much sooner.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

RUN = 32

# For functions that Python never calls: without wrappers for it, they compile sooner.
ONLY_FOR_KERNELS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# Callers leave out the first argument, which a type checker cannot know.
_intrinsic: Any = intrinsic

_LINE_BYTES, _INT, _VECTOR = 64, cgutils.int32_t, ir.VectorType(ir.FloatType(), RUN)


class _Run(types.Type):
    pass


_run = _Run("run")


@register_model(_Run)
class _RunModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Run) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, *indices = signature.args[:3]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    place = [context.cast(builder, arguments[n + 1], indices[n], types.intp) for n in range(2)]
    first = cgutils.get_item_pointer(context, builder, kind, matrix, place)
    return builder.bitcast(first, _VECTOR.as_pointer())


@_intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + RUN], which must lie inside a contiguous float32 matrix."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _run(matrix, row, column), generate


@_intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, run: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.none(matrix, row, column, _run), generate


@_intrinsic
def add_product(typing: Any, total: Any, factor: Any, run: Any) -> Any:
    """total + factor * run."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[1], _INT(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(_INT, RUN)(None))
        product = builder.fmul(factors, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _run(_run, types.float32, _run), generate


@_intrinsic
def _prefetch_line(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        reading, into_level_2, as_data = map(_INT, (0, 2, 1))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, reading, into_level_2, as_data])

    return types.none(types.intp), generate


@numba.njit(**ONLY_FOR_KERNELS)
def prefetch(vector: np.ndarray, first: int, count: int) -> None:
    """Only a hint: it changes nothing, and cannot fail."""
    start = np.intp(vector.ctypes.data) + first * vector.itemsize
    for address in range(start & -_LINE_BYTES, start + count * vector.itemsize, _LINE_BYTES):
        _prefetch_line(address)
