"""Semirings: the arithmetic that turns one recurrence into Forward or Viterbi.

A value is a tuple of vectors, its planes. In memory each plane takes an equal share of a flat
array. Methods on vectors are inline code; `encode`, `from_logs` and `to_logs` run in NumPy.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trellium.compute import simd
from trellium.compute.arrays import Array, Floats
from trellium.compute.elementary import LN2, exp, log, power_of_two, split, split_exp
from trellium.compute.inlining import Static
from trellium.compute.simd import Index, Vector

Element = tuple[Vector, ...]


def quiet_log(probabilities: Floats) -> Floats:
    """ln, with -inf for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def _pairwise(terms: Sequence[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """Combine as a balanced tree, which has the shortest chain of dependent instructions."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return combine(_pairwise(terms[:half], combine), _pairwise(terms[half:], combine))


class Semiring(Static, ABC):
    planes = 1
    underflows = False
    """Whether small values are lost, so that a recurrence must rescale and watch for it."""
    zeros: tuple[float, ...]

    def zero(self, lanes: int) -> Element:
        return tuple(simd.splat(zero, lanes) for zero in self.zeros)

    def read(self, array: Array, at: Index, reader: Callable[[Index], Vector]) -> Element:
        """Call `reader` with the place of `at` in each plane."""
        return tuple(reader(at + plane * (array.size >> 1)) for plane in range(self.planes))

    def load(self, array: Array, at: Index, lanes: int) -> Element:
        return self.read(array, at, lambda place: simd.load(array, place, lanes))

    def store(self, array: Array, at: Index, value: Element) -> None:
        for plane in range(self.planes):
            simd.store(array, at + plane * (array.size >> 1), value[plane])

    def term(self, value: Element, weight: Element, origin: Vector) -> Element:
        """A product that is about to be summed. `origin` names it, should the sum pick one."""
        return self.tagged(self.times(value, weight), origin)

    def tagged(self, value: Element, origin: Vector) -> Element:
        return value

    def remember(self, array: Array, at: Index, total: Element) -> None:
        """Store what a backward pass needs of a sum."""
        self.store(array, at, total)

    def winner(self, total: Element) -> Any:
        """The origin of the term that `across` picked."""
        return 0

    def plus(self, a: Element, b: Element) -> Element:
        return self.total([a, b])

    def settle(self, value: Element) -> Element:
        """Bring a value back to the form that it is stored in."""
        return value

    def shift(self, best: Vector) -> Vector:
        """What to take off a frame's log scores, given the best of them."""
        return simd.select(best > -math.inf, best, 0.0)

    @abstractmethod
    def times(self, a: Element, b: Element) -> Element: ...

    @abstractmethod
    def total(self, terms: Sequence[Element]) -> Element: ...

    @abstractmethod
    def across(self, value: Element) -> Element:
        """The sum over lanes, in every lane."""

    @abstractmethod
    def exp(self, logs: Vector) -> Element: ...

    @abstractmethod
    def log(self, value: Element) -> Vector: ...

    @abstractmethod
    def encode(self, probabilities: Floats) -> Floats: ...

    @abstractmethod
    def from_logs(self, logs: Floats) -> Floats: ...

    @abstractmethod
    def to_logs(self, planes: Floats) -> Floats:
        """Logs of values whose planes lie along the first axis."""


class Probabilities(Semiring):
    """A semiring of sums and products, in which posteriors make sense."""

    @abstractmethod
    def inverse(self, value: Element) -> Element: ...

    @abstractmethod
    def plain(self, value: Element) -> Vector:
        """As ordinary floats, for values of at most about 1."""


class Scaled(Probabilities):
    """Ordinary probabilities: the fastest, and exact only while nothing that matters underflows."""

    underflows = True
    zeros = (0.0,)

    def times(self, a: Element, b: Element) -> Element:
        return (a[0] * b[0],)

    def total(self, terms: Sequence[Element]) -> Element:
        return (_pairwise([term[0] for term in terms], lambda a, b: a + b),)

    def across(self, value: Element) -> Element:
        return (simd.splat(simd.lane_sum(value[0]), value[0].lanes),)

    def inverse(self, value: Element) -> Element:
        return (simd.splat(1 / simd.lane(value[0], 0), value[0].lanes),)

    def plain(self, value: Element) -> Vector:
        return value[0]

    def exp(self, logs: Vector) -> Element:
        return (exp(logs),)

    def log(self, value: Element) -> Vector:
        return log(value[0])

    def encode(self, probabilities: Floats) -> Floats:
        return probabilities

    def from_logs(self, logs: Floats) -> Floats:
        return np.exp(logs)

    def to_logs(self, planes: Floats) -> Floats:
        return quiet_log(planes[0])


class Wide(Probabilities):
    """A mantissa and a float64 exponent of two. It never underflows, and sums need no exp or log.

    Zero has the exponent -inf.
    """

    planes = 2
    zeros = (1.0, -math.inf)

    def times(self, a: Element, b: Element) -> Element:
        return a[0] * b[0], a[1] + b[1]

    def total(self, terms: Sequence[Element]) -> Element:
        if len(terms) == 1:
            return terms[0]
        top = _pairwise([exponent for _, exponent in terms], simd.maximum)
        shares = [mantissa * power_of_two(exponent - top) for mantissa, exponent in terms]
        return _pairwise(shares, lambda a, b: a + b), top

    def across(self, value: Element) -> Element:
        mantissa, exponent = value
        top = simd.splat(simd.lane_max(exponent), exponent.lanes)
        return simd.splat(simd.lane_sum(mantissa * power_of_two(exponent - top)), top.lanes), top

    def settle(self, value: Element) -> Element:
        mantissa, carried = split(value[0])
        return mantissa, value[1] + carried

    def inverse(self, value: Element) -> Element:
        return simd.splat(1 / simd.lane(value[0], 0), value[0].lanes), -value[1]

    def plain(self, value: Element) -> Vector:
        return value[0] * power_of_two(value[1])

    def exp(self, logs: Vector) -> Element:
        return split_exp(logs)

    def log(self, value: Element) -> Vector:
        return log(value[0]) + value[1] * LN2

    def encode(self, probabilities: Floats) -> Floats:
        mantissas, exponents = np.frexp(probabilities)
        return np.concatenate([mantissas, np.where(mantissas > 0, exponents, -np.inf)])

    def from_logs(self, logs: Floats) -> Floats:
        binary = logs / LN2
        exponents = np.rint(binary)
        fractions = np.subtract(binary, exponents, np.zeros_like(logs), where=logs > -np.inf)
        return np.concatenate([np.exp2(fractions), exponents])

    def to_logs(self, planes: Floats) -> Floats:
        logs: Floats = quiet_log(planes[0]) + planes[1] * LN2
        return logs


class MaxPlus(Semiring):
    """Log scores, where a sum picks its best term and carries that term's origin as a plane."""

    zeros = (-math.inf,)

    def tagged(self, value: Element, origin: Vector) -> Element:
        return value[0], origin

    def remember(self, array: Array, at: Index, total: Element) -> None:
        simd.store(array, at, total[1])

    def winner(self, total: Element) -> Any:
        return simd.lane(total[1], 0)

    def shift(self, best: Vector) -> Vector:
        # Ordinary scores stay as they are, so that paths which tie in a plain Viterbi still tie.
        return simd.select(best < -1e3, super().shift(best), 0.0)

    def times(self, a: Element, b: Element) -> Element:
        return (a[0] + b[0],)

    def total(self, terms: Sequence[Element]) -> Element:
        """The later term wins a tie."""

        def better(a: Element, b: Element) -> Element:
            return simd.maximum(a[0], b[0]), simd.select(b[0] >= a[0], b[1], a[1])

        best: Element = _pairwise(terms, better)
        return best

    def across(self, value: Element) -> Element:
        """The lowest origin wins a tie."""
        scores, origins = value
        best = simd.splat(simd.lane_max(scores), scores.lanes)
        origin = simd.lane_min(simd.select(scores == best, origins, 2**62))
        return best, simd.splat(origin, scores.lanes)

    def exp(self, logs: Vector) -> Element:
        return (logs,)

    def log(self, value: Element) -> Vector:
        return value[0]

    def encode(self, probabilities: Floats) -> Floats:
        return quiet_log(probabilities)

    def from_logs(self, logs: Floats) -> Floats:
        return logs

    def to_logs(self, planes: Floats) -> Floats:
        logs: Floats = planes[0].copy()
        return logs


SCALED, WIDE, MAX_PLUS = Scaled(), Wide(), MaxPlus()
