"""Negative binomial distributions, for counts that vary more than a Poisson's."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trellium.compute import simd
from trellium.compute.arrays import Array, Floats, Ints, Workspace
from trellium.compute.elementary import log
from trellium.compute.semirings import quiet_log
from trellium.compute.simd import Vector
from trellium.emissions.ascent import Weighted, climb
from trellium.emissions.checks import by_column
from trellium.emissions.columnwise import Term
from trellium.emissions.counts import Counts
from trellium.emissions.shapes import log_gamma, positive, refuse_priors
from trellium.errors import ModelError
from trellium.training import Rules

SIZES = 1e-4, 1e6
"""Training keeps sizes in this range. The upper end is as good as a Poisson."""
_SHIFT = 8
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


def _log_gamma(z: Vector) -> Vector:
    """Stirling's series at z + 8, where it is exact to 1e-14, stepped back down to z."""
    product, shifted = z, z + float(_SHIFT)
    for step in range(1, _SHIFT):
        product = product * (z + float(step))
    inverse = 1.0 / shifted
    series = inverse * 0.0
    for coefficient in reversed(_STIRLING_SERIES):
        series = series * (inverse * inverse) + coefficient
    main = (shifted - 0.5) * log(shifted) - shifted + 0.5 * math.log(2 * math.pi)
    return main + series * inverse - log(product)


class _RisingPower(Term):
    """ln Gamma(x + a) + x * b, where b is a logarithm and zero to the power of zero is one."""

    def added(self, total: Vector, x: Vector, a: Any, b: Any) -> Vector:
        return total + _log_gamma(x + a) + simd.select(x == 0, 0.0, x * b)


class NegativeBinomial(Counts):
    """Independent counts, each with variance `means + means**2 / sizes`.

    Both are (distributions, columns), or flat for one column; one number serves for all `sizes`.
    """

    kind = "negative-binomial"
    by_distribution = ("means", "sizes")
    term = _RisingPower()  # type: ignore[assignment]

    def __init__(self, means: ArrayLike, sizes: ArrayLike) -> None:
        self.means = by_column("means", means)
        if self.means.min() < 0:
            raise ModelError(f"means: holds {self.means.min():g}, but counts are not negative")
        self.sizes = sizes = positive("sizes", sizes, self.means.shape)
        constants = -sizes * np.log1p(self.means / sizes) - log_gamma(sizes)
        self.tabulate(sizes, quiet_log(self.means / (self.means + sizes)), constants)

    @property
    def cost(self) -> float:
        return 10.0 * self.n_distributions * self.n_columns

    def add_statistics(self, frames: Floats, weights: Floats, space: Workspace, total: Any) -> Any:
        """Equal counts are gathered, so the statistics grow only with the distinct ones."""
        for column, values in enumerate(frames.T):
            counts, places = np.unique(values, return_inverse=True)
            distinct = np.full((len(counts), self.n_columns), np.nan)
            distinct[:, column] = counts
            sums = np.stack([np.bincount(places, own, len(counts)) for own in weights.T], axis=1)
            total = Weighted.added(total, distinct, np.asarray(sums, np.float64))
        return total

    def maximised(self, statistics: Weighted, frames: Any, rules: Rules) -> Self:
        """A Poisson's prior "rates" acts on the means, so that no trial fit reaches zero."""
        refuse_priors(self, rules)
        means, sizes = self.means.copy(), self.sizes.copy()
        events, extra = np.broadcast_arrays(*rules.pair("rates", means.shape), means)[:2]
        for cell, counts, weights in statistics.by_cell():
            if "means" not in rules.frozen:
                means[cell] = (weights @ counts + events[cell]) / (weights.sum() + extra[cell])
            if "sizes" not in rules.frozen and means[cell] > 0:
                sizes[cell] = _likeliest_size(counts, weights, means[cell], sizes[cell])
        return type(self)(means, sizes)

    def sample(self, which: Ints, rng: np.random.Generator) -> Array:
        return rng.poisson(rng.gamma(self.sizes[which], (self.means / self.sizes)[which]))

    def moments(self) -> tuple[Floats, Floats]:
        return self.means, self.means + self.means**2 / self.sizes

    def parameter_counts(self) -> dict[str, int]:
        return dict.fromkeys(self.by_distribution, self.means.size)


def _likeliest_size(counts: Floats, weights: Floats, mean: float, old: float) -> float:
    from scipy.special import digamma, gammaln, zeta

    def objective(point: Floats) -> float:
        size = math.exp(point[0])
        rising = gammaln(counts + size) - gammaln(size) - counts * point[0]
        return float(weights @ (rising - (counts + size) * math.log1p(mean / size)))

    def slopes(point: Floats) -> tuple[Floats, Floats]:
        size = math.exp(point[0])
        shortfall = (mean - counts) / (mean + size)
        first = digamma(counts + size) - digamma(size) - math.log1p(mean / size) + shortfall
        second = zeta(2, counts + size) - zeta(2, size) + (mean / size - shortfall) / (mean + size)
        slope = size * (weights @ first)
        return np.array([slope]), np.array([[abs(slope + size * size * (weights @ second))]])

    lowest, highest = np.log([min(SIZES[0], old), max(SIZES[1], old)])
    return math.exp(climb(objective, slopes, np.log([old]), lowest, highest)[0])
