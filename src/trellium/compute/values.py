"""Numbers and arrays as inline code sees them: each operation emits LLVM instructions."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.extending import register_model


class VectorType(types.Type):  # type: ignore[misc]
    """Numba's name for an LLVM vector. LLVM splits one that is wider than the registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"vector({dtype} x {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


class _Target:
    """Where instructions go. Numba compiles under a global lock, so one is enough."""

    context: Any = None
    builder: Any = None


target = _Target()


@contextmanager
def emitting_to(context: Any, builder: Any) -> Iterator[None]:
    previous = target.context, target.builder
    target.context, target.builder = context, builder
    try:
        yield
    finally:
        target.context, target.builder = previous


def _arithmetic(
    on_ints: str, on_floats: str = "", flipped: bool = False
) -> Callable[..., "Vector"]:
    def emit(self: "Vector", other: Any) -> "Vector":
        a, b = alike(other, self) if flipped else alike(self, other)
        if a.is_float:
            return a.holding(getattr(target.builder, on_floats)(a.ir, b.ir, flags=["contract"]))
        return a.holding(getattr(target.builder, on_ints)(a.ir, b.ir))

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(self: "Vector", other: Any) -> "Vector":
        a, b = alike(self, other)
        if a.is_float:
            name = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        else:
            name = "icmp_signed" if getattr(a.dtype, "signed", False) else "icmp_unsigned"
        return Vector(getattr(target.builder, name)(symbol, a.ir, b.ir), types.boolean)

    return emit


class Vector:
    """A vector or scalar in a register. Operators work lane by lane, and spread scalars."""

    def __init__(self, value: Any, dtype: Any) -> None:
        self.ir, self.dtype = value, dtype

    @property
    def lanes(self) -> int:
        """The number of lanes; 0 for a scalar."""
        return int(getattr(self.ir.type, "count", 0))

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def numba_type(self) -> Any:
        return VectorType(self.dtype, self.lanes) if self.lanes else self.dtype

    def holding(self, value: Any) -> "Vector":
        return Vector(value, self.dtype)

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__ = _arithmetic("sub", "fsub")
    __rsub__ = _arithmetic("sub", "fsub", flipped=True)
    __truediv__ = _arithmetic("", "fdiv")
    __rtruediv__ = _arithmetic("", "fdiv", flipped=True)
    __and__ = __rand__ = _arithmetic("and_")
    __or__ = __ror__ = _arithmetic("or_")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("lshr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Vector":
        return self.holding((target.builder.fneg if self.is_float else target.builder.neg)(self.ir))

    def __bool__(self) -> bool:
        raise TypeError("inline code cannot branch on a run-time value; use select()")


OPERATORS = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.neg),
    *(operator.and_, operator.or_, operator.lshift, operator.rshift),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
]


def llvm_type(dtype: Any, lanes: int) -> Any:
    element = target.context.get_value_type(dtype)
    return ir.VectorType(element, lanes) if lanes else element


def as_value(number: Any, dtype: Any = None) -> Vector:
    """Turn a Python constant into a scalar, of `dtype` if given."""
    if isinstance(number, Vector):
        return number
    default = {bool: types.boolean, int: types.int64}.get(type(number), types.float64)
    dtype = dtype or default
    return Vector(target.context.get_constant(dtype, number), dtype)


def spread(value: Vector, lanes: int) -> Vector:
    if value.lanes == lanes:
        return value
    if value.lanes:
        raise TypeError(f"cannot mix vectors of {value.lanes} and {lanes} lanes")
    blank = ir.Constant(ir.VectorType(value.ir.type, lanes), ir.Undefined)
    first = value.holding(target.builder.insert_element(blank, value.ir, ir.IntType(32)(0)))
    return shuffle(first, first, [0] * lanes)


def shuffle(a: Vector, b: Vector, order: Sequence[int]) -> Vector:
    """Pick lanes from `a` followed by `b`."""
    picks = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
    return a.holding(target.builder.shuffle_vector(a.ir, b.ir, picks))


def convert(value: Vector, dtype: Any) -> Vector:
    """Convert each lane by value, as `astype` does."""
    if value.dtype == dtype:
        return value
    signed = getattr(value.dtype, "signed", False)
    wider = dtype.bitwidth > getattr(value.dtype, "bitwidth", 1)
    if isinstance(dtype, types.Float):
        from_int = "sitofp" if signed else "uitofp"
        name = ("fpext" if wider else "fptrunc") if value.is_float else from_int
    else:
        name = "fptosi" if value.is_float else ("sext" if signed else "zext") if wider else "trunc"
    return Vector(getattr(target.builder, name)(value.ir, llvm_type(dtype, value.lanes)), dtype)


def alike(a: Any, b: Any) -> tuple[Vector, Vector]:
    """Give two operands one type. A constant or a scalar takes the type of a vector."""
    known = [value for value in (a, b) if isinstance(value, Vector)] or [as_value(a)]
    lead = max(known, key=lambda v: (v.lanes, v.is_float, getattr(v.dtype, "bitwidth", 1)))
    a, b = (spread(convert(as_value(v, lead.dtype), lead.dtype), lead.lanes) for v in (a, b))
    return a, b


def call_llvm(name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(target.builder.module, signature, f"llvm.{name}")
    return target.builder.call(function, operands)


def type_suffix(value: Vector) -> str:
    element = f"{'f' if value.is_float else 'i'}{getattr(value.dtype, 'bitwidth', 1)}"
    return f"v{value.lanes}{element}" if value.lanes else element


class Memory:
    """A contiguous array, addressed by flat position whatever its shape."""

    def __init__(self, value: Any, kind: Any) -> None:
        self.ir, self.numba_type, self.dtype = value, kind, kind.dtype
        self._fields = target.context.make_array(kind)(target.context, target.builder, value)
        self.data = self._fields.data

    @property
    def size(self) -> Vector:
        return Vector(self._fields.nitems, types.int64)

    def __getitem__(self, at: Any) -> Vector:
        """Read one item; integers come back as int64, ready to index with."""
        item = Vector(target.builder.load(self.address(at, 0)), self.dtype)
        return item if item.is_float else convert(item, types.int64)

    def address(self, at: Any, lanes: int) -> Any:
        """Point at `lanes` items (0: a scalar), checking both ends if bounds checks are on."""
        if self.numba_type.layout != "C":
            raise TypeError(f"vector access needs a contiguous array, not {self.numba_type}")
        first = convert(as_value(at), types.int64)
        if target.context.enable_boundscheck:
            for end in (first, first + max(lanes - 1, 0)):
                cgutils.do_boundscheck(target.context, target.builder, end.ir, self._fields.nitems)
        pointer = target.builder.gep(self._fields.data, [first.ir], inbounds=True)
        return target.builder.bitcast(pointer, llvm_type(self.dtype, lanes).as_pointer())
