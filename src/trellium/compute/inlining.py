"""Inline code: Python that runs while a kernel compiles, and leaves instructions in its place.

Its Python loops unroll and its Python objects vanish, so one definition serves every vector
width and semiring at no cost when the kernel runs. Kernel variables reach it as `Vector` and
`Memory` objects, in tuples where the kernel had tuples.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, ParamSpec, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    register_model,
    type_callable,
    unbox,
)

from trellium.compute.cache import source_hash
from trellium.compute.values import (
    OPERATORS,
    Memory,
    Vector,
    VectorType,
    as_value,
    convert,
    emitting_to,
    target,
)

P = ParamSpec("P")
R = TypeVar("R")


class Static:
    """An object that a kernel is compiled for, such as a semiring.

    Pass it as an argument or use it as a global. In the kernel its numbers are constants and
    its methods are inline code. `repr` must tell it from every object that compiles differently.
    """

    def __repr__(self) -> str:
        return type(self).__qualname__

    @functools.cached_property
    def _numba_type_(self) -> "_StaticType":
        module = getattr(self, "__module__", __name__)
        return _StaticType.of(f"{module}.{self!r}@{source_hash(module)}", self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_numba_type_"}


class _Function(Static):
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function

    def __repr__(self) -> str:
        return self._function.__qualname__

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._function(*args, **keywords)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call a function as inline code. Other inline code needs no decorator."""
    return cast(Callable[P, R], _Function(function))


class _StaticType(types.Dummy, types.Callable):  # type: ignore[misc]
    # Held apart from the types, which are pickled into the cache.
    _objects: ClassVar[dict[str, Any]] = {}

    @classmethod
    def of(cls, name: str, value: Any) -> "_StaticType":
        cls._objects[name] = value
        return cls(name)

    @property
    def value(self) -> Any:
        return self._objects[self.name]

    def get_call_type(self, _context: Any, args: Any, keywords: Any) -> Any:
        if keywords:
            raise TypeError(f"a kernel passes arguments to {self.value} by position only")
        return templates.signature(_result_type(self.value, args), *args, recvr=self)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, _signature: Any) -> Any:
        return _StaticType


register_model(_StaticType)(models.OpaqueModel)
unbox(_StaticType)(lambda _kind, _object, c: NativeValue(c.context.get_dummy_value()))


def _opened(kind: Any, value: Any) -> Any:
    """What inline code sees of a kernel's variable."""
    if isinstance(kind, _StaticType):
        return kind.value
    if isinstance(kind, types.IntegerLiteral):
        return kind.literal_value
    if isinstance(kind, types.Array):
        return Memory(value, kind)
    if isinstance(kind, types.BaseTuple):
        members = list(map(_opened, kind, cgutils.unpack_tuple(target.builder, value, len(kind))))
        named = getattr(kind, "instance_class", None)
        return named(*members) if named else tuple(members)
    return Vector(value, kind.dtype if isinstance(kind, VectorType) else types.unliteral(kind))


def _closed(result: Any) -> tuple[Any, Any]:
    """The type and value that a kernel sees of inline code's result."""
    if result is None:
        return types.none, target.context.get_dummy_value()
    if isinstance(result, tuple):
        kinds, values = zip(*map(_closed, result), strict=True)
        kind = types.BaseTuple.from_types(kinds)
        return kind, target.context.make_tuple(target.builder, kind, values)
    value = result if isinstance(result, Memory) else as_value(result)
    return value.numba_type, value.ir


def _emit(function: Any, context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, Any]:
    with emitting_to(context, builder):
        return _closed(function(*map(_opened, kinds, values)))


@functools.cache
def _result_type(function: Any, kinds: tuple[Any, ...]) -> Any:
    """Find what inline code returns by emitting it into a function that is thrown away."""
    context = cpu_target.target_context
    signature = context.call_conv.get_function_type(types.none, ())
    draft = ir.Function(context.create_module("draft"), signature, "draft")
    builder = ir.IRBuilder(draft.append_basic_block())
    blanks = [ir.Constant(context.get_value_type(kind), ir.Undefined) for kind in kinds]
    return _emit(function, context, builder, kinds, blanks)[0]


@lower_builtin(_StaticType, _StaticType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    callee, *kinds = signature.args
    return _emit(callee.value, context, builder, kinds, values[1:])[1]


@templates.infer_getattr
class _StaticAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = _StaticType

    def generic_resolve(self, owner: _StaticType, name: str) -> Any:
        if name == "__call__":  # Numba asks for this before it tries `get_call_type`
            return None
        member = getattr(owner.value, name)
        if isinstance(member, Static):
            return member._numba_type_
        if callable(member):
            return _StaticType.of(f"{owner.name}.{name}", member)
        return (
            types.literal(member)
            if type(member) is int
            else self.context.resolve_value_type(member)
        )


@lower_getattr_generic(_StaticType)  # type: ignore[untyped-decorator]
def _lower_attribute(context: Any, builder: Any, owner: _StaticType, _value: Any, name: str) -> Any:
    member = getattr(owner.value, name)
    if isinstance(member, Static) or callable(member):
        return context.get_dummy_value()
    with emitting_to(context, builder):
        return as_value(member).ir


def _allow_on_vectors(spelling: Any, operation: Any) -> None:
    def result(*kinds: Any) -> Any:
        on_vectors = any(isinstance(kind, VectorType) for kind in kinds)
        return _result_type(operation, kinds) if on_vectors else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit(operation, context, builder, signature.args, values)[1]

    if operation is operator.neg:
        type_callable(spelling)(lambda _context: lambda a: result(a))
        lower_builtin(spelling, VectorType)(lower)
        return
    type_callable(spelling)(lambda _context: lambda a, b: result(a, b))
    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(spelling, *kinds)(lower)


for _operation in OPERATORS:
    _allow_on_vectors(_operation, _operation)
for _name in ("add", "sub", "mul"):
    _allow_on_vectors(getattr(operator, f"i{_name}"), getattr(operator, _name))


def fold(start: Any, stop: Any, step: int, state: R, body: Callable[[Any, R], R]) -> R:
    """A run-time loop in inline code: `for i in range(start, stop, step): state = body(i, state)`.

    The state is a vector or nested tuples of them, and keeps its type.
    """
    kind, initial = _closed(state)
    builder = target.builder
    cell = cgutils.alloca_once_value(builder, initial)

    def advance(position: Vector) -> None:
        builder.store(_closed(body(position, _opened(kind, builder.load(cell))))[1], cell)

    each(start, stop, step, advance)
    return cast(R, _opened(kind, builder.load(cell)))


def each(start: Any, stop: Any, step: int, body: Callable[[Any], object]) -> None:
    """A run-time loop in inline code: `for i in range(start, stop, step): body(i)`."""
    limits = [convert(as_value(limit), types.int64).ir for limit in (start, stop, step)]
    with cgutils.for_range_slice(target.builder, *limits) as (position, _):
        body(Vector(position, types.int64))
