"""What the factor engine is given: the shape of a slice, and its numbers a block at a time."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from trellium.compute.arrays import Array, Floats, Ints


class Factor(NamedTuple):
    """At step t its log is `values[offsets[t, f] + sum(value of scope[i] * strides[i])]`."""

    scope: tuple[int, ...]
    strides: tuple[int, ...]
    first: bool
    """Whether it applies at the first step of a sequence."""
    later: bool


class Structure(NamedTuple):
    """Of n variables, number i is in this slice and n + i is the same one a step earlier."""

    sizes: tuple[int, ...]
    factors: tuple[Factor, ...]
    static: tuple[int, ...] = ()
    """Variables that keep their value through a sequence, and have no earlier copy."""

    def size(self, variable: int) -> int:
        return self.sizes[variable % len(self.sizes)]

    def volume(self, variables: Iterable[int]) -> int:
        return math.prod(map(self.size, variables))

    @property
    def interface(self) -> list[int]:
        """The variables through which one slice bears on the next."""
        n = len(self.sizes)
        remembered = {v - n for factor in self.factors for v in factor.scope if v >= n}
        return sorted(remembered.union(self.static))

    def strides(self, layout: list[int]) -> dict[int, int]:
        """Of a dense array whose last variable changes fastest."""
        strides, stride = {}, 1
        for variable in reversed(layout):
            strides[variable], stride = stride, stride * self.size(variable)
        return strides

    def places(self, variables: list[int], strides: Mapping[int, int]) -> Ints:
        """Where each joint value of `variables` lies in an array of these strides."""
        places = np.zeros(1, np.int64)
        for variable in variables:
            places = np.add.outer(places, np.arange(self.size(variable)) * strides.get(variable, 0))
        return places.ravel()


class Block(NamedTuple):
    """The factors of some consecutive steps."""

    values: Floats
    offsets: Ints
    starts: Array
    """Whether a sequence starts at each step, and last, whether one ends with the block."""


class Steps(Protocol):
    """Whole sequences, end to end."""

    @property
    def breadth(self) -> int:
        """The values that each step adds to a block."""

    def __len__(self) -> int: ...

    def block(self, lo: int, hi: int) -> Block: ...


class Collector(Protocol):
    def clear(self) -> None:
        """Forget what was added, as the pass is about to start again."""

    def add(self, lo: int, hi: int, shares: Floats) -> None:
        """`shares` is laid out as the block's values, and holds each one's expected uses."""
