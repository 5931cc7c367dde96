"""Gamma distributions, for positive values such as durations and step lengths."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trellium.compute import simd
from trellium.compute.arrays import Array, Floats, Ints, Workspace
from trellium.compute.elementary import log
from trellium.compute.simd import Vector
from trellium.emissions.ascent import climb
from trellium.emissions.checks import LARGEST_VALUE, BadValueError, numeric_frames
from trellium.emissions.columnwise import Columnwise, Term
from trellium.emissions.shapes import log_gamma, positive, refuse_priors
from trellium.training import Rules

LARGEST_SHAPE = 1e6
"""A spread of a thousandth of the mean. Without a limit, a state could close in on one value."""
_SMALLEST_VALUE = 1e-300


class _PowerAndDecay(Term):
    def added(self, total: Vector, x: Vector, a: Any, b: Any) -> Vector:
        return simd.select(x == 0, total, total + log(x) * a - x * b)  # zeros pad a tile


class Gamma(Columnwise):
    """Independent positive columns, each with standard deviation `means / sqrt(shapes)`.

    Both are (distributions, columns), or flat for one column; one number serves for all `shapes`.
    """

    kind = "gamma"
    by_distribution = ("means", "shapes")
    term = _PowerAndDecay()

    def __init__(self, means: ArrayLike, shapes: ArrayLike) -> None:
        self.means = positive("means", means)
        self.shapes = positive("shapes", shapes, self.means.shape)
        rates = self.shapes / self.means
        self.tabulate(self.shapes - 1, rates, self.shapes * np.log(rates) - log_gamma(self.shapes))

    @property
    def cost(self) -> float:
        return 4.0 * self.n_distributions * self.n_columns

    def encode(self, observations: Array) -> Floats:
        try:
            return numeric_frames(observations, self.n_columns, _SMALLEST_VALUE, LARGEST_VALUE)
        except BadValueError as error:
            error.expected = "a number above zero, for a gamma distribution"
            raise

    def add_statistics(self, frames: Floats, weights: Floats, space: Workspace, total: Any) -> Any:
        """Sums of weights, values and their logarithms."""
        present = ~np.isnan(frames)
        values = np.where(present, frames, 1)
        sums = weights.T @ np.stack([present, values * present, np.log(values)])
        return sums if total is None else total + sums

    def maximised(self, statistics: Floats, frames: Any, rules: Rules) -> Self:
        refuse_priors(self, rules)
        means, shapes = self.means.copy(), self.shapes.copy()
        for cell in zip(*np.nonzero(statistics[0] > 1e-150), strict=True):
            mass, total, logs = statistics[:, *cell]
            if "means" not in rules.frozen:
                means[cell] = total / mass
            if "shapes" not in rules.frozen:
                gap = total / mass / means[cell] - 1 + math.log(means[cell]) - logs / mass
                shapes[cell] = _likeliest_shape(gap, shapes[cell])
        return type(self)(means, shapes)

    def collapsed(self) -> bool:
        return bool(self.shapes.max() > 0.999 * LARGEST_SHAPE)

    def sample(self, which: Ints, rng: np.random.Generator) -> Array:
        draws = rng.gamma(self.shapes[which], (self.means / self.shapes)[which])
        return np.maximum(draws, _SMALLEST_VALUE)

    def moments(self) -> tuple[Floats, Floats]:
        return self.means, self.means**2 / self.shapes

    def parameter_counts(self) -> dict[str, int]:
        return dict.fromkeys(self.by_distribution, self.means.size)


def _likeliest_shape(gap: float, old: float) -> float:
    """Solve ln k - digamma(k) = gap, where `gap` is how far the mean log lies below ln(mean)."""
    from scipy.special import digamma, zeta

    def objective(point: Floats) -> float:
        shape = math.exp(point[0])
        return float(shape * (point[0] - 1 - gap) - math.lgamma(shape))

    def slopes(point: Floats) -> tuple[Floats, Floats]:
        shape = np.exp(point)
        return shape * (point - digamma(shape) - gap), (shape * (shape * zeta(2, shape) - 1))[None]

    highest = math.log(max(LARGEST_SHAPE, old))
    return math.exp(climb(objective, slopes, np.log([old]), highest=highest)[0])
