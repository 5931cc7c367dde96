"""Scores that the caller has worked out already."""

import math
from typing import Any, Self

import numpy as np

from trellium.compute.arrays import Array, Floats, Ints, Workspace
from trellium.emissions.base import BuiltIn
from trellium.emissions.checks import BadValueError, numeric_frames
from trellium.errors import ModelError
from trellium.training import Rules


class Precomputed(BuiltIn):
    """Each frame is its own log scores: a column per distribution, or all NaN if it is missing."""

    kind = "precomputed"
    settings = ("n_distributions",)

    def __init__(self, n_distributions: int) -> None:
        if not isinstance(n_distributions, int | np.integer) or n_distributions < 1:
            raise ModelError(f"n_distributions is {n_distributions!r}, expected 1 or more")
        self.n_distributions = self.n_columns = int(n_distributions)

    @property
    def cost(self) -> float:
        return 2.0 * self.n_distributions

    def encode(self, observations: Array) -> Floats:
        frames = numeric_frames(observations, self.n_columns, -math.inf)
        if len(frames) and np.isnan(frames.max()):
            gaps = np.isnan(frames)
            if (partial := gaps.any(axis=1) != gaps.all(axis=1)).any():
                raise BadValueError(math.nan, int(partial.argmax()), 0, "every score, or none")
            return np.where(gaps, 0.0, frames)
        return frames

    def score_rows(self, frames: Floats, space: Workspace) -> Floats:
        rows, table = self.blank_rows(len(frames), space)
        table[:] = frames.T
        return rows

    def add_statistics(self, frames: Floats, weights: Floats, space: Workspace, total: Any) -> Any:
        return 0.0

    def maximised(self, statistics: Any, frames: Any, rules: Rules) -> Self:
        return self

    def select(self, which: Ints) -> Self:
        """The scores must be picked likewise."""
        return type(self)(len(which))

    def joined(self, others: list[Self]) -> Self:
        return type(self)(sum(part.n_distributions for part in [self, *others]))
