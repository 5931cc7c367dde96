"""Uniform distributions."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trellium.compute import simd
from trellium.compute.arrays import Array, Floats, Ints, Workspace
from trellium.compute.simd import Vector
from trellium.emissions.checks import LARGEST_VALUE, by_column
from trellium.emissions.columnwise import Columnwise, Term
from trellium.errors import ModelError
from trellium.training import Rules


class _Within(Term):
    def added(self, total: Vector, x: Vector, a: Any, b: Any) -> Vector:
        return total + (x * 0 + simd.select((x >= a) & (x <= b), 0.0, -math.inf))


@dataclass
class _Extent:
    """Statistics whose sum is the box around both."""

    low: Floats
    high: Floats

    def __add__(self, other: "_Extent") -> "_Extent":
        return _Extent(np.fmin(self.low, other.low), np.fmax(self.high, other.high))


class Uniform(Columnwise):
    """Independent columns, each uniform from `low` to `high` inclusive.

    Training draws each box tight around the frames that it could have emitted. A box cannot
    grow, so start with wide ones.
    """

    kind = "uniform"
    by_distribution = ("low", "high")
    term = _Within()

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = by_column("low", low), by_column("high", high)
        if self.low.shape != self.high.shape or np.any(self.low >= self.high):
            raise ModelError("low and high: expected the same shape, with each low below its high")
        if np.any(self.high / 2 - self.low / 2 > LARGEST_VALUE):
            raise ModelError(f"low and high: too far apart; values lie within ±{LARGEST_VALUE:g}")
        self.tabulate(self.low, self.high, -np.log(self.high - self.low))

    def add_statistics(self, frames: Floats, weights: Floats, space: Workspace, total: Any) -> Any:
        low, high = (
            np.array([pick.reduce(frames[column > 0], initial=np.nan) for column in weights.T])
            for pick in (np.fmin, np.fmax)
        )
        return _Extent(low, high) if total is None else total + _Extent(low, high)

    def maximised(self, statistics: _Extent, frames: Any, rules: Rules) -> Self:
        if "bounds" in rules.frozen:
            return self
        spans = statistics.low < statistics.high
        return type(self)(
            np.where(spans, statistics.low, self.low), np.where(spans, statistics.high, self.high)
        )

    def sample(self, which: Ints, rng: np.random.Generator) -> Array:
        return rng.uniform(self.low[which], self.high[which])

    def moments(self) -> tuple[Floats, Floats]:
        return (self.low + self.high) / 2, (self.high - self.low) ** 2 / 12

    def parameter_counts(self) -> dict[str, int]:
        return {"bounds": 2 * self.low.size}
