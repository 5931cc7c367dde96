"""The decorator that compiles a function, and the one place that holds compiler options."""

import gc
import inspect
from collections.abc import Callable, Hashable
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from trellium.compute.arrays import Strided
from trellium.compute.cache import KernelCache

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # the other flags break infinities or reorder sums
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels never allocate, so they need no reference counts
}


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    """Compiles once for arrays that differ only in being read-only or, if `Strided`, in order."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, locals={}, targetoptions=dict(_OPTIONS))
        self._cache = KernelCache(function)
        parameters = inspect.signature(function).parameters.values()
        self._strided = [parameter.annotation is Strided for parameter in parameters]

    @global_compiler_lock  # type: ignore[untyped-decorator]
    def compile(self, signature: Any) -> Any:
        given = tuple(getattr(signature, "args", signature))
        general = tuple(map(_general_type, given, self._strided))
        collecting = gc.isenabled()
        gc.disable()  # collections take a fifth of the compiler's time, and free little
        try:
            entry_point = super().compile(general)
        finally:
            if collecting:
                gc.enable()
        if given not in self.overloads:
            self._insert([kind._code for kind in given], entry_point, False)
            self.overloads[given] = self.overloads[general]
        return entry_point


def _general_type(kind: Any, strided: bool = False) -> Any:
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False, layout="A" if strided else kind.layout)
    if isinstance(kind, types.BaseTuple):
        members = [_general_type(member) for member in kind]
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    return types.unliteral(kind)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function on first use. It runs without the GIL and cannot allocate.

    Nothing checks its indices (unless NUMBA_BOUNDSCHECK=1), so validate before calling.
    """
    return cast(Callable[P, R], _Dispatcher(function))


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """Like `kernel`, for a function that only kernels call. It compiles as a part of them."""
    return cast(Callable[P, R], numba.njit(inline="always")(function))


class Trusted(dict[Hashable, Callable[P, R]], Generic[P, R]):
    """A kernel's entry points by key: `Trusted(kernel)[key](...)` skips the look at argument types.

    That saves a microsecond, which is most of a tiny job. All calls with one key must pass the
    same types, so use it only with arrays that our own code made.
    """

    def __init__(self, compiled: Callable[P, R]) -> None:
        self._compiled: Any = compiled
        self._seen: dict[Hashable, Any] = {}

    def __missing__(self, key: Hashable) -> Callable[P, R]:
        def first_call(*args: P.args, **_: P.kwargs) -> R:
            entry_point = self._compiled.compile(tuple(map(numba.typeof, args)))
            if not numba.config.BOUNDSCHECK:
                self[key] = entry_point
            elif self._seen.setdefault(key, entry_point) is not entry_point:
                raise TypeError(f"{self._compiled.__name__} got new argument types for {key}")
            return cast(R, entry_point(*args))

        return first_call
